"""The methods `exact` and `sparselets`, which score every window. They differ in their part responses."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np

from sparselets.cpu import distance_transform
from sparselets.cpu.convolution import GROUP, Planes, by_shape, convolve, group, in_fours, to_planes
from sparselets.cpu.features import Features
from sparselets.cpu.memory import Arena
from sparselets.cpu.pool import Pool
from sparselets.cpu.reconstruction import reconstruct
from sparselets.cpu.scoring import find_candidates
from sparselets.model.types import PART, Floats
from sparselets.pipeline.arrays import Keys, Shorts, Words, round_up
from sparselets.pipeline.bank import OUTSIDE, SCORE_UNIT, Bank, window_range
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.keys import best
from sparselets.pipeline.plan import Plan, lay_out


class DenseSearch:
    """A task scores one group of four components on one level, in buffers that stay in the cache."""

    def __init__(self, bank: Bank, pool: Pool, sparse: bool = False) -> None:
        self._bank, self._pool, self._arena = bank, pool, Arena()
        self._plan: Plan | None = None
        stars, parts = bank.stars, bank.part_count
        self._members = by_shape(stars.roots)
        self._roots = group(stars.roots, self._members)
        numbers = self._members[:, :, None] * parts + np.arange(parts, dtype=np.int32)
        self._part_numbers = numbers.reshape(len(numbers), -1)
        self._sparselets = bank.sparselets if sparse else None
        if self._sparselets:
            basis = self._sparselets.basis
            self._basis = group(basis, in_fours(np.arange(len(basis.table))))
        elif parts:
            self._parts = group(stars.parts, self._part_numbers.reshape(-1, GROUP))
        self._bias = np.ascontiguousarray((self._sparselets or stars).bias.T)
        table = stars.components
        # A level of R × C cells has its windows' first cells within low .. (R, C) + beyond.
        self._low = [
            (int(table["low_y"][m[m >= 0]].min()), int(table["low_x"][m[m >= 0]].min())) for m in self._members
        ]
        self._beyond = [int(table["slack_y"][m[m >= 0]].max()) for m in self._members]

    def _fit(self, plan: Plan) -> None:
        arena, pad, octave = self._arena, self._bank.pad, plan.levels_per_octave
        self._root_planes = Planes(arena, "roots", lay_out(plan.shapes[octave:], pad, self._bank.row_gap), OUTSIDE)
        self._part_planes = Planes(arena, "parts", lay_out(plan.shapes[:-octave], PART, PART), OUTSIDE)
        (rows, columns), (root_rows, root_columns) = plan.shapes[0], plan.shapes[octave]
        self._at = round_up(PART * (columns + PART + 1), 32)
        part_size = round_up(self._at + (rows + 2 * PART) * (columns + PART) + 256, 2048) + 160
        root_size = round_up((root_rows + 2 * pad + 2) * (root_columns + self._bank.row_gap) + 256, 32)
        self._scratch = [
            (
                arena.take(("responses", thread), np.int16, GROUP * self._bank.part_count, part_size),
                arena.take(("scores", thread), np.int16, GROUP, root_size),
                arena.take(("transform", thread), np.int16, distance_transform.scratch_size(rows, columns, pad)),
                arena.take(("keys", thread), np.int64, GROUP * root_size),
            )
            for thread in range(self._pool.threads)
        ]
        if self._sparselets:
            atoms, size = self._basis.scales.size, self._part_planes.words.shape[1]
            self._basis_responses = arena.take("basis", np.int16, atoms, size + 2048)
        self._plan = plan

    def _each(self, tasks: Iterable, work: Callable[..., object]) -> None:
        shared = iter(list(tasks))
        self._pool.run(lambda thread: [work(thread, task) for task in shared])

    def _part_run(self, level: int) -> tuple[int, int, int]:
        """The first position of a part level's responses, how many there are, and their stride."""
        rows, _, origin, stride = self._part_planes.grids[level].tolist()
        return origin - PART * (stride + 1), (rows + PART) * stride, stride

    def load(self, features: Features, levels: Iterable[int] | None = None) -> None:
        """Take in a frame's features, for roots on the given levels or on all."""
        plan = features.plan
        if plan is not self._plan:
            self._fit(plan)

        def arrange(_: int, level: int) -> None:
            below, grids = level - plan.levels_per_octave, plan.features.grids
            to_planes(features.words, grids[level], self._root_planes.grids[below], self._root_planes.words)
            to_planes(features.words, grids[below], self._part_planes.grids[below], self._part_planes.words)
            if self._sparselets:
                first, count, stride = self._part_run(below)
                count += (PART - self._sparselets.side) * (stride + 1)
                # A tile may run into the next level's first row, which is all padding and gets the same values.
                planes, end = self._part_planes.words, len(self._basis.shapes)
                convolve(planes, first, count, stride, self._basis, 0, end, self._basis_responses, first)

        self._each(plan.root_levels if levels is None else levels, arrange)

    def _respond(self, thread: int, below: int, index: int) -> Shorts:
        """The responses of one group's parts on a part level."""
        responses, parts, code = self._scratch[thread][0], self._bank.part_count, self._sparselets
        run = self._part_run(below)
        if code:
            numbers = self._part_numbers[index]
            reconstruct(
                self._basis_responses, *run, code.side, code.atoms, code.fractions, numbers, responses, self._at
            )
        elif parts:
            convolve(
                self._part_planes.words, *run, self._parts, index * parts, (index + 1) * parts, responses, self._at
            )
        return responses

    def _score(self, thread: int, below: int, index: int, timings: Timings) -> tuple[Shorts, int, int]:
        """One group's scores without bias, and the origin and stride of their grid."""
        _, scores, transform, _ = self._scratch[thread]
        (low_y, low_x), part_grid = self._low[index], self._part_planes.grids[below]
        _, _, origin, stride = self._root_planes.grids[below].tolist()
        rows = ((int(part_grid["rows"]) + self._beyond[index]) >> 1) - low_y + 1
        first, at = low_y * stride + low_x, round_up(stride + 1, 32)
        count = rows * stride + self._bank.row_gap
        convolve(self._root_planes.words, origin + first, count, stride, self._roots, index, index + 1, scores, at)
        timings.lap("root convolution")
        responses = self._respond(thread, below, index)
        timings.lap("reconstruction" if self._sparselets else "part convolution")
        stars, members, pad = self._bank.stars, self._members[index], self._bank.pad
        distance_transform.add_parts(
            responses, self._at, part_grid, stars, members, pad, scores, at - first, stride, transform
        )
        timings.lap("distance transform")
        return scores, at - first, stride

    def __call__(self, features: Features, search: Search, timings: Timings) -> Keys:
        """The best candidates."""
        self.load(features)
        timings.lap("basis convolution" if self._sparselets else "root convolution")
        octave, stars, found = search.plan.levels_per_octave, self._bank.stars, [np.empty(0, np.int64)]
        clocks = [Timings() for _ in self._scratch]

        def work(thread: int, task: tuple[int, int]) -> None:
            (below, index), keys = task, self._scratch[thread][3]
            scored = self._score(thread, below, index, clocks[thread])
            grid, members, bias = self._part_planes.grids[below], self._members[index], self._bias[int(below >= octave)]
            peaks = self._sparselets is not None
            count = find_candidates(*scored, grid, stars, members, below + octave, bias, search.thresholds, peaks, keys)
            if count:
                found.append(best(keys[:count], search.budget).copy())
            clocks[thread].lap("scoring")

        self._each(product(range(len(search.plan.root_levels)), range(len(self._members))), work)
        timings.split(sum(map(Counter, clocks), Counter()))
        keys = best(np.concatenate(found), search.budget)
        timings.lap("scoring")
        return keys

    def score_maps(self, level: int) -> Iterator[tuple[int, int, int, Floats]]:
        """After `load`: for each component, its number, the y and x of its first window, and all its scores."""
        assert self._plan is not None
        below = level - self._plan.levels_per_octave
        bias: Words = self._bias[int(below >= self._plan.levels_per_octave)]
        for index, members in enumerate(self._members.tolist()):
            scores, origin, stride = self._score(0, below, index, Timings())
            for slot, component in enumerate(member for member in members if member >= 0):
                record = self._bank.stars.components[component]
                y, x, rows, columns = map(int, window_range.py_func(record, self._part_planes.grids[below]))
                first = origin + y * stride + x
                grid = scores[slot, first : first + rows * stride].reshape(rows, stride)[:, :columns]
                yield component, y, x, (grid + bias[component]).astype(np.float32) / SCORE_UNIT

    def part_responses(self, level: int, component: int) -> Floats:
        """After `load` of the root level above `level`: (parts, rows, columns), by each part's top-left cell."""
        (index,), (slot,) = np.nonzero(self._members == component)
        parts, (_, count, stride) = self._bank.part_count, self._part_run(level)
        responses = self._respond(0, level, int(index))[slot * parts : (slot + 1) * parts, self._at : self._at + count]
        return responses.reshape(parts, -1, stride)[:, PART:, PART:].astype(np.float32) / SCORE_UNIT
