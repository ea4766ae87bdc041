"""Settings as YAML: the detector's keys at the top, and the window's own under `window`."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml

from sparselets.errors import InputError
from sparselets.output import staged
from sparselets.settings import Settings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

VERSION = 1
Section = TypeVar("Section", bound="DataclassInstance")


def load_settings(path: Path) -> Settings:
    """Keys that are left out keep their defaults. A relative `model` is relative to the file."""
    values = {key: value for key, value in _read(path).items() if key not in ("version", "window")}
    settings = _build(Settings, values, str(path))
    if settings.model is None:
        return settings
    return replace(settings, model=str(path.parent / Path(settings.model).expanduser()))


def load_window(path: Path, kind: type[Section]) -> Section:
    """The `window` section as the dataclass `kind`, which checks its values and raises InputError."""
    return _build(kind, _read(path).get("window") or {}, f"{path}, under window")


def save_settings(path: Path, settings: Settings, window: "DataclassInstance | None" = None) -> None:
    values = {"version": VERSION, **asdict(settings)}
    if settings.model is not None:
        values["model"] = str(Path(settings.model).absolute())
    if window is not None:
        values["window"] = asdict(window)
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path) as temporary:
        temporary.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), encoding="utf-8")


def _read(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            values = yaml.safe_load(file) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines such as 'min_confidence: 0.5'")
    if str(values.get("version", VERSION)) != str(VERSION):
        raise InputError(f"{path} has version {values['version']!r}; this Sparselets reads version {VERSION}")
    return values


def _build(kind: type[Section], values: object, where: str) -> Section:
    if not isinstance(values, Mapping):
        raise InputError(f"{where}: expected keys and values, not {values!r}")
    known = [each.name for each in fields(kind)]
    for key in values:
        if key not in known:
            close = get_close_matches(str(key), known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(known)}"
            raise InputError(f"{where}: there is no setting {key!r}. {hint}")
    try:
        return kind(**{key: tuple(value) if isinstance(value, list) else value for key, value in values.items()})
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
