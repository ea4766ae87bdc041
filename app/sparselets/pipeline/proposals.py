"""The integers and the geometry of the coarse-to-fine search.

Three resolutions narrow the search, and each hands a fixed number of hypotheses to the next:

1. Coarse. A coarse cell stands for 2×2 root cells. Each component's coarse filter is scored everywhere, and
   the peaks above `COARSE_FLOOR` with the largest keys make the shortlist.
2. Fine. For a hypothesis (Y, X), the fine filter picks the best of the component's windows among the 4×4 from
   (2Y − 1, 2X − 1); of equal ones, the last in column-major order. The largest keys fill the budget.
3. Exact. Those windows are scored with their parts.
"""

from typing import NamedTuple

import numpy as np

from sparselets.errors import InputError
from sparselets.model.types import Floats, Model, Projection
from sparselets.pipeline.arrays import Bytes, Words, as_words
from sparselets.pipeline.bank import OUTSIDE, SCORE_UNIT, Filters, quantise, to_units, window_range
from sparselets.pipeline.jit import inline

NEIGHBOURHOOD = 4
COARSE_FLOOR = SCORE_UNIT // 2  # proposal scores are 0 at their median and 1 at their 99th percentile


class Projector(NamedTuple):
    """Channel c is round(float32(Σ input · weight) · scales[c] + offsets[c]), held to 0..127."""

    weights: Words  # (words of the input, channels)
    scales: Floats
    offsets: Floats
    outside: Bytes  # what it makes of cells beyond the image


def make_projector(projection: Projection, outside: Bytes) -> Projector:
    """`outside` is one input cell beyond the image."""
    channels = len(projection.weights)
    scales = np.maximum(np.abs(projection.weights).max(1), np.float32(1e-9)) / np.float32(127)
    weights = np.rint(projection.weights / scales[:, None]).astype(np.int8)
    sums = weights.astype(np.int32) @ np.resize(outside, weights.shape[1])
    result = np.rint(sums.astype(np.float32) * scales + projection.offsets).clip(0, 127).astype(np.uint8)
    words = as_words([weights.reshape(channels, -1, 4).transpose(1, 0, 2)]).reshape(-1, channels)
    return Projector(words, scales, projection.offsets.copy(), result)


class Stage(NamedTuple):
    projector: Projector
    filters: Filters  # one for each component
    bias: Words  # (2, components): on the first octave of root levels, and on the others


class Proposals(NamedTuple):
    # A fine cell (y, x) projects the root level's cell, then mean(mean(a, b), mean(c, d)) of the part level's
    # cells a b / c d from (2y, 2x), where mean(p, q) = (p + q + 1) >> 1.
    fine: Stage
    # A coarse cell (Y, X) projects the 2×2 fine cells from (2Y, 2X), row by row.
    coarse: Stage


def make_proposals(model: Model) -> Proposals:
    stages, outside = [], OUTSIDE
    for projection, name in ((model.fine_projection, "fine"), (model.coarse_projection, "coarse")):
        proposals = [getattr(component, name) for component in model.components]
        if projection is None or not all(proposals):
            raise InputError("This model has no proposal filters. Use the method 'exact'.")
        projector = make_projector(projection, outside)
        bias = np.ascontiguousarray(to_units([each.bias for each in proposals]).T)
        stages.append(Stage(projector, quantise([each.weights for each in proposals]), bias))
        outside = projector.outside
    return Proposals(*stages)


@inline
def coarse_range(component: np.void, part_level: np.void) -> tuple[int, int, int, int]:
    """Like `window_range`: the fewest coarse hypotheses whose neighbourhoods hold all the windows."""
    y, x, rows, columns = window_range(component, part_level)
    low_y, low_x = (y + 1) >> 1, (x + 1) >> 1
    return low_y, low_x, ((y + rows) >> 1) - low_y, ((x + columns) >> 1) - low_x
