"""Real-time object detection with deformable part models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparselets.errors import SparseletsError

if TYPE_CHECKING:
    from sparselets.detector import Detector
    from sparselets.pipeline.detections import Detections
    from sparselets.video.reader import Frame, read_frames

__all__ = ["Detections", "Detector", "Frame", "SparseletsError", "read_frames"]

# Loaded on first use, so that `sparselets --help` does not wait for Numba and PyAV.
_HOMES = {
    "Detections": "pipeline.detections",
    "Detector": "detector",
    "Frame": "video.reader",
    "read_frames": "video.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparselets' has no attribute {name!r}")
    return getattr(import_module(f"sparselets.{_HOMES[name]}"), name)
