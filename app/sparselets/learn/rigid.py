"""A rigid model of several resolutions as the solver sees it.

A class has one component, which is its own mirror image. So an example is the mean of each window's left half and its
mirrored right half, coarsest first. The one extra is whether the finest window is on the first octave.
"""

from dataclasses import dataclass

import numpy as np

from sparselets.cpu.features import Features
from sparselets.errors import InputError
from sparselets.learn.cache import Cache, Examples
from sparselets.learn.learner import Learner, Recipe
from sparselets.learn.photos import TrainingPhotos
from sparselets.learn.solver import Solver, Weights
from sparselets.learn.stars import MEAN_CELL, Structure
from sparselets.model.check import MAX_RESOLUTIONS
from sparselets.model.types import CHANNELS, PART, Component, Floats, Rigid, mirror
from sparselets.pipeline.arrays import Bytes, Keys
from sparselets.pipeline.bank import FEATURE_SCALE
from sparselets.pipeline.keys import split_keys

# At the coarsest of three resolutions. A square is then 5×5, enough to cover the pyramid's smallest level.
_COARSE_CELLS = 21
_COARSE_SIDE = (2, 12)
_UNPRUNED = -100.0


@dataclass(frozen=True)
class RigidRecipe(Recipe):
    """The finest filter has the same size at any number of resolutions."""

    shapes: int | None = 1
    parts: int = 0
    cost: float = 0.002
    resolutions: int = MAX_RESOLUTIONS

    def __post_init__(self) -> None:
        if self.resolutions not in range(1, MAX_RESOLUTIONS + 1):
            raise InputError(f"A rigid model has 1 to {MAX_RESOLUTIONS} resolutions, not {self.resolutions}.")
        if self.shapes != 1 or self.parts:
            raise InputError("A rigid model has one shape, and no parts.")


def windows(features: Features, hypotheses: Keys, shapes: list[tuple[int, int]]) -> list[Bytes]:
    """The cells under each filter, coarsest first, as (hypotheses, rows, columns, 32)."""
    (_, level, _, y, x), path, cells = split_keys(hypotheses[:, 0]), hypotheses[:, 1], []
    for rows, columns in reversed(shapes):
        grid = features.plan.features.grids[level, None, None]
        row, column = y[:, None, None] + np.arange(rows)[:, None], x[:, None, None] + np.arange(columns)
        cells.append(features.cells.take(grid["origin"] + row * grid["stride"] + column, axis=0))
        down, across = np.divmod(path & 15, 3)
        level, y, x, path = (
            level + features.plan.levels_per_octave,
            (y + 1 - down) // 2,
            (x + 1 - across) // 2,
            path >> 4,
        )
    return cells[::-1]


@dataclass(frozen=True, eq=False)
class RigidStructure(Structure):
    resolutions: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of the filters, coarsest first."""
        rows, columns = self.roots[0].tolist()
        return [(rows >> halvings, columns >> halvings) for halvings in reversed(range(self.resolutions))]

    @property
    def lengths(self) -> list[int]:
        return [sum(rows * ((columns + 1) // 2) for rows, columns in self.shapes)]

    def solver(self, capacity: int) -> Solver:
        cache = Cache(capacity, self.lengths[0], 1)
        return Solver(cache, self.lengths, 0.5 / FEATURE_SCALE, MEAN_CELL, np.array([-np.inf], np.float32))

    def components(self, weights: Weights) -> tuple[Component, ...]:
        filters, start = [], 0
        for rows, columns in self.shapes:
            left, half = np.zeros((rows, columns, CHANNELS), np.float32), (columns + 1) // 2
            left[:, :half] = weights.cells[0, start : start + rows * half].reshape(rows, half, CHANNELS)
            filters.append((left + mirror(left)) / 2)
            start += rows * half
        rigid = Rigid(tuple(filters[:-1]), np.full(self.resolutions - 1, _UNPRUNED, np.float32))
        parts, deformation = np.empty((0, PART, PART, CHANNELS), np.float32), np.empty((0, 4), np.float32)
        bias = weights.bias + np.array([weights.extras[0, 0], 0], np.float32)
        return (Component(filters[-1], parts, self.anchors[0], deformation, bias, rigid=rigid),)

    def folded(self, features: Features, hypotheses: Keys, key: Keys) -> Examples:
        halves = []
        for cells in windows(features, hypotheses, self.shapes):
            half = (cells.shape[2] + 1) // 2
            both = cells[:, :, :half] + mirror(cells[:, :, -half:])  # two 7-bit features fit a byte
            halves.append(both.reshape(len(key), -1, CHANNELS))
        extras = split_keys(hypotheses[:, :1])[1] < features.plan.levels_per_octave
        return Examples(np.concatenate(halves, axis=1), extras.astype(np.float32), np.zeros(len(key), np.int32), key)


def finest_shape(boxes: Floats) -> tuple[int, int]:
    """Rows and columns, at the boxes' mean aspect ratio."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    aspect = np.exp(np.log(height / width).mean())
    rows, columns = np.rint(np.sqrt([_COARSE_CELLS * aspect, _COARSE_CELLS / aspect])).clip(*_COARSE_SIDE)
    return int(rows) << MAX_RESOLUTIONS - 1, int(columns) << MAX_RESOLUTIONS - 1


class RigidLearner(Learner):
    structure: RigidStructure

    def __init__(self, name: str, photos: TrainingPhotos, recipe: RigidRecipe) -> None:
        super().__init__(name, photos, recipe)
        roots = np.array([finest_shape(self.boxes)], np.int32)
        self._restructure(RigidStructure(roots, self.structure.anchors, recipe.resolutions))
