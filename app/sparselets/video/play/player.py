"""The player: all the state that the window shows, and all the orders that it gives."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from sparselets.errors import InputError
from sparselets.pipeline.detections import Detections
from sparselets.settings import Settings
from sparselets.video.files import SAMPLE, is_image, is_url
from sparselets.video.play.cameras import Camera, list_cameras
from sparselets.video.play.engine import Engine, Factory, Region, focused, prepared_detector
from sparselets.video.play.monitor import Monitor, Sample
from sparselets.video.play.preferences import RECENT, Preferences
from sparselets.video.play.producer import Location, Producer
from sparselets.video.play.scan import FLOOR, Scan
from sparselets.video.play.threads import Captured, Mailbox, Worker, explain
from sparselets.video.reader import expand
from sparselets.video.tracking import Tracker

SPEEDS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0)
LARGEST_SHOWN = 1920  # pixels; larger frames are shrunk while they are decoded, unless the detector needs more
SCAN_SHARE = 0.15  # of the time, while a file plays
CLOSING = 2.0  # seconds to wait for a thread that is stuck in a driver, the network or the compiler


@dataclass(frozen=True, eq=False)
class Result:
    """A frame with its own boxes."""

    captured: Captured
    found: Detections
    began: float  # on `perf_counter`
    timings: dict[str, float]  # milliseconds by stage; empty while there is no detector


class Player:
    """No method waits, except `close`. `on_frame`, `on_change` and `on_notice` are called from any thread."""

    def __init__(
        self, settings: Settings, preferences: Preferences | None = None, make: Factory = prepared_detector
    ) -> None:
        self.settings, self.preferences = settings, preferences or Preferences()
        self.on_frame: Callable[[], None] = lambda: None
        self.on_change: Callable[[], None] = lambda: None
        self.on_notice: Callable[[str, bool], None] = lambda text, is_problem: None
        self.source: Producer | None = None
        self.playlist: list[Location] = []
        self.cameras: list[Camera] = []
        self.region: Region | None = None
        self.speed = 1.0
        self.result: Result | None = None  # the newest
        self.scan: Scan | None = None
        self.problem: str | None = None  # why frames come without boxes
        self.monitor = Monitor()
        self.engine = Engine(make, self._engine_changed)
        self._lock = threading.Condition()
        self._first = settings
        self._undisturbed = 0
        self._retired: list[threading.Thread] = []
        self._unseen = self._redraw = self._closed = False
        self._mailbox = Mailbox(self.monitor.dropped)
        self._opener = Worker("opener", self.complain)
        self._lister = Worker("cameras", self.complain)
        self._thread = threading.Thread(target=self._detect, name="detector", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self.engine.request(self.settings)
        self.find_cameras()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._retire(self.source, self.scan)
        self._mailbox.wake()
        deadline = perf_counter() + CLOSING
        for worker in (self._opener, self._lister):
            worker.close(max(deadline - perf_counter(), 0))
        for thread in (self._thread, *self._retired):
            if thread.is_alive():
                thread.join(max(deadline - perf_counter(), 0))
        self.settings = self._working_settings
        self.engine.close(max(deadline - perf_counter(), 0))

    def complain(self, text: str) -> None:
        self.on_notice(text, True)

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """The scan rests during this block."""
        with self._lock:
            self._undisturbed += 1
        try:
            yield
        finally:
            with self._lock:
                self._undisturbed -= 1

    @property
    def _working_settings(self) -> Settings:
        """Without a change that has not yet proved to work."""
        detector = self.engine.detector
        return replace(detector.settings, min_confidence=self.settings.min_confidence) if detector else self._first

    @property
    def playing(self) -> bool:
        return self.source is not None and self.source.playing and not self.source.failed

    @property
    def position(self) -> float:
        return self.result.captured.frame.time if self.result else 0.0

    @property
    def seekable(self) -> bool:
        source = self.source
        return source is not None and not source.live and not source.failed and source.frame_count != 1

    def open(self, *locations: Location) -> None:
        """Play these in turn; a folder is its photos and then its videos. With none: a camera, or the sample."""
        self._opener.submit(lambda: self._open(locations))

    def skip(self, files: int) -> None:
        with self._lock:
            if self.source and len(self.playlist) > 1:
                place = self.playlist.index(self.source.location) + files
                self._begin(self.playlist[place % len(self.playlist)])

    def find_cameras(self) -> None:
        self._lister.submit(self._list_cameras)

    def play(self, playing: bool = True) -> None:
        """For a live source, False freezes the picture."""
        if self.source and self.source.frame_count != 1 and playing != self.source.playing:
            self.monitor.interrupt()
            self.source.play(playing)
        self.on_change()

    def seek(self, time: float) -> None:
        if self.source and self.seekable:
            self.monitor.interrupt()
            self.source.seek(time)

    def seek_by(self, seconds: float) -> None:
        self.seek(self.position + seconds)

    def step(self, frames: int) -> None:
        if self.source and self.seekable:
            self.monitor.interrupt()
            self.source.step(frames)
            self.on_change()

    def jump(self, direction: int) -> None:
        """To the next (1) or the previous (−1) time that a class comes into view."""
        scan = self.scan
        time = scan.sighting(self.position, direction, self.settings.min_confidence) if scan else None
        if time is not None:
            self.seek(time)
        elif scan and not scan.done and direction > 0:
            self.on_notice("Nothing new so far; the scan is still running", False)
        else:
            self.on_notice(f"Nothing new comes into view {'after' if direction > 0 else 'before'} this", False)

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        self._adjust()

    def set_region(self, region: Region | None) -> None:
        self.region = region
        self._reconsider(rescan=True)

    def prefer(self, **changes: Any) -> None:
        with self._lock:
            self.preferences = replace(self.preferences, **changes)
            if "scan" in changes:
                self._rescan()
            self._adjust()

    def configure(self, **changes: Any) -> None:
        """Change the detector's settings. If it cannot be built so, they change back, with a notice."""
        with self._lock:
            if "min_confidence" in changes:
                changes.setdefault("min_score", None)
            before, self.settings = self.settings, replace(self.settings, **changes)
            if replace(before, min_confidence=self.settings.min_confidence) != self.settings:
                self.engine.request(self.settings)
                self._adjust()
            elif before != self.settings:
                floor = self.scan.floor if self.scan else None
                self._reconsider(rescan=floor is not None and self.settings.min_confidence < floor)

    def take_result(self) -> Result | None:
        """The newest result, if it has not been taken. One that is never taken counts as dropped."""
        with self._lock:
            unseen, self._unseen = self._unseen, False
            self._lock.notify()
            return self.result if unseen else None

    def presented(self, result: Result, drawing: float) -> None:
        """The window has just shown `result`, which took `drawing` seconds."""
        captured = result.captured
        if captured.flowing and result.timings and captured.source is self.source:
            moments = captured.decoded, captured.moment, result.began, perf_counter()
            self.monitor.shown(Sample(captured.frame.index, *moments, {**result.timings, "draw": 1000 * drawing}))

    def _list_cameras(self) -> None:
        self.cameras = list_cameras()
        self.on_change()

    def _open(self, locations: Sequence[Location]) -> None:
        playlist: list[Location] = []
        for each in locations:
            if isinstance(each, Camera) or each == SAMPLE or is_url(each):
                playlist.append(each)
                continue
            given = Path(each)  # a link to a file keeps its own name, whose ending tells what it is
            path = str(given.resolve() if given.is_dir() else given.parent.resolve() / given.name)
            try:
                inside = [str(file) for file in expand(path)]
            except InputError as error:
                self.complain(str(error))
                continue
            playlist += [path] * any(map(is_image, inside)) + [file for file in inside if not is_image(file)]
            recent = (path, *(other for other in self.preferences.recent if other != path))
            self.prefer(recent=recent[:RECENT])
        if not locations:
            self._list_cameras()
            ranked = sorted(self.cameras, key=lambda camera: camera.name != self.preferences.camera)
            playlist = [ranked[0] if ranked else SAMPLE]
        with self._lock:
            if playlist:
                self.playlist = list(dict.fromkeys(playlist))
                self._begin(playlist[0])

    def _begin(self, location: Location) -> None:
        if self._closed:
            return
        self._retire(self.source, self.scan)
        self.source = Producer(location, self._deliver, self._source_changed)
        self.result = self.scan = self.region = None
        self._unseen, self.speed = False, 1.0
        if isinstance(location, Camera):
            self.preferences = replace(self.preferences, camera=location.name)
        self.monitor.reset()
        self._adjust()
        self.source.thread.start()

    def _retire(self, *jobs: Producer | Scan | None) -> None:
        self._retired = [thread for thread in self._retired if thread.is_alive()]
        for job in filter(None, jobs):
            job.stop()
            self._retired.append(job.thread)

    def _adjust(self) -> None:
        with self._lock:
            if source := self.source:
                settings = self.settings
                whole = self.region or settings.min_size or not settings.max_side
                source.adjust(
                    speed=self.speed,
                    loop=source.location == SAMPLE or (self.preferences.loop and len(self.playlist) == 1),
                    held=self.engine.preparing and self.engine.detector is None,
                    max_side=None if whole else max(LARGEST_SHOWN, settings.max_side or 0),
                )
        self.on_change()

    def _reconsider(self, rescan: bool) -> None:
        """What the detector would find has changed: start the tracks anew, and redraw a frame at rest."""
        with self._lock:
            self._adjust()
            self._redraw = True
            self._mailbox.wake()
            if self.source and self.result and not self.playing:
                frame = self.result.captured.frame
                if frame.size != frame.image.shape[1::-1] and self.source.max_side is None:
                    self.source.seek(frame.time)  # for the pixels that were shrunk away
            if rescan:
                self._rescan()

    def _rescan(self) -> None:
        self._retire(self.scan)
        self.scan, source = None, self.source
        ready = self.engine.detector is not None and self.preferences.scan and not self._closed
        if ready and source and source.duration and self.seekable and not is_url(str(source.location)):
            settings = self.settings
            floor = min(FLOOR, settings.min_confidence) if settings.min_score is None else None
            arguments = self.engine, self.region, floor, source.max_side, self._scan_share, self.on_change
            self.scan = Scan(str(source.location), *arguments)
            self.scan.thread.start()

    def _scan_share(self) -> float:
        if self._undisturbed or self.engine.preparing:
            return 0.0
        return (SCAN_SHARE if self.monitor.has_time_to_spare() else 0.0) if self.playing else 0.9

    def _engine_changed(self, problem: str | None) -> None:
        with self._lock:
            detector = self.engine.detector
            self.problem = None if detector else problem
            if detector and problem:
                self.settings = self._working_settings
                self.complain(problem)
            elif detector:
                self.monitor.reset()
            self._reconsider(rescan=not problem)

    def _source_changed(self, source: Producer) -> None:
        with self._lock:
            if source is not self.source:
                return
            if self.scan is None:
                self._rescan()
            if source.problem and not source.live and not source.failed:
                self.complain(source.problem)
                source.problem = None
            more = source.location != self.playlist[-1] or self.preferences.loop
            if source.played_out and more:
                self.skip(1)
        self.on_change()

    def _deliver(self, captured: Captured) -> None:
        with self._lock:
            if captured.source is self.source:
                if captured.flowing:
                    self.monitor.captured()
                self._mailbox.put(captured)

    def _detect(self) -> None:
        """The detector thread."""
        tracker, run = Tracker(), None
        while True:
            captured = self._mailbox.take()
            with self._lock:
                if self._closed:
                    return
                redraw, self._redraw = self._redraw, False
                if captured is None and redraw and self.result:
                    captured = replace(self.result.captured, flowing=False)
                if captured is None or captured.source is not self.source:
                    continue
            if redraw or captured.run is not run:
                tracker = Tracker()
            run, result = captured.run, self._find(tracker, captured)
            with self._lock:
                if self.result and (before := self.result.captured).flowing:  # the window may still get to it
                    self._lock.wait_for(lambda: not self._unseen, before.moment + before.patience - perf_counter())
                if captured.source is not self.source:
                    continue
                if self._unseen and self.result and self.result.captured.flowing:
                    self.monitor.dropped()
                if captured.flowing and result.timings:
                    self.monitor.detected()
                self.result, self._unseen = result, True
            self.on_frame()

    def _find(self, tracker: Tracker, captured: Captured) -> Result:
        frame, settings = captured.frame, self.settings
        found, timings = Detections.empty(), {}
        with self.engine.use() as detector:
            began = perf_counter()
            if detector:
                threshold = settings.min_confidence if settings.min_score is None else None
                try:
                    found, problem = tracker.track(focused(detector, self.region), frame, threshold), None
                    rest = 1000 * (perf_counter() - began) - sum(found.timings.values())
                    timings = {"decode": frame.decode_ms, **found.timings, "track": max(rest, 0.0)}
                except Exception as error:
                    problem = explain(error)
                if problem != self.problem:
                    self.problem = problem
                    self.on_change()
        return Result(captured, found, began, timings)
