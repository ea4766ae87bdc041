"""HOG features, as voc-release5 defines them, streamed down the image one pixel row at a time.

Votes are integers, round(length · weight · 2²² / cell²), so their order does not matter. Each level keeps
    votes[bin, 1 + column, 2]   the two cell rows that the current pixel row votes into
    histograms[2, bin, column]  the last two finished cell rows
    energy[2, column]           theirs
    factors[2, column]          of the 2×2 blocks that extend down-right from the two rows before the last
"""

from typing import Any

import numpy as np

from sparselets.cpu.pool import claim
from sparselets.cpu.target import SHORTS, WORDS
from sparselets.cpu.tiles import load_rows, store_rows, transpose
from sparselets.cpu.vector import (
    Lanes,
    absolute,
    convert,
    full,
    item,
    lane_numbers,
    load,
    minimum,
    nearest,
    prefetch,
    rolled,
    sqrt,
    store,
    view,
    where,
)
from sparselets.model.types import Floats
from sparselets.pipeline.arrays import Keys, Shorts, Table, Words, round_up
from sparselets.pipeline.bank import CELL_WORDS, FEATURE_SCALE
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.plan import PIXEL_BITS, Plan

BINS = 18
VOTE_BITS = 22
# The slopes that part the first quadrant's five directions, from sines and cosines of four decimals.
SLOPES = tuple(np.array([603 / 3420, 1737 / 3008, 2660 / 2232, 3264 / 1188], np.float32))
ORIENTATION_GAIN = np.float32(0.5) * FEATURE_SCALE[0]
TEXTURE_GAIN = np.float32(0.2357) * FEATURE_SCALE[27]

_STATE_ROWS = 2 * BINS + 2 * BINS + 4
_CELL_VALUES = 32 * WORDS


