"""Cameras, by name."""

import sys
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass

import cv2
import numpy as np
from cv2_enumerate_cameras import enumerate_cameras
from numpy.typing import NDArray

from sparselets.errors import InputError

_BACKEND = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION, "linux": cv2.CAP_V4L2}.get(
    sys.platform, cv2.CAP_ANY
)


@dataclass(frozen=True)
class Camera:
    """The name identifies a camera: its index can change when it is plugged in again."""

    name: str
    index: int


def list_cameras() -> list[Camera]:
    """The cameras that are plugged in. The second of two that share a name gets "(2)" after it."""
    seen: Counter[str] = Counter()
    cameras = []
    for found in sorted(enumerate_cameras(_BACKEND), key=lambda each: each.index):
        seen[found.name] += 1
        suffix = f" ({seen[found.name]})" if seen[found.name] > 1 else ""
        cameras.append(Camera(found.name + suffix, found.index))
    return cameras


def camera_frames(camera: Camera) -> Generator[NDArray[np.uint8], None, None]:
    """BGR images at the camera's size nearest to 1280×720, until it fails with an `InputError`."""
    index = next((each.index for each in list_cameras() if each.name == camera.name), None)
    if index is None:
        raise InputError(f"{camera.name} is not plugged in")
    capture = cv2.VideoCapture(index, _BACKEND)
    try:
        if not capture.isOpened():
            raise InputError(f"{camera.name} cannot be opened: it is in use, or access to it is not allowed")
        # Uncompressed HD exceeds USB 2, so most cameras give their full rate only as MJPG.
        # V4L2 needs the format before the rate, and DirectShow forgets it when the size or the rate is set.
        mjpg = cv2.VideoWriter.fourcc(*"MJPG")
        capture.set(cv2.CAP_PROP_FOURCC, mjpg)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
        capture.set(cv2.CAP_PROP_FPS, 30)
        capture.set(cv2.CAP_PROP_FOURCC, mjpg)
        while True:
            received, image = capture.read()
            if not received:
                raise InputError(f"{camera.name} stopped sending pictures")
            yield np.asarray(image, np.uint8)
    finally:
        capture.release()
