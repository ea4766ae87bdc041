"""Proposal filters: rigid filters that predict each component's full score, by ridge regression.

No labels are needed. One Gram matrix, over all the cells that any root covers, serves every component.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, solve

from sparselets.learn.survey import LevelSurvey, block, choose_cells, gather
from sparselets.model.types import CHANNELS, Model, Projection, Proposal
from sparselets.pipeline.arrays import Bytes

WINDOWS = 150_000
COARSE_CHANNELS = 32
RIDGE = 0.03  # of the mean variance
_BATCH = 4096


def principal_components(samples: NDArray, channels: int, importance: NDArray | None = None) -> Projection:
    """The strongest directions of (n, inputs) samples, each spread over 0..127.

    With `importance`, (filters, inputs), they are those that best keep the responses of these filters.
    """
    mean, covariance = samples.mean(0), np.cov(samples, rowvar=False)
    values, vectors = np.linalg.eigh(covariance)
    directions = vectors[:, ::-1][:, :channels].T
    if importance is not None:
        root = vectors * np.sqrt(values.clip(0) + 1e-3 * values.mean() + 1e-9)
        whitened = importance @ root
        directions = np.linalg.solve(root.T, np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1][:, :channels]).T
    projected = (samples - mean) @ directions.T
    low, high = np.percentile(projected, [0.02, 99.98], axis=0)
    gain = 127 / np.maximum(high - low, 1e-3 * np.abs(directions).max(1) * 127)
    weights = directions * gain[:, None]
    return Projection(weights.astype(np.float32), (-weights @ mean - low * gain).astype(np.float32))


def project(cells: NDArray, projection: Projection) -> Bytes:
    flat = cells.reshape(-1, cells.shape[-1]).astype(np.float32) @ projection.weights.T + projection.offsets
    return np.rint(flat).clip(0, 127).astype(np.uint8).reshape(*cells.shape[:-1], -1)


def _joined(level: LevelSurvey) -> Bytes:
    """The fine projection's input, as `Proposals` defines it."""
    halves = (level.parts[:, ::2] + level.parts[:, 1::2] + 1) >> 1
    return np.concatenate([level.roots, (halves[::2] + halves[1::2] + 1) >> 1], axis=2)


def _blocks(fine: Bytes) -> Bytes:
    """The coarse projection's input, from every cell rather than from every other."""
    return np.concatenate([fine[:-1, :-1], fine[:-1, 1:], fine[1:, :-1], fine[1:, 1:]], axis=2)


def _best_of_four(level: LevelSurvey, corners: NDArray) -> NDArray:
    """The coarse filters' targets: the best of the 2×2 windows whose first has its corner at `corners`."""
    padded = np.pad(level.scores, ((0, 2), (0, 2), (0, 0)), mode="edge").astype(np.float32)
    rows = np.maximum(padded[:-1], padded[1:])
    best = np.maximum(rows[:, :-1], rows[:, 1:])
    result = np.empty_like(level.scores)
    for dy, dx in block(2, 2):
        own = (corners == (dy, dx)).all(1)
        result[..., own] = best[dy : dy + result.shape[0], dx : dx + result.shape[1], own]
    return result


