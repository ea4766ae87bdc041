"""The training photos, at the size at which they are searched."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from sparselets.evaluation.dataset import Dataset, Photo
from sparselets.evaluation.metrics import areas
from sparselets.learn.initial import ROOT_AREA
from sparselets.pipeline.arrays import Bytes

_USUAL_SIDE = 640
_LONGEST_SIDE = 2048
_MAX_ENLARGEMENT = 3
_MEMORY = 4 << 30  # bytes of decoded pixels that are kept; other photos are decoded whenever they are needed


class TrainingPhotos(Sequence[Photo]):
    """Large photos are shrunk, as the detector does, but only as far as their smallest object allows.

    Photos of a class whose objects are mostly smaller than any root are enlarged.
    """

    def __init__(self, dataset: Dataset, names: Sequence[str]) -> None:
        self._originals = dataset.photos
        sizes = {name: np.concatenate([areas(p.boxes_of(name)) for p in dataset.photos]) for name in names}
        small = [name for name in names if len(sizes[name]) and np.quantile(sizes[name], 0.75) < ROOT_AREA[0]]
        self._photos = [_scaled(photo, names, small) for photo in dataset.photos]
        self._kept = np.cumsum([3 * photo.width * photo.height for photo in self._photos]) <= _MEMORY
        self._pixels: dict[int, Bytes] = {}

    def __len__(self) -> int:
        return len(self._photos)

    def __getitem__(self, index: int) -> Photo:  # type: ignore[override]
        return self._photos[index]

    def pixels(self, index: int) -> Bytes:
        if (image := self._pixels.get(index)) is not None:
            return image
        image, photo = self._originals[index].read(), self._photos[index]
        if image.shape[:2] != (photo.height, photo.width):
            image = resized(image, photo.width, photo.height)
        if self._kept[index]:
            self._pixels[index] = image
        return image

    def by_size(self, indices: Sequence[int] | np.ndarray) -> list[int]:
        """In this order, neighbours can share a plan and its buffers."""
        return sorted(map(int, indices), key=lambda index: (self[index].height, self[index].width))


def resized(image: Bytes, width: int, height: int) -> Bytes:
    method = cv2.INTER_AREA if width <= image.shape[1] and height <= image.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=method), np.uint8)


def _scaled(photo: Photo, names: Sequence[str], small: Sequence[str]) -> Photo:
    side = max(photo.width, photo.height)
    scale = min(1.0, _USUAL_SIDE / side)
    for name in set(photo.names.tolist()).intersection(names):
        needed = math.sqrt(ROOT_AREA[1] / areas(photo.boxes_of(name)).min(initial=np.inf))
        scale = max(scale, min(needed, _MAX_ENLARGEMENT if name in small else 1, _LONGEST_SIDE / side))
    width, height = max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)
    boxes = photo.boxes * np.array([width / photo.width, height / photo.height] * 2, np.float32)
    return replace(photo, width=width, height=height, boxes=boxes)
