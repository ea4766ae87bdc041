"""A mixture SVM, solved by dual coordinate descent with shrinking and warm starts.

    minimise  ½ max over components ‖w‖²  +  Σ over keys  cost · max over its examples (1 − sign·score)₊

A score is w · features + bias, with the weights and bias of the example's component. Three devices keep this
within reach of plain coordinate descent:

- The largest squared norm is the largest Σ share·‖w‖² over shares that add up to 1. So w = Σ alpha·sign·features /
  share, and after each sweep the shares are set in proportion to the lengths of those sums.
- Biases are not regularised: they are tied to their value after the previous sweep (the method of multipliers).
- With free biases, subtracting the mean cell changes no score, and it makes the examples far less alike.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.vector import Lanes, convert, full, load, store
from sparselets.learn.cache import Cache
from sparselets.model.types import CHANNELS, Floats
from sparselets.pipeline.arrays import aligned
from sparselets.pipeline.jit import inline, kernel

_BIAS_STEP = 50.0  # the squared length of the bias's feature
_MIN_SHARE = 0.02
_SETTLED = 0.05  # an example this far on the right side of its bound sits out until the next full sweep
_MAX_SWEEPS = 100


class Weights(NamedTuple):
    """Over real-valued features, which are the stored cells times the feature step."""

    cells: Floats  # (components, cells, 32)
    extras: Floats  # (components, extras)
    bias: Floats  # (components,)

    @property
    def norm(self) -> float:
        return float(np.sqrt(np.square(self.cells).sum((1, 2)).max()))

    def stretched(self, gain: float) -> "Weights":
        """Scores lie `gain` times as far from −1, in the same order."""
        return Weights(self.cells * gain, self.extras * gain, (self.bias + 1) * gain - 1)


class _Problem(NamedTuple):
    cells: NDArray[np.uint8]  # the cache's
    extras: Floats
    records: NDArray
    lengths: NDArray[np.int64]  # (components,) cells in use
    step: Floats  # (32,)
    mean: Floats  # (32,)
    floor: Floats  # (extras,) lower bounds of their weights
    cell_sums: Floats  # (components, cells, 32): Σ alpha·sign·features
    extra_sums: Floats  # (components, extras)
    sign_sums: NDArray[np.float64]  # (components,): Σ alpha·sign
    bias: NDArray[np.float64]  # (components,) over centred features, after the previous sweep
    share: NDArray[np.float64]  # (components,)
    lanes: Floats  # (32,) scratch


class Solver:
    """Solves for the examples in a cache, starting from the dual variables that are stored with them."""

    def __init__(self, cache: Cache, lengths: list[int], step: Floats, mean: Floats, floor: Floats) -> None:
        """`lengths`: each component's cells. `step`: a channel's value per count. `mean`: a typical real cell.

        `floor` holds the least weight of each extra feature, or −inf.
        """
        count = len(lengths)
        self.cache = cache
        self.objective = 0.0
        self._problem = _Problem(
            cache.cells,
            cache.extras,
            cache.records,
            np.array(lengths, np.int64),
            step.astype(np.float32),
            mean.astype(np.float32),
            floor.astype(np.float32),
            aligned(count * cache.cells[0].size, np.float32).reshape(count, -1, CHANNELS),
            np.zeros((count, len(floor)), np.float32),
            np.zeros(count),
            np.full(count, -1.0),
            np.full(count, 1 / count),
            np.zeros(CHANNELS, np.float32),
        )

    def solve(self, random: np.random.Generator, tolerance: float) -> Weights:
        """Sweeps until the duality gap is under `tolerance` times ‖w‖², which bounds the weights' relative error.

        The objective would be no measure: for a weak class it is nearly all loss that no weights can avoid.
        """
        problem, records = self._problem, self.cache.records
        _start(problem, self.cache.rows)
        self.cache.remove_repeats()
        rows = self.cache.rows
        rows = rows[np.argsort(records["key"][rows], kind="stable")]
        starts = np.unique(records["key"][rows], return_index=True)[1]
        bounds = np.append(starts, len(rows))
        everything = active = np.arange(len(starts))
        for _ in range(_MAX_SWEEPS):
            order, unsettled = random.permutation(active), np.empty(len(active), np.bool_)
            gap = _sweep(problem, rows, bounds, order, unsettled)
            extra_sums = np.maximum(problem.extra_sums, problem.floor * problem.share[:, None])
            sizes = np.sqrt(np.square(problem.cell_sums).sum((1, 2)) + np.square(extra_sums).sum(1))
            self.objective = float(records["alpha"].sum() - sizes.sum() ** 2 / 2)
            gap += np.abs(problem.sign_sums).sum()
            problem.bias[:] += _BIAS_STEP * problem.sign_sums
            if sizes.any():
                # Half a step: a share that jumps rescales every score of its component.
                share = problem.share + np.maximum(sizes / sizes.sum(), _MIN_SHARE)
                problem.share[:] = share / share.sum()
            if gap > tolerance * sizes.sum() ** 2:
                active = order[unsettled]
            elif len(active) == len(everything):
                break
            else:
                active = everything
        return self._weights()

    def _weights(self) -> Weights:
        problem = self._problem
        share = problem.share.astype(np.float32)
        cells = problem.cell_sums / share[:, None, None]
        extras = np.maximum(problem.extra_sums / share[:, None], problem.floor)
        return Weights(cells, extras, (problem.bias - cells.sum(1) @ problem.mean).astype(np.float32))

    @contextmanager
    def trial(self) -> Iterator[NDArray]:
        """The cache's records, to change and solve for. Afterwards all is as it was."""
        arrays = self.cache.records, self._problem.bias, self._problem.share
        before = [array.copy() for array in arrays]
        try:
            yield self.cache.records
        finally:
            for array, saved in zip(arrays, before, strict=True):
                array[:] = saved

    def state(self) -> dict[str, NDArray]:
        return {**self.cache.state(), "bias": self._problem.bias.copy(), "share": self._problem.share.copy()}

    def restore(self, state: dict[str, NDArray]) -> None:
        self.cache.restore(state)
        self._problem.bias[:], self._problem.share[:] = state["bias"], state["share"]


