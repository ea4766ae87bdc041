"""The star cascade of Felzenszwalb, Girshick and McAllester, which is both papers' baseline.

Roots are scored everywhere on PCA features. Parts are then added one at a time, to the windows that are still
above that stage's threshold, and only at the moves that they can afford. A part's responses are computed when
first needed, a vector at a time, from PCA features or from sparselets. Survivors go on to an exact score.
"""

from typing import NamedTuple

import numpy as np

from sparselets.cpu.convolution import Planes, row_to_planes, to_response
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.cpu.projection import CELLS, project_row
from sparselets.cpu.scoring import collect
from sparselets.cpu.vector import (
    convert,
    dot,
    full,
    item,
    lane_numbers,
    largest,
    load,
    maximum,
    multiply_fraction,
    store,
    where,
)
from sparselets.cpu.windows import WindowSearch
from sparselets.errors import InputError
from sparselets.model.types import PART, REACH, Projection
from sparselets.pipeline.arrays import Bytes, Keys, Shorts, Words
from sparselets.pipeline.bank import (
    CELL_WORDS,
    FEATURE_SCALE,
    MOVES,
    OUTSIDE,
    Bank,
    Filters,
    Sparselets,
    Stars,
    quantise,
    to_units,
    window_range,
)
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.keys import SCORE_SHIFT, split_key
from sparselets.pipeline.plan import Plan
from sparselets.pipeline.proposals import Projector, make_projector

_RUN = 32  # responses that are computed together
_PROJECTED = 16  # channels that `project_row` needs; the cascade uses the first 8


class _Stages(NamedTuple):
    parts: Filters  # over PCA features
    order: Words  # (components, parts)
    thresholds: Words  # (components, parts + 1, 2), of scores without bias


