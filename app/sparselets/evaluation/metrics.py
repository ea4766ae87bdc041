"""VOC2007 average precision, and miss rate against false positives per image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparselets.evaluation.dataset import Photo
from sparselets.pipeline.detections import Detections

MIN_OVERLAP = 0.5
Curve = tuple[NDArray[np.float64], NDArray[np.float64]]


def areas(boxes: NDArray) -> NDArray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1, np.float64)


def intersections(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    """The areas that boxes (n, 4) and (m, 4) share, as (n, m)."""
    a, b = first[:, None], second[None]
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1, np.float64)


def overlaps(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    """Intersection over union, as (n, m)."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)


@dataclass(frozen=True, eq=False)
class ClassResult:
    """One class's detections over a data set, best first, without those that match a difficult box."""

    score: NDArray[np.float32]
    correct: NDArray[np.bool_]
    objects: int
    images: int

    def precision_recall(self) -> Curve:
        hits = np.cumsum(self.correct)
        return hits / np.arange(1, len(hits) + 1), hits / max(self.objects, 1)

    def miss_rate(self) -> Curve:
        """False positives per image, and the share of objects missed, after each detection."""
        return np.cumsum(~self.correct) / self.images, 1 - self.precision_recall()[1]

    @property
    def average_precision(self) -> float:
        """The mean over recall 0, 0.1, … 1 of the highest precision at or beyond it, in percent."""
        precision, recall = self.precision_recall()
        return 100 * float(np.mean([precision[recall >= step / 10].max(initial=0) for step in range(11)]))

    def miss_rate_at(self, false_positives_per_image: float) -> float:
        false_positives, missed = self.miss_rate()
        return float(missed[false_positives <= false_positives_per_image].min(initial=1))

    @property
    def log_average_miss_rate(self) -> float:
        """The geometric mean at nine points from 0.01 to 1 false positives per image, in percent."""
        return 100 * float(np.prod([self.miss_rate_at(x) for x in np.logspace(-2, 0, 9)]) ** (1 / 9))


def judge(photo: Photo, found: Detections, name: str) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The scores of a class's detections in one photo, and whether each is the first to match an object."""
    mine, truth = found.class_name == name, photo.names == name
    score = found.score[mine]
    correct = np.zeros(len(score), np.bool_)
    if not truth.any():
        return score, correct
    overlap = overlaps(found.xyxy[mine], photo.boxes[truth])
    nearest, matched = overlap.argmax(1), overlap.max(1) >= MIN_OVERLAP
    correct[np.flatnonzero(matched)[np.unique(nearest[matched], return_index=True)[1]]] = True
    counted = ~(matched & photo.difficult[truth][nearest])
    return score[counted], correct[counted]


def score_class(name: str, photos: Sequence[Photo], detections: Sequence[Detections]) -> ClassResult:
    judged = [judge(photo, found, name) for photo, found in zip(photos, detections, strict=True)]
    score, correct = (np.concatenate(column) for column in zip(*judged, strict=True))
    order = np.argsort(-score, kind="stable")
    objects = sum(len(photo.boxes_of(name)) for photo in photos)
    return ClassResult(score[order], correct[order], objects, len(photos))


def mean_average_precision(results: dict[str, ClassResult]) -> float:
    return float(np.mean([result.average_precision for result in results.values()]))
