"""Ridge regression over windows of 7-bit cells. Its Gram matrix is exact, and runs on the 8-bit dot product."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from sparselets.cpu.convolution import GROUP, TILE
from sparselets.cpu.tiles import dot_each, load_rows, store_rows
from sparselets.cpu.vector import convert, full, load, rolled, store
from sparselets.model.types import Floats
from sparselets.pipeline.arrays import Bytes, Keys, Words, aligned, round_up
from sparselets.pipeline.jit import kernel

_BATCH = 128  # words, of four windows each


@kernel
def _accumulate(
    cells: Bytes, starts: Keys, strides: Keys, offsets: Keys, targets: Floats, batch: Words, gram: Words, sums: Floats
) -> None:
    """Add to the upper triangle of XᵀX, and to the rows of `sums`: ΣX, and Σ(X − 64)·target."""
    channels, size = cells.shape[1], gram.shape[1]
    for first in range(0, len(starts), 4 * _BATCH):
        words = min(_BATCH, (len(starts) - first + 3) // 4)
        for word in range(words):
            for cell in range(len(offsets)):
                for channel in range(0, channels, 16):
                    rolled()
                    at, packed = cell * channels + channel, full(16, 0, np.int32)
                    plain, weighted = load(sums, at, 16), load(sums, size + at, 16)
                    for window in range(first + 4 * word, min(first + 4 * word + 4, len(starts))):
                        rolled()
                        source = starts[window] + offsets[cell, 0] * strides[window] + offsets[cell, 1]
                        values = convert(load(cells, source * channels + channel, 16), np.int32)
                        packed = packed << 8 | values
                        plain += convert(values, np.float32)
                        weighted += convert(values - 64, np.float32) * targets[window]
                    store(batch, word * size + at, packed)
                    store(sums, at, plain)
                    store(sums, size + at, weighted)
        for column in range(0, len(gram), TILE):
            for row in range(0, column + TILE, GROUP):
                tile = load_rows(gram, row * size + column, size, GROUP, TILE)
                for word in range(words):
                    rolled()
                    tile = dot_each(tile, load(batch, word * size + column, TILE), batch, word * size + row)
                store_rows(gram, row * size + column, size, tile)


def ridge_regression(
    cells: Bytes, starts: Keys, strides: Keys, shape: tuple[int, ...], step: int, targets: Floats, ridge: float
) -> tuple[Floats, float]:
    """The filter (rows, columns, channels) and the constant that predict the targets of at most 130,000 windows.

    Cell (y, x) of window i is cells[starts[i] + step·(y·strides[i] + x)]; it has a multiple of 16 channels.
    `ridge` is relative to the mean variance.
    """
    offsets = np.ascontiguousarray(step * np.indices(shape).reshape(2, -1).T)
    count, size = len(targets), len(offsets) * cells.shape[1]
    rows = round_up(size, TILE)
    pitch = rows | 16  # an odd number of cache lines
    gram, sums = aligned(rows * pitch, np.int32).reshape(rows, pitch), np.zeros((2, pitch), np.float32)
    _accumulate(
        cells, starts, strides, offsets, targets - targets.mean(), aligned(_BATCH * pitch, np.int32), gram, sums
    )
    mean, products = sums[:, :size].astype(np.float64) / count
    covariance: NDArray = gram[:size, :size] / count
    covariance -= np.outer(mean, mean)
    covariance.flat[:: size + 1] += ridge * covariance.diagonal().mean() + 1e-3
    factor = cho_factor(covariance.T.astype(np.float32), lower=True, overwrite_a=True, check_finite=False)
    weights = cho_solve(factor, products.astype(np.float32), check_finite=False)
    return weights.reshape(*shape, -1), float(targets.mean() - weights @ mean)
