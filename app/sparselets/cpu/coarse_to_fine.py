"""The method `coarse-to-fine`, up to the exact scores. pipeline/proposals.py defines it."""

import numpy as np

from sparselets.cpu.convolution import GROUP, Groups, Planes, by_shape, convolve, group, row_to_planes, to_response
from sparselets.cpu.features import Features
from sparselets.cpu.memory import Arena
from sparselets.cpu.pool import Pool, claim
from sparselets.cpu.projection import CELLS, join_row, project_row
from sparselets.cpu.scoring import collect
from sparselets.cpu.target import WORDS
from sparselets.cpu.tiles import dot_sliding, load_rows, totals, zeros
from sparselets.cpu.vector import lane_numbers, largest, load, rolled, where
from sparselets.pipeline.arrays import Keys, Shorts, Table, Words, round_up
from sparselets.pipeline.bank import CELL_WORDS, Bank, Filters, window_range
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.keys import best, by_position, make_key, split_key
from sparselets.pipeline.plan import Plan, lay_out, views
from sparselets.pipeline.proposals import COARSE_FLOOR, NEIGHBOURHOOD, Projector, coarse_range, make_proposals

_BAND = 4  # coarse rows in a task
_BATCH = 32


@kernel
def _project(
    features: Words,
    grids: Table,
    to_fine: Projector,
    fine: Words,
    fine_grids: Table,
    to_coarse: Projector,
    coarse: Words,
    coarse_grids: Table,
    bands: Words,
    row: Words,
    counters: Keys,
) -> None:
    """A band is a root level, counted from the first, and a coarse row. What spills into the padding is outside."""
    octave = len(grids) - len(fine_grids)
    while True:
        task = claim(counters)
        if task >= len(bands):
            return
        below, top = bands[task, 0], bands[task, 1]
        root, fine_grid, coarse_grid = grids[below + octave], fine_grids[below], coarse_grids[below]
        stride, columns = fine_grid["stride"] * CELL_WORDS, (root["columns"] + CELLS - 1) // CELLS * CELLS
        for coarse_y in range(top, min(top + _BAND, coarse_grid["rows"])):
            at = fine_grid["origin"] * CELL_WORDS + 2 * coarse_y * stride
            for half in range(2):
                join_row(features, root, grids[below], 2 * coarse_y + half, columns, row)
                project_row(row, 0, 2 * CELL_WORDS, 1, 0, columns, to_fine, fine[at + half * stride :])
            project_row(fine, at, 2 * CELL_WORDS, 2, stride, coarse_grid["columns"], to_coarse, row)
            row_to_planes(
                row,
                len(coarse),
                0,
                coarse_grid["columns"],
                coarse,
                coarse_grid["origin"] + coarse_y * coarse_grid["stride"],
            )


@kernel
def _propose(
    coarse: Words,
    coarse_grids: Table,
    grids: Table,
    components: Table,
    groups: Groups,
    members: Words,
    bias: Words,
    scores: Shorts,
    keys: Keys,
    counters: Keys,
) -> int:
    """Collect the peaks of the coarse filters in `keys`, and return their number. A task is a level and a group."""
    octave, count = len(grids) - len(coarse_grids), 0
    while True:
        below, index = divmod(claim(counters), len(members))
        if below >= len(coarse_grids):
            return count
        stride, first, end = np.int64(coarse_grids[below]["stride"]), 1 << 30, -(1 << 30)
        for component in members[index]:
            rolled()
            if component >= 0:
                y, x, rows, columns = coarse_range(components[component], grids[below])
                first, end = min(first, y * stride + x), max(end, (y + rows - 1) * stride + x + columns)
        at = (stride + 64) // 32 * 32
        convolve(
            coarse, coarse_grids[below]["origin"] + first, end - first, stride, groups, index, index + 1, scores, at
        )
        for slot in range(members.shape[1]):
            rolled()
            component = members[index, slot]
            if component >= 0:
                windows, add = coarse_range(components[component], grids[below]), bias[int(below >= octave), component]
                count = collect(
                    scores[slot],
                    at - first,
                    stride,
                    windows,
                    below + octave,
                    component,
                    add,
                    COARSE_FLOOR,
                    True,
                    keys,
                    count,
                )


@inline
def _neighbourhood(fine: Words, at: int, stride: int, filters: Filters, component: int) -> int:
    """A fine filter's responses at the 4×4 positions from word `at`, column by column."""
    entry = filters.table[component]
    a = b = c = d = zeros(NEIGHBOURHOOD, WORDS)
    tap = np.int64(entry["start"])
    for row in range(entry["rows"]):
        for start in range(at + row * stride, at + row * stride + entry["words"], WORDS):
            rolled()
            weights = (load(filters.weights, tap, WORDS),)
            a = dot_sliding(a, load_rows(fine, start, stride, NEIGHBOURHOOD, WORDS), weights)
            b = dot_sliding(b, load_rows(fine, start + CELL_WORDS, stride, NEIGHBOURHOOD, WORDS), weights)
            c = dot_sliding(c, load_rows(fine, start + 2 * CELL_WORDS, stride, NEIGHBOURHOOD, WORDS), weights)
            d = dot_sliding(d, load_rows(fine, start + 3 * CELL_WORDS, stride, NEIGHBOURHOOD, WORDS), weights)
            tap += WORDS
    return to_response(totals(a + b + c + d), entry["scale"])


