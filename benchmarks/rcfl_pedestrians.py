"""Figure 5 of the coarse-to-fine paper: miss rate against false positives per image, on Penn-Fudan.

Rigid models that are trained on one campus are tested on the other, and the two halves' detections are pooled.
The star model is the one that ships, trained on VOC2007.
"""

import re
import time
from pathlib import Path

import numpy as np
from rcfl_setup import drawings, options, print_header, print_row, trained

from sparselets import Detector
from sparselets.evaluation import plots
from sparselets.evaluation.dataset import Dataset, Photo
from sparselets.evaluation.metrics import ClassResult, score_class
from sparselets.model.types import Model

RIGID = {
    "1 resolution, brute force": (1, "exact"),
    "3 resolutions, brute force": (3, "exact"),
    "3 resolutions, recursive": (3, "coarse-to-fine"),
}


def campus(folder: Path, prefix: str) -> Dataset:
    """The pedestrians that were added to the original labels are small or hidden, and count as difficult."""
    added = set(re.findall(r"(\w+)\.png\s+(\d+)", (folder / "added-object-list.txt").read_text("latin-1")))
    photos = []
    for file in sorted((folder / "Annotation").glob(f"{prefix}*.txt")):
        text = file.read_text("latin-1")
        width, height = map(int, re.findall(r": (\d+) x (\d+) x", text)[0])
        corners = np.array(re.findall(r": \((\d+), (\d+)\) - \((\d+), (\d+)\)", text), np.float32)
        boxes, names = corners - np.array([1, 1, 0, 0], np.float32), np.full(len(corners), "person")
        difficult = np.array([(file.stem, str(number + 1)) in added for number in range(len(boxes))])
        photos.append(Photo(folder / "PNGImages" / f"{file.stem}.png", width, height, boxes, names, difficult))
    return Dataset(tuple(photos), f"{folder} ({prefix})")


def pooled(tests: list[tuple[Model | None, Dataset]], name: str, method: str) -> tuple[ClassResult, float]:
    """The result over all the photos, and one thread's milliseconds of processor time for a photo."""
    photos, detections, seconds = [], [], 0.0
    for model, dataset in tests:
        with Detector(model, "cpu", method, [name], min_confidence=0, threads=1) as detector:
            detector.prepare()
            for photo in dataset.photos:
                image, start = photo.read(), time.thread_time()
                detections.append(detector(image))
                seconds += time.thread_time() - start
                photos.append(photo)
    return score_class(name, photos, detections), 1000 * seconds / len(photos)


def main() -> None:
    with options(__doc__, "the folder PennFudanPed", plot=True) as arguments:
        folder, name = arguments.models, "flag" if arguments.quick else "person"
        halves = drawings(folder) if arguments.quick else [campus(arguments.data, each) for each in ("Penn", "Fudan")]
        runs = {}
        for title, (resolutions, method) in RIGID.items():
            paths = [folder / f"pedestrians-{half}-{resolutions}.npz" for half in range(2)]
            models = [trained(half, [name], resolutions, path) for half, path in zip(halves, paths, strict=True)]
            runs[title] = pooled(list(zip(models, reversed(halves), strict=True)), name, method)
        if not arguments.quick:
            runs["Star model, coarse-to-fine"] = pooled([(None, half) for half in halves], name, "coarse-to-fine")
        print_header("Detector", ["Missed at 0.01", "At 0.1", "At 1", "Log-average", "Milliseconds"])
        for title, (result, milliseconds) in runs.items():
            missed = [100 * result.miss_rate_at(rate) for rate in (0.01, 0.1, 1)]
            print_row(title, [*missed, result.log_average_miss_rate, milliseconds])
        if arguments.plot:
            plots.miss_rate({title: result for title, (result, _) in runs.items()}, arguments.plot)


if __name__ == "__main__":
    main()