@inline
def _cell(p: _Problem, row: int, cell: int, step: Lanes, mean: Lanes) -> Lanes:
    counts = load(p.cells, (row * p.cells.shape[1] + cell) * CHANNELS, CHANNELS)
    return convert(convert(counts, np.int32), np.float32) * step - mean


@inline
def _total(p: _Problem, lanes: Lanes) -> float:
    store(p.lanes, 0, lanes)
    return p.lanes.sum()


@kernel
def _score(p: _Problem, row: int) -> float:
    component, step, mean = p.records[row].component, load(p.step, 0, CHANNELS), load(p.mean, 0, CHANNELS)
    sums, lanes = p.cell_sums[component], full(CHANNELS, 0, np.float32)
    for cell in range(p.lengths[component]):
        lanes += load(sums, cell * CHANNELS, CHANNELS) * _cell(p, row, cell, step, mean)
    score = _total(p, lanes) / p.share[component] + p.bias[component] + _BIAS_STEP * p.sign_sums[component]
    for k in range(len(p.floor)):
        score += max(p.extra_sums[component, k] / p.share[component], p.floor[k]) * p.extras[row, k]
    return score


@kernel
def _accumulate(p: _Problem, row: int, alpha: float) -> None:
    component, step, mean = p.records[row].component, load(p.step, 0, CHANNELS), load(p.mean, 0, CHANNELS)
    sums, amount = p.cell_sums[component], np.float32(alpha * p.records[row].sign)
    step, mean = step * amount, mean * amount
    for cell in range(p.lengths[component]):
        store(sums, cell * CHANNELS, load(sums, cell * CHANNELS, CHANNELS) + _cell(p, row, cell, step, mean))
    for k in range(len(p.floor)):
        p.extra_sums[component, k] += amount * p.extras[row, k]
    p.sign_sums[component] += amount


