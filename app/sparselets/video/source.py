"""What every source of frames has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.settings import MAX_FRAME_PIXELS

Image = NDArray[np.uint8]  # (rows, columns, 3), BGR
Size = tuple[int, int]  # width, height

INSTANT = 1e-6  # seconds; times closer than this are the same


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture, upright and with square pixels."""

    image: Image
    index: int = 0  # from 0
    time: float = 0.0  # seconds since the source's first frame
    source: str = ""
    full_size: Size | None = None  # before shrinking, where the reader shrank it
    duration: float = 0.0  # seconds on show; 0 for a photo, which has no relation to its neighbours
    decode_ms: float = 0.0

    @property
    def size(self) -> Size:
        """Width and height in the source."""
        return self.full_size or (self.image.shape[1], self.image.shape[0])


class Source(ABC):
    """Frames in order, with exact seeking. Use it from one thread at a time."""

    name: str
    rate: float  # frames a second, on average
    duration: float | None = None  # seconds
    frame_count: int | None = None  # an estimate, for video files
    live: bool = False  # a stream without an end, which cannot seek
    max_side: int | None = None  # larger frames are shrunk to it; may be changed between frames

    @abstractmethod
    def read(self) -> Frame | None:
        """The next frame, or None at the end."""

    @abstractmethod
    def seek(self, time: float) -> None:
        """Make the next frame the one on show at `time`: the last that starts at or before it."""

    def close(self) -> None:  # noqa: B027
        """Release the file or the connection."""

    def at(self, time: float) -> Frame:
        """The frame on show at `time`."""
        self.seek(time)
        frame = self.read()
        assert frame is not None
        return frame

    def between(self, start: float = 0.0, end: float = math.inf) -> Iterator[Frame]:
        """The frames that begin from `start` up to, but not at, `end`."""
        if start > 0 and not self.live:
            self.seek(start)
        while (frame := self.read()) is not None and frame.time < end - INSTANT:
            if frame.time >= start - INSTANT:
                yield frame

    def __iter__(self) -> Iterator[Frame]:
        return self.between()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class CountedSource(Source):
    """A source whose frames come at a fixed rate, and can be had in any order."""

    def __init__(self, name: str, count: int, rate: float, max_side: int | None) -> None:
        self.name, self.rate, self.max_side = name, rate, max_side
        self.frame_count, self.duration = count, count / rate
        self._count, self._next = count, 0

    @abstractmethod
    def frame(self, index: int) -> Frame: ...

    def read(self) -> Frame | None:
        if self._next == self._count:
            return None
        self._next += 1
        return self.frame(self._next - 1)

    def seek(self, time: float) -> None:
        self._next = int(min(max((time + INSTANT) * self.rate, 0), self._count - 1))


def shrunk(size: Size, max_side: int | None) -> Size:
    scale = min(1.0, max_side / max(size)) if max_side else 1.0
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def check_size(name: str, size: Size) -> None:
    if size[0] * size[1] > MAX_FRAME_PIXELS:
        limit = MAX_FRAME_PIXELS // 10**6
        raise InputError(f"{name} is {size[0]}×{size[1]}, over the limit of {limit} megapixels")
