"""Figure 4 of the sparselets paper: the accuracy of classes whose parts are rebuilt from other classes' parts.

Whole 6×6 parts are rebuilt from sparselets, from singular vectors, or as the nearest known part, and then searched
with `exact`, so that nothing but the reconstruction differs.
"""

import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sparselets_common import Setup, hold_out, print_row, set_up

from sparselets import Detections
from sparselets.cpu.engine import CpuEngine
from sparselets.learn.dictionary import as_matrix, learn_atoms, matching_pursuit, parts_of, patch_statistics, tiles_of
from sparselets.model.types import PART, Model
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.engine import Search
from sparselets.pipeline.request import Request
from sparselets.pipeline.results import Results
from sparselets.settings import Settings

HELD_OUT = ["bicycle", "car", "horse", "person"]
ATOMS = 216
WINDOWS = 400  # the best of each photo and class, down to −1.5: a rough reconstruction lowers the peaks


def accuracy(setup: Setup, model: Model, tiles: np.ndarray) -> float:
    parts = np.split(parts_of(tiles, PART).astype(np.float32), len(model.components))
    bank = Bank(
        model.with_components([replace(each, parts=own) for each, own in zip(model.components, parts, strict=True)])
    )
    request, results = (
        Request(bank, Settings(min_score=-1.5, levels_per_octave=3), "exact"),
        Results(bank, model.class_names),
    )
    thresholds = request.thresholds(None)

    def detect(image: np.ndarray) -> Detections:
        plan = request.plan(*image.shape[:2])
        engine.submit(image, Search(plan, thresholds, WINDOWS * len(model.classes)))
        return results(engine.collect(), plan, thresholds)

    with closing(CpuEngine(bank, "exact")) as engine:
        return setup.mean_ap(SimpleNamespace(stream=partial(map, detect)), model.class_names)


def main(scratch: Path) -> None:
    setup = set_up(__doc__, scratch)
    others, held_out = hold_out(setup.model, ["person"] if setup.quick else HELD_OUT)
    known, wanted = tiles_of(others, PART), tiles_of(held_out, PART)
    mean, whitening = patch_statistics(setup.levels, PART)
    singular = np.linalg.svd(known, full_matrices=False)[2]

    def sparse(metric: np.ndarray, bases: int) -> np.ndarray:
        atoms = learn_atoms(known @ metric, 24 if setup.quick else ATOMS, bases, rounds=8)
        return np.linalg.solve(
            metric, (as_matrix(*matching_pursuit(wanted @ metric, atoms, bases), len(atoms)) @ atoms).T
        ).T

    def score(tiles: np.ndarray) -> float:
        """With each reconstruction's mean error folded into its component's bias."""
        shifts = ((wanted - tiles) @ mean).reshape(len(held_out.components), -1).sum(1)
        shifted = [
            replace(each, bias=each.bias + shift) for each, shift in zip(held_out.components, shifts, strict=True)
        ]
        return accuracy(setup, held_out.with_components(shifted), tiles)

    counts = [4] if setup.quick else [5, 20, 40]
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="bases in the reconstruction", ylabel="mean AP of the held-out classes")
    print_row("Parts", *counts)
    for name, tiles, style in (("original", wanted, "-"), ("nearest part", known[cdist(wanted, known).argmin(1)], ":")):
        print_row(name, value := score(tiles))
        axes.axhline(value, color="grey", linestyle=style, label=name)
    for name, rebuild in {
        "SVD": lambda bases: wanted @ singular[:bases].T @ singular[:bases],
        "sparselets, on weights": lambda bases: sparse(np.eye(len(mean)), bases),
        "sparselets, on responses": lambda bases: sparse(whitening, bases),
    }.items():
        print_row(name, *(values := [score(rebuild(bases)) for bases in counts]))
        axes.plot(counts, values, "o-", label=name)
    axes.legend(loc="lower right", fontsize="small")
    setup.save(figure, "held-out.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
