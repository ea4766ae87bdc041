"""The window's own settings, and the file that keeps all settings between starts."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from sparselets.errors import InputError
from sparselets.settings import Settings
from sparselets.settings_file import load_settings, load_window, save_settings

RECENT = 10  # sources remembered
LABEL_SIZES = {"small": 12, "normal": 15, "large": 22, "huge": 32}  # pixels, on a picture 960 wide


@dataclass(frozen=True)
class Preferences:
    """The `window` section of the settings file."""

    camera: str | None = None
    parts: bool = False
    mirror: bool = False
    overlay: bool = True
    labels: str = "normal"
    loop: bool = False
    mute: bool = False
    scan: bool = True
    controls: bool = True
    profiler: bool = False
    folder: str | None = None  # for snapshots and recordings
    recent: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(field.default, bool) and not isinstance(value, bool):
                raise InputError(f"{field.name} must be true or false, not {value!r}")
            if field.default is None and not isinstance(value, str | None):
                raise InputError(f"{field.name} must be text, not {value!r}")
        if not isinstance(self.labels, str) or self.labels not in LABEL_SIZES:
            raise InputError(f"labels must be one of {', '.join(LABEL_SIZES)}, not {self.labels!r}")
        if not isinstance(self.recent, tuple) or not all(isinstance(each, str) for each in self.recent):
            raise InputError(f"recent must be a list of paths, not {self.recent!r}")


class Kept:
    """Keeps what is changed in the window. Options, and a file named by --settings, hold for one start."""

    def __init__(self, overrides: Mapping[str, Any], given: Path | None = None, own: Path | None = None) -> None:
        self.path = own or user_config_path("sparselets", appauthor=False) / "settings.yaml"
        settings, self.preferences = self._own()
        if given:
            settings, preferences = self._load(given)
            self.preferences = replace(preferences, recent=self.preferences.recent)
        elif "model" in overrides and overrides["model"] != settings.model:
            settings = replace(settings, classes=None)  # they are another model's
        if "min_confidence" in overrides:
            settings = replace(settings, min_score=None)
        self.settings = replace(settings, **overrides)

    def _own(self) -> tuple[Settings, Preferences]:
        return self._load(self.path) if self.path.exists() else (Settings(), Preferences())

    @staticmethod
    def _load(path: Path) -> tuple[Settings, Preferences]:
        return load_settings(path), load_window(path, Preferences)

    def save(self, settings: Settings, preferences: Preferences) -> None:
        changes = _differences(self.settings, settings)
        if "classes" in changes and settings.classes:  # names mean nothing without their model
            changes["model"] = settings.model
        if "model" in changes:
            changes["classes"] = settings.classes
        window = _differences(self.preferences, preferences)
        if changes or window:
            stored = self._own()  # it may have been edited since the start
            save_settings(self.path, replace(stored[0], **changes), replace(stored[1], **window))


def _differences(before: object, after: object) -> dict[str, Any]:
    return {name: value for name, value in vars(after).items() if value != getattr(before, name)}
