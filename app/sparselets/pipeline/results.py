"""An engine's placements as Detections."""

from collections.abc import Sequence

import numpy as np

from sparselets.pipeline import boxes
from sparselets.pipeline.arrays import Words
from sparselets.pipeline.bank import SCORE_UNIT, Bank
from sparselets.pipeline.detections import Detections
from sparselets.pipeline.engine import Placements, Timings
from sparselets.pipeline.keys import split_keys
from sparselets.pipeline.plan import Plan


class Results:
    def __init__(self, bank: Bank, all_names: Sequence[str]) -> None:
        """`all_names` are the classes of the whole model, of which the bank may hold only some."""
        self._bank, self._predictors = bank, boxes.box_predictors(bank.model)
        classes = [bank.model.classes[index] for index in bank.stars.components["class_index"]]
        self._ids = np.array([all_names.index(each.name) for each in classes], np.int32)
        self._names = np.array(all_names)
        self._slopes = np.array([each.slope for each in classes], np.float32)
        self._intercepts = np.array([each.intercept for each in classes], np.float32)

    def empty(self) -> Detections:
        return Detections.empty(self._bank.part_count)

    def __call__(self, placements: Placements, plan: Plan, thresholds: Words) -> Detections:
        """Threshold, predict boxes, suppress, and scale to the frame."""
        clock, stars, (keys, moves, timings) = Timings(), self._bank.stars, placements
        scores, _, components, _, _ = split_keys(keys)
        order = np.flatnonzero(scores > thresholds[components])
        order = order[np.argsort(-keys[order])]
        components = components[order]
        height, width = plan.images[["height", "width"]][0].tolist()
        size = np.array([width, height], np.float32)
        filters = boxes.filter_boxes(keys[order], moves[order], stars.components, stars.anchors, plan.scales)
        xyxy = boxes.predict(*boxes.predictor_inputs(filters, size), self._predictors, components, size)
        kept = boxes.suppress(xyxy, self._ids[components])
        components, score = components[kept], (scores[order[kept]] / SCORE_UNIT).astype(np.float32)
        to_frame = np.array([plan.width / width, plan.height / height] * 2)
        odds = self._slopes[components] * score + self._intercepts[components]
        detections = Detections(
            xyxy=(xyxy[kept] * to_frame).astype(np.float32),
            score=score,
            confidence=0.5 + 0.5 * np.tanh(odds / 2),
            class_id=self._ids[components],
            class_name=self._names[self._ids[components]],
            parts=(filters[kept, 1:] * to_frame).astype(np.float32),
            timings=dict(timings),
        )
        clock.lap("suppression")
        detections.timings.update(clock)
        return detections
