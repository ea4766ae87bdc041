"""The methods `exact` and `sparselets`, which score every window. They differ in their part responses."""

from collections.abc import Iterator

import numpy as np

from sparselets.cpu import distance_transform
from sparselets.cpu.convolution import GROUP, convolve, group
from sparselets.cpu.pool import Pool
from sparselets.cpu.reconstruction import reconstruct
from sparselets.cpu.scoring import find_candidates
from sparselets.cpu.windows import WindowSearch
from sparselets.model.types import PART, Floats
from sparselets.pipeline.arrays import Shorts, Words, round_up
from sparselets.pipeline.bank import OUTSIDE, SCORE_UNIT, Bank, window_range
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.plan import Plan


class DenseSearch(WindowSearch):
    def __init__(self, bank: Bank, pool: Pool, sparse: bool = False) -> None:
        super().__init__(bank, pool, sparse, bank.stars.roots, OUTSIDE)
        numbers = (self._members[:, :, None] * bank.part_count + np.arange(bank.part_count)).astype(np.int32)
        self._part_numbers = numbers.reshape(len(numbers), -1)
        if bank.part_count and not sparse:
            self._parts = group(bank.stars.parts, self._part_numbers.reshape(-1, GROUP))
        self._bias = np.ascontiguousarray((self._sparselets or bank.stars).bias.T)

    def _fit(self, plan: Plan) -> None:
        super()._fit(plan)
        rows, columns = plan.shapes[0]
        self._at = round_up(PART * (columns + PART + 1), 32)
        size = round_up(self._at + (rows + 2 * PART) * (columns + PART) + 256, 2048) + 160
        self._responses = self._for_each_thread("responses", np.int16, GROUP * self._bank.part_count, size)
        size = distance_transform.scratch_size(rows, columns, self._bank.pad)
        self._transforms = self._for_each_thread("transform", np.int16, size)

    def _respond(self, thread: int, below: int, index: int) -> Shorts:
        """The responses of one group's parts on a part level."""
        out, parts, code, run = self._responses[thread], self._bank.part_count, self._sparselets, self._part_run(below)
        if code:
            numbers = self._part_numbers[index]
            reconstruct(self._basis_responses, *run, code.side, code.atoms, code.fractions, numbers, out, self._at)
        elif parts:
            convolve(self._part_planes.words, *run, self._parts, index * parts, (index + 1) * parts, out, self._at)
        return out

    def _score(self, thread: int, below: int, index: int, timings: Timings) -> tuple[Shorts, int, int]:
        """One group's scores without bias, and the origin and stride of their grid."""
        scores = self._root_responses(thread, below, index)
        timings.lap("root convolution")
        responses = self._respond(thread, below, index)
        timings.lap("reconstruction" if self._sparselets else "part convolution")
        stars = self._part_planes.grids[below], self._bank.stars, self._members[index]
        distance_transform.add_parts(responses, self._at, *stars, self._bank.pad, *scores, self._transforms[thread])
        timings.lap("distance transform")
        return scores

    def _find(self, thread: int, below: int, index: int, search: Search, timings: Timings) -> int:
        scores, octave = self._score(thread, below, index, timings), search.plan.levels_per_octave
        stars = self._part_planes.grids[below], self._bank.stars, self._members[index]
        bias, peaks = self._bias[int(below >= octave)], self._sparselets is not None
        count = find_candidates(*scores, *stars, below + octave, bias, search.thresholds, peaks, self._keys[thread])
        timings.lap("scoring")
        return count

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
        return (responses.reshape(parts, -1, stride)[:, PART:, PART:] / SCORE_UNIT).astype(np.float32)
