"""The model file: an .npz archive without pickles. docs/model-file.md describes it."""

import json
import math
import os
from dataclasses import fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.model import types
from sparselets.model.check import check_model
from sparselets.model.types import Model
from sparselets.output import staged

FORMAT_VERSION = 1
MAX_BYTES = 2 << 30  # unpacked
_TYPES = {name: kind for name, kind in vars(types).items() if isinstance(kind, type) and is_dataclass(kind)}


def default_model_path() -> Path:
    return Path(str(files("sparselets.models") / "voc2007.npz"))


def _pack(value: Any, pools: dict[str, list[NDArray]]) -> Any:
    if isinstance(value, np.ndarray):
        pool = "float32" if value.dtype.kind == "f" else "int32"
        start = sum(each.size for each in pools[pool])
        pools[pool].append(value.astype(pool).ravel())
        return {"array": pool, "start": start, "shape": value.shape}
    if is_dataclass(value):
        packed = {field.name: _pack(getattr(value, field.name), pools) for field in fields(value)}
        return {"type": type(value).__name__, **packed}
    if isinstance(value, tuple | list):
        return [_pack(each, pools) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, pools: dict[str, NDArray]) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(each, pools) for each in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return pools[value["array"]][value["start"] :][: math.prod(value["shape"])].reshape(value["shape"])
    return _TYPES[value["type"]](**{name: _unpack(each, pools) for name, each in value.items() if name != "type"})


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the file whole or not at all."""
    check_model(model)
    pools: dict[str, list[NDArray]] = {name: [np.empty(0, name)] for name in ("float32", "int32")}
    manifest = np.frombuffer(json.dumps(_pack(model, pools)).encode(), np.uint8)
    arrays: dict[str, Any] = {name: np.concatenate(pool) for name, pool in pools.items()}
    with staged(Path(path)) as partial, partial.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, manifest=manifest, **arrays)


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file, or the one that ships."""
    path = default_model_path() if path is None else Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    if path.suffix.lower() == ".mat":
        raise InputError(f"{path} is a MATLAB file. Convert it with `sparselets import` first.")
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file)
            if archive.zip and sum(entry.file_size for entry in archive.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GB")
            if (version := int(archive["format_version"])) == FORMAT_VERSION:
                pools = {name: archive[name].astype(name, copy=False) for name in ("float32", "int32")}
                if not np.isfinite(pools["float32"]).all():
                    raise ValueError("some weights are not finite")
                model = _unpack(json.loads(archive["manifest"].tobytes()), pools)
                check_model(model)
                return model
        except Exception as error:  # zipfile, zlib, NumPy and JSON each have several ways to say so
            raise InputError(f"{path} is damaged, or is not a Sparselets model: {error}") from error
    raise InputError(f"{path} has model format {version}; this release reads {FORMAT_VERSION}. Upgrade Sparselets.")
