"""What the experiments on rigid models share: their options, their models, and the paper's way to score a class."""

import argparse
import runpy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sparselets import Detector
from sparselets.evaluation.dataset import Dataset, read_dataset
from sparselets.evaluation.run import evaluate
from sparselets.learn.rigid import RigidRecipe
from sparselets.learn.training import train
from sparselets.model.file import load_model
from sparselets.model.types import Model


@contextmanager
def options(description: str, data: str, plot: bool = False) -> Iterator[argparse.Namespace]:
    """The command line. `models` is a folder until the block ends."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", nargs="?", type=Path, help=data)
    source.add_argument("--quick", action="store_true", help="a few drawn pictures, to check that the script runs")
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models for the next run")
    if plot:
        parser.add_argument("--plot", type=Path, help="a picture file for the curves")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if arguments.quick or not arguments.models:
            arguments.models = Path(scratch)
        arguments.models.mkdir(parents=True, exist_ok=True)
        yield arguments


def drawings(folder: Path) -> tuple[Dataset, Dataset]:
    """Two small sets of the flags and rings that the tests of training draw."""
    write = runpy.run_path(str(Path(__file__).parents[1] / "tests/training/drawings.py"))["write_drawings"]
    for name in "ab":
        (folder / name).mkdir()
    return read_dataset(write(folder / "a", 20, seed=1)), read_dataset(write(folder / "b", 20, seed=2))


def train_and_val(arguments: argparse.Namespace) -> tuple[Dataset, Dataset]:
    if arguments.quick:
        return drawings(arguments.models)
    return read_dataset(arguments.data, "train"), read_dataset(arguments.data, "val")


def showing(dataset: Dataset, names: Sequence[str]) -> Dataset:
    return Dataset(tuple(p for p in dataset.photos if any(len(p.boxes_of(name)) for name in names)), dataset.source)


def trained(dataset: Dataset, names: Sequence[str], resolutions: int, path: Path) -> Model:
    if path.is_file():
        return load_model(path)
    return train(dataset, path, names, RigidRecipe(resolutions=resolutions))


def on_positives(model: Model, name: str, method: str, dataset: Dataset) -> tuple[float, int]:
    """A class's AP on the photos that show it, and the multiply-adds of the search."""
    with Detector(model, method=method, classes=[name], min_confidence=0, threads=1) as detector:
        return evaluate(detector, [name], showing(dataset, [name]))[name].average_precision, detector.operations


def print_row(label: str, cells: Iterable[object]) -> None:
    """A row of a Markdown table."""
    shown = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join([label, *shown]), "|", flush=True)


def print_header(label: str, titles: Sequence[str]) -> None:
    print_row(label, titles)
    print("|---" + "|--:" * len(titles) + "|")
