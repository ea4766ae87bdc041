"""The bounded distance transform, computed only where a root can use it, and summed into the scores."""

import numpy as np

from sparselets.cpu.target import SHORTS
from sparselets.cpu.vector import Lanes, convert, full, item, lane_numbers, load, maximum, rolled, store, view, where
from sparselets.model.types import PART, REACH
from sparselets.pipeline.arrays import Shorts, Words
from sparselets.pipeline.bank import MOVES, Stars, window_range
from sparselets.pipeline.jit import inline, kernel

_WIDE = 2 * SHORTS


def scratch_size(rows: int, columns: int, pad: int) -> int:
    """For a part level of this size."""
    return (rows // 2 + 2 * pad) * (columns + 4 * pad + 256)


@inline
def _best(values: Shorts, at: int, step: int, costs: Shorts, entry: int) -> Lanes:
    best = full(_WIDE, -32768, np.int16)
    for move in range(MOVES):
        best = maximum(best, load(values, at + move * step, _WIDE) - item(costs, entry + move))
    return best


@inline
def _best_at_edge(responses: Shorts, at: int, y: int, rows: int, stride: int, costs: Shorts, entry: int) -> Lanes:
    best = full(_WIDE, -32768, np.int16)
    for move in range(MOVES):
        rolled()
        row = y + move if 0 <= y + move < rows else 0
        best = maximum(best, load(responses, at + row * stride, _WIDE) - item(costs, entry + move))
    return best


@kernel
def add_parts(
    responses: Shorts,
    at: int,
    part_grid: np.void,
    stars: Stars,
    members: Words,
    pad: int,
    scores: Shorts,
    origin: int,
    score_stride: int,
    scratch: Shorts,
) -> None:
    """Add each member's best-placed parts to its root's response, scores[slot, origin + y·score_stride + x].

    responses[slot·parts + part, at:] covers the part level from (−6, −6). Its first row and column lie wholly
    outside the image, and stand for everything further out.
    """
    rows, stride = part_grid["rows"] + PART, np.int64(part_grid["stride"])
    parts, costs = stars.anchors.shape[1], stars.costs
    margin = (pad + REACH + SHORTS) // SHORTS * SHORTS
    pitch = (2 * margin + stride + _WIDE) // SHORTS * SHORTS
    for slot in range(len(members)):
        component = members[slot]
        if component < 0:
            break
        low_y, low_x, window_rows, window_columns = window_range(stars.components[component], part_grid)
        for part in range(parts):
            anchor_x, anchor_y = stars.anchors[component, part, 0], stars.anchors[component, part, 1]
            start, entry = (slot * parts + part) * responses.shape[1] + at, (component * parts + part) * 32
            for row in range(window_rows):
                y = 2 * (low_y + row) + anchor_y + PART - REACH
                for x in range(0, stride, _WIDE):
                    rolled()
                    if 0 <= y <= rows - MOVES:
                        best = _best(responses, start + y * stride + x, stride, costs, entry + 16)
                    else:
                        best = _best_at_edge(responses, start + x, y, rows, stride, costs, entry + 16)
                    store(scratch, row * pitch + margin + x, best)
                outside = full(SHORTS, item(scratch, row * pitch + margin), np.int16)
                for x in range(0, margin, SHORTS):
                    rolled()
                    store(scratch, row * pitch + x, outside)
                    store(scratch, row * pitch + margin + stride + x, outside)
            for column in range(0, window_columns, SHORTS):
                wanted = lane_numbers(SHORTS, np.int16) < window_columns - column
                x = margin + 2 * (low_x + column) + anchor_x + PART - REACH
                for row in range(window_rows):
                    best = _best(scratch, row * pitch + x, 1, costs, entry)
                    target = slot * scores.shape[1] + origin + (low_y + row) * score_stride + low_x + column
                    even = convert(view(best, np.int32), np.int16)
                    store(scores, target, load(scores, target, SHORTS) + where(wanted, even, 0))
