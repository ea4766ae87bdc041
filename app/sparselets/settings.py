"""The detector's settings: arguments of `Detector`, options of the commands, keys of the YAML file."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from sparselets.errors import InputError

DEVICES = ("auto", "cpu", "cuda")
METHODS = ("auto", "exact", "sparselets", "coarse-to-fine", "cascade", "sparselet-cascade")
MAX_FRAME_PIXELS = 8192 * 8192
# The default dictionary: its sparselets, how many of them code a tile of a part, and their side in cells.
ATOMS, ACTIVE, SIDE = 128, 8, 3


@dataclass(frozen=True)
class Settings:
    """Checked on construction. `Detector` says what each one means."""

    model: str | os.PathLike[str] | None = None
    device: str = "auto"
    method: str = "auto"
    classes: Sequence[str] | None = None
    min_confidence: float = 0.5
    min_score: float | None = None
    levels_per_octave: int | None = None
    budget: int | None = None
    rescore: bool = True
    min_size: float | None = None
    max_side: int | None = 640
    threads: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike | None):
            raise InputError(f"model must be the path of a model file, not {self.model!r}")
        for name, choices in (("device", DEVICES), ("method", METHODS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if not isinstance(self.rescore, bool):
            raise InputError(f"rescore must be true or false, not {self.rescore!r}")
        if self.classes is not None:
            several = isinstance(self.classes, Iterable) and not isinstance(self.classes, str)
            names = tuple(self.classes) if several else (self.classes,)
            if not names or not all(isinstance(name, str) for name in names):
                raise InputError(f"classes must be one or more class names, not {self.classes!r}")
            object.__setattr__(self, "classes", names)
        self._check("min_confidence", Real, 0, 1, optional=False)
        self._check("min_score", Real, -math.inf, math.inf)
        self._check("levels_per_octave", Integral, 1, 20)
        self._check("budget", Integral, 1, 1_000_000)
        self._check("min_size", Real, 8, 100_000)
        self._check("max_side", Integral, 16, 100_000)
        self._check("threads", Integral, 1, 1024)

    def _check(self, name: str, kind: type, low: float, high: float, optional: bool = True) -> None:
        value = getattr(self, name)
        if value is None and optional:
            return
        if isinstance(value, bool) or not isinstance(value, kind) or not low <= getattr(self, name) <= high:
            wanted = "a whole number" if kind is Integral else "a number"
            bounds = f" from {low:,} to {high:,}" if math.isfinite(low) else ""
            raise InputError(f"{name} must be {wanted}{bounds}, not {value!r}")
