"""A frame's feature pyramid, in buffers that serve frame after frame."""

import numpy as np

from sparselets.cpu import hog, pyramid
from sparselets.cpu.memory import Arena
from sparselets.cpu.pool import Pool
from sparselets.model.types import CHANNELS, Floats
from sparselets.pipeline.arrays import Bytes, Words
from sparselets.pipeline.bank import CELL_WORDS, FEATURE_SCALE, OUTSIDE
from sparselets.pipeline.engine import Timings
from sparselets.pipeline.plan import Plan, views

_NOT_INSPECTED = np.empty((0, 0), np.float32)


class Features:
    plan: Plan
    cells: Bytes  # (cells, 32), laid out by plan.features
    words: Words  # the same, flat

    def __init__(self, pool: Pool) -> None:
        self._pool, self._arena = pool, Arena()

    def _fit(self, plan: Plan) -> None:
        arena, threads = self._arena, range(self._pool.threads)
        self.pixels = arena.take("pixels", np.int16, plan.pixel_count)
        self.words = arena.take("features", np.int32, plan.features.size * CELL_WORDS)
        self.cells = self.words.view(np.uint8).reshape(-1, CHANNELS)
        self.cells.view("V32")[:] = OUTSIDE.view("V32")
        self._bands = hog.make_bands(plan, len(threads))
        self._strips = [arena.take(("strips", thread), np.int16, pyramid.scratch_size(plan)) for thread in threads]
        self._rows = [arena.take(("rows", thread), np.int32, hog.scratch_size(plan)) for thread in threads]
        self.plan = plan

    def compute(self, image: Bytes, plan: Plan, timings: Timings | None = None) -> None:
        """`image` is contiguous BGR of the plan's size."""
        timings = Timings() if timings is None else timings
        if plan is not getattr(self, "plan", None):
            self._fit(plan)
        frame = image.view()
        frame.flags.writeable = False  # or read-only frames would need a second compilation
        counters = np.zeros(1 + len(plan.images), np.int64)
        self._pool.run(lambda t: pyramid.resize(frame, plan.images, plan.taps, self.pixels, self._strips[t], counters))
        timings.lap("pyramid")
        self._hog(_NOT_INSPECTED)
        timings.lap("HOG")

    def _hog(self, unrounded: Floats) -> None:
        plan, counters = self.plan, np.zeros(1, np.int64)
        tables = plan.images, plan.levels, plan.features.grids, self._bands
        self._pool.run(lambda t: hog.hog(self.pixels, *tables, self.words, unrounded, self._rows[t], counters))

    def window(self, level: int, y: int, x: int, rows: int, columns: int) -> Bytes:
        """A view of (rows, columns, 32) cells from (y, x), which may lie in the padding."""
        _, _, origin, stride = self.plan.features.grids[level].tolist()
        start = origin + y * stride + x
        return self.cells[start : start + rows * stride].reshape(rows, stride, CHANNELS)[:, :columns]

    def level(self, level: int) -> Bytes:
        """A view of a whole level, border included."""
        return self.window(level, 0, 0, *self.plan.shapes[level])

    def unrounded(self) -> list[Floats]:
        """Every level without its border, before it is rounded to 7 bits, in voc-release5's units."""
        values = np.zeros((CHANNELS, self.plan.features.size), np.float32)
        self._hog(values)
        return [level[1:-1, 1:-1] / FEATURE_SCALE for level in views(values.T, self.plan.features.grids)]
