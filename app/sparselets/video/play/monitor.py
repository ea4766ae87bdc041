"""What the overlay and the profiler show: rates, latency, drops and stage times of recent frames."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

from sparselets.video.profiling import WARM_UP, Span, Spread, summarise

HISTORY = 3600  # frames, for the trace
RECENT = 300  # frames, for the table
RATE_WINDOW = 2.0  # seconds
CALM = 3.0  # seconds without a late frame after which there is time to spare
LATE = 0.07  # seconds from capture to display


@dataclass(frozen=True, slots=True)
class Sample:
    """One frame that was shown. Moments are on `perf_counter`."""

    frame: int
    decoded: float
    captured: float  # for a file, when it was due
    began: float  # by the detector
    shown: float
    timings: dict[str, float]  # milliseconds, from decode to draw

    @property
    def latency(self) -> float:
        """Milliseconds from capture to display."""
        return 1000 * (self.shown - self.captured)


class Monitor:
    """Counts only frames that flow, and leaves out the first few of each source and detector."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._samples: deque[Sample] = deque(maxlen=HISTORY)
        self._captures: deque[float] = deque(maxlen=RECENT)
        self._detections: deque[float] = deque(maxlen=RECENT)
        self._warming = WARM_UP
        self._strained = 0.0
        self.frames_shown = self.frames_dropped = 0

    def reset(self) -> None:
        self.interrupt()
        with self._lock:
            self._samples.clear()
            self._warming, self.frames_shown, self.frames_dropped = WARM_UP, 0, 0

    def interrupt(self) -> None:
        """A pause or a seek, which must not read as a low rate."""
        with self._lock:
            self._captures.clear()
            self._detections.clear()

    def captured(self) -> None:
        with self._lock:
            self._captures.append(perf_counter())

    def detected(self) -> None:
        with self._lock:
            self._detections.append(perf_counter())

    def dropped(self) -> None:
        with self._lock:
            self._strained = perf_counter()
            self.frames_dropped += not self._warming

    def shown(self, sample: Sample) -> None:
        with self._lock:
            if sample.shown - sample.captured > LATE:
                self._strained = sample.shown
            if self._warming:
                self._warming -= 1
            else:
                self._samples.append(sample)
                self.frames_shown += 1

    def has_time_to_spare(self) -> bool:
        return not self._warming and perf_counter() - self._strained > CALM

    @property
    def capture_rate(self) -> float | None:
        return self._rate(self._captures)

    @property
    def detection_rate(self) -> float | None:
        return self._rate(self._detections)

    def _rate(self, events: deque[float]) -> float | None:
        """Events a second, lately. A slow source is measured on its last two; a stopped one has no rate."""
        now = perf_counter()
        with self._lock:
            moments = [each for each in events if now - each < RATE_WINDOW]
            moments = moments if len(moments) > 1 else list(events)[-2:]
        if len(moments) < 2 or now - moments[-1] > max(RATE_WINDOW, 2 * (moments[-1] - moments[0])):
            return None
        return (len(moments) - 1) / (moments[-1] - moments[0])

    def samples(self, count: int = RECENT) -> list[Sample]:
        with self._lock:
            return list(self._samples)[-count:]

    def summary(self, count: int = RECENT) -> dict[str, Spread]:
        """Each stage, then "total" and "latency"."""
        return summarise(
            {**each.timings, "total": sum(each.timings.values()), "latency": each.latency}
            for each in self.samples(count)
        )

    def spans(self) -> Iterator[Span]:
        for each in self.samples(HISTORY):
            stages = dict(each.timings)
            decode, draw = stages.pop("decode"), stages.pop("draw")
            yield Span("producer", each.frame, each.decoded - decode / 1000, {"decode": decode})
            yield Span("detector", each.frame, each.began, stages)
            yield Span("window", each.frame, each.shown - draw / 1000, {"draw": draw})
