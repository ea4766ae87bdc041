"""The built-in sample: a pan over photos that scikit-image ships."""

import math
from functools import cache
from importlib.metadata import files
from time import perf_counter
from typing import cast

import cv2
import numpy as np

from sparselets.video.files import SAMPLE
from sparselets.video.images import read_image
from sparselets.video.source import CountedSource, Frame, Image, shrunk

PANNED = ("astronaut.png", "motorcycle_left.png")
OTHERS = ("chelsea.png", "coffee.png", "rocket.jpg")
WIDTH, HEIGHT, RATE, FRAMES = 640, 480, 30, 240


@cache
def _paths() -> dict[str, str]:
    """By the wheel's list of files, since their folder differs between releases."""
    return {file.name: str(file.locate()) for file in files("scikit-image") or () if file.name in PANNED + OTHERS}


def _photo(name: str) -> Image:
    return read_image(_paths()[name])


def sample_photos() -> list[Image]:
    """The sample's two photos, then scikit-image's other everyday colour photos."""
    return [_photo(name) for name in PANNED + OTHERS]


@cache
def _panorama() -> Image:
    """The photos side by side, on a blurred copy that gives each object room around it."""
    height = HEIGHT * 3 // 4
    photos = [_photo(name) for name in PANNED]
    sizes = [(photo.shape[1] * height // photo.shape[0], height) for photo in photos]
    row = np.hstack([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p, size in zip(photos, sizes, strict=True)])
    margin = (HEIGHT - height) // 2
    wash = cv2.resize(row, (6, 2), interpolation=cv2.INTER_AREA) // 2
    canvas = cv2.resize(wash, (row.shape[1] + 2 * margin, HEIGHT), interpolation=cv2.INTER_CUBIC)
    canvas[margin:-margin, margin:-margin] = row
    return cast(Image, canvas)


class SampleReader(CountedSource):
    """Pans there and back, so that it loops without a cut."""

    def __init__(self, max_side: int | None = None) -> None:
        super().__init__(SAMPLE, FRAMES, RATE, max_side)

    def frame(self, index: int) -> Frame:
        began, panorama = perf_counter(), _panorama()
        left = round((panorama.shape[1] - WIDTH) * math.sin(math.pi * index / FRAMES) ** 2)
        size = shrunk((WIDTH, HEIGHT), self.max_side)
        image = cast(Image, cv2.resize(panorama[:, left : left + WIDTH], size, interpolation=cv2.INTER_AREA))
        return Frame(image, index, index / RATE, SAMPLE, (WIDTH, HEIGHT), 1 / RATE, 1000 * (perf_counter() - began))
