"""Writing files so that nothing is lost: whole or not at all, and never over something unasked."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sparselets.errors import InputError


def check_output(path: Path, overwrite: bool = False, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, a path that must not or cannot be written."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist")
    if not path.exists():
        return
    if any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is an input, and is never overwritten. Choose another name")
    if not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a file")
    if not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite")


def unused_name(path: Path) -> Path:
    """`path`, or NAME-2, NAME-3 and so on where it is taken."""
    number, free = 1, path
    while free.exists():
        number += 1
        free = path.with_stem(f"{path.stem}-{number}")
    return free


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block ends well and wrote it, and is removed otherwise."""
    path = path.resolve()
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield temporary
        if temporary.exists():
            temporary.replace(path)
    except OSError as error:
        if error.filename is not None and Path(error.filename) == temporary:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)
