"""Runs a detector over a data set."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.evaluation.dataset import Dataset, Photo
from sparselets.evaluation.metrics import ClassResult, score_class
from sparselets.pipeline.detections import Detections

if TYPE_CHECKING:
    from sparselets.detector import Detector

_READ_AHEAD = 4


def read_images(photos: Iterable[Photo]) -> Iterator[NDArray[np.uint8]]:
    """Each photo's pixels, decoded ahead on another thread."""
    with ThreadPoolExecutor(1, "decode") as pool:
        waiting: deque[Future[NDArray[np.uint8]]] = deque()
        for photo in photos:
            waiting.append(pool.submit(photo.read))
            if len(waiting) > _READ_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def without_parts(found: Detections) -> Detections:
    """Over a whole data set, the parts' boxes would take most of the memory."""
    return replace(found, parts=np.empty((len(found), 0, 4), np.float32))


def detect_all(
    detector: "Detector", photos: Iterable[Photo], advance: Callable[[], None] = lambda: None
) -> list[Detections]:
    detections = []
    for found in detector.stream(read_images(photos)):
        detections.append(without_parts(found))
        advance()
    return detections


def annotated_classes(class_names: Sequence[str], dataset: Dataset) -> list[str]:
    """Those of the classes that the data set has objects of. There must be one."""
    counts = dataset.counts
    if names := [name for name in class_names if counts.get(name)]:
        return names
    raise InputError(
        f"{dataset.source} has no objects of the model's classes ({', '.join(class_names)}). "
        f"It has: {', '.join(counts) or 'none'}"
    )


def evaluate(
    detector: "Detector", class_names: Sequence[str], dataset: Dataset, advance: Callable[[], None] = lambda: None
) -> dict[str, ClassResult]:
    """The result of each class that the data set has objects of. `advance` is called after every photo.

    Average precision needs the weak detections too: make the detector with `min_confidence=0`.
    """
    names = annotated_classes(class_names, dataset)
    detections = detect_all(detector, dataset.photos, advance)
    return {name: score_class(name, dataset.photos, detections) for name in names}
