"""Box predictors: ridge regression from where the parts lie to the edges of the annotated box."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparselets.learn.mining import Miner
from sparselets.learn.trainer import Trainer, View
from sparselets.model.types import Floats, Model
from sparselets.pipeline.boxes import filter_boxes, predictor_inputs
from sparselets.pipeline.keys import split_keys

# Looser and coarser than in training, as detections are: there is more to correct.
_OVERLAP = 0.6
_VIEW = View(levels_per_octave=5)
_RIDGE = 0.02
_PRIOR_OBJECTS = 3  # that need no shift: they keep a component with few objects near its window


def _fit(inputs: Floats, shifts: Floats) -> Floats:
    penalty = np.diag([_RIDGE] * (inputs.shape[1] - 1) + [_PRIOR_OBJECTS])
    return np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ shifts).T.astype(np.float32)


def with_box_predictors(trainer: Trainer, overlap: float = _OVERLAP) -> Model:
    """The trainer's model, with a predictor for each component. A mirrored pair learns from the objects of both."""
    bank = trainer.bank

    def work(miner: Miner, index: int) -> list[tuple[NDArray, Floats, Floats]]:
        samples = []
        for each in trainer.locate(miner, index, _VIEW, overlap, own_shape=False).values():
            plan = miner.features.plan
            filters = filter_boxes(each.windows, each.moves, bank.stars.components, bank.stars.anchors, plan.scales)
            windows, extents, inputs = predictor_inputs(filters, np.array([plan.width, plan.height], np.float32))
            samples.append((split_keys(each.windows)[2], inputs, (each.boxes - windows) / np.tile(extents, 2)))
        return samples

    samples = [each for _, found in trainer.counted(work, trainer.with_objects()) for each in found]
    component, inputs, shifts = map(np.concatenate, zip(*samples, strict=True))
    across = np.array([-1, 1] * (bank.part_count + 1) + [1], np.float32)
    inputs = np.concatenate([inputs, inputs * across])
    shifts = np.concatenate([shifts, shifts[:, [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], np.float32)])
    component = np.concatenate([component, component ^ 1])
    return bank.model.with_components(
        [
            replace(each, box_predictor=_fit(inputs[component == number], shifts[component == number]))
            for number, each in enumerate(bank.model.components)
        ]
    )
