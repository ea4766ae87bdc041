"""Video files and streams, with exact seeking."""

import math
import os
from bisect import bisect_left, insort
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from time import perf_counter

import av
from av.container import InputContainer
from av.stream import Disposition

from sparselets.errors import InputError
from sparselets.video.files import display_name, is_url
from sparselets.video.picture import Converter
from sparselets.video.source import INSTANT, Frame, Source, check_size

NETWORK_TIMEOUT = 10.0  # seconds of silence after which a stream counts as lost
THREADED_PIXELS = 500_000  # smaller frames decode faster than they are searched, and threads only cost

Timed = tuple[float, av.VideoFrame]


def open_container(source: str | os.PathLike[str], timeout: float = NETWORK_TIMEOUT) -> InputContainer:
    try:
        if is_url(source):
            return av.open(str(source), timeout=timeout, metadata_errors="replace")
        # An absolute path, since FFmpeg takes the start of "12:30.mp4" for a protocol.
        return av.open(str(Path(source).absolute()), metadata_errors="replace")
    except av.FFmpegError as error:
        reason = error.strerror
        if isinstance(error, av.ExitError):
            reason = f"no answer in {timeout:g} seconds"
        elif isinstance(error, av.InvalidDataError | av.EOFError):
            reason = "it is not a video or an image, or it is damaged"
        raise InputError(f"Cannot open {display_name(source)}: {reason}") from None


