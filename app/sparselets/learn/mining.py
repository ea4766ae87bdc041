"""Finds the windows to train on, with the engine's `exact` method. One pyramid serves all classes."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.cpu.rescoring import place
from sparselets.evaluation.dataset import Photo
from sparselets.evaluation.metrics import areas, intersections, overlaps
from sparselets.learn.photos import resized
from sparselets.model.types import CELL, Floats
from sparselets.pipeline.arrays import Bytes, Keys, Table
from sparselets.pipeline.bank import Bank, to_units, window_range
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.jit import compiled
from sparselets.pipeline.keys import make_key, split_keys
from sparselets.pipeline.plan import make_plan

BACKGROUND_OVERLAP = 0.3
_SCANNED_PER_CLASS = 3000
_plan = lru_cache(maxsize=64)(make_plan)


class Miner:
    """One thread's buffers. Windows are the engine's keys, and belong to the photo that was last loaded."""

    def __init__(self) -> None:
        self._pool = Pool(1)
        self.features = Features(self._pool)
        self._dense: tuple[Bank, DenseSearch] | None = None

    def load(self, image: Bytes, bank: Bank, levels_per_octave: int, scale: float = 1.0) -> bool:
        """Computes the pyramid, unless the image is too small for one."""
        plan = _plan(*image.shape[:2], levels_per_octave, bank.pad, scale, bank.model.extra_octave)
        if plan:
            self.features.compute(image, plan)
        return plan is not None

    def warp(self, image: Bytes, box: Floats, rows: int, columns: int) -> Bytes:
        """The cells of a box that is stretched to a root's shape."""
        border = (box[2:] - box[:2]) / (columns, rows)
        (left, top), (right, bottom) = np.rint([box[:2] - border, box[2:] + border]).astype(int)
        crop = image.take(range(top, bottom), 0, mode="clip").take(range(left, right), 1, mode="clip")
        height, width = (rows + 2) * CELL, (columns + 2) * CELL
        plan = _plan(height, width, 1, 32)
        assert plan is not None
        self.features.compute(resized(crop, width, height), plan)
        return self.features.window(1, 1, 1, rows, columns).copy()

    def place(self, bank: Bank, windows: Keys) -> tuple[Keys, Bytes]:
        """The windows with their present scores, and the best moves of their parts."""
        return place(self.features.words, self.features.plan, bank.stars, windows, self._pool)

    def scan(self, bank: Bank, thresholds: NDArray) -> Keys:
        """The best windows above their class's threshold."""
        if self._dense is None or self._dense[0] is not bank:
            self._dense = bank, DenseSearch(bank, self._pool)
        thresholds = to_units(thresholds)[bank.stars.components["class_index"]]
        search = Search(self.features.plan, thresholds, _SCANNED_PER_CLASS * len(bank.model.classes))
        return self._dense[1](self.features, search, Timings())

    def sample(self, bank: Bank, per_component: int, random: np.random.Generator) -> Keys:
        """Windows at random."""
        plan, table = self.features.plan, bank.stars.components
        component = np.repeat(np.arange(len(table)), per_component)
        below = random.integers(len(plan.root_levels), size=(2, len(component))).min(0)
        y, x, rows, columns = window_range.py_func(table[component], plan.features.grids[below])
        y, x = y + random.integers(rows.clip(1)), x + random.integers(columns.clip(1))
        return make_key.py_func(0, below + plan.levels_per_octave, component, y, x)[(rows > 0) & (columns > 0)]

    def covering(self, bank: Bank, components: range, box: Floats, overlap: float) -> Keys:
        """All windows of the components that overlap the box enough."""
        plan = self.features.plan
        height, width = plan.images[["height", "width"]][0].tolist()
        geometry = plan.features.grids, plan.scales, plan.levels_per_octave, width, height
        box = box * np.array([width / plan.width, height / plan.height] * 2)
        return _covering(bank.stars.components, components.start, components.stop, *geometry, box, overlap)

    def background(self, bank: Bank, windows: Keys, photo: Photo, name: str) -> NDArray[np.bool_]:
        """Which of a class's windows show none of its objects."""
        objects = photo.names == name
        if not objects.any():
            return np.ones(len(windows), np.bool_)
        _, level, component, y, x = split_keys(windows)
        shape, cell = bank.stars.components[component], CELL / self.features.plan.scales[level, None]
        boxes = np.column_stack([x, y, x + shape["columns"], y + shape["rows"]]) * cell
        boxes = boxes.clip(0, [photo.width, photo.height] * 2)
        # A difficult box may hold a whole crowd.
        doubtful = intersections(boxes, photo.boxes[objects & photo.difficult]).max(1, initial=0) > areas(boxes) / 2
        return (overlaps(boxes, photo.boxes[objects]).max(1) < BACKGROUND_OVERLAP) & ~doubtful


@compiled
def _covering(
    table: Table,
    begin: int,
    end: int,
    grids: Table,
    scales: NDArray[np.float64],
    octave: int,
    width: int,
    height: int,
    box: NDArray[np.float64],
    overlap: float,
) -> Keys:
    x1, y1, x2, y2 = box[0], box[1], box[2], box[3]
    area, spare_x, spare_y = (x2 - x1) * (y2 - y1), (1 - overlap) * (x2 - x1), (1 - overlap) * (y2 - y1)
    # Clipping lets a window hang over the edge with a cut-off object. But any huge window, clipped, would
    # match a box that fills the image.
    clip = area < 0.7 * width * height
    found = []
    for component in range(begin, end):
        rows, columns = table[component]["rows"], table[component]["columns"]
        for level in range(octave, len(grids)):
            cell = CELL / scales[level]
            low_y, low_x, count_y, count_x = window_range(table[component], grids[level - octave])
            first_y, last_y = math.ceil((y2 - spare_y) / cell) - rows, math.floor((y1 + spare_y) / cell)
            first_x, last_x = math.ceil((x2 - spare_x) / cell) - columns, math.floor((x1 + spare_x) / cell)
            for y in range(max(first_y, low_y), min(last_y + 1, low_y + count_y)):
                for x in range(max(first_x, low_x), min(last_x + 1, low_x + count_x)):
                    left, top, right, bottom = x * cell, y * cell, (x + columns) * cell, (y + rows) * cell
                    if clip:
                        left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
                    shared = max(min(right, x2) - max(left, x1), 0) * max(min(bottom, y2) - max(top, y1), 0)
                    if shared >= overlap * (area + (right - left) * (bottom - top) - shared):
                        found.append(make_key(0, level, component, y, x))
    return np.array(found, np.int64)
