"""The search for rigid models of several resolutions (Pedersoli, Gonzàlez, Bagdanov and Villanueva, 2010).

A score is the sum of one response at each resolution. A filter lies one octave below the coarser one before it,
within one cell of twice its position. A hypothesis is the key of its finest window, and a path: four bits for each
step down, 3·(dy + 1) + dx + 1, the last step lowest.

- `coarse-to-fine` keeps the best of each 3×3 neighbourhood of coarse positions, then the best of nine at each step.
- `exact` gives every finest window its best path.
- `cascade` does too, but drops a path as soon as its partial score is under a threshold.
"""

from collections import deque
from itertools import product
from typing import NamedTuple

import numpy as np

from sparselets.cpu.features import Features
from sparselets.cpu.memory import Arena
from sparselets.cpu.pool import Pool
from sparselets.cpu.rescoring import response_at
from sparselets.model.types import CHANNELS, Model
from sparselets.pipeline.arrays import Bytes, Keys, Table, Words
from sparselets.pipeline.bank import CELL_WORDS, FEATURE_SCALE, Filters, quantise, to_units
from sparselets.pipeline.engine import CANDIDATE_CAPACITY, Placements, Search, Timings
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.keys import make_key, split_key
from sparselets.pipeline.plan import Plan

METHODS = ("coarse-to-fine", "exact", "cascade")
_NEVER = -(1 << 22)  # a score that no path reaches; it still fits an int32 above a path's eight bits
_COUNTER = 16  # int64s, so that the threads' counters are on different cache lines


class Pyramids(NamedTuple):
    """A rigid model as integers."""

    resolutions: int
    filters: Filters  # resolution d of component c, from the coarsest, is filter c·resolutions + d
    bias: Words  # (components, 2): with the finest filter on the first octave, and on the others
    floors: Words  # (components, resolutions): a filter is applied after partial scores above this

    @classmethod
    def of(cls, model: Model, pruned: bool = False) -> "Pyramids":
        floors = np.full((len(model.components), model.resolutions), _NEVER, np.int32)
        if pruned:
            floors[:, 1:] = to_units([each.rigid.thresholds.clip(-200, 200) for each in model.components if each.rigid])
        filters = quantise([weights / FEATURE_SCALE for each in model.components for weights in each.pyramid])
        return cls(model.resolutions, filters, to_units([each.bias for each in model.components]), floors)


class _Scene(NamedTuple):
    features: Words
    grids: Table
    octave: int
    operations: Keys  # the first counts multiply-adds


@inline
def overhang(side: int) -> int:
    """How many cells of the coarsest filter may lie outside the image."""
    return (side + 2) // 4


@inline
def _coarse_range(scene: _Scene, model: Pyramids, level: int, component: int) -> tuple[int, int, int, int]:
    """The first and last y, and the first and last x, of the coarsest filter when the finest is on `level`."""
    grid = scene.grids[level + (model.resolutions - 1) * scene.octave]
    shape = model.filters.table[component * model.resolutions]
    above, beside = overhang(shape["rows"]), overhang(shape["columns"])
    return -above, grid["rows"] - shape["rows"] + above, -beside, grid["columns"] - shape["columns"] + beside


@inline
def _respond(scene: _Scene, model: Pyramids, level: int, component: int, depth: int, y: int, x: int) -> int:
    grid = scene.grids[level + (model.resolutions - 1 - depth) * scene.octave]
    index = component * model.resolutions + depth
    scene.operations[0] += model.filters.table[index]["rows"] * model.filters.table[index]["columns"] * CHANNELS
    at = (grid["origin"] + y * grid["stride"] + x) * CELL_WORDS
    return response_at(scene.features, at, grid["stride"] * CELL_WORDS, model.filters, index)


@kernel
def _descend(
    scene: _Scene, model: Pyramids, level: int, component: int, y: int, x: int, rows: int, columns: int
) -> tuple[int, int]:
    """The key and path that greedy steps reach from the best of rows × columns coarse positions."""
    score, path = np.int64(model.bias[component, int(level >= scene.octave)]), 0
    for depth in range(model.resolutions):
        best, down, across = _NEVER, 0, 0
        for row in range(rows):
            for column in range(columns):
                response = _respond(scene, model, level, component, depth, y + row, x + column)
                if response > best:
                    best, down, across = response, row, column
        score, y, x = score + best, y + down, x + across
        if depth:
            path = path << 4 | 3 * down + across
        if depth + 1 < model.resolutions:
            y, x, rows, columns = 2 * y - 1, 2 * x - 1, 3, 3
    return make_key(score, level, component, y, x), path


@kernel
def _localise(scene: _Scene, model: Pyramids, level: int, component: int, threshold: int, out: Keys) -> int:
    """Puts each hypothesis above the threshold in a row of `out`, as key and path, and returns their number."""
    top, bottom, left, right = _coarse_range(scene, model, level, component)
    count = 0
    for y in range(top, bottom + 1, 3):
        for x in range(left, right + 1, 3):
            key, path = _descend(scene, model, level, component, y, x, min(3, bottom + 1 - y), min(3, right + 1 - x))
            if split_key(key)[0] > threshold:
                out[count, 0], out[count, 1] = key, path
                count += 1
    return count


