"""Cascade thresholds: nearly the lowest partial scores among the exact detector's strong detections."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from sparselets.learn.proposals import principal_components
from sparselets.learn.survey import LevelSurvey, block
from sparselets.model.types import CHANNELS, PART, REACH, Cascade, Component, Model, Projection
from sparselets.pipeline.bank import FEATURE_SCALE, MOVES, move_costs

PCA_CHANNELS = 8
STRONG = -0.5  # every peak above this score is kept,
FEWEST, MOST = 20, 200  # within these numbers for each component
LOST = 2  # the percentage of them that a stage may lose
_SLACK = 0.02  # for the engine's rounding


def _strongest(model: Model, levels: list[LevelSurvey]) -> list[NDArray]:
    """For each component, the level, y and x of the centres of its best windows."""
    found = []
    for number, level in enumerate(levels):
        scores = level.scores[1:-1, 1:-1] + np.float32([each.bias[level.octave] for each in model.components])
        peaks = np.where(scores == maximum_filter(scores, (3, 3, 1)), scores, -np.inf).reshape(-1, scores.shape[2])
        best = np.argsort(-peaks, axis=0)[:4]
        where = np.full_like(best, number), *np.divmod(best, scores.shape[1])
        found.append(np.stack([np.take_along_axis(peaks, best, 0), *where], axis=-1))
    result = []
    for own in np.concatenate(found).swapaxes(0, 1):
        count = min(np.clip((own[:, 0] > STRONG).sum(), FEWEST, MOST), np.isfinite(own[:, 0]).sum())
        result.append(own[np.argsort(-own[:, 0])[:count], 1:].astype(int))
    return result


def _placed(windows: NDArray, component: Component, filters: NDArray, offsets: NDArray) -> tuple[NDArray, NDArray]:
    """Each part's best score and the cost of its move, (n, parts), in part-level windows with a margin of 4."""
    gains, costs, side = [], [], PART + MOVES - 1
    for (x, y), weights, offset, cost in zip(
        component.anchors, filters, offsets, move_costs(component.deformation), strict=True
    ):
        products = windows[:, y : y + side, x : x + side].reshape(-1, CHANNELS) @ weights.reshape(-1, CHANNELS).T
        products = products.reshape(-1, side, side, PART, PART)
        responses = sum(products[:, i : i + MOVES, j : j + MOVES, i, j] for i, j in block(PART, PART))
        moves = (cost[1][:, None] + cost[0]).ravel()
        scores = np.reshape(responses, (len(windows), -1)) + offset - moves
        gains.append(scores.max(1))
        costs.append(moves[scores.argmax(1)])
    return np.transpose(gains), np.transpose(costs)


def _reconstruction(model: Model, component: Component) -> NDArray:
    assert model.dictionary is not None and component.activations is not None
    side, code = model.dictionary.shape[1], component.activations
    tiles = np.einsum("pta,ptaijc->ptijc", code.weights, model.dictionary[code.atoms])
    return (
        tiles.reshape(-1, PART // side, PART // side, side, side, CHANNELS)
        .swapaxes(2, 3)
        .reshape(component.parts.shape)
    )


def _thresholds(model: Model, component: Component, by: Projection, levels: list[LevelSurvey], at: NDArray) -> Cascade:
    rows, columns, _ = component.root.shape
    tops, lefts = at[:, 1] + levels[0].pad - rows // 2, at[:, 2] + levels[0].pad - columns // 2
    places = list(zip((levels[number] for number in at[:, 0]), tops, lefts, strict=True))
    roots = np.float32([level.roots[y : y + rows, x : x + columns] for level, y, x in places])
    windows = np.float32(
        [
            level.parts[2 * y - REACH : 2 * (y + rows) + REACH, 2 * x - REACH : 2 * (x + columns) + REACH]
            for level, y, x in places
        ]
    )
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
    pad = 2 * levels[0].pad - 1
    cells = np.concatenate([level.parts[pad:-pad:5, pad:-pad:5].reshape(-1, CHANNELS) for level in levels])
    by = model.cascade_projection or principal_components(cells, PCA_CHANNELS)
    pairs = zip(model.components, _strongest(model, levels), strict=True)
    components = [replace(each, cascade=_thresholds(model, each, by, levels, at)) for each, at in pairs]
    return replace(model.with_components(components), cascade_projection=by)
