"""From a map of scores to a list of candidates."""

import numpy as np

from sparselets.cpu.target import SHORTS
from sparselets.cpu.vector import bits, full, lane_numbers, load, lowest_bit, maximum, rolled, store
from sparselets.pipeline.arrays import Keys, Shorts, Words
from sparselets.pipeline.bank import Stars, window_range
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.keys import make_key

NEVER = -32768


@inline
def collect(
    scores: Shorts,
    origin: int,
    stride: int,
    windows: tuple[int, int, int, int],
    level: int,
    component: int,
    bias: int,
    threshold: int,
    peaks: bool,
    keys: Keys,
    count: int,
) -> int:
    """Append the windows whose scores[origin + y·stride + x] + bias exceeds the threshold; return the count.

    With `peaks`, a window must also beat the four neighbours before it, and match the four after it. The
    ring around the windows is overwritten for that, and up to a vector before and after it.
    """
    low_y, low_x, rows, columns = windows
    first = origin + low_y * stride + low_x
    if peaks:
        for column in range(0, columns + 2, SHORTS):
            rolled()
            store(scores, first - stride + columns + 1 - SHORTS - column, full(SHORTS, NEVER, np.int16))
            store(scores, first + rows * stride - 1 + column, full(SHORTS, NEVER, np.int16))
        for row in range(rows):
            rolled()
            scores[first + row * stride - 1] = scores[first + row * stride + columns] = NEVER
    floor = min(max(threshold - bias, NEVER), 32767)
    for row in range(rows):
        for column in range(0, columns, SHORTS):
            at = first + row * stride + column
            centre = load(scores, at, SHORTS)
            passed = (centre > floor) & (lane_numbers(SHORTS, np.int16) < columns - column)
            if peaks:
                before, after = load(scores, at - 1, SHORTS), load(scores, at + 1, SHORTS)
                for step in (stride - 1, stride, stride + 1):
                    before = maximum(before, load(scores, at - step, SHORTS))
                    after = maximum(after, load(scores, at + step, SHORTS))
                passed &= (centre > before) & (centre >= after)
            lanes = bits(passed)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                keys[count] = make_key(scores[at + lane] + bias, level, component, low_y + row, low_x + column + lane)
                count += 1
    return count


@kernel
def find_candidates(
    scores: Shorts,
    origin: int,
    stride: int,
    part_grid: np.void,
    stars: Stars,
    members: Words,
    level: int,
    bias: Words,
    thresholds: Words,
    peaks: bool,
    keys: Keys,
) -> int:
    """`collect` for each member's row of `scores`. Bias and thresholds are by component."""
    count = 0
    for slot in range(len(members)):
        component = members[slot]
        if component >= 0:
            windows = window_range(stars.components[component], part_grid)
            add, floor = bias[component], thresholds[component]
            count = collect(scores[slot], origin, stride, windows, level, component, add, floor, peaks, keys, count)
    return count