def _regress(
    model: Model, maps: Sequence[Bytes], targets: Sequence[NDArray], pad: int, offsets: list[NDArray], seed: int
) -> list[Proposal]:
    """Predict targets[1 + y, 1 + x, c] from the cells at offsets[c], (rows, columns, 2), of maps[pad + y, pad + x]."""
    cells, inverse = np.unique(np.concatenate([each.reshape(-1, 2) for each in offsets]), axis=0, return_inverse=True)
    channels = maps[0].shape[2]
    share, random = WINDOWS / sum(each[2:, 2:, 0].size for each in targets), np.random.default_rng(seed)
    chosen = [np.nonzero(random.random(each[2:, 2:].shape[:2]) < share) for each in targets]
    wanted = np.concatenate([each[1 + ys, 1 + xs] for each, (ys, xs) in zip(targets, chosen, strict=True)])
    wanted = wanted.astype(np.float32)
    centre = np.concatenate([each[pad:-pad, pad:-pad].reshape(-1, channels)[::7] for each in maps]).mean(0)
    centre = np.tile(np.rint(centre).astype(np.float32), len(cells))

    def batches() -> Iterator[NDArray]:
        waiting: list[NDArray] = []
        for each, (ys, xs) in zip(maps, chosen, strict=True):
            waiting.append(gather(each, ys + pad, xs + pad, cells))
            if sum(map(len, waiting)) >= _BATCH or each is maps[-1]:
                yield np.concatenate(waiting) - centre
                waiting = []

    size, count, average = len(centre), 0, wanted.mean(0)
    gram, sums, products = np.zeros((size, size), np.float32, "F"), np.zeros(size), np.zeros((size, len(offsets)))
    for batch in batches():
        if len(batch):
            gram = blas.ssyrk(1, batch.T, beta=1, c=gram, overwrite_c=True)
        sums += batch.sum(0)
        products += batch.T @ (wanted[count : count + len(batch)] - average)
        count += len(batch)
    mean, weights = sums / count, np.zeros((size, len(offsets)), np.float32)
    # Few windows need more shrinking.
    ridge = RIDGE * max(1, WINDOWS / count) * (gram.diagonal() / count - mean**2).mean() + 1e-6
    bounds = np.cumsum([each.size // 2 for each in offsets])[:-1]
    columns = [(own[:, None] * channels + np.arange(channels)).ravel() for own in np.split(inverse.ravel(), bounds)]
    for own in {each.tobytes(): each for each in columns}.values():
        alike = [index for index, each in enumerate(columns) if np.array_equal(each, own)]
        covariance = gram[np.ix_(own, own)] / count - np.outer(mean[own], mean[own]) + ridge * np.eye(len(own))
        weights[np.ix_(own, alike)] = solve(covariance, products[np.ix_(own, alike)] / count, assume_a="pos")

    predicted = np.concatenate([batch[::3] @ weights for batch in batches()])
    median, top = np.percentile(predicted, [50, 99], axis=0)
    proposals = []
    for index, (component, own) in enumerate(zip(model.components, columns, strict=True)):
        spread = max(top[index] - median[index], 1e-3)
        bias = component.bias - component.bias[0] - median[index] - centre @ weights[:, index]
        shaped = weights[own, index].reshape(*offsets[index].shape[:2], channels)
        proposals.append(Proposal((shaped / spread).astype(np.float32), (bias / spread).astype(np.float32)))
    return proposals


def learn_proposals(model: Model, levels: list[LevelSurvey]) -> Model:
    """The model with fine and coarse proposal filters, on the projections that it has, or on new ones."""
    pad, random = levels[0].pad, np.random.default_rng(0)
    chosen = choose_cells(levels, 50_000, random)

    def samples(maps: Iterator[NDArray]) -> NDArray:
        """Cells of the image and of one ring around it."""
        return np.concatenate([each[ys + pad - 1, xs + pad - 1] for each, (ys, xs) in zip(maps, chosen, strict=True)])

    to_fine = model.fine_projection or principal_components(samples(map(_joined, levels)), CHANNELS)
    fine_maps = [project(_joined(level), to_fine) for level in levels]
    shapes = np.array([component.root.shape[:2] for component in model.components])
    offsets = [(block(*shape) - shape // 2).reshape(*shape, 2) for shape in shapes]
    fine = _regress(model, fine_maps, [level.scores for level in levels], pad, offsets, 1)

    to_coarse = model.coarse_projection
    if to_coarse is None:
        # A coarse filter is much like the mean of a fine one's four shifts.
        padded = [np.pad(each.weights, ((1, 1), (1, 1), (0, 0))) for each in fine]
        blurred = [_blocks(_blocks(each).reshape(*np.subtract(each.shape[:2], 1), 4, -1).mean(2)) for each in padded]
        importance = np.concatenate([each.reshape(-1, 4 * CHANNELS) for each in blurred])
        to_coarse = principal_components(samples(map(_blocks, fine_maps)), COARSE_CHANNELS, importance)
    # Coarse cells start at even offsets, so that all filters share them, and the targets shift to suit.
    corners = shapes // 2 % 2
    offsets = [
        (2 * block(*component.coarse_shape) - shape // 2 + corner).reshape(*component.coarse_shape, 2)
        for component, shape, corner in zip(model.components, shapes, corners, strict=True)
    ]
    coarse_maps = [project(_blocks(each), to_coarse) for each in fine_maps]
    coarse = _regress(model, coarse_maps, [_best_of_four(level, corners) for level in levels], pad, offsets, 2)
    triples = zip(model.components, coarse, fine, strict=True)
    model = model.with_components([replace(component, coarse=c, fine=f) for component, c, f in triples])
    return replace(model, fine_projection=to_fine, coarse_projection=to_coarse)
