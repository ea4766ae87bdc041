"""The exact score of single windows, and where their parts lie. It equals the dense search's, bit for bit."""

import numpy as np

from sparselets.cpu.convolution import to_response
from sparselets.cpu.pool import Pool, claim
from sparselets.cpu.target import WORDS
from sparselets.cpu.tiles import dot_sliding, load_rows, totals, zeros
from sparselets.cpu.vector import convert, dot, full, item, lane_numbers, largest, load, maximum, rolled, total, where
from sparselets.model.types import PART, REACH
from sparselets.pipeline.arrays import Bytes, Keys, Table, Words
from sparselets.pipeline.bank import CELL_WORDS, MOVES, Filters, Stars
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.keys import make_key, split_key
from sparselets.pipeline.plan import Plan

_BATCH = 8
_COLUMN = PART + MOVES - 1
_ROW = PART * CELL_WORDS


@inline
def response_at(features: Words, at: int, stride: int, filters: Filters, index: int) -> int:
    """One filter's response, with its top-left cell at word `at`. `stride` counts words too."""
    entry = filters.table[index]
    sums, tap = full(WORDS, 0, np.int32), np.int64(entry["start"])
    for row in range(entry["rows"]):
        for word in range(0, entry["words"], WORDS):
            rolled()
            sums = dot(sums, load(features, at + row * stride + word, WORDS), load(filters.weights, tap, WORDS))
            tap += WORDS
    return largest(to_response(full(4, total(sums), np.int32), entry["scale"]))


@inline
def _place_part(features: Words, at: int, stride: int, stars: Stars, index: int) -> int:
    """The best of the 9×9 moves from word `at`, as score·256 + move."""
    entry, weights = stars.parts.table[index], stars.parts.weights
    vertical = (convert(load(stars.costs, 32 * index + 16, 16), np.int32) << 8) - lane_numbers(16, np.int32)
    vertical = where(lane_numbers(16, np.int32) < MOVES, vertical, 1 << 29)
    best = full(16, -(1 << 30), np.int32)
    for move in range(MOVES):
        sums = zeros(MOVES, WORDS)
        for word in range(0, entry["words"], WORDS):
            rolled()
            column = load_rows(features, at + move * CELL_WORDS + word, stride, _COLUMN, WORDS)
            sums = dot_sliding(sums, column, load_rows(weights, entry["start"] + word, _ROW, PART, WORDS))
        horizontal = (item(stars.costs, 32 * index + move) << 8) - 16 * move
        scores = (to_response(totals(sums), entry["scale"]) << 8) - vertical - horizontal
        best = maximum(best, scores)
    return largest(best)


@kernel
def _place(features: Words, grids: Table, octave: int, stars: Stars, keys: Keys, moves: Bytes, counters: Keys) -> None:
    parts = moves.shape[1]
    while True:
        first = _BATCH * claim(counters)
        if first >= len(keys):
            return
        for index in range(first, min(first + _BATCH, len(keys))):
            _, level, component, y, x = split_key(keys[index])
            grid = grids[level]
            at = (grid["origin"] + y * grid["stride"] + x) * CELL_WORDS
            score = np.int64(stars.bias[component, int(level >= 2 * octave)])
            score += response_at(features, at, grid["stride"] * CELL_WORDS, stars.roots, component)
            grid = grids[level - octave]
            for part in range(parts):
                top = 2 * y + stars.anchors[component, part, 1] - REACH
                left = 2 * x + stars.anchors[component, part, 0] - REACH
                at = (grid["origin"] + top * grid["stride"] + left) * CELL_WORDS
                best = _place_part(features, at, grid["stride"] * CELL_WORDS, stars, component * parts + part)
                score += best >> 8
                moves[index, part] = best & 255
            keys[index] = make_key(score, level, component, y, x)


def place(features: Words, plan: Plan, stars: Stars, keys: Keys, pool: Pool) -> tuple[Keys, Bytes]:
    """The same windows with their exact scores, and their parts' moves as in `Placements`."""
    keys, moves, counters = keys.copy(), np.empty((len(keys), stars.anchors.shape[1]), np.uint8), np.zeros(1, np.int64)
    pool.run(lambda _: _place(features, plan.features.grids, plan.levels_per_octave, stars, keys, moves, counters))
    return keys, moves
