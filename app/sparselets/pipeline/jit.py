"""How Numba functions are compiled and cached."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from sparselets\.([\w.]+) import", re.MULTILINE)


@cache
def _fingerprint(source: Path) -> str:
    """A digest of a file and of all that it imports from this package.

    Numba itself watches only a function's own file, and would miss a change to a helper or a constant.
    """
    text = source.read_bytes()
    digest = hashlib.sha256(text)
    for name in _IMPORT.findall(text):
        imported = _PACKAGE.joinpath(*name.decode().split(".")).with_suffix(".py")
        if imported.is_file():
            digest.update(_fingerprint(imported).encode())
    return digest.hexdigest()[:16]


def _cached(function: Callable[..., Any], **options: bool) -> Any:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("sparselets") / "kernels")
    # Numba reads the folder when it wraps a function, so other users of Numba keep theirs.
    theirs = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder / _fingerprint(Path(function.__code__.co_filename)))
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = theirs


def compiled(function: Callable[..., Any]) -> Any:
    """A cached function that releases the GIL."""
    return _cached(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Like `compiled`, but it cannot allocate, and so counts no references: threads would fight over them."""
    return _cached(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """A helper of kernels, which becomes part of its caller."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(forceinline=True, error_model="numpy", **options)(function)
