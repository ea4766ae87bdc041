"""The tables from which one launch covers a whole pyramid. The constants are those of the kernels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparselets.model.types import PART
from sparselets.pipeline.arrays import Table, Words, records, round_up
from sparselets.pipeline.bank import Filters
from sparselets.pipeline.plan import Plan

TILE = 16
PYRAMID_TILE = 32
HOG_TILE = 14
GROUP = 64
PARTS_PER_BLOCK = 256
COLUMN = 8
SCORING_COMPONENTS = 128

_MAP = records("top", "left", "bottom", "right", "origin", "stride")
_GROUP = records("start", "rows", "columns")
_MEMBER = np.dtype([("plane", np.int32), ("scale", np.float32)])


class Region(NamedTuple):
    """Positions on a level; `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int


Regions = Mapping[int, Region]  # by level


def whole(shapes: list[tuple[int, int]]) -> Regions:
    return {index: Region(0, 0, *shape) for index, shape in enumerate(shapes)}


def part_regions(plan: Plan) -> Regions:
    """Where a part's response can differ from that of a part wholly outside the image."""
    shapes = plan.shapes[: -plan.levels_per_octave]
    return {level: Region(1 - PART, 1 - PART, *shape) for level, shape in enumerate(shapes)}


def root_regions(plan: Plan, components: Table) -> Regions:
    """Where any component has windows."""
    top, left = (int(components[name].min()) for name in ("low_y", "low_x"))
    slack_y, slack_x = (int(components[name].max()) for name in ("slack_y", "slack_x"))
    below = zip(plan.root_levels, plan.shapes, strict=False)
    return {
        level: Region(top, left, (rows + slack_y) // 2 + 1, (columns + slack_x) // 2 + 1)
        for level, (rows, columns) in below
    }


def hypothesis_regions(windows: Regions) -> Regions:
    """Where the coarse hypotheses for these windows lie."""
    return {
        level: Region((y + 1) // 2, (x + 1) // 2, end // 2, right // 2) for level, (y, x, end, right) in windows.items()
    }


def projected_regions(plan: Plan, side: int) -> Regions:
    """The root levels in coarse cells (`side` 1) or fine ones (2), in a ring that is wholly outside the image."""
    halves = (np.array(plan.shapes) + 1) // 2
    return {level: Region(-side, -side, *(side * (halves[level] + 1)).tolist()) for level in plan.root_levels}


def tiles(regions: Regions, height: int, width: int, interleave: int = 1) -> Words:
    """(tiles, 3) of level, y, x. The rows of a tile lie `interleave` apart."""
    pieces = []
    for level, (top, left, bottom, right) in regions.items():
        ys = np.arange(top, bottom)
        ys, xs = ys[(ys - top) % (height * interleave) < interleave], np.arange(left, right, width)
        pieces.append(np.column_stack([np.full(len(ys) * len(xs), level), ys.repeat(len(xs)), np.tile(xs, len(ys))]))
    return np.concatenate(pieces).astype(np.int32)


def lay_out_maps(regions: Regions) -> tuple[Table, int]:
    """A _MAP for each level, which holds its region in whole tiles, and the size of a plane of them all."""
    maps, size = np.zeros(max(regions) + 1, _MAP), 0
    for level, (top, left, bottom, right) in regions.items():
        stride = round_up(right - left, TILE)
        maps[level] = (top, left, bottom, right, size - top * stride - left, stride)
        size += round_up(bottom - top, TILE) * stride
    return maps, size


class Groups(NamedTuple):
    """Filters as convolution.cu takes them."""

    shapes: Table  # _GROUP
    members: Table  # (groups, GROUP) _MEMBER
    weights: NDArray[np.int8]  # (taps, GROUP, 16)

    @property
    def shared_bytes(self) -> int:
        cells = (TILE + self.shapes["rows"] - 1) * ((TILE + self.shapes["columns"]) // 2 * 2)
        return 16 * (2 * int(cells.max()) + 1)


def group(filters: Filters, slices: int) -> Groups:
    """Filters over cells of `slices` × 16 channels. Tall ones go with tall ones, so that little padding is needed."""
    table = filters.table
    order = np.argsort(table["rows"] / table["columns"], kind="stable")
    members = np.zeros((-(-len(table) // GROUP), GROUP), _MEMBER)
    members["plane"] = -1
    members["plane"].flat[: len(order)], members["scale"].flat[: len(order)] = order, table["scale"][order]
    shapes, pieces, start = [], [], 0
    for numbers in np.split(order, range(GROUP, len(order), GROUP)):
        rows, columns = int(table["rows"][numbers].max()), int(table["columns"][numbers].max())
        padded = np.zeros((GROUP, rows, columns, 4 * slices), np.int32)
        for slot, number in enumerate(numbers):
            cells = filters.cells(number, 4 * slices)
            padded[slot, : cells.shape[0], : cells.shape[1]] = cells
        pieces.append(padded.reshape(GROUP, rows, columns, slices, 4).transpose(3, 1, 2, 0, 4))
        shapes.append((start, rows, columns))
        start += slices * rows * columns
    weights = np.concatenate([*pieces, np.zeros((GROUP, 4), np.int32)], axis=None)
    return Groups(np.array(shapes, _GROUP), members, weights.view(np.int8).reshape(-1, GROUP, 16))
