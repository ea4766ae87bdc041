"""Dense convolution of roots, parts, sparselets and proposal filters.

Features are planes of words, one plane for every four channels, so a vector holds neighbouring positions.
A level is one flat run of positions, padding included, and the register tile is 4 filters × `TILE` positions.
"""

from typing import NamedTuple

import numpy as np

from sparselets.cpu.memory import Arena
from sparselets.cpu.target import WORDS
from sparselets.cpu.tiles import dot_each, zeros
from sparselets.cpu.vector import Lanes, convert, item, load, maximum, minimum, nearest, rolled, store
from sparselets.model.types import Floats
from sparselets.pipeline.arrays import Bytes, Shorts, Table, Words, records
from sparselets.pipeline.bank import CELL_WORDS, MAX_RESPONSE, Filters
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.plan import Layout, views

GROUP = 4
TILE = 64 if WORDS == 16 else 16  # what the registers hold
_SHAPE = records("start", "rows", "columns")


class Groups(NamedTuple):
    """Filters in fours, each padded with zeros, below and to the right, to its group's shape."""

    shapes: Table  # _SHAPE
    weights: Words  # from a group's start: [row, column, plane, filter]
    scales: Floats  # (groups, 4)


class Planes:
    """Levels of a pyramid as planes of words, with `outside` (one cell) in the padding."""

    def __init__(self, arena: Arena, name: str, layout: Layout, outside: Bytes) -> None:
        self.grids = layout.grids
        self.words = arena.take(name, np.int32, len(outside) // 4, layout.size)
        self.words[:] = outside.view(np.int32)[:, None]

    def views(self) -> list[Words]:
        """Each level as (rows, columns, words)."""
        return views(self.words.T, self.grids)


def by_shape(filters: Filters) -> Words:
    """The filters' numbers as (groups, 4), grouped so that little padding is needed. −1 fills the last."""
    shapes = np.stack([filters.table["rows"], filters.table["columns"]], axis=1)
    left, order = np.argsort(-shapes.prod(1), kind="stable").tolist(), []
    while left:
        shape = shapes[left[0]]
        for _ in range(min(GROUP, len(left))):
            waste = GROUP * np.maximum(shapes[left], shape).prod(1) - shapes[left].prod(1)
            order.append(left.pop(int(waste.argmin())))
            shape = np.maximum(shapes[order[-1]], shape)
    return in_fours(np.array(order))


def in_fours(numbers: np.ndarray) -> Words:
    return np.pad(numbers, (0, -len(numbers) % GROUP), constant_values=-1).reshape(-1, GROUP).astype(np.int32)


def group(filters: Filters, members: Words, planes: int = CELL_WORDS) -> Groups:
    """`members` is (groups, 4) numbers of filters; a negative one stands for none."""
    shapes, pieces, start = [], [np.empty(0, np.int32)], 0
    for numbers in members.tolist():
        cells = {slot: filters.cells(number, planes) for slot, number in enumerate(numbers) if number >= 0}
        rows, columns = (max((each.shape[axis] for each in cells.values()), default=0) for axis in (0, 1))
        piece = np.zeros((rows, columns, planes, GROUP), np.int32)
        for slot, each in cells.items():
            piece[: each.shape[0], : each.shape[1], :, slot] = each
        shapes.append((start, rows, columns))
        pieces.append(piece)
        start += piece.size
    return Groups(np.array(shapes, _SHAPE), np.concatenate(pieces, axis=None), filters.table["scale"][members])


@inline
def to_response(sums: Lanes, scale: float) -> Lanes:
    return minimum(maximum(nearest(convert(sums, np.float32) * scale), -MAX_RESPONSE), MAX_RESPONSE)


@inline
def row_to_planes(cells: Words, words: int, start: int, count: int, planes: Words, at: int) -> None:
    """Copy `count` cells of `words` words, from cell `start` on, from channels last to planes."""
    for word in range(len(planes)):
        row = planes[word, at:]
        for x in range(count):
            rolled()
            row[x] = item(cells, (start + x) * words + word)


@kernel
def to_planes(cells: Words, source: np.void, target: np.void, planes: Words) -> None:
    """Copy a level. The grids are those of the two layouts."""
    for y in range(source["rows"]):
        start, at = source["origin"] + y * source["stride"], target["origin"] + y * target["stride"]
        row_to_planes(cells, CELL_WORDS, start, source["columns"], planes, at)


@kernel
def convolve(
    planes: Words, first: int, count: int, stride: int, groups: Groups, begin: int, end: int, out: Shorts, at: int
) -> None:
    """out[4·(g − begin) + i, at + p] is the response of filter i of group g at position first + p.

    p runs to `count`, rounded up to whole tiles.
    """
    shapes, weights, scales = groups
    for position in range(0, count, TILE):
        for index in range(begin, end):
            shape = shapes[index]
            sums, tap = zeros(GROUP, TILE), np.int64(shape["start"])
            for row in range(shape["rows"]):
                for column in range(shape["columns"]):
                    start = first + position + row * stride + column
                    for plane in range(len(planes)):
                        rolled()
                        sums = dot_each(sums, load(planes, start + plane * planes.shape[1], TILE), weights, tap)
                        tap += GROUP
            target, pitch = GROUP * (index - begin) * out.shape[1] + at + position, out.shape[1]
            a, b, c, d = sums
            store(out, target, convert(to_response(a, scales[index, 0]), np.int16))
            store(out, target + pitch, convert(to_response(b, scales[index, 1]), np.int16))
            store(out, target + 2 * pitch, convert(to_response(c, scales[index, 2]), np.int16))
            store(out, target + 3 * pitch, convert(to_response(d, scales[index, 3]), np.int16))
