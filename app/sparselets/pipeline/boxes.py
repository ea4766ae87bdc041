"""From placements to boxes: geometry, box prediction and suppression.

Boxes are x1, y1, x2, y2 in pixels of the plan's image 0, from 0, with exclusive right and bottom edges.
"""

import numpy as np
from numpy.typing import NDArray

from sparselets.model.types import CELL, PART, REACH, Floats, Model
from sparselets.pipeline.arrays import Bytes, Keys, Table, Words
from sparselets.pipeline.jit import compiled, inline
from sparselets.pipeline.keys import split_key


def box_predictors(model: Model) -> Floats:
    """(components, 4, inputs). A component without a predictor keeps its window."""
    return np.array(
        [
            np.zeros((4, 2 * len(each.parts) + 3)) if each.box_predictor is None else each.box_predictor
            for each in model.components
        ],
        np.float32,
    )


@inline
def _set_box(box: Floats, x: int, y: int, columns: int, rows: int, cell: float) -> None:
    box[0], box[1], box[2], box[3] = x * cell, y * cell, (x + columns) * cell, (y + rows) * cell


@compiled
def filter_boxes(keys: Keys, moves: Bytes, components: Table, anchors: Words, scales: NDArray[np.float64]) -> Floats:
    """(n, 1 + parts, 4): the box of each root, then those of its parts."""
    boxes = np.empty((len(keys), 1 + moves.shape[1], 4), np.float32)
    for index in range(len(keys)):
        _, level, component, y, x = split_key(keys[index])
        cell = CELL / scales[level]
        _set_box(boxes[index, 0], x, y, components[component]["columns"], components[component]["rows"], cell)
        for part in range(moves.shape[1]):
            left = 2 * x + anchors[component, part, 0] + (moves[index, part] >> 4) - REACH
            top = 2 * y + anchors[component, part, 1] + (moves[index, part] & 15) - REACH
            _set_box(boxes[index, 1 + part], left, top, PART, PART, cell / 2)
    return boxes


@compiled
def predictor_inputs(boxes: Floats, size: Floats) -> tuple[Floats, Floats, Floats]:
    """Windows clipped to `size` (width, height), their extents (n, 2), and the box predictors' inputs.

    An extent is one pixel less than the side, as in voc-release5. An input is a filter's centre less the
    window's, in extents; the last is 1.
    """
    count, filters, _ = boxes.shape
    windows, extents = np.empty((count, 4), np.float32), np.empty((count, 2), np.float32)
    inputs = np.empty((count, 2 * filters + 1), np.float32)
    for index in range(count):
        inputs[index, -1] = 1
        for axis in range(2):
            low, high = max(boxes[index, 0, axis], 0), min(boxes[index, 0, axis + 2], size[axis])
            windows[index, axis], windows[index, axis + 2] = low, high
            extents[index, axis] = high - low - 1
            for each in range(filters):
                shift = boxes[index, each, axis] + boxes[index, each, axis + 2] - low - high
                inputs[index, 2 * each + axis] = shift / (2 * max(extents[index, axis], 1))
    return windows, extents, inputs


@compiled
def predict(windows: Floats, extents: Floats, inputs: Floats, weights: Floats, which: Keys, size: Floats) -> Floats:
    """The objects' boxes, by the predictors weights[which], clipped. A window outside the image stays empty."""
    boxes = np.empty((len(windows), 4), np.float32)
    for index in range(len(windows)):
        for edge in range(4):
            shift = np.float32(0)
            for each in range(inputs.shape[1]):
                shift += weights[which[index], edge, each] * inputs[index, each]
            moved = windows[index, edge] + shift * max(extents[index, edge & 1], 0)
            boxes[index, edge] = min(max(moved, 0), size[edge & 1])
    return boxes


@compiled
def suppress(boxes: Floats, classes: Words) -> Keys:
    """The indices that survive, of boxes given best first.

    A box goes when it is empty, or a better one of its class covers more than half of its own area. That is
    not intersection over union.
    """
    kept, earlier = np.empty(len(boxes), np.int64), np.empty(len(boxes), np.int64)
    latest = np.empty(4096, np.int64)  # with `earlier`, a linked list of the survivors of each class
    latest[:] = -1
    count = 0
    for index in range(len(boxes)):
        x1, y1, x2, y2 = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        other = latest[classes[index]]
        while other >= 0:
            across = min(x2, boxes[other, 2]) - max(x1, boxes[other, 0])
            down = min(y2, boxes[other, 3]) - max(y1, boxes[other, 1])
            if 2 * max(across, 0) * max(down, 0) > (x2 - x1) * (y2 - y1):
                break
            other = earlier[other]
        if other < 0 and x2 > x1 and y2 > y1:
            earlier[index], latest[classes[index]] = latest[classes[index]], index
            kept[count] = index
            count += 1
    return kept[:count]
