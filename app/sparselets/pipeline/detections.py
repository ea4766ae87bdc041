"""The result of detection."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_ARRAYS = ("xyxy", "score", "confidence", "class_id", "class_name", "parts", "tracker_id")


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first. Boxes are pixels from 0, with exclusive right and bottom edges."""

    xyxy: NDArray[np.float32]  # (n, 4)
    score: NDArray[np.float32]  # (n,) raw SVM scores
    confidence: NDArray[np.float32]  # (n,) 0..1
    class_id: NDArray[np.int32]  # (n,) index among all the model's classes
    class_name: NDArray[np.str_]  # (n,)
    parts: NDArray[np.float32]  # (n, parts, 4) the parts' boxes, which may hang over the image
    tracker_id: NDArray[np.int32] | None = None  # (n,) once a tracker has seen them
    timings: dict[str, float] = field(default_factory=dict)  # milliseconds by stage, in pipeline order

    @classmethod
    def empty(cls, parts: int = 8) -> Self:
        return cls(
            xyxy=np.empty((0, 4), np.float32),
            score=np.empty(0, np.float32),
            confidence=np.empty(0, np.float32),
            class_id=np.empty(0, np.int32),
            class_name=np.empty(0, np.str_),
            parts=np.empty((0, parts, 4), np.float32),
        )

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: Any) -> Self:
        """The detections chosen by a number, a slice, a mask or an array of indices."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})
