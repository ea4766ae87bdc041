"""What the methods that visit every window share: dense root responses, and the division of the work.

A task is one group of four components on one level, in buffers that stay in the cache.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from sparselets.cpu.convolution import GROUP, Planes, by_shape, convolve, group, in_fours, to_planes
from sparselets.cpu.features import Features
from sparselets.cpu.memory import Arena
from sparselets.cpu.pool import Pool
from sparselets.model.types import PART
from sparselets.pipeline.arrays import Bytes, Keys, Shorts, round_up
from sparselets.pipeline.bank import OUTSIDE, Bank, Filters
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.keys import best
from sparselets.pipeline.plan import Plan, lay_out


class WindowSearch(ABC):
    """Levels are named by `below`, the number of the parts' level under a root level."""

    def __init__(self, bank: Bank, pool: Pool, sparse: bool, roots: Filters, outside: Bytes) -> None:
        """`roots`, and the parts unless they are `sparse`, run on cells like `outside`."""
        self._bank, self._pool, self._arena, self._outside = bank, pool, Arena(), outside
        self._plan: Plan | None = None
        self._members = by_shape(roots)
        self._roots = group(roots, self._members, len(outside) // 4)
        self._sparselets = bank.sparselets if sparse else None
        if self._sparselets:
            self._basis = group(self._sparselets.basis, in_fours(np.arange(len(self._sparselets.basis.table))))
        own = [bank.stars.components[members[members >= 0]] for members in self._members]
        self._extents = [
            (int(each["low_y"].min()), int(each["low_x"].min()), int(each["slack_y"].max())) for each in own
        ]

    def _fit(self, plan: Plan) -> None:
        arena, pad, gap, octave = self._arena, self._bank.pad, self._bank.row_gap, plan.levels_per_octave
        self._root_planes = Planes(arena, "roots", lay_out(plan.shapes[octave:], pad, gap), self._outside)
        outside = OUTSIDE if self._sparselets else self._outside
        self._part_planes = Planes(arena, "parts", lay_out(plan.shapes[:-octave], PART, PART), outside)
        rows, columns = plan.shapes[octave]
        size = round_up((rows + 2 * pad + 2) * (columns + gap) + 256, 32)
        self._scores = self._for_each_thread("scores", np.int16, GROUP, size)
        self._keys = self._for_each_thread("keys", np.int64, GROUP * size)
        atoms = self._basis.scales.size if self._sparselets else 0
        self._basis_responses = arena.take("basis", np.int16, atoms, self._part_planes.words.shape[1] + 2048)
        self._plan = plan

    def _for_each_thread(self, name: str, dtype: type, *shape: int) -> list[np.ndarray]:
        return [self._arena.take((name, thread), dtype, *shape) for thread in range(self._pool.threads)]

    def _each(self, tasks: Iterable, work: Callable[..., object]) -> None:
        shared = iter(list(tasks))
        self._pool.run(lambda thread: [work(thread, task) for task in shared])

    def _part_run(self, below: int) -> tuple[int, int, int]:
        """The first position of a part level's responses, which is (−6, −6), their number, and their stride."""
        rows, _, origin, stride = self._part_planes.grids[below].tolist()
        return origin - PART * (stride + 1), (rows + PART) * stride, stride

    def _basis_run(self, below: int) -> tuple[int, int, int]:
        """Likewise for the sparselets, which reach on to the parts' last tiles."""
        first, count, stride = self._part_run(below)
        return first, count + (PART - self._bank.sparselets.side) * (stride + 1), stride

    def shared(self, plan: Plan) -> list[np.ndarray]:
        """With sparselets, views of all that `load` makes and `search` reads: root levels, then basis responses."""
        if plan is not self._plan:
            self._fit(plan)
        runs, atoms = map(self._basis_run, range(len(plan.root_levels))), len(self._bank.sparselets.basis.table)
        return [*self._root_planes.views(), *(self._basis_responses[:atoms, at : at + count] for at, count, _ in runs)]

    def _copy(self, thread: int, features: Features, level: int, planes: Planes, below: int) -> None:
        to_planes(features.words, features.plan.features.grids[level], planes.grids[below], planes.words)

    def load(self, features: Features, levels: Iterable[int] | None = None) -> None:
        """Take in a frame's features, for roots on the given levels or on all."""
        plan = features.plan
        if plan is not self._plan:
            self._fit(plan)

        def arrange(thread: int, level: int) -> None:
            below = level - plan.levels_per_octave
            self._copy(thread, features, level, self._root_planes, below)
            self._copy(thread, features, below, self._part_planes, below)
            if self._sparselets:
                first, count, stride = self._basis_run(below)
                planes, end = self._part_planes.words, len(self._basis.shapes)
                convolve(planes, first, count, stride, self._basis, 0, end, self._basis_responses, first)

        self._each(plan.root_levels if levels is None else levels, arrange)

    def _root_responses(self, thread: int, below: int, index: int) -> tuple[Shorts, int, int]:
        """One group's, and the origin and stride of their grid."""
        scores, (low_y, low_x, slack_y) = self._scores[thread], self._extents[index]
        _, _, origin, stride = self._root_planes.grids[below].tolist()
        rows = ((int(self._part_planes.grids["rows"][below]) + slack_y) >> 1) - low_y + 1
        first, count, at = low_y * stride + low_x, rows * stride + self._bank.row_gap, round_up(stride + 33, 32)
        convolve(self._root_planes.words, origin + first, count, stride, self._roots, index, index + 1, scores, at)
        return scores, at - first, stride

    @abstractmethod
    def _find(self, thread: int, below: int, index: int, search: Search, timings: Timings) -> int:
        """Put one task's candidates in the thread's keys, and return their number."""

    def __call__(self, features: Features, search: Search, timings: Timings) -> Keys:
        """The best candidates."""
        self.load(features)
        timings.lap("basis convolution" if self._sparselets else "root convolution")
        return self.search(search, timings)

    def search(self, search: Search, timings: Timings) -> Keys:
        """The best candidates in what was loaded."""
        found, clocks = [np.empty(0, np.int64)], [Timings() for _ in self._keys]

        def work(thread: int, task: tuple[int, int]) -> None:
            if count := self._find(thread, *task, search, clocks[thread]):
                found.append(best(self._keys[thread][:count], search.budget).copy())

        self._each(product(range(len(search.plan.root_levels)), range(len(self._members))), work)
        keys = best(np.concatenate(found), search.budget)
        timings.split({stage: sum(each.get(stage, 0) for each in clocks) for stage in max(clocks, key=len)})
        return keys