@kernel
def _refine(
    fine: Words,
    fine_grids: Table,
    grids: Table,
    components: Table,
    filters: Filters,
    bias: Words,
    keys: Keys,
    counters: Keys,
) -> None:
    """Replace each coarse hypothesis by the best window of its neighbourhood."""
    octave, lanes = len(grids) - len(fine_grids), lane_numbers(16, np.int32)
    while True:
        first = _BATCH * claim(counters)
        if first >= len(keys):
            return
        for index in range(first, min(first + _BATCH, len(keys))):
            _, level, component, y, x = split_key(keys[index])
            below, y, x = level - octave, 2 * y - 1, 2 * x - 1
            grid = fine_grids[below]
            at = (grid["origin"] + y * grid["stride"] + x) * CELL_WORDS
            responses = _neighbourhood(fine, at, grid["stride"] * CELL_WORDS, filters, component)
            low_y, low_x, rows, columns = window_range(components[component], grids[below])
            down, across = (lanes & 3) + (y - low_y), (lanes >> 2) + (x - low_x)
            valid = (down >= 0) & (down < rows) & (across >= 0) & (across < columns)
            winner = largest(where(valid, responses << 4 | lanes, -(1 << 30)))
            score = (winner >> 4) + bias[int(below >= octave), component]
            keys[index] = make_key(score, level, component, y + (winner & 3), x + (winner >> 2 & 3))


class CoarseToFine:
    def __init__(self, bank: Bank, pool: Pool) -> None:
        self._bank, self._pool, self._arena = bank, pool, Arena()
        self._plan: Plan | None = None
        self._fine, self._coarse = make_proposals(bank.model)
        self._members = by_shape(self._coarse.filters)
        self._groups = group(self._coarse.filters, self._members, len(self._coarse.projector.scales) // 4)
        self._gap = (bank.row_gap + 1) // 2

    def _fit(self, plan: Plan) -> None:
        arena, pad, shapes = self._arena, self._bank.pad, plan.shapes[plan.levels_per_octave :]
        layout = lay_out(shapes, pad, pad)
        self._fine_grids, self._fine_words = layout.grids, arena.take("fine", np.int32, layout.size * CELL_WORDS)
        self._fine_words.view("V32")[:] = self._fine.projector.outside.view("V32")
        halves = [((rows + 1) // 2, (columns + 1) // 2) for rows, columns in shapes]
        self._planes = Planes(arena, "coarse", lay_out(halves, pad // 2 + 1, self._gap), self._coarse.projector.outside)
        self._coarse_cells = sum(rows * columns for rows, columns in halves)
        bands = [(below, top) for below, (rows, _) in enumerate(halves) for top in range(0, rows, _BAND)]
        self._bands = np.array(bands, np.int32)
        sizes = [(rows + pad + 2) * (columns + self._gap) for rows, columns in halves]
        self._scratch = [
            (
                arena.take(("row", thread), np.int32, (shapes[0][1] + 2 * CELLS) * 2 * CELL_WORDS),
                arena.take(("scores", thread), np.int16, GROUP, round_up(sizes[0] + 256, 32)),
                arena.take(("keys", thread), np.int64, self._members.size * sum(sizes) // 4),  # no two peaks touch
            )
            for thread in range(self._pool.threads)
        ]
        self._plan = plan

    def shared(self, plan: Plan) -> list[Words]:
        """Views of all that `load` makes and `search` reads: each level's fine cells, then each one's coarse cells."""
        if plan is not self._plan:
            self._fit(plan)
        return [*views(self._fine_words.reshape(-1, CELL_WORDS), self._fine_grids), *self._planes.views()]

    def load(self, features: Features) -> None:
        """Project a frame's features. This does not depend on the classes."""
        if features.plan is not self._plan:
            self._fit(features.plan)
        source, counters = (features.words, features.plan.features.grids), np.zeros(1, np.int64)
        fine = self._fine.projector, self._fine_words, self._fine_grids
        coarse = self._coarse.projector, self._planes.words, self._planes.grids
        self._pool.run(
            lambda thread: _project(*source, *fine, *coarse, self._bands, self._scratch[thread][0], counters)
        )

    def search(self, search: Search, timings: Timings) -> Keys:
        """The windows that are worth an exact score, in what was loaded."""
        tables, counters = (search.plan.features.grids, self._bank.stars.components), np.zeros((2, 8), np.int64)
        coarse = self._planes.words, self._planes.grids, *tables, self._groups, self._members, self._coarse.bias
        fine = self._fine_words, self._fine_grids, *tables, self._fine.filters, self._fine.bias
        peaks: list[Keys] = []

        def propose(thread: int) -> None:
            _, scores, keys = self._scratch[thread]
            peaks.append(best(keys[: _propose(*coarse, scores, keys, counters[0])], search.shortlist))

        self._pool.run(propose, brief=self._members.size * self._coarse_cells < 60_000)
        keys = by_position(best(np.concatenate(peaks), search.shortlist))
        timings.lap("proposals")
        self._pool.run(lambda _: _refine(*fine, keys, counters[1]), brief=len(keys) < 1000)
        keys = best(keys, search.budget)
        timings.lap("refinement")
        return keys

    def __call__(self, features: Features, search: Search, timings: Timings) -> Keys:
        self.load(features)
        timings.lap("projection")
        return self.search(search, timings)
