"""Detecting in every frame of some sources, and writing an annotated video and results."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import av

from sparselets.errors import InputError, SparseletsError
from sparselets.output import check_output
from sparselets.pipeline.detections import Detections
from sparselets.video.decode import VideoReader
from sparselets.video.draw import draw
from sparselets.video.files import is_image
from sparselets.video.images import write_image
from sparselets.video.reader import Location, expand, open_source, read_ahead, read_frames
from sparselets.video.results import check_format, open_results, record
from sparselets.video.source import Frame, Source
from sparselets.video.writer import VideoWriter, check_container

Detect = Callable[[Iterator[Frame]], Iterable[tuple[Frame, Detections]]]  # such as `Tracker.follow`


@dataclass
class Report:
    """What an export did. Its files hold `frames` frames, also after a cancel or a damaged source."""

    frames: int = 0
    seconds: float = 0.0
    cancelled: bool = False
    written: list[Path] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)  # of sources that were damaged or unreadable
    seen: Counter[str] = field(default_factory=Counter)  # frames by class
    last: Detections = field(default_factory=Detections.empty)


class Export:
    """Checks sources and outputs when it is made, before anything is written or compiled.

    `video` may be an image's name where the source is one image. `start` and `end` are seconds.
    """

    def __init__(
        self,
        sources: Sequence[Location],
        video: Path | None = None,
        results: Path | None = None,
        *,
        start: float = 0.0,
        end: float = math.inf,
        parts: bool = False,
        overwrite: bool = False,
    ) -> None:
        if not 0 <= start < end:
            raise InputError(f"A range must start at 0 or later and before its end, not run from {start} to {end}")
        self._sources = [each for source in sources for each in expand(source)]
        self._video, self._results, self._range, self._parts = video, results, (start, end), parts
        if video and not is_image(video):
            check_container(video)
        elif video and (len(self._sources) > 1 or not is_image(self._sources[0])):
            raise InputError(f"{video} can hold only one picture. Name a video, such as {video.stem}.mp4")
        if results:
            check_format(results)
        for path in filter(None, (video, results)):
            check_output(path, overwrite, self._sources)

    def run(
        self,
        detect: Detect,
        progress: Callable[[int, int | None], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> Report:
        """`progress` gets the frames done, and an estimate of their total where there is one."""
        report, began = Report(), perf_counter()
        try:
            with ExitStack() as stack:
                self._process(stack, report, detect, progress, cancel)
        except _NoFrames:
            if report.errors and not report.cancelled:
                raise report.errors[0] from None
            if not report.cancelled:
                raise InputError(f"There are no frames from {self._range[0]:g} to {self._range[1]:g} s") from None
        except (OSError, av.FFmpegError) as error:
            outputs = [path for path in (self._video, self._results) if path]
            lost = " and ".join(str(path) for path in outputs if path not in report.written)
            raise SparseletsError(f"{error.strerror}: {lost} could not be written, and no part is left") from None
        report.seconds = perf_counter() - began
        return report

    def _process(
        self,
        stack: ExitStack,
        report: Report,
        detect: Detect,
        progress: Callable[[int, int | None], None] | None,
        cancel: threading.Event | None,
    ) -> None:
        single = len(self._sources) == 1 and not is_image(self._sources[0])
        reader = stack.enter_context(open_source(self._sources[0])) if single else None
        total = self._estimate(reader)
        writer = None
        if self._video and not is_image(self._video):
            sound = reader if isinstance(reader, VideoReader) else None
            writer = stack.enter_context(VideoWriter(self._video, reader.rate if reader else 30, sound))
        results = stack.enter_context(ExitStack())
        write = results.enter_context(open_results(self._results)) if self._results else None

        previous, offset, clock = None, 0.0, 0.0
        with closing(read_ahead(self._frames(reader, report.errors.append))) as frames:
            for frame, found in detect(frames):
                if cancel and cancel.is_set():
                    report.cancelled = True
                    break
                report.last = found
                if write:
                    write(record(frame.source, frame.index, frame.time, frame.size, found))
                if writer:
                    if not previous or previous.source != frame.source or frame.index <= previous.index:
                        offset = clock - frame.time if previous else 0.0  # sources follow one another
                    previous, duration = frame, frame.duration or 1.0
                    writer.write(draw(frame.image, found, parts=self._parts), offset + frame.time, duration)
                    clock = offset + frame.time + duration
                elif self._video:
                    write_image(self._video, draw(frame.image, found, parts=self._parts))
                    report.written.append(self._video)
                report.frames += 1
                report.seen.update(set(found.class_name.tolist()))
                if progress:
                    progress(report.frames, total)
        if not report.frames:
            raise _NoFrames
        if writer:
            writer.close(whole=math.isinf(self._range[1]) and not report.cancelled and not report.errors)
            report.written.append(writer.path)
        results.close()
        report.written += [self._results] if self._results else []

    def _frames(self, reader: Source | None, on_error: Callable[[InputError], None]) -> Iterator[Frame]:
        if reader is None:
            for source in self._sources:
                yield from read_frames(source, *self._range, on_error)
            return
        try:
            yield from reader.between(*self._range)
        except (InputError, OSError) as error:
            on_error(InputError(str(error)))

    def _estimate(self, reader: Source | None) -> int | None:
        if reader is None:
            return len(self._sources) if all(map(is_image, self._sources)) else None
        if not reader.duration or not reader.frame_count:
            return None
        share = (min(self._range[1], reader.duration) - self._range[0]) / reader.duration
        return max(1, round(reader.frame_count * share))


class _NoFrames(Exception):
    """Unwinds the outputs, so that no empty file is left or replaces another."""
