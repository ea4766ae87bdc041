"""Star models as the solver sees them: a window is a vector of cells, and a component a vector of weights.

The cells are the root's, then each part's. The extras are whether the root is on the first octave, then
(−dx², dx, −dy², dy) for each part. Shape s gives component 2s and its mirror image 2s + 1, which share all
weights: a window of the mirror image is stored mirrored.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.features import Features
from sparselets.cpu.vector import load, store
from sparselets.learn.cache import Cache, Examples
from sparselets.learn.solver import Solver, Weights
from sparselets.model.types import CHANNELS, MIRRORED_CHANNELS, PART, REACH, Component, Integers, mirror
from sparselets.pipeline.arrays import Bytes, Keys, Table
from sparselets.pipeline.bank import FEATURE_SCALE, Stars
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.keys import split_key, split_keys

MEAN_CELL = np.repeat(np.array([0.09, 0.15, 0.19, 0.05], np.float32), [18, 9, 4, 1])  # roughly, in any photo
_MOVE_UNIT = 10**-0.5  # deformation weights are regularised tenfold
_START_DEFORMATION = (0.01, 0, 0.01, 0)
_LEAST_DEFORMATION = (0.001, -np.inf, 0.001, -np.inf)


@dataclass(frozen=True, eq=False)
class Structure:
    """What the solver does not change in a class."""

    roots: Integers  # (shapes, 2): rows, columns
    anchors: Integers  # (shapes, parts, 2): x, y

    @property
    def parts(self) -> int:
        return self.anchors.shape[1]

    @property
    def lengths(self) -> list[int]:
        return (self.roots.prod(1) + self.parts * PART**2).tolist()

    def solver(self, capacity: int) -> Solver:
        cache = Cache(capacity, max(self.lengths), 1 + 4 * self.parts)
        floor = np.array([-np.inf, *_LEAST_DEFORMATION * self.parts], np.float32) / _MOVE_UNIT
        return Solver(cache, self.lengths, np.reciprocal(FEATURE_SCALE), MEAN_CELL, floor)

    def blank_weights(self) -> Weights:
        count = len(self.roots)
        extras = np.tile(np.array([0, *_START_DEFORMATION * self.parts], np.float32) / _MOVE_UNIT, (count, 1))
        return Weights(np.zeros((count, max(self.lengths), CHANNELS), np.float32), extras, np.zeros(count, np.float32))

    def components(self, weights: Weights) -> tuple[Component, ...]:
        components = []
        for (rows, columns), anchors, cells, extras, bias in zip(self.roots, self.anchors, *weights, strict=True):
            root = cells[: rows * columns].reshape(rows, columns, CHANNELS)
            parts = cells[rows * columns :][: self.parts * PART**2].reshape(-1, PART, PART, CHANNELS)
            deformation, biases = extras[1:].reshape(-1, 4) * _MOVE_UNIT, np.array([bias + extras[0], bias])
            opposite = (anchors * (-1, 1) + (2 * columns - PART, 0)).astype(np.int32)
            components += [
                Component(root, parts, anchors, deformation, biases),
                Component(
                    mirror(root), mirror(parts), opposite, deformation * np.array([1, -1, 1, 1], np.float32), biases
                ),
            ]
        return tuple(components)

    def examples(
        self, features: Features, stars: Stars, first: int, windows: Keys, moves: Bytes, key: Keys
    ) -> Examples:
        """The placed windows of this class, whose components start at `first` among the stars."""
        plan, (_, level, component, _, _) = features.plan, split_keys(windows)
        cells = np.empty((len(windows), max(self.lengths), CHANNELS), np.uint8)
        _gather(features.cells, plan.features.grids, plan.levels_per_octave, stars, windows, moves, cells)
        dx = ((moves >> 4).astype(np.float32) - REACH) * (1 - 2 * (component[:, None] & 1))
        dy = (moves & 15).astype(np.float32) - REACH
        extras = np.empty((len(windows), 1 + 4 * self.parts), np.float32)
        extras[:, 0] = level < 2 * plan.levels_per_octave
        extras[:, 1:] = np.stack([-dx * dx, dx, -dy * dy, dy], axis=2).reshape(len(windows), -1) * _MOVE_UNIT
        return Examples(cells, extras, (component - first) // 2, key)


@inline
def _copy(cells: Bytes, grid: np.void, y: int, x: int, rows: int, columns: int, flip: int, out: Bytes) -> None:
    for row in range(rows):
        start = grid["origin"] + (y + row) * grid["stride"] + x
        for column in range(columns):
            if flip:
                source, target = cells[start + columns - 1 - column], out[row * columns + column]
                for channel in range(CHANNELS):
                    target[channel] = source[MIRRORED_CHANNELS[channel]]
            else:
                store(out, (row * columns + column) * CHANNELS, load(cells, (start + column) * CHANNELS, CHANNELS))


@kernel
def _gather(cells: Bytes, grids: Table, octave: int, stars: Stars, windows: Keys, moves: Bytes, out: NDArray) -> None:
    for index in range(len(windows)):
        _, level, component, y, x = split_key(windows[index])
        rows, columns = stars.components[component]["rows"], stars.components[component]["columns"]
        _copy(cells, grids[level], y, x, rows, columns, component & 1, out[index])
        for part in range(moves.shape[1]):
            left = 2 * x + stars.anchors[component, part, 0] + (moves[index, part] >> 4) - REACH
            top = 2 * y + stars.anchors[component, part, 1] + (moves[index, part] & 15) - REACH
            target = out[index, rows * columns + part * PART**2 :]
            _copy(cells, grids[level - octave], top, left, PART, PART, component & 1, target)
