"""The producer thread: opens a source and delivers its frames when they are due."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from time import perf_counter, thread_time
from urllib.parse import urlsplit

from sparselets.errors import InputError
from sparselets.video.decode import VideoReader
from sparselets.video.files import display_name, is_url
from sparselets.video.play.cameras import Camera, camera_frames
from sparselets.video.play.threads import Captured, explain
from sparselets.video.reader import open_source
from sparselets.video.source import INSTANT, Frame, Source

Location = str | Camera

PATIENCE = 0.1  # seconds that a file's frame may wait for the detector; a live one never waits
LATE = 0.25  # seconds behind the clock at which decoding counts as too slow, and the clock gives way
STALL = 2.0  # seconds of silence before a live source is reported
TIMEOUT = 5.0  # seconds of silence before a stream is opened afresh
RETRY = 1.0  # seconds between attempts to reconnect


def name_of(location: Location) -> str:
    return location.name if isinstance(location, Camera) else display_name(location)


class Producer:
    """One source for its whole life. Its methods only leave a note for the thread, and return at once."""

    def __init__(
        self,
        location: Location,
        deliver: Callable[[Captured], None],
        on_change: Callable[["Producer"], None],
    ) -> None:
        self.location, self.name = location, name_of(location)
        self.live = isinstance(location, Camera) or is_url(location)  # until a URL proves to have an end
        self.duration = 0.0  # seconds; 0 until a file is open
        self.frame_count = 0
        self.has_sound = False
        self.problem: str | None = None
        self.ended = False  # the last frame is on show
        self.played_out = False  # and playing, not seeking, led there
        self.failed = False
        self.playing = True
        self.held = False  # a file keeps to its present frame, while the detector is prepared
        self.speed = 1.0
        self.loop = False
        self.max_side: int | None = None
        self.clock: tuple[float, float] | None = None  # while a file plays: a time in it, and when that is due
        self._deliver, self._on_change = deliver, on_change
        self._changed = threading.Condition()
        self._stopped = False
        self._target: float | None = 0.0
        self._steps = 0
        self._heard: float | None = None  # when a live frame last came
        self._decoded = 0.0  # when a file's frame was last read
        self.thread = threading.Thread(target=self._run, name="producer", daemon=True)

    @property
    def stalled(self) -> bool:
        return self.live and self._heard is not None and perf_counter() - self._heard > STALL

    def adjust(self, *, speed: float, loop: bool, held: bool, max_side: int | None) -> None:
        with self._changed:
            if (speed, held) != (self.speed, self.held):
                self.clock = None
            self.speed, self.loop, self.held, self.max_side = speed, loop, held, max_side
            self._changed.notify()

    def play(self, playing: bool) -> None:
        with self._changed:
            if playing and self.ended and self._target is None:
                self._target = 0.0
            self.playing, self.clock = playing, None
            self._changed.notify()

    def seek(self, time: float) -> None:
        with self._changed:
            self._target, self._steps = max(time, 0.0), 0
            self._changed.notify()

    def step(self, frames: int) -> None:
        with self._changed:
            self.playing = False
            self._steps += frames
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _run(self) -> None:
        while not self._stopped:
            try:
                if isinstance(self.location, Camera):
                    self._relay(self._camera(self.location), paced=False)
                    continue
                with open_source(self.location, timeout=TIMEOUT) as source:
                    self.live = source.live
                    if not source.live:
                        self._play_file(source)
                        return
                    # HTTP Live Streaming sends seconds of video at a time.
                    self._relay(self._stream(source), paced=urlsplit(self.location).path.endswith(".m3u8"))
            except Exception as error:
                self.problem, self.failed = explain(error), not self.live
                self._on_change(self)
                if self.failed:
                    return
                self._rest(RETRY)

    def _rest(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopped, seconds)

    def _camera(self, camera: Camera) -> Generator[Frame, None, None]:
        began = perf_counter()
        with closing(camera_frames(camera)) as images:
            for index, image in enumerate(images):
                yield Frame(image, index, perf_counter() - began, self.name, duration=1 / 30)

    def _stream(self, source: Source) -> Generator[Frame, None, None]:
        yield from source
        raise InputError(f"{self.name} has ended")

    def _relay(self, frames: Generator[Frame, None, None], paced: bool) -> None:
        """Pass on live frames. While frozen they are still read, so that none grows old in a buffer."""
        run, start, worked = object(), -float("inf"), thread_time()
        with closing(frames):
            for frame in frames:
                decoding = thread_time() - worked  # a read is mostly waiting, which is not a stage
                if paced:
                    start = max(start, perf_counter() - frame.time - LATE)
                    self._rest(start + frame.time - perf_counter())
                if self._stopped:
                    return
                recovered = self._heard is None or self.stalled or self.problem
                self._heard, self.problem = perf_counter(), None
                if recovered:
                    self._on_change(self)
                if self.playing or frame.index == 0:
                    frame = replace(frame, decode_ms=1000 * decoding)
                    self._deliver(Captured(frame, self, self._heard - decoding, self._heard, run))
                else:
                    run = object()
                worked = thread_time()

    def _play_file(self, source: Source) -> None:
        self.duration, self.frame_count = source.duration or 0.0, source.frame_count or 0
        self.has_sound = isinstance(source, VideoReader) and source.has_sound
        self.playing = self.playing and self.frame_count != 1
        shown: Frame | None = None
        coming: Frame | None = None  # decoded ahead of its time
        run = object()
        while (order := self._await_order(shown, coming)) is not None:
            target, step, due = order
            source.max_side = self.max_side
            if step < 0 and shown:
                target = shown.time - 10 * INSTANT
            elif target is None and coming is None:  # at the end
                if step == 0 and self.loop and self.frame_count != 1:
                    self.seek(0.0)
                elif step == 0:
                    self.playing, self.ended, self.played_out = False, True, True
                    self._on_change(self)
                    self.played_out = False
                continue
            if target is not None:
                source.seek(target)
                coming, run, self.ended, self.clock = self._read(source), object(), False, None
            if coming is None:
                raise InputError(self.problem or f"{self.name} has no frames")
            shown = coming
            self._deliver(Captured(shown, self, due or perf_counter(), self._decoded, run, due is not None, PATIENCE))
            if due is None:
                self._on_change(self)
            coming = self._read(source)
            self.ended = coming is None and not self.playing
            self.duration = max(self.duration, shown.time + shown.duration)

    def _await_order(self, shown: Frame | None, coming: Frame | None) -> tuple[float | None, int, float | None] | None:
        """Wait for a time to seek, a step of ±1, or the moment of the coming frame. None means stop."""
        with self._changed:
            while not self._stopped:
                if self._target is not None:
                    target, self._target = self._target, None
                    return target, 0, None
                if self._steps:
                    step = 1 if self._steps > 0 else -1
                    self._steps -= step
                    return None, step, None
                if not self.playing or self.held or shown is None:
                    self._changed.wait()
                    continue
                now = perf_counter()
                self.clock = self.clock or (shown.time, now)
                time = coming.time if coming else shown.time + (shown.duration or 1.0)
                due = self.clock[1] + (time - self.clock[0]) / self.speed
                if due < now - LATE:
                    due, self.clock = now, (time, now)
                if due <= now:
                    return None, 0, due
                self._changed.wait(due - now)
        return None

    def _read(self, source: Source) -> Frame | None:
        """The next readable frame. A slide show goes on after a damaged photo; a video then ends."""
        while not self._stopped:
            try:
                frame = source.read()
                self._decoded = perf_counter()
                return frame
            except (InputError, OSError) as error:
                self.problem = explain(error)
                self._on_change(self)
        return None
