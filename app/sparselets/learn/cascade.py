"""Cascade thresholds: nearly the lowest partial scores among the exact detector's strong detections."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from sparselets.learn.dictionary import parts_of
from sparselets.learn.proposals import principal_components
from sparselets.learn.survey import LevelSurvey, crop, sample_patches
from sparselets.model.types import CHANNELS, PART, REACH, Cascade, Component, Model, Projection
from sparselets.pipeline.bank import FEATURE_SCALE, MOVES, move_costs

PCA_CHANNELS = 8
STRONG = -0.5  # every peak above this score is kept,
FEWEST, MOST = 20, 200  # within these numbers for each component
LOST = 2  # the percentage of them that a stage may lose
_SLACK = 0.02  # for the engine's rounding


def _strongest(component: Component, index: int, levels: list[LevelSurvey]) -> list[tuple[LevelSurvey, int, int]]:
    """The level, y and x of a component's best windows."""
    found: list[tuple] = []
    bar = np.sort([level.scores[index].max() + component.bias[level.octave] for level in levels])[-FEWEST:][0]
    for level in levels:
        scores = level.scores[index] + component.bias[level.octave]
        if scores.max() >= min(bar, STRONG):
            peaks = (scores >= min(bar, STRONG)) & (scores == maximum_filter(scores, 3))
            found += [(scores[y, x], level, *(level.corners[index] + (y, x))) for y, x in np.argwhere(peaks)]
    return [each[1:] for each in sorted(found, key=lambda each: -each[0])[:MOST]]


def _placed(windows: NDArray, component: Component, filters: NDArray, offsets: NDArray) -> tuple[NDArray, NDArray]:
    """Each part's best score and the cost of its move, (n, parts), in part-level windows with a margin of 4."""
    gains, costs, side = [], [], PART + MOVES - 1
    for (x, y), weights, offset, cost in zip(
        component.anchors, filters, offsets, move_costs(component.deformation), strict=True
    ):
        products = windows[:, y : y + side, x : x + side].reshape(-1, CHANNELS) @ weights.reshape(-1, CHANNELS).T
        products = products.reshape(-1, side, side, PART, PART)
        responses = sum(products[:, i : i + MOVES, j : j + MOVES, i, j] for i, j in np.ndindex(PART, PART))
        moves = (cost[1][:, None] + cost[0]).ravel()
        scores = np.reshape(responses, (len(windows), -1)) + offset - moves
        gains.append(scores.max(1))
        costs.append(moves[scores.argmax(1)])
    return np.transpose(gains), np.transpose(costs)


def _reconstruction(model: Model, component: Component) -> NDArray:
    assert model.dictionary is not None and component.activations is not None
    code = component.activations
    return parts_of(
        np.einsum("pta,ptaijc->ptijc", code.weights, model.dictionary[code.atoms]), model.dictionary.shape[1]
    )


def _thresholds(model: Model, index: int, by: Projection, levels: list[LevelSurvey]) -> Cascade:
    component = model.components[index]
    (rows, columns, _), places = component.root.shape, _strongest(component, index, levels)
    roots = np.array([crop(level.roots, y, x, rows, columns) for level, y, x in places], np.float32)
    size = 2 * (rows + REACH), 2 * (columns + REACH)
    windows = np.array([crop(level.parts, 2 * y - REACH, 2 * x - REACH, *size) for level, y, x in places], np.float32)
    root = ((roots @ by.weights.T + by.offsets) * by.reduce(component.root / FEATURE_SCALE)).sum((1, 2, 3))
    reduced = by.reduce(component.parts / FEATURE_SCALE)
    sources = [
        _placed(windows, component, reduced @ by.weights, reduced.sum((1, 2)) @ by.offsets),
        _placed(windows, component, _reconstruction(model, component) / FEATURE_SCALE, np.zeros(len(reduced))),
    ]
    order = np.argsort(-sources[0][0].var(0))  # the parts that decide most come first
    thresholds = []
    for gains, costs in sources:
        partial = np.cumsum(np.column_stack([root, gains[:, order]]), axis=1)
        moved = partial - np.pad(costs[:, order], ((0, 0), (0, 1)))
        thresholds.append(np.percentile([partial, moved], LOST, axis=1).T - _SLACK)
    return Cascade(order.astype(np.int32), np.array(thresholds, np.float32))


def learn_cascade(model: Model, levels: list[LevelSurvey]) -> Model:
    """The model, which has its sparselets already, with thresholds on its PCA projection or on a new one."""
    cells = sample_patches([level.parts for level in levels], 50_000)[:, 0, 0]
    by = model.cascade_projection or principal_components(cells, PCA_CHANNELS)
    components = [
        replace(each, cascade=_thresholds(model, index, by, levels)) for index, each in enumerate(model.components)
    ]
    return replace(model.with_components(components), cascade_projection=by)