@kernel
def _product(p: _Problem, first: int, second: int) -> float:
    """The dot product of two examples of one component."""
    step, mean, lanes = load(p.step, 0, CHANNELS), load(p.mean, 0, CHANNELS), full(CHANNELS, 0, np.float32)
    for cell in range(p.lengths[p.records[first].component]):
        lanes += _cell(p, first, cell, step, mean) * _cell(p, second, cell, step, mean)
    product = _total(p, lanes)
    for k in range(len(p.floor)):
        product += p.extras[first, k] * p.extras[second, k]
    return product


@kernel
def _start(p: _Problem, rows: NDArray[np.intp]) -> None:
    """Rebuilds the sums, since examples have come and gone, and measures the new examples."""
    p.cell_sums[:] = 0
    p.extra_sums[:] = 0
    p.sign_sums[:] = 0
    for row in rows:
        if np.isnan(p.records[row].norm):
            p.records[row].norm = _product(p, row, row)
        if p.records[row].alpha > 0:
            _accumulate(p, row, p.records[row].alpha)


@inline
def _curvature(p: _Problem, row: int, product: float) -> float:
    return product / p.share[p.records[row].component] + _BIAS_STEP


@inline
def _move(p: _Problem, row: int, change: float) -> None:
    if change != 0:
        p.records[row].alpha = max(p.records[row].alpha + change, 0)
        _accumulate(p, row, change)


@kernel
def _sweep(p: _Problem, rows: NDArray, bounds: NDArray, order: NDArray, unsettled: NDArray) -> float:
    """One step for each key in `order`. Returns their duality gap, and marks those that have not settled.

    Key k has the examples rows[bounds[k]:bounds[k + 1]], whose dual variables add up to at most its cost.
    """
    records, gap = p.records, 0.0
    for turn, key in enumerate(order):
        # The step raises the worst example's alpha, lowers that of the easiest support vector, or trades the two.
        worst, easiest, spent = rows[bounds[key]], -1, 0.0
        for row in rows[bounds[key] : bounds[key + 1]]:
            record = records[row]
            record.violation = 1 - record.sign * _score(p, row)
            spent += record.alpha
            gap -= record.alpha * record.violation
            if record.violation > records[worst].violation:
                worst = row
            if record.alpha > 0 and (easiest < 0 or record.violation < records[easiest].violation):
                easiest = row
        up = records[worst]
        gap += up.cost * max(up.violation, 0)
        spare = up.cost - spent if spent < up.cost * 0.9999 else 0.0
        if easiest < 0:
            unsettled[turn] = up.violation > -_SETTLED
        else:
            unsettled[turn] = spare > 0 or up.violation < _SETTLED or bounds[key + 1] - bounds[key] > 1
        rise = _curvature(p, worst, up.norm)
        low = records[easiest].violation if easiest >= 0 else np.inf
        if spare > 0 and up.violation > 0 and (easiest < 0 or easiest == worst or low > up.violation / 2):
            _move(p, worst, min(up.violation / rise, spare))
        elif easiest >= 0:
            down = records[easiest]
            fall = _curvature(p, easiest, down.norm)
            if up.violation <= 0 or (low < 0 and up.violation < -low / 2):
                _move(p, easiest, max(low / fall, -down.alpha))
            elif easiest != worst:
                shared = _curvature(p, worst, _product(p, worst, easiest)) if up.component == down.component else 0
                trade = min((up.violation - low) / max(rise + fall - 2 * shared, 1e-6), down.alpha)
                _move(p, worst, trade)
                _move(p, easiest, -trade)
    return gap