@kernel
def _sweep(scene: _Scene, model: Pyramids, level: int, component: int, threshold: int, out: Keys, maps: Words) -> int:
    """Like `_localise`, for every window. The two rows of `maps` take turns to hold partial score·256 + path."""
    top, bottom, left, right = _coarse_range(scene, model, level, component)
    rows, columns, count = bottom + 1 - top, right + 1 - left, 0
    if rows <= 0 or columns <= 0:
        return 0
    bias = model.bias[component, int(level >= scene.octave)]
    for depth in range(model.resolutions):
        coarser, own, last = maps[~depth & 1], maps[depth & 1], depth + 1 == model.resolutions
        for row in range(rows):
            for column in range(columns):
                best = _NEVER << 8 if depth else 0
                # Row r of the coarser map has its children in the rows 2r to 2r + 2 of this one.
                for r in range(max(row - 1, 0) >> 1, min((row >> 1) + 1, rows >> 1) if depth else 0):
                    for c in range(max(column - 1, 0) >> 1, min((column >> 1) + 1, columns >> 1)):
                        parent = coarser[r * (columns >> 1) + c]
                        best = max(best, parent & -256 | (parent & 15) << 4 | 3 * (row - 2 * r) + column - 2 * c)
                if best >> 8 > model.floors[component, depth]:
                    best += _respond(scene, model, level, component, depth, top + row, left + column) << 8
                    if last and (best >> 8) + bias > threshold:
                        out[count, 0] = make_key((best >> 8) + bias, level, component, top + row, left + column)
                        out[count, 1] = best & 255
                        count += 1
                else:
                    best = _NEVER << 8
                own[row * columns + column] = best
        top, left, rows, columns = 2 * top - 1, 2 * left - 1, 2 * rows + 1, 2 * columns + 1
    return count


@kernel
def _refine(scene: _Scene, model: Pyramids, starts: Keys, out: Keys) -> None:
    one = min(len(starts), 1)  # a literal would compile `_descend` again
    for index in range(len(starts)):
        _, level, component, y, x = split_key(starts[index])
        out[index, 0], out[index, 1] = _descend(scene, model, level, component, y, x, one, one)


def finest_levels(plan: Plan, resolutions: int) -> range:
    return range(len(plan.levels) - (resolutions - 1) * plan.levels_per_octave)


class RigidSearch:
    """Hypotheses are (n, 2): a key and a path."""

    def __init__(self, model: Model, pool: Pool, method: str = METHODS[0]) -> None:
        self._model, self._pool, self._arena = Pyramids.of(model, method == "cascade"), pool, Arena()
        self._greedy = method == "coarse-to-fine"
        self._operations = np.zeros((pool.threads, _COUNTER), np.int64)

    @property
    def operations(self) -> int:
        """The multiply-adds of all filter responses so far."""
        return int(self._operations.sum())

    def _scene(self, features: Features, thread: int) -> _Scene:
        plan = features.plan
        return _Scene(features.words, plan.features.grids, plan.levels_per_octave, self._operations[thread])

    def __call__(self, features: Features, thresholds: Words) -> Keys:
        """The best hypotheses above their component's threshold, best first."""
        rows, _, _, stride = features.plan.features.grids[0].tolist()
        padding = stride - features.plan.shapes[0][1]
        size, found = (rows + padding) * stride, [np.empty((0, 2), np.int64)]
        tasks = product(finest_levels(features.plan, self._model.resolutions), range(len(thresholds)))

        def work(thread: int) -> None:
            scene, out = self._scene(features, thread), self._arena.take(("out", thread), np.int64, size, 2)
            search, *scratch = (
                (_localise,) if self._greedy else (_sweep, self._arena.take(("maps", thread), np.int32, 2, size))
            )
            for level, component in tasks:
                if count := search(scene, self._model, level, component, int(thresholds[component]), out, *scratch):
                    found.append(_best(out[:count]))

        self._pool.run(work)
        return _best(np.concatenate(found))

    def refine(self, features: Features, starts: Keys) -> Keys:
        """The hypothesis from each start: a key with the finest filter's level, and the coarsest one's y and x."""
        out = np.empty((len(starts), 2), np.int64)
        _refine(self._scene(features, 0), self._model, starts, out)
        return out


def _best(hypotheses: Keys) -> Keys:
    return hypotheses[hypotheses[:, 0].argsort()[::-1][:CANDIDATE_CAPACITY]]


class RigidEngine:
    depth = 1

    def __init__(self, model: Model, method: str, threads: int | None = None) -> None:
        self._pool = Pool(threads)
        self._done: deque[Placements] = deque(maxlen=1)
        self._features, self.search = Features(self._pool), RigidSearch(model, self._pool, method)

    def submit(self, image: Bytes, search: Search) -> None:
        timings = Timings()
        self._features.compute(image, search.plan, timings)
        keys = self.search(self._features, search.thresholds)[:, 0].copy()
        timings.lap("scoring")
        self._done.append(Placements(keys, np.empty((len(keys), 0), np.uint8), timings))

    def collect(self) -> Placements:
        return self._done.pop()

    def close(self) -> None:
        self._pool.close()
