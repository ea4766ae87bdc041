"""Tuples of vectors that stay in registers, so that no kernel is unrolled by hand."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array, unpack_tuple

from sparselets.cpu import target
from sparselets.cpu.target import Value, join, shuffle
from sparselets.cpu.vector import Definition, Typed, Vector, address, broadcast, define, primitive


def _row(builder: ir.IRBuilder, at: Value, stride: Value, row: int) -> Value:
    return builder.add(at, builder.mul(stride, stride.type(row)))


@primitive
def zeros(_: Any, rows: Typed, lanes: Typed) -> Definition:
    """A tile of int32 sums."""
    vector, count = Vector(types.int32, lanes.literal_value), rows.literal_value
    tile = types.UniTuple(vector, count)
    return define(tile, (rows, lanes), lambda _, builder, *__: pack_array(builder, [vector.llvm(None)] * count))


@primitive
def load_rows(_: Any, array: Typed, at: Typed, stride: Typed, rows: Typed, lanes: Typed) -> Definition:
    vector, count = Vector(array.dtype, lanes.literal_value), rows.literal_value

    def emit(context: Any, builder: ir.IRBuilder, data: Value, first: Value, step: Value, *_: Value) -> Value:
        starts = [_row(builder, first, step, row) for row in range(count)]
        pointers = [address(context, builder, array, data, start, vector.llvm) for start in starts]
        return pack_array(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return define(types.UniTuple(vector, count), (array, types.intp, types.intp, rows, lanes), emit)


@primitive
def store_rows(_: Any, array: Typed, at: Typed, stride: Typed, tile: Typed) -> Definition:
    def emit(context: Any, builder: ir.IRBuilder, data: Value, first: Value, step: Value, rows: Value) -> None:
        for row, vector in enumerate(unpack_tuple(builder, rows)):
            start = _row(builder, first, step, row)
            builder.store(vector, address(context, builder, array, data, start, vector.type), align=1)

    return define(types.void, (array, types.intp, types.intp, tile), emit)


@primitive
def transpose(_: Any, tile: Typed) -> Definition:
    """The transposed matrix, cut into vectors as long as before. The tile has a power of two of rows."""
    lanes, half = tile.dtype.lanes, tile.count // 2
    zipped = [lane + side * lanes for lane in range(lanes) for side in (0, 1)]

    def emit(_: Any, builder: ir.IRBuilder, value: Value) -> Value:
        rows = unpack_tuple(builder, value)
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [shuffle(builder, a, b, order) for a, b in pairs for order in (zipped[:lanes], zipped[lanes:])]
        return pack_array(builder, rows)

    return define(tile, (tile,), emit)


@primitive
def dot_each(_: Any, sums: Typed, cells: Vector, weights: Typed, at: Typed) -> Definition:
    """sums[i] += dot(cells, the word weights[at + i]): many filters over the same positions."""

    def emit(context: Any, builder: ir.IRBuilder, tile: Value, x: Value, data: Value, first: Value) -> Value:
        rows = unpack_tuple(builder, tile)
        for row in range(len(rows)):
            index = builder.add(first, first.type(row))
            word = builder.load(address(context, builder, weights, data, index, ir.IntType(32)))
            rows[row] = target.dot(builder, rows[row], x, broadcast(context, builder, word, types.int32, cells))
        return pack_array(builder, rows)

    return define(sums, (sums, cells, weights, types.intp), emit)


@primitive
def dot_strided(_: Any, sums: Typed, cells: Typed, at: Typed, stride: Typed, weights: Vector) -> Definition:
    """sums[i] += dot(the word cells[at + i·stride], weights): many positions under the same filters."""

    def emit(context: Any, builder: ir.IRBuilder, tile: Value, data: Value, *rest: Value) -> Value:
        (first, step, y), rows = rest, unpack_tuple(builder, tile)
        for row in range(len(rows)):
            word = builder.load(address(context, builder, cells, data, _row(builder, first, step, row), ir.IntType(32)))
            rows[row] = target.dot(builder, rows[row], broadcast(context, builder, word, types.int32, weights), y)
        return pack_array(builder, rows)

    return define(sums, (sums, cells, types.intp, types.intp, weights), emit)


@primitive
def dot_sliding(_: Any, sums: Typed, cells: Typed, weights: Typed) -> Definition:
    """sums[i] += dot(cells[i + j], weights[j]) for every j: one filter sliding down a column."""

    def emit(_: Any, builder: ir.IRBuilder, *tiles: Value) -> Value:
        rows, column, taps = (unpack_tuple(builder, tile) for tile in tiles)
        for position, cell in enumerate(column):
            for row in range(len(rows)):
                if 0 <= position - row < len(taps):
                    rows[row] = target.dot(builder, rows[row], cell, taps[position - row])
        return pack_array(builder, rows)

    return define(sums, (sums, cells, weights), emit)


@primitive
def totals(_: Any, tile: Typed) -> Definition:
    """16 lanes, of which lane i is the sum of the lanes of tile[i]. Lanes beyond the tile's rows are 0."""
    lanes = tile.dtype.lanes

    def emit(_: Any, builder: ir.IRBuilder, value: Value) -> Value:
        rows = unpack_tuple(builder, value) + [tile.dtype.llvm(None)] * (16 - tile.count)
        # Pairs of rows merge, first within 128-bit blocks, where shuffles are cheap, and then block by block.
        starts = range(0, lanes, 4)
        within = [[at + side + lane + 2 * i for at in starts for side in (0, lanes) for i in (0, 1)] for lane in (0, 1)]
        across = [[at + block + i for at in range(0, 2 * lanes, 8) for i in range(4)] for block in (0, 4)]
        while len(rows) * lanes > 16:
            halves = within if len(rows) > 4 else across
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [builder.add(*(shuffle(builder, a, b, half) for half in halves)) for a, b in pairs]
        return join(builder, rows)

    return define(Vector(types.int32, 16), (tile,), emit)
