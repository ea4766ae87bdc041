"""Pictures of features, filters and responses, as BGR images."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from sparselets.model.types import PART, Component
from sparselets.video.source import shrunk

_ORIENTATIONS = 9
_PART_OUTLINE = (87, 200, 255)


@cache
def _bars(side: int) -> NDArray[np.float32]:
    """(9, side, side): for each gradient direction, the edge that lies across it."""
    offsets = np.arange(side) - (side - 1) / 2
    y, x = np.meshgrid(offsets, offsets, indexing="ij")
    angle = np.arange(_ORIENTATIONS)[:, None, None] * np.pi / _ORIENTATIONS
    across = np.abs(x * np.cos(angle) + y * np.sin(angle))
    bars = np.clip(side / 28 + 0.6 - across, 0, 1) * (np.hypot(x, y) < side / 2)
    return bars.astype(np.float32)


def hog_picture(cells: NDArray, side: int = 15) -> NDArray[np.uint8]:
    """A star of edges for each cell of (rows, columns, 32) features or weights; negative weights are dark."""
    rows, columns = cells.shape[:2]
    strength = np.maximum(cells[..., :27], 0).reshape(rows, columns, 3, _ORIENTATIONS).sum(axis=2)
    # Squared, so that a cell's main edge stands out from the weak ones around it.
    strength = (strength / max(float(strength.max(initial=0)), 1e-9)).astype(np.float32) ** 2
    picture = np.zeros((rows, side, columns, side), np.float32)
    for orientation, bar in enumerate(_bars(side)):
        np.maximum(picture, strength[:, None, :, None, orientation] * bar[:, None, :], out=picture)
    grey = (picture.reshape(rows * side, columns * side) * 255).astype(np.uint8)
    return np.repeat(grey[..., None], 3, axis=2)


def parts_picture(component: Component, chosen: int, side: int = 15) -> NDArray[np.uint8]:
    """The part filters at their anchors, on the outline of the root; the chosen one is on top."""
    rows, columns = np.max([2 * np.array(component.root.shape[:2]), *component.anchors[:, ::-1] + PART], axis=0)
    picture = np.full((rows * side, columns * side, 3), 24, np.uint8)
    for part in sorted(range(len(component.parts)), key=lambda each: each == chosen):
        left, top = (int(each) * side for each in np.maximum(component.anchors[part], 0))
        end = PART * side
        picture[top : top + end, left : left + end] = hog_picture(component.parts[part], side)
        colour, width = (_PART_OUTLINE, 3) if part == chosen else ((110, 100, 90), 1)
        cv2.rectangle(picture, (left, top), (left + end - 1, top + end - 1), colour, width)
    return picture


def heat_picture(values: NDArray, low: float, high: float) -> NDArray[np.uint8]:
    """A 2-D map in colours from dark (`low` and below, or no value) to bright (`high`)."""
    share = np.nan_to_num((values - low) / max(high - low, 1e-9), nan=0, neginf=0, posinf=1)
    return np.asarray(cv2.applyColorMap((share.clip(0, 1) * 255).astype(np.uint8), cv2.COLORMAP_INFERNO), np.uint8)


def over_photo(heat: NDArray[np.uint8], photo: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A heat picture, with the photo faintly in grey to show where things are."""
    size = shrunk((photo.shape[1], photo.shape[0]), 960)
    grey = cv2.cvtColor(cv2.resize(photo, size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
    mixed = cv2.addWeighted(cv2.resize(heat, size), 0.85, cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), 0.3, 0)
    return np.asarray(mixed, np.uint8)
