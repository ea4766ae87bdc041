"""A background pass over a file, which finds when each class is seen."""

import threading
from collections.abc import Callable
from time import perf_counter

from sparselets.errors import SparseletsError
from sparselets.video.play.engine import Engine, Region, focused
from sparselets.video.reader import open_source
from sparselets.video.source import INSTANT

INTERVAL = 0.5  # seconds between the frames looked at
MOST_SAMPLES = 4000  # a longer file is looked at less often
FLOOR = 0.2  # confidence down to which sightings are stored, so that the threshold can move without a new scan
BRIDGE = 2.5  # intervals between two sightings that still make one span

Span = tuple[float, float]


class Scan:
    """Shares the player's detector, and so takes only the share of time that `allowance` gives it (0..1)."""

    def __init__(
        self,
        location: str,
        engine: Engine,
        region: Region | None,
        floor: float | None,
        max_side: int | None,
        allowance: Callable[[], float],
        on_change: Callable[[], None],
    ) -> None:
        self.floor = floor  # None is the detector's own threshold
        self.reached = 0.0  # seconds
        self.done = False
        self._location, self._engine, self._region, self._max_side = location, engine, region, max_side
        self._allowance, self._on_change = allowance, on_change
        self._interval = INTERVAL
        self._sightings: list[tuple[float, int, float]] = []  # time, class, confidence
        self._stopped = threading.Event()
        self.thread = threading.Thread(target=self._run, name="scan", daemon=True)

    def stop(self) -> None:
        self._stopped.set()

    def spans(self, min_confidence: float) -> dict[int, list[Span]]:
        """By class id, the stretches of time in which the class is seen."""
        result: dict[int, list[Span]] = {}
        for time, class_id, confidence in self._sightings[:]:
            if self.floor is None or confidence >= min_confidence:
                spans = result.setdefault(class_id, [])
                joined = spans and time - spans[-1][1] < (BRIDGE - 1) * self._interval
                spans.append((spans.pop()[0] if joined else time, time + self._interval))
        return result

    def sighting(self, time: float, direction: int, min_confidence: float) -> float | None:
        """The nearest time after (1) or before (−1) `time` at which a class comes into view."""
        starts = (start for spans in self.spans(min_confidence).values() for start, _ in spans)
        # Going back skips the span that has just begun, as a music player's button does.
        beyond = [start for start in starts if (start - time) * direction > (INSTANT if direction > 0 else INTERVAL)]
        return min(beyond, key=lambda start: start * direction, default=None)

    def _run(self) -> None:
        try:
            if self._wait_for_turn(0.0):
                self._look()
        except (SparseletsError, OSError):
            pass  # playback meets the same damage or setting, and reports it
        finally:
            self.done = True
            self._on_change()

    def _look(self) -> None:
        with open_source(self._location, self._max_side) as source:
            duration = source.duration or 0.0
            self._interval = max(INTERVAL, 1 / source.rate, duration / MOST_SAMPLES)
            while self.reached < duration:
                began = perf_counter()
                source.seek(self.reached)
                try:
                    frame = source.read()
                except (SparseletsError, OSError):
                    frame = None  # one damaged photo among good ones
                with self._engine.use() as detector:
                    if detector and frame:
                        found = focused(detector, self._region)(frame.image, min_confidence=self.floor)
                        best = dict(zip(found.class_id[::-1].tolist(), found.confidence[::-1].tolist(), strict=True))
                        self._sightings += [(frame.time, *each) for each in best.items()]
                self.reached += self._interval
                if not self._wait_for_turn(perf_counter() - began):
                    return

    def _wait_for_turn(self, worked: float) -> bool:
        """Rest in proportion to the work just done. False means stop."""
        began = perf_counter()
        while True:
            share = self._allowance()
            left = worked * (1 / share - 1) - (perf_counter() - began) if share else INTERVAL
            if self._stopped.wait(min(max(left, 0.001), 0.1)):
                return False
            if left <= 0:
                return True
