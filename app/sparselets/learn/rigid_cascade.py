"""A rigid model's cascade thresholds.

They are the highest that keep every right detection of brute force, down to where precision equals recall.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sparselets.cpu.pool import Pool
from sparselets.cpu.rigid import Pyramids, RigidSearch
from sparselets.evaluation.dataset import Photo
from sparselets.evaluation.metrics import judge
from sparselets.learn.mining import Miner
from sparselets.learn.prepare import spread
from sparselets.learn.rigid import windows
from sparselets.learn.rigid_trainer import window_boxes
from sparselets.model.types import Component, Model
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import SCORE_UNIT, Bank, to_units
from sparselets.pipeline.boxes import suppress
from sparselets.pipeline.detections import Detections
from sparselets.pipeline.keys import split_keys
from sparselets.pipeline.request import LOWEST_SCORE, RIGID_LEVELS

PHOTOS = 60  # of a class
_SLACK = 3 / SCORE_UNIT  # responses and thresholds are rounded to whole units


def with_thresholds(model: Model, photos: Sequence[Photo], pixels: Callable[[int], Bytes]) -> Model:
    """Each class learns from photos that show it. `pixels` reads a photo, by its number."""
    components = []
    for name in model.class_names:
        chosen = spread([index for index, photo in enumerate(photos) if len(photo.boxes_of(name))], PHOTOS)
        components.append(_learn(model.select([name]), [(photos[index], pixels(index)) for index in chosen]))
    return model.with_components(components)


def _learn(model: Model, photos: list[tuple[Photo, Bytes]]) -> Component:
    (name,), (component,) = model.class_names, model.components
    assert component.rigid
    bank, miner, search = Bank(model), Miner(), RigidSearch(model, Pool(1), "exact")
    shapes = [weights.shape[:2] for weights in component.pyramid]
    filters = Pyramids.of(model).filters  # as the engine rounds them: a weak class's scores lie close together
    coarser = [filters.cells(d).view(np.int8) * filters.table["scale"][d] / SCORE_UNIT for d in range(len(shapes) - 1)]
    detections: list[tuple[int, np.ndarray | None]] = []  # a key, and if it is right, its partial scores
    for photo, image in photos:
        if not coarser or not miner.load(image, bank, RIGID_LEVELS):
            continue
        found = search(miner.features, to_units([LOWEST_SCORE]))
        _, level, _, y, x = split_keys(found[:, 0])
        boxes = window_boxes(miner.features.plan, level, y, x, shapes[-1]).clip(0, [photo.width, photo.height] * 2)
        kept = suppress(boxes.astype(np.float32), np.zeros(len(boxes), np.int32))
        # The rows stand in for scores, to tell which detections are counted.
        numbered = replace(Detections.empty(), xyxy=boxes[kept], score=kept, class_name=np.full(len(kept), name))
        rows, right = judge(photo, numbered, name)
        found = found[rows.astype(np.intp)]
        cells = windows(miner.features, found, shapes)
        responses = [np.tensordot(each, weights, 3) for each, weights in zip(cells, coarser, strict=False)]
        partial = np.cumsum(responses, axis=0).T
        detections += [(key, row if ok else None) for key, row, ok in zip(found[:, 0], partial, right, strict=True)]
    objects = sum(len(photo.boxes_of(name)) for photo, _ in photos)
    best = [partial for _, partial in sorted(detections, key=lambda each: -each[0])[:objects] if partial is not None]
    if not best:
        return component
    return replace(component, rigid=replace(component.rigid, thresholds=np.min(best, axis=0) - np.float32(_SLACK)))
