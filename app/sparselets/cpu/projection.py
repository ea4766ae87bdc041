"""Features projected onto fewer channels, for the searches that rank windows cheaply."""

import numpy as np

from sparselets.cpu.target import WORDS
from sparselets.cpu.tiles import dot_strided, zeros
from sparselets.cpu.vector import Lanes, convert, load, maximum, minimum, nearest, prefetch, rolled, store, view
from sparselets.pipeline.arrays import Words
from sparselets.pipeline.bank import CELL_WORDS
from sparselets.pipeline.jit import inline
from sparselets.pipeline.proposals import Projector

CELLS = 8  # that are projected together


@inline
def _mean(first: Lanes, second: Lanes) -> Lanes:
    return (first + second + 1) >> 1


@inline
def _cell(features: Words, at: int) -> Lanes:
    return view(load(features, at * CELL_WORDS, CELL_WORDS), np.uint8)


@inline
def join_row(features: Words, root: np.void, part: np.void, y: int, columns: int, row: Words) -> None:
    """Each root-level cell of row y, followed by the mean of the four part-level cells under it."""
    at, upper = root["origin"] + y * root["stride"], part["origin"] + 2 * y * part["stride"]
    stride = np.int64(part["stride"])
    lower = upper + stride
    for x in range(columns):
        rolled()
        for ahead in (at + root["stride"] + x, lower + stride + 2 * x, lower + 2 * stride + 2 * x):  # the next row's
            prefetch(features, ahead * CELL_WORDS, 1)
        above = _mean(_cell(features, upper + 2 * x), _cell(features, upper + 2 * x + 1))
        below = _mean(_cell(features, lower + 2 * x), _cell(features, lower + 2 * x + 1))
        store(row, 2 * x * CELL_WORDS, _cell(features, at + x))
        store(row, (2 * x + 1) * CELL_WORDS, _mean(above, below))


@inline
def project_row(
    source: Words, at: int, step: int, rows: int, stride: int, count: int, by: Projector, out: Words
) -> None:
    """Project `count` inputs, rounded up to `CELLS`, into `out`, channels last.

    Input x is `step` words from at + x·step, on each of `rows` rows that are `stride` words apart.
    """
    channels = len(by.scales)
    for channel in range(0, channels, WORDS):
        scales, offsets = load(by.scales, channel, WORDS), load(by.offsets, channel, WORDS)
        for x in range(0, count, CELLS):
            sums = zeros(CELLS, WORDS)
            for row in range(rows):
                for word in range(step):
                    weights = load(by.weights, (row * step + word) * channels + channel, WORDS)
                    sums = dot_strided(sums, source, at + row * stride + x * step + word, step, weights)
            target = (x * channels + channel) >> 2
            for cell in range(CELLS):
                values = nearest(convert(sums[cell], np.float32) * scales + offsets)
                store(out, target + cell * (channels >> 2), convert(minimum(maximum(values, 0), 127), np.uint8))
