"""One method's times and detections on one frame, to set beside another's."""

from dataclasses import dataclass
from time import perf_counter

from sparselets.pipeline.detections import Detections
from sparselets.settings import Settings
from sparselets.video.play.engine import Factory, Region, focused
from sparselets.video.profiling import Spread, summarise
from sparselets.video.source import Image

FEWEST_RUNS, MOST_RUNS = 3, 15
ENOUGH = 0.5  # seconds


@dataclass(frozen=True)
class Trial:
    method: str
    device: str
    found: Detections
    runs: int
    stages: dict[str, Spread]  # then "total"


def trial(make: Factory, settings: Settings, region: Region | None, image: Image) -> Trial:
    """The first run warms up, and is not timed."""
    with make(settings) as whole:
        detector = focused(whole, region)
        found, began = detector(image), perf_counter()
        runs: list[dict[str, float]] = []
        while len(runs) < FEWEST_RUNS or (len(runs) < MOST_RUNS and perf_counter() - began < ENOUGH):
            start = perf_counter()
            runs.append({**detector(image).timings, "total": 1000 * (perf_counter() - start)})
        return Trial(whole.method, whole.device, found, len(runs), summarise(runs))
