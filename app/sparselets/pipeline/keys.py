"""A scored window as one int64: score (20 bits, signed), level (8), component (12), y (12), x (12).

Keys are unique and sort by score, so "the best N" means the same on every engine and in any thread order.
"""

import numpy as np

from sparselets.pipeline.arrays import Keys
from sparselets.pipeline.jit import inline

SCORE_SHIFT = 44
WINDOW_MASK = (1 << SCORE_SHIFT) - 1
POSITION_OFFSET = 64  # windows hang over the top and left edges


@inline
def make_key(score: int, level: int, component: int, y: int, x: int) -> int:
    position = (y + POSITION_OFFSET) << 12 | (x + POSITION_OFFSET)
    return np.int64(score) << SCORE_SHIFT | level << 36 | component << 24 | position  # type: ignore[return-value]


def split_keys(keys: Keys) -> tuple[Keys, Keys, Keys, Keys, Keys]:
    """Score, level, component, y and x."""
    y, x = (keys >> 12 & 4095) - POSITION_OFFSET, (keys & 4095) - POSITION_OFFSET
    return keys >> SCORE_SHIFT, keys >> 36 & 255, keys >> 24 & 4095, y, x


split_key = inline(split_keys)  # of one key, in a kernel


def best(keys: Keys, count: int) -> Keys:
    """The `count` largest keys, in no order. This rearranges `keys`."""
    if len(keys) > count:
        keys.partition(len(keys) - count)
    return keys[-count:]


def by_position(keys: Keys) -> Keys:
    """The windows without their scores, in an order in which neighbours share cached features and filters."""
    windows = keys & WINDOW_MASK
    windows.sort()
    return windows
