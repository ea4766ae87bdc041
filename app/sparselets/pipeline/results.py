"""An engine's placements as Detections."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparselets.model.types import Floats
from sparselets.pipeline.arrays import Bytes, Keys, Table, Words
from sparselets.pipeline.bank import SCORE_UNIT, Bank
from sparselets.pipeline.boxes import box_predictors, filter_boxes, predict, predictor_inputs, suppress
from sparselets.pipeline.detections import Detections
from sparselets.pipeline.engine import Placements, Timings
from sparselets.pipeline.jit import compiled
from sparselets.pipeline.keys import split_key
from sparselets.pipeline.plan import Plan

_CLASS = np.dtype([("id", np.int32), ("slope", np.float32), ("intercept", np.float32)])


@compiled
def _finish(
    keys: Keys,
    moves: Bytes,
    order: Keys,
    thresholds: Words,
    components: Table,
    anchors: Words,
    predictors: Floats,
    classes: Table,
    scales: NDArray[np.float64],
    image: np.void,
    frame: tuple[int, int],
) -> tuple[Floats, Floats, Floats, Words, Floats]:
    """Threshold, predict boxes, suppress, and scale to the frame (width, height). `order` sorts the keys upward."""
    chosen, which, ids = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    chosen_moves, count = np.empty(moves.shape, np.uint8), 0
    for index in order[::-1]:
        score, _, component, _, _ = split_key(keys[index])
        if score > thresholds[component]:
            chosen[count], which[count], ids[count] = keys[index], component, classes[component]["id"]
            for part in range(moves.shape[1]):
                chosen_moves[count, part] = moves[index, part]
            count += 1
    size = np.empty(2, np.float32)
    size[0], size[1] = image["width"], image["height"]
    filters = filter_boxes(chosen[:count], chosen_moves, components, anchors, scales)
    windows, extents, inputs = predictor_inputs(filters, size)
    predicted = predict(windows, extents, inputs, predictors, which, size)
    kept = suppress(predicted, ids)

    xyxy, parts = np.empty((len(kept), 4), np.float32), np.empty((len(kept), moves.shape[1], 4), np.float32)
    scores, confidences = np.empty(len(kept), np.float32), np.empty(len(kept), np.float32)
    class_ids = np.empty(len(kept), np.int32)
    for row, index in enumerate(kept):
        own = classes[which[index]]
        scores[row], class_ids[row] = split_key(chosen[index])[0] / SCORE_UNIT, own["id"]
        confidences[row] = 1 / (1 + np.exp(-np.float64(own["slope"] * scores[row] + own["intercept"])))
        for edge in range(4):
            factor = frame[edge & 1] / np.float64(size[edge & 1])
            xyxy[row, edge] = predicted[index, edge] * factor
            for part in range(moves.shape[1]):
                parts[row, part, edge] = filters[index, 1 + part, edge] * factor
    return xyxy, scores, confidences, class_ids, parts


class Results:
    def __init__(self, bank: Bank, all_names: Sequence[str]) -> None:
        """`all_names` are the classes of the whole model, of which the bank may hold only some."""
        own = [bank.model.classes[index] for index in bank.stars.components["class_index"]]
        classes = np.array([(all_names.index(each.name), each.slope, each.intercept) for each in own], _CLASS)
        self._tables = bank.stars.components, bank.stars.anchors, box_predictors(bank.model), classes
        self._names, self._parts = np.array(all_names), bank.part_count

    def empty(self) -> Detections:
        return Detections.empty(self._parts)

    def __call__(self, placements: Placements, plan: Plan, thresholds: Words) -> Detections:
        clock, (keys, moves, timings) = Timings(), placements
        geometry = plan.scales, plan.images[0], (plan.width, plan.height)
        xyxy, score, confidence, ids, parts = _finish(keys, moves, keys.argsort(), thresholds, *self._tables, *geometry)
        names = self._names[ids]
        clock.lap("suppression")
        return Detections(xyxy, score, confidence, ids, names, parts, timings={**timings, **clock})
