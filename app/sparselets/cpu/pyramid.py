"""The image pyramid: fixed-point resizing, down the columns and then along the rows.

A task is a strip of output rows. It is transposed between the passes, so that both read whole vectors.
"""

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.pool import claim, fetch_add, wait_until
from sparselets.cpu.target import SHORTS
from sparselets.cpu.tiles import load_rows, store_rows, transpose
from sparselets.cpu.vector import Lanes, convert, item, load, multiply_fraction, prefetch, rolled, store
from sparselets.pipeline.arrays import Bytes, Keys, Shorts, Table, round_up
from sparselets.pipeline.jit import inline, kernel
from sparselets.pipeline.plan import PIXEL_BITS, Plan


def scratch_size(plan: Plan) -> int:
    """Two strips of the widest source."""
    return 2 * SHORTS * (3 * round_up(max(plan.width, int(plan.images["stride"][0])), 32) + 32)


@inline
def _read(source: NDArray, at: int, shift: int) -> Lanes:
    return convert(load(source, at, SHORTS), np.int16) << shift


@inline
def _blend(source: NDArray, at: int, step: int, shift: int, weights: tuple[int, int], taps: Shorts) -> Lanes:
    """`weights` are those of the second and third source, and `taps` those of any more."""
    first = _read(source, at, shift)
    result = first + multiply_fraction(first - _read(source, at + step, shift), weights[0])
    result += multiply_fraction(first - _read(source, at + 2 * step, shift), weights[1])
    for tap in range(len(taps)):
        rolled()
        result += multiply_fraction(first - _read(source, at + (3 + tap) * step, shift), item(taps, tap))
    return result


@inline
def _blend_rows(
    source: NDArray, start: int, length: int, shift: int, image: np.void, top: int, taps: Shorts, strip: Shorts
) -> None:
    pitch, count = len(strip) // SHORTS, image["y_taps"]
    for row in range(min(SHORTS, image["height"] - top)):
        entry = taps[image["y_start"] + (top + row) * count :][:count]
        first, weights, more = start + entry[0] * length, (entry[1], entry[2]), entry[3:]
        for x in range(0, length, SHORTS):
            rolled()
            at = min(x, length - SHORTS)
            prefetch(source, first + (count + 1) * length + at, 1)
            prefetch(source, first + count * length + at, 1)
            store(strip, row * pitch + at, _blend(source, first + at, length, shift, weights, more))


@kernel
def resize(frame: Bytes, images: Table, taps: Shorts, pixels: Shorts, scratch: Shorts, counters: Keys) -> None:
    """`counters` starts as zeros: the next task, then the finished rows of each image."""
    strip, turned = scratch[: len(scratch) // 2], scratch[len(scratch) // 2 :]
    pitch = len(strip) // SHORTS
    index, first_task = 0, 0
    while True:
        task = claim(counters)
        while (task - first_task) * SHORTS >= images[index]["height"]:
            first_task += (images[index]["height"] + SHORTS - 1) // SHORTS
            index += 1
            if index == len(images):
                return
        image, top = images[index], (task - first_task) * SHORTS
        if index == 0:
            length, x_step, channel_step = 3 * frame.shape[1], 3, 1
            _blend_rows(frame, 0, length, PIXEL_BITS, image, top, taps, strip)
        else:
            source = images[image["source"]]
            wait_until(counters, 1 + image["source"], source["height"])
            length, x_step, channel_step = 3 * source["stride"], 1, source["stride"]
            _blend_rows(pixels, source["start"], length, 0, image, top, taps, strip)
        for x in range(0, length, SHORTS):
            store_rows(turned, x * SHORTS, SHORTS, transpose(load_rows(strip, x, pitch, SHORTS, SHORTS)))

        stride, count, first = image["stride"], np.int64(image["x_taps"]), np.int64(image["x_start"])
        for channel in range(3):
            target = image["start"] + (3 * top + channel) * stride
            for x in range(image["width"]):
                rolled()
                prefetch(pixels, target + x % SHORTS * 3 * stride + x // SHORTS * SHORTS, 1)
                entry = first + x * count
                at = (channel * channel_step + item(taps, entry) * x_step) * SHORTS
                weights = item(taps, entry + 1), item(taps, entry + 2)
                store(
                    strip, x * SHORTS, _blend(turned, at, x_step * SHORTS, 0, weights, taps[entry + 3 : entry + count])
                )
            for x in range(0, image["width"], SHORTS):
                block = transpose(load_rows(strip, x * SHORTS, SHORTS, SHORTS, SHORTS))
                store_rows(pixels, target + x, 3 * stride, block)
        fetch_add(counters, 1 + index, SHORTS)