class VideoReader(Source):
    """A damaged or truncated file yields the frames that it has, and then raises InputError."""

    def __init__(
        self, source: str | os.PathLike[str], max_side: int | None = None, timeout: float = NETWORK_TIMEOUT
    ) -> None:
        self.location, self.name, self.max_side = source, display_name(source), max_side
        self._timeout = timeout
        self._counter: _FrameCounter | None = None
        self._open()
        stream, container = self._stream, self._container
        self.rate = float(stream.average_rate or stream.guessed_rate or 25)
        self.has_sound = bool(container.streams.audio)
        self.start = float((stream.start_time or 0) * self._tick)  # of the first frame, on the file's clock
        # AVI has only decoding times, which reach the frames late by the decoder's delay.
        self._avi, self._zero = container.format.name == "avi", self.start
        if stream.duration:
            self.duration = float(stream.duration * self._tick)
        elif container.duration:
            self.duration = container.duration / av.time_base
            if "matroska" in container.format.name:  # which states the end, not the length
                self.duration -= self.start
        if self.duration:
            self.frame_count = stream.frames or round(self.duration * self.rate)
        self.live = is_url(source) and not self.duration
        self._convert = Converter(self.name, stream.sample_aspect_ratio)

    def _open(self) -> None:
        self._container = container = open_container(self.location, self._timeout)
        try:
            streams = [each for each in container.streams.video if Disposition.attached_pic not in each.disposition]
            if not streams or container.format.name == "tty":  # FFmpeg would play text as a terminal
                raise InputError(f"{self.name} has no video")
            self._stream = stream = streams[0]
            if stream.codec_context is None:
                raise InputError(f"{self.name} has video in a format that cannot be decoded")
            check_size(self.name, (stream.width, stream.height))
        except InputError:
            container.close()
            raise
        # Each frame thread holds one frame back, which a live stream would show as lag.
        stream.thread_type = "SLICE" if is_url(self.location) and not container.duration else "AUTO"
        stream.thread_count = 0 if stream.width * stream.height > THREADED_PIXELS else 1
        self._tick = stream.time_base or 0
        self._frames, self._index, self._time = self._decode(from_start=True), 0, -math.inf

    def close(self) -> None:
        self._frames = iter(())
        self._container.close()
        if self._counter:
            self._counter.close()

    def read(self) -> Frame | None:
        began = perf_counter()
        if (timed := next(self._frames, None)) is None:
            return None
        self._time, frame = timed
        image, size = self._convert(frame, self.max_side)
        self._index += 1
        spent = 1000 * (perf_counter() - began)
        return Frame(image, self._index - 1, self._time, self.name, size, self._length(frame), spent)

    def seek(self, time: float) -> None:
        if self.live:
            raise InputError(f"{self.name} is a live stream, and cannot seek")
        time = max(time, 0.0) + INSTANT
        # Decoding on is quicker than going back to a keyframe, or to the start of a file without times.
        near = self._time <= time and (time < self._time + 1 or self._stream.start_time is None)
        shown = next(self._frames, None) if near else None
        if shown is None or shown[0] > time:
            shown = self._rewind(time)
        try:
            for following in self._frames:
                if following[0] > time:
                    self._frames = chain([shown, following], self._frames)
                    break
                shown, self._index = following, self._index + 1
            else:
                self._frames = iter([shown])
        except InputError as error:
            self._frames = _then_raise(shown, error)
        self._time = shown[0]

    def keyframe_times(self, interval: float) -> Iterator[float]:
        """When keyframes at least `interval` seconds apart are on show, found without decoding."""
        due = -math.inf
        with open_container(self.location) as container, suppress(av.FFmpegError):
            for count, packet in enumerate(container.demux(container.streams[self._stream.index])):
                ticks = packet.dts if self._avi else packet.pts
                time = count / self.rate if ticks is None else float(ticks * self._tick) - self.start
                if packet.is_keyframe and time >= due:
                    due = time + interval - INSTANT
                    yield max(time, 0.0)

    def _rewind(self, time: float) -> Timed:
        """Some frame at or before `time`. Formats without an index can land late, so back off until not."""
        if self._avi and self._time < 0:
            next(self._frames)  # the first frame tells the decoder's delay
        target, step = min(time, self.duration or time), 1.0
        while target > INSTANT and self._stream.start_time is not None:
            try:
                self._container.seek(int((target + self.start) / self._tick), stream=self._stream)
                self._frames = self._decode(from_start=False)
                first = next((each for each in self._frames if each[1].key_frame), None)
            except av.FFmpegError:
                break
            except InputError:
                first = None
            if first and first[0] <= time:
                self._index = self._index_at(first[0])
                return first
            target, step = target - step, step * 2
        self._container.close()
        self._open()
        return next(self._frames)

    def _index_at(self, time: float) -> int:
        stream = self._stream
        if "mp4" in self._container.format.name and stream.average_rate == stream.base_rate:
            return round(time * self.rate)
        self._counter = self._counter or _FrameCounter(open_container(self.location), stream.index)
        return self._counter.before(round((time + self.start) / self._tick))

    def _length(self, frame: av.VideoFrame) -> float:
        return float(frame.duration * self._tick) if frame.duration else 1 / self.rate

    def _decode(self, from_start: bool) -> Iterator[Timed]:
        """Frames with times that rise, even where the file's are missing or start again."""
        last, length, shift = None, 0.0, 0.0
        for frame in self._undamaged(from_start):
            if (ticks := frame.dts if self._avi else frame.pts) is None:
                time = 0.0 if last is None else last + length
            else:
                stamp = ticks * self._tick.numerator / self._tick.denominator
                if last is None and from_start:
                    self._zero = stamp
                    self.start = self.start if self._avi else stamp
                time = round(stamp - self._zero + shift, 9)
            if last is not None and time <= last:
                # A jump back is a new clock; a repeated time is one frame's slip.
                shift += last + length - time if time < last - length else 0.0
                time = last + (length if time < last - length else length / 100)
            last, length = time, self._length(frame)
            yield time, frame
        if last is None and from_start:
            raise InputError(f"{self.name} has no frames that can be decoded")

    def _undamaged(self, from_start: bool) -> Iterator[av.VideoFrame]:
        container, stream = self._container, self._stream
        # Joins between transport streams are marked corrupt, and a stream may begin between keyframes.
        lenient = self.live or container.format.name == "mpegts"
        problem, reached, begun = None, 0.0, False
        try:
            for packet in container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                    tick = packet.time_base
                    reached = max(reached, (stamp + (packet.duration or 0)) * tick.numerator / tick.denominator)
                if packet.stream_index != stream.index or not packet.size:
                    continue
                if packet.is_corrupt and not lenient:
                    problem = "is cut short or damaged"
                    continue
                try:
                    for frame in stream.decode(packet):
                        begun = True
                        yield frame
                except av.InvalidDataError:
                    if begun and not self.live:
                        problem = "is damaged: some frames could not be decoded"
        except av.ExitError:
            problem = f"sent nothing for {self._timeout:g} seconds"
        except av.FFmpegError as error:
            problem = f"could not be read to its end: {error.strerror}"
        try:
            yield from stream.decode(None)
        except av.FFmpegError:
            problem = problem or "is cut short or damaged"
        if self._cut_short(reached, from_start):
            problem = f"is cut short: it ends after {max(reached - self.start, 0):.1f} seconds"
        if problem:
            raise InputError(f"{self.name} {problem}")

    def _cut_short(self, reached: float, from_start: bool) -> bool:
        """Whether the header promises more. Its frame count does not tell: edit lists hide frames."""
        container, stream = self._container, self._stream
        kind, slack = container.format.name, 0.1 + 2 / self.rate
        if "mp4" in kind and len(stream.index_entries) and (size := container.size or 0) > 0:
            last = stream.index_entries[len(stream.index_entries) - 1]
            return last.pos + last.size > size
        if self._avi:
            return reached < stream.frames * self._tick - slack
        if kind in ("matroska,webm", "flv") and (from_start or len(container.streams) == 1):
            return reached < (container.duration or 0) / av.time_base - slack
        return False


def _then_raise(last: Timed, error: InputError) -> Iterator[Timed]:
    yield last
    raise error


class _FrameCounter:
    """Numbers the frames of a variable-rate file from its packets, reading no further than asked."""

    def __init__(self, container: InputContainer, stream: int) -> None:
        self.close = container.close
        self._packets = container.demux(container.streams[stream])
        self._avi = container.format.name == "avi"
        self._stamps: list[int] = []
        self._reached = -math.inf

    def before(self, stamp: int) -> int:
        try:
            while self._reached < stamp and (packet := next(self._packets, None)) is not None:
                shown = packet.dts if packet.pts is None or self._avi else packet.pts
                if shown is not None and not packet.is_discard:
                    insort(self._stamps, shown)
                    self._reached = self._reached if packet.dts is None else packet.dts
        except av.FFmpegError:
            self._reached = math.inf  # the decoder reports the damage when it gets there
        return bisect_left(self._stamps, stamp)