def make_bands(plan: Plan, threads: int) -> Words:
    """Tasks, largest first: an image, its pixel rows from and to, its number of levels, and those levels.

    An image is cut only to keep threads busy, as bands overlap by three cells.
    """
    heights, widths = plan.images["height"].tolist(), plan.images["width"].tolist()
    levels: list[list[int]] = [[] for _ in heights]
    for level, image in enumerate(plan.levels["image"].tolist()):
        levels[image].append(level)
    work = [height * width * (1 + len(own)) for height, width, own in zip(heights, widths, levels, strict=True)]
    bands = []
    for image, own in enumerate(levels):
        pieces = max(1, round(2 * threads * work[image] / sum(work))) if threads > 1 else 1
        step = max(64, round_up(-(-heights[image] // pieces), 8))
        for top in range(0, heights[image], step):
            bands.append((work[image] / pieces, (image, top, top + step, len(own), *[*own, 0, 0][:3])))
    return np.array([band for _, band in sorted(bands, reverse=True)], np.int32)


def scratch_size(plan: Plan) -> int:
    pitches = [_pitch.py_func(int(level["columns"])) for level in plan.levels[plan.levels["image"] == 0]]
    return _CELL_VALUES + 2 * (int(plan.images["stride"][0]) + 32) + _STATE_ROWS * sum(pitches)


@inline
def _pitch(columns: int) -> int:
    return (columns + 47) // 32 * 32 + 16


@inline
def _floats(array: Words, at: int) -> Lanes:
    return view(load(array, at, WORDS), np.float32)


@inline
def _gradient(pixels: Shorts, at: int, row: int) -> tuple[Lanes, Lanes, Lanes]:
    dx = convert(load(pixels, at + 1, WORDS) - load(pixels, at - 1, WORDS), np.float32)
    dy = convert(load(pixels, at + row, WORDS) - load(pixels, at - row, WORDS), np.float32)
    return dx, dy, dx * dx + dy * dy


@inline
def _gradients(pixels: Shorts, image: np.void, y: int, scratch: Words, lengths: int, bins: int) -> None:
    """Each pixel's longest gradient among R, G and B, as a length and one of 18 directions."""
    stride, width = np.int64(image["stride"]), np.int64(image["width"])
    start = image["start"] + 3 * stride * min(y, image["height"] - 2)
    for x in range(0, width - 1, WORDS):
        prefetch(pixels, start + 9 * stride + 3 * x, 1)  # the three channels of the row after next
        prefetch(pixels, start + 9 * stride + 3 * x + 32, 1)
        dx, dy, square = _gradient(pixels, start + 2 * stride + x, 3 * stride)
        for channel in (1, 0):
            other_dx, other_dy, other = _gradient(pixels, start + channel * stride + x, 3 * stride)
            longer = other > square
            dx, dy, square = where(longer, other_dx, dx), where(longer, other_dy, dy), where(longer, other, square)
        across, down = absolute(dx), absolute(dy)
        turn = full(WORDS, 0, np.int32)
        for slope in SLOPES:
            turn = where(down > across * slope, turn + 1, turn)
        upper = where(dx > 0, where(turn > 0, 18 - turn, 0), 9 + turn)
        store(scratch, bins + x, where(dy < 0, upper, where(dx < 0, 9 - turn, turn)))
        store(scratch, lengths + x, sqrt(square))
    # The grid may end beyond the image, and there the last gradient repeats.
    store(scratch, lengths + width - 1, full(8, item(scratch, lengths + width - 2), np.int32))
    store(scratch, bins + width - 1, full(8, item(scratch, bins + width - 2), np.int32))


@inline
def _vote(scratch: Words, lengths: int, bins: int, votes: int, level: np.void, y: int) -> None:
    """Share each gradient of a pixel row among four cells, which are one vector."""
    cell, pitch = np.int64(level["cell"]), 2 * _pitch(level["columns"])
    end = level["columns"] * cell - 1
    corner = lane_numbers(4, np.int32)
    lower = 2 * ((y + cell // 2) & (cell - 1)) + 1
    vertical = where((corner & 1) == 1, full(4, lower, np.int32), 2 * cell - lower)
    vertical = vertical * ((1 << (VOTE_BITS - PIXEL_BITS - 2)) // cell**4)
    # Pixels two cells apart share their weights, and never wait for each other's sums.
    for first in range(1, 2 * cell + 1):
        rolled()
        right = 2 * ((first + cell // 2) & (cell - 1)) + 1
        weights = convert(vertical * where(corner > 1, full(4, right, np.int32), 2 * cell - right), np.float32)
        at, x = votes + 2 * (int(first + cell // 2 >= cell) + int(first + cell // 2 >= 2 * cell)), np.int64(first)
        while x < end:
            target = at + item(scratch, bins + x) * pitch
            length = view(full(4, item(scratch, lengths + x), np.int32), np.float32)
            store(scratch, target, load(scratch, target, 4) + nearest(length * weights))
            at, x = at + 4, x + 2 * cell


@inline
def _take_votes(scratch: Words, at: int, unit: np.float32) -> Lanes:
    """The upper cell row's votes. The lower row takes its place."""
    pairs = view(load(scratch, at, SHORTS), np.uint64)
    store(scratch, at, pairs >> 32)
    return convert(convert(pairs, np.int32), np.float32) * unit


@inline
def _finish_row(scratch: Words, votes: int, level: np.void, y: int) -> None:
    """Turn cell row y's votes into its histograms and energy, and the block factors of the row above."""
    pitch, unit = _pitch(level["columns"]), np.float32(level["cell"] ** 2 / (1 << VOTE_BITS))
    histograms = votes + (2 + (y & 1)) * BINS * pitch
    energy = votes + 4 * BINS * pitch
    this, above = energy + (y & 1) * pitch, energy + (~y & 1) * pitch
    for x in range(0, level["columns"], WORDS):
        squares = full(WORDS, 0, np.float32)
        for k in range(9):
            rolled()
            one = _take_votes(scratch, votes + 2 * (k * pitch + x + 1), unit)
            opposite = _take_votes(scratch, votes + 2 * ((k + 9) * pitch + x + 1), unit)
            store(scratch, histograms + k * pitch + x, one)
            store(scratch, histograms + (k + 9) * pitch + x, opposite)
            squares += (one + opposite) * (one + opposite)
        store(scratch, this + x, squares)
    for x in range(0, level["columns"], WORDS):
        left = _floats(scratch, above + x) + _floats(scratch, this + x)
        right = _floats(scratch, above + x + 1) + _floats(scratch, this + x + 1)
        rolled()
        store(scratch, above + 2 * pitch + x, 1 / sqrt(left + right + 1e-4))


@inline
def _clip(value: Lanes, factors: Any) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a, b, c, d = factors
    return minimum(value * a, 0.2), minimum(value * b, 0.2), minimum(value * c, 0.2), minimum(value * d, 0.2)


@inline
def _normalise(scratch: Words, votes: int, pitch: int, y: int, x: int) -> None:
    """The 31 channels of a vector of cells, in 7-bit units but unrounded, to scratch[channel, cell]."""
    histograms = votes + (2 + (y & 1)) * BINS * pitch + x
    down = votes + (4 * BINS + 2 + (y & 1)) * pitch + x
    up = votes + (4 * BINS + 2 + (~y & 1)) * pitch + x
    factors = _floats(scratch, down), _floats(scratch, up), _floats(scratch, down - 1), _floats(scratch, up - 1)
    t0 = t1 = t2 = t3 = full(WORDS, 0, np.float32)
    for k in range(9):
        one, opposite = _floats(scratch, histograms + k * pitch), _floats(scratch, histograms + (k + 9) * pitch)
        a, b, c, d = _clip(one, factors)
        store(scratch, k * WORDS, ((a + b) + (c + d)) * ORIENTATION_GAIN)
        e, f, g, h = _clip(opposite, factors)
        store(scratch, (k + 9) * WORDS, ((e + f) + (g + h)) * ORIENTATION_GAIN)
        t0, t1, t2, t3 = t0 + (a + e), t1 + (b + f), t2 + (c + g), t3 + (d + h)
        a, b, c, d = _clip(one + opposite, factors)
        store(scratch, (k + 18) * WORDS, ((a + b) + (c + d)) * ORIENTATION_GAIN)
    textures = t0 * TEXTURE_GAIN, t1 * TEXTURE_GAIN, t2 * TEXTURE_GAIN, t3 * TEXTURE_GAIN
    store_rows(scratch, 27 * WORDS, WORDS, textures)


@inline
def _write_row(scratch: Words, votes: int, grid: np.void, y: int, features: Words, unrounded: Floats) -> None:
    pitch, start = _pitch(grid["columns"]), grid["origin"] + y * grid["stride"]
    for x in range(0, grid["columns"] - 1, WORDS):
        for line in range(0, WORDS * CELL_WORDS, 16):
            prefetch(features, (start + x + grid["stride"]) * CELL_WORDS + line, 1)
        _normalise(scratch, votes, pitch, y, x)
        store(scratch, 31 * WORDS, full(WORDS, 0, np.float32))
        if len(unrounded):
            for channel in range(len(unrounded)):
                rolled()
                store(unrounded, channel * unrounded.shape[1] + start + x, _floats(scratch, channel * WORDS))
        columns = lane_numbers(WORDS, np.int32) + x
        inside = (columns > 0) & (columns < grid["columns"] - 1)
        for word in range(CELL_WORDS):
            packed = full(WORDS, 0, np.int32)
            for byte in range(4):
                packed |= nearest(_floats(scratch, (4 * word + byte) * WORDS)) << 8 * byte
            store(scratch, word * WORDS, where(inside, packed, 127 << 24 if word == CELL_WORDS - 1 else 0))
        store_rows(
            features, (start + x) * CELL_WORDS, WORDS, transpose(load_rows(scratch, 0, WORDS, CELL_WORDS, WORDS))
        )


@kernel
def hog(
    pixels: Shorts,
    images: Table,
    levels: Table,
    grids: Table,
    bands: Words,
    features: Words,
    unrounded: Floats,
    scratch: Words,
    counters: Keys,
) -> None:
    """Write the cells inside each level's border. `unrounded` is (32, cells) to inspect them, else empty."""
    lengths = _CELL_VALUES
    bins = lengths + images[0]["stride"] + 32
    state = 2 * bins - lengths
    while True:
        task = claim(counters)
        if task >= len(bands):
            return
        image, top, bottom, count = images[bands[task, 0]], bands[task, 1], bands[task, 2], bands[task, 3]
        scratch[state:] = 0
        for y in range(max(1, top - 12), min(bottom + 12, image["height"] + 4)):
            _gradients(pixels, image, y, scratch, lengths, bins)
            votes = state
            for index in bands[task, 4 : 4 + count]:
                level = levels[index]
                cell, last = level["cell"], level["rows"] * level["cell"] - 1
                if y < last:
                    _vote(scratch, lengths, bins, votes, level, y)
                if y == last or (y < last and (y + 1 + cell // 2) & (cell - 1) == 0):
                    row = (y + cell // 2) // cell - 1
                    _finish_row(scratch, votes, level, row)
                    if row > 1 and top <= (row - 1) * cell < bottom:
                        _write_row(scratch, votes, grids[index], row - 1, features, unrounded)
                votes += _STATE_ROWS * _pitch(level["columns"])