@kernel
def _project(cells: Words, source: np.void, by: Projector, row: Words, target: np.void, planes: Words) -> None:
    for y in range(source["rows"]):
        at = (source["origin"] + y * source["stride"]) * CELL_WORDS
        project_row(cells, at, CELL_WORDS, 1, 0, source["columns"], by, row)
        row_to_planes(row, _PROJECTED // 4, 0, source["columns"], planes, target["origin"] + y * target["stride"])


@inline
def _convolved(planes: Words, at: int, stride: int, filters: Filters, index: int) -> Shorts:
    entry = filters.table[index]
    first = second = full(_RUN, 0, np.int32)
    for row in range(PART):
        for column in range(PART):
            cell, tap = at + row * stride + column, entry["start"] + row * entry["words"] + 2 * column
            first = dot(first, load(planes, cell, _RUN), item(filters.weights, tap))
            second = dot(second, load(planes, planes.shape[1] + cell, _RUN), item(filters.weights, tap + 1))
    return convert(to_response(first + second, entry["scale"]), np.int16)


@inline
def _reconstructed(basis: Shorts, at: int, stride: int, code: Sparselets, index: int) -> Shorts:
    sums = full(_RUN, 0, np.int16)
    for tile in range(code.atoms.shape[1]):
        down, across = divmod(tile * code.side, PART)
        for term in range(code.atoms.shape[2]):
            start = code.atoms[index, tile, term] * basis.shape[1] + at + down * code.side * stride + across
            sums += multiply_fraction(load(basis, start, _RUN), code.fractions[index, tile, term])
    return sums


@kernel
def _run(
    roots: Shorts,
    origin: int,
    root_stride: int,
    grid: np.void,
    level: int,
    stars: Stars,
    members: Words,
    stages: _Stages,
    planes: Words,
    basis: Shorts,
    code: Sparselets,
    responses: Shorts,
    known: Bytes,
    keys: Keys,
) -> int:
    """Put the members' surviving windows in `keys`, and return their number. `grid` is that of the parts' level."""
    rows, stride, parts, kept = grid["rows"] + PART, np.int64(grid["stride"]), stages.order.shape[1], 0
    first, moves = grid["origin"] - PART * (stride + 1), lane_numbers(16, np.int16)
    for slot in range(len(members)):
        component = members[slot]
        if component < 0:
            break
        limits, windows = stages.thresholds[component], window_range(stars.components[component], grid)
        count = collect(roots[slot], origin, root_stride, windows, level, component, 0, limits[0, 0], False, keys, kept)
        for stage in range(parts):
            part = stages.order[component, stage]
            index, alive = component * parts + part, kept
            across = load(stars.costs, 32 * index, 16)
            cheapest = -largest(0 - across)
            known[: rows * stride // _RUN + 3] = 0
            for key in keys[kept:count]:
                score, _, _, y, x = split_key(key)
                # A part that lies wholly outside the image responds as it does at (−6, −6).
                top = 2 * y + stars.anchors[component, part, 1] + PART - REACH
                left = min(max(2 * x + stars.anchors[component, part, 0] + PART - REACH, -MOVES), stride)
                inside = (moves + left > 0) & (moves + left < stride)
                best = full(16, -32768, np.int16)
                for move in range(MOVES):
                    down = item(stars.costs, 32 * index + 16 + move)
                    if score - down - cheapest <= limits[stage, 1]:
                        continue
                    at = (top + move if 0 < top + move < rows else 0) * stride + left + _RUN
                    for run in (1, max(at // _RUN, 1), (at + MOVES - 1) // _RUN):
                        if not known[run]:
                            known[run], start = 1, first + max(run - 1, 0) * _RUN
                            if len(basis):
                                store(responses, run * _RUN, _reconstructed(basis, start, stride, code, index))
                            else:
                                store(responses, run * _RUN, _convolved(planes, start, stride, stages.parts, index))
                    best = maximum(best, where(inside, load(responses, at, 16), responses[_RUN]) - across - down)
                gain = np.int64(largest(where(moves < MOVES, best, -32768)))
                keys[alive] = key + (gain << SCORE_SHIFT)
                alive += score + gain > limits[stage + 1, 0]
            count = alive
        kept = count
    return kept


class CascadeSearch(WindowSearch):
    def __init__(self, bank: Bank, pool: Pool, sparse: bool = False) -> None:
        components, projection = bank.model.components, bank.model.cascade_projection
        cascades = [component.cascade for component in components if component.cascade]
        if projection is None or len(cascades) < len(components):
            raise InputError("This model has no cascade thresholds. Use the method 'exact'.")
        extra = _PROJECTED - len(projection.offsets)
        padded = Projection(np.pad(projection.weights, ((0, extra), (0, 0))), np.pad(projection.offsets, (0, extra)))
        self._projector, self._code = make_projector(padded, OUTSIDE), bank.sparselets
        roots = quantise([projection.reduce(each.root / FEATURE_SCALE) for each in components])
        super().__init__(bank, pool, sparse, roots, self._projector.outside[:-extra])
        self._stages = _Stages(
            parts=quantise(projection.reduce(np.concatenate([each.parts for each in components]) / FEATURE_SCALE)),
            order=np.array([each.order for each in cascades], np.int32),
            thresholds=to_units([each.thresholds[int(sparse)] for each in cascades]),
        )

    def _fit(self, plan: Plan) -> None:
        super()._fit(plan)
        size = self._part_run(0)[1] + 8 * _RUN
        self._responses = self._for_each_thread("responses", np.int16, size)
        self._known = self._for_each_thread("known", np.uint8, size // _RUN)
        self._rows = self._for_each_thread("row", np.int32, (plan.shapes[0][1] + CELLS) * _PROJECTED // 4)

    def _copy(self, thread: int, features: Features, level: int, planes: Planes, below: int) -> None:
        if len(planes.words) == CELL_WORDS:
            super()._copy(thread, features, level, planes, below)
        else:
            source = features.words, features.plan.features.grids[level]
            _project(*source, self._projector, self._rows[thread], planes.grids[below], planes.words)

    def _find(self, thread: int, below: int, index: int, search: Search, timings: Timings) -> int:
        roots = self._root_responses(thread, below, index)
        timings.lap("root convolution")
        where = self._part_planes.grids[below], below + search.plan.levels_per_octave
        filters = self._bank.stars, self._members[index], self._stages
        sources = self._part_planes.words, self._basis_responses, self._code
        count = _run(
            *roots, *where, *filters, *sources, self._responses[thread], self._known[thread], self._keys[thread]
        )
        timings.lap("cascade")
        return count
