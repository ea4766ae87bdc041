"""Frames from anywhere: videos, images, folders, stream URLs and the built-in sample."""

import math
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from sparselets.errors import InputError
from sparselets.video.decode import NETWORK_TIMEOUT, VideoReader
from sparselets.video.files import SAMPLE, is_image, is_url, media_files
from sparselets.video.images import ImageReader
from sparselets.video.sample import SampleReader
from sparselets.video.source import Frame, Source

__all__ = ["Frame", "Source", "open_source", "read_ahead", "read_frames"]

Location = str | os.PathLike[str]
Item = TypeVar("Item")


def open_source(source: Location, max_side: int | None = None, timeout: float = NETWORK_TIMEOUT) -> Source:
    """One seekable source. A folder is the slide show of its images."""
    if source == SAMPLE:
        return SampleReader(max_side)
    if _is_folder(source):
        if not (paths := [path for path in media_files(Path(source)) if is_image(path)]):
            raise InputError(f"{source} holds no images")
        return ImageReader(os.fspath(source), paths, max_side)
    if is_image(source):
        return ImageReader(os.fspath(source), [Path(source)], max_side)
    return VideoReader(source, max_side, timeout)


def expand(source: Location) -> list[Location]:
    """A folder's images and videos, or the source itself."""
    if not _is_folder(source):
        return [source]
    if not (paths := list[Location](media_files(Path(source)))):
        raise InputError(f"{source} holds no images or videos")
    return paths


def _is_folder(source: Location) -> bool:
    if source == SAMPLE or is_url(source):
        return False
    if not os.fspath(source) or not Path(source).exists():
        raise InputError(f"{source} does not exist")
    return Path(source).is_dir()


def read_frames(
    source: Location,
    start: float = 0.0,
    end: float = math.inf,
    on_error: Callable[[InputError], None] | None = None,
) -> Iterator[Frame]:
    """Every frame of a video, image, folder or stream; of a video, those from `start` to `end` seconds.

    Whatever can be read is yielded first. Then damaged files raise InputError, unless `on_error` took them.
    """
    errors: list[InputError] = []
    for each in expand(source):
        try:
            with open_source(each) as reader:
                yield from reader if is_image(each) else reader.between(start, end)
        except (InputError, OSError) as error:
            (on_error or errors.append)(InputError(str(error)))
    if errors:
        raise InputError(f"{errors[0]} (and {len(errors) - 1} more)") if errors[1:] else errors[0]


def read_ahead(items: Iterable[Item], depth: int = 4) -> Generator[Item, None, None]:
    """`items`, produced on another thread. Its errors arrive in order, and closing this ends the thread."""
    ready: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
    tickets: queue.SimpleQueue[bool] = queue.SimpleQueue()
    stopped = threading.Event()

    def produce() -> None:
        iterator = iter(items)
        try:
            while tickets.get() and not stopped.is_set():
                ready.put((next(iterator),))
        except StopIteration:
            ready.put(None)
        except BaseException as error:
            ready.put(error)
        finally:
            if isinstance(iterator, Generator):
                iterator.close()

    for _ in range(depth):
        tickets.put(True)
    thread = threading.Thread(target=produce, name="producer", daemon=True)
    thread.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            tickets.put(True)
            yield item[0]
    finally:
        stopped.set()
        tickets.put(False)
        thread.join()
