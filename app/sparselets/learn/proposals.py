"""Proposal filters: rigid filters that predict each component's full score, by ridge regression.

No labels are needed. Only the order of the best windows matters, so a window is drawn more often the higher
it scores. For the same recall, that takes about half as many exact scores as a fit to all windows alike.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparselets.learn.regression import ridge_regression
from sparselets.learn.survey import LevelSurvey, crop, in_parallel, sample_patches
from sparselets.model.types import CHANNELS, Model, Projection, Proposal
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import Bank

WINDOWS = 30_000  # for each filter
COARSE_CHANNELS = 32
RIDGE = 0.02  # of the mean variance
_CELLS = 50_000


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
    """The fine projection's input, as `Proposals` defines it, with one more ring of cells: those wholly outside."""
    rows, columns = level.roots.shape[0] + 2, level.roots.shape[1] + 2
    parts = crop(level.parts, -2, -2, 2 * rows, 2 * columns)
    halves = (parts[:, ::2] + parts[:, 1::2] + 1) >> 1
    return np.concatenate([crop(level.roots, -1, -1, rows, columns), (halves[::2] + halves[1::2] + 1) >> 1], axis=2)


def _fours(cells: NDArray) -> list[NDArray]:
    """The 2×2 block from every cell, row by row."""
    return [cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]]


class _Windows:
    """Every window of a survey, over padded maps of projected cells."""

    def __init__(self, model: Model, levels: list[LevelSurvey], maps: list[Bytes], pad: int, coarse: bool) -> None:
        self._model, self._levels, self._pad, self._coarse = model, levels, pad, coarse
        self._cells = np.concatenate([each.reshape(-1, each.shape[2]) for each in maps])
        self._strides = np.array([each.shape[1] for each in maps])
        self._starts = np.cumsum([0] + [each[..., 0].size for each in maps[:-1]])

    def fit(self, index: int) -> Proposal:
        """A coarse filter predicts the best of 2×2 windows, and is fitted at every position, not every other."""
        component, maps = self._model.components[index], [level.scores[index] for level in self._levels]
        median, top = np.percentile(np.concatenate(maps, axis=None, dtype=np.float32), [50, 99])
        if self._coarse:
            maps = [np.max(_fours(each.astype(np.float32)), axis=0) for each in maps]
        spread = max(top - median, 1e-3)
        scores = (np.concatenate(maps, axis=None, dtype=np.float32) - np.float32(median)) / np.float32(spread)
        interest = np.square(np.square(scores.clip(0, 1.3))) + np.float32(0.01)
        chosen = np.flatnonzero(np.random.default_rng(index).random(len(scores)) * interest.sum() < interest * WINDOWS)

        firsts = np.cumsum([0] + [each.size for each in maps])
        level = np.searchsorted(firsts, chosen, side="right") - 1
        places = np.divmod(chosen - firsts[level], np.array([each.shape[1] for each in maps])[level])
        ys, xs = places + np.array([each.corners[index] for each in self._levels])[level].T + self._pad
        shape, step = (component.coarse_shape, 2) if self._coarse else (component.root.shape[:2], 1)
        starts, strides = self._starts[level] + ys * self._strides[level] + xs, self._strides[level]
        ridge = RIDGE * max(1, WINDOWS / len(chosen))  # few windows need more shrinking
        weights, constant = ridge_regression(self._cells, starts, strides, shape, step, scores[chosen], ridge)
        return Proposal(weights, (constant + (component.bias - component.bias.mean()) / spread).astype(np.float32))


def learn_proposals(model: Model, levels: list[LevelSurvey]) -> Model:
    """The model with fine and coarse proposal filters, on the projections that it has, or on new ones."""
    table, numbers = Bank(model).stars.components, range(len(model.components))
    overhangs = [table["slack_y"] // 2 + table["rows"], table["slack_x"] // 2 + table["columns"]]
    pad = int(np.max([-table["low_y"], -table["low_x"], *overhangs])) + 3

    def padded(cells: Bytes) -> Bytes:
        """Of maps that start one cell before their level."""
        return crop(cells, 1 - pad, 1 - pad, cells.shape[0] + 2 * pad, cells.shape[1] + 2 * pad)

    joined = [_joined(level) for level in levels]
    to_fine = model.fine_projection or principal_components(sample_patches(joined, _CELLS)[:, 0, 0], CHANNELS)
    cells = [project(each, to_fine) for each in joined]
    fine = in_parallel(_Windows(model, levels, [padded(each) for each in cells], pad, False).fit, numbers)

    if (to_coarse := model.coarse_projection) is None:
        # A coarse filter is much like the mean of a fine one's four shifts.
        blurred = [np.mean(_fours(np.pad(each.weights, ((1, 1), (1, 1), (0, 0)))), axis=0) for each in fine]
        importance = np.concatenate([np.dstack(_fours(each)).reshape(-1, 4 * CHANNELS) for each in blurred])
        samples = sample_patches(cells, _CELLS, 2).reshape(-1, 4 * CHANNELS)
        to_coarse = principal_components(samples, COARSE_CHANNELS, importance)
    maps = [project(np.dstack(_fours(padded(each))), to_coarse) for each in cells]
    coarse = in_parallel(_Windows(model, levels, maps, pad, True).fit, numbers)
    triples = zip(model.components, coarse, fine, strict=True)
    model = model.with_components([replace(component, coarse=c, fine=f) for component, c, f in triples])
    return replace(model, fine_projection=to_fine, coarse_projection=to_coarse)
