"""The geometry of the pyramid for one frame size. Both engines run from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparselets.model.types import CELL
from sparselets.pipeline.arrays import Shorts, Table, records, round_up
from sparselets.pipeline.jit import kernel

PIXEL_BITS = 7  # the fraction bits of the pyramid's int16 pixels
SMALLEST_SIDE = 5 * CELL  # the pyramid ends at this many pixels

# Channel c of pixel (y, x) is pixels[start + (3·y + c)·stride + x]. The source of image 0 is the frame (−1).
# Output row y reads `y_taps` rows, by the entry of that length at taps[y_start + y·y_taps]; columns likewise.
IMAGE = records("source", "height", "width", "start", "stride", "y_start", "y_taps", "x_start", "x_taps")
# Rows and columns count cells, border included.
LEVEL = records("image", "cell", "rows", "columns")
# Cell (y, x) of a level is element origin + y·stride + x, also for cells in the padding.
GRID = records("rows", "columns", "origin", "stride")


class Layout(NamedTuple):
    """Levels laid end to end. The padding after a row is also the padding before the next."""

    grids: Table  # GRID
    size: int


def lay_out(shapes: list[tuple[int, int]], pad_y: int, pad_x: int) -> Layout:
    grids, size = [], 0
    for rows, columns in shapes:
        stride = columns + pad_x
        grids.append((rows, columns, size + pad_y * stride + pad_x, stride))
        size += round_up((rows + 2 * pad_y + 1) * stride, 32)
    # Vectors run past the last level, and planes of this size fall into different cache sets.
    return Layout(np.array(grids, GRID), round_up(size + 256, 2048) + 160)


def views(cells: NDArray, grids: Table) -> list[NDArray]:
    """Each level of (cells, ...) as (rows, columns, ...), without its padding."""
    return [
        cells[origin : origin + rows * stride].reshape(rows, stride, *cells.shape[1:])[:, :columns]
        for rows, columns, origin, stride in grids.tolist()
    ]


@dataclass(frozen=True, eq=False)
class Plan:
    """Roots lie on the levels from `levels_per_octave` up, and their parts that many levels below them."""

    height: int  # of the frame
    width: int
    levels_per_octave: int
    images: Table  # IMAGE; image 0 is the frame at the size at which it is searched
    pixel_count: int
    taps: Shorts  # entries of: the first source index, then the Q15 weights of the following ones
    levels: Table  # LEVEL
    scales: NDArray[np.float64]  # a cell of level l is 8 / scales[l] pixels of image 0
    features: Layout

    @property
    def root_levels(self) -> range:
        return range(self.levels_per_octave, len(self.levels))

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return self.levels[["rows", "columns"]].tolist()


def _nearest(value: float) -> int:
    return math.floor(value + 0.5)


def _tap_count(source: int, target: int) -> int:
    """At least 3, which is all that any level needs, and so what the kernels are made for."""
    return max(3, -(-(source - math.gcd(source, target)) // target) + 1)


@kernel
def _fill_taps(taps: Shorts, start: int, count: int, source: int, target: int) -> None:
    """Area averaging when shrinking, linear interpolation when enlarging.

    An output is first + Σ weight·(first − other), so a flat region stays exactly flat, whatever the rounding.
    Weights are negative because Q15 holds −1, but not 1.
    """
    for index in range(target):
        # The span that is averaged, in units of 1 / (2·target) source pixels.
        length = 2 * max(source, target)
        low = min(max((2 * index + 1) * source - length // 2, 0), 2 * target * source - length)
        first = min(low // (2 * target), source - count)
        taps[start + index * count] = first
        for tap in range(1, count):
            covered = min(low + length, 2 * target * (first + tap + 1)) - max(low, 2 * target * (first + tap))
            taps[start + index * count + tap] = -((max(covered, 0) * 32768 + length // 2) // length)


def make_plan(
    height: int, width: int, levels_per_octave: int, pad: int, scale: float = 1.0, extra_octave: bool = False
) -> Plan | None:
    """The plan for frames that are searched at `scale` times their size, or None if no object fits in them.

    Every level is padded by `pad` cells, which is at least 16.
    """
    base = (_nearest(height * scale), _nearest(width * scale))
    if min(base) < SMALLEST_SIDE or min(height, width) < 12:
        return None
    coarse = 1 + math.floor(levels_per_octave * math.log2(min(base) / SMALLEST_SIDE))
    sizes, sources = [base], [-1]
    for index in range(1, max(coarse, levels_per_octave)):
        first_octave = index < levels_per_octave
        source, factor = (0, 2 ** (-index / levels_per_octave)) if first_octave else (index - levels_per_octave, 0.5)
        sizes.append((_nearest(sizes[source][0] * factor), _nearest(sizes[source][1] * factor)))
        sources.append(source)

    images, axes, pixel_count, tap_count = [], [], 0, 0
    for size, source in zip(sizes, sources, strict=True):
        stride = round_up(size[1], 32)
        image = [source, *size, pixel_count, stride]
        for old, new in zip(sizes[source] if source >= 0 else (height, width), size, strict=True):
            count = _tap_count(old, new)
            axes.append((tap_count, count, old, new))
            image += [tap_count, count]
            tap_count += count * new
        images.append(tuple(image))
        pixel_count += 3 * stride * round_up(size[0], 32)  # written in whole blocks
    taps = np.empty(tap_count, np.int16)
    for axis in axes:
        _fill_taps(taps, *axis)

    cells = [(image, cell) for cell in ((2, 4) if extra_octave else (4,)) for image in range(levels_per_octave)]
    cells += [(image, CELL) for image in range(coarse)]
    shapes = [(_nearest(sizes[image][0] / cell), _nearest(sizes[image][1] / cell)) for image, cell in cells]
    return Plan(
        height=height,
        width=width,
        levels_per_octave=levels_per_octave,
        images=np.array(images, IMAGE),
        pixel_count=pixel_count + 64,
        taps=taps,
        levels=np.array([(*cell, *shape) for cell, shape in zip(cells, shapes, strict=True)], LEVEL),
        scales=np.array([CELL / cell * 2 ** (-image / levels_per_octave) for image, cell in cells]),
        features=lay_out(shapes, pad, pad),
    )
