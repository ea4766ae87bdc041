"""What the sparselets paper's experiments share: their options, their data, and how results are shown."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sparselets import Detector
from sparselets.evaluation.dataset import TEST_SPLITS, Dataset, Photo, read_dataset
from sparselets.evaluation.metrics import mean_average_precision
from sparselets.evaluation.run import evaluate
from sparselets.learn.prepare import spread
from sparselets.learn.survey import LevelSurvey, survey
from sparselets.model.file import load_model
from sparselets.model.types import Model
from sparselets.video.images import write_image
from sparselets.video.sample import sample_photos


@dataclass(frozen=True)
class Setup:
    model: Model
    levels: list[LevelSurvey]  # to learn on
    test: Dataset
    output: Path
    quick: bool

    def mean_ap(self, detector: Detector, names: Sequence[str]) -> float:
        return mean_average_precision(evaluate(detector, names, self.test))

    def save(self, figure: Figure, name: str) -> None:
        figure.savefig(self.output / name, dpi=80)


def _sample_set(folder: Path) -> Dataset:
    """The two sample photos, with model-labelled boxes."""
    photos = []
    objects = ("person", [20, 10, 360, 512]), ("motorbike", [120, 75, 685, 450])
    for image, (name, box) in zip(sample_photos(), objects, strict=False):
        write_image(path := folder / f"{name}.png", image)
        size = image.shape[1], image.shape[0]
        photos.append(Photo(path, *size, np.array([box], np.float32), np.array([name]), np.array([False])))
    return Dataset(tuple(photos))


def set_up(description: str | None, scratch: Path) -> Setup:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", help="default: the one that ships")
    parser.add_argument("--train", type=Path, help="a VOC folder, for the statistics of HOG; default: the sample")
    parser.add_argument("--test", type=Path, help="a VOC folder to measure on; default: the sample")
    parser.add_argument("--photos", type=int, default=10**6, help="measure on only this many")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for plots")
    parser.add_argument("--quick", action="store_true", help="four classes and small dictionaries")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    if arguments.quick:
        model = model.select(["bicycle", "chair", "motorbike", "person"])
    images = (
        [each.read() for each in spread(read_dataset(arguments.train).photos)] if arguments.train else sample_photos()
    )
    test = read_dataset(arguments.test, TEST_SPLITS) if arguments.test else _sample_set(scratch)
    test = replace(test, photos=test.photos[: arguments.photos])
    return Setup(model, survey(model.select(model.class_names[:1]), images), test, arguments.output, arguments.quick)


def hold_out(model: Model, names: Sequence[str]) -> tuple[Model, Model]:
    """The model without those classes, and with only those."""
    return model.select([name for name in model.class_names if name not in names]), model.select(names)


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
