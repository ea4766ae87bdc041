"""The player's detector: replaced while frames flow, and held to a region of the picture."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sparselets.pipeline.detections import Detections
from sparselets.settings import Settings
from sparselets.video.play.threads import Worker, explain
from sparselets.video.source import Image

if TYPE_CHECKING:
    from sparselets.detector import Detector

Region = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the picture
Factory = Callable[[Settings], "Detector"]


def prepared_detector(settings: Settings) -> "Detector":
    from sparselets.detector import Detector  # Numba loads here, after the window is up

    return Detector(**vars(settings)).prepare()


def crop(image: Image, region: Region | None) -> tuple[Image, int, int]:
    """The region's pixels, at least one, and its left and top."""
    height, width = image.shape[:2]
    x1, y1, x2, y2 = region or (0, 0, 1, 1)
    left, top = min(int(x1 * width), width - 1), min(int(y1 * height), height - 1)
    return image[top : max(round(y2 * height), top + 1), left : max(round(x2 * width), left + 1)], left, top


@dataclass(frozen=True)
class _Focused:
    detector: "Detector"
    region: Region

    def __getattr__(self, name: str) -> Any:
        return getattr(self.detector, name)

    def __call__(self, image: Image, min_confidence: float | None = None) -> Detections:
        inside, left, top = crop(image, self.region)
        return _shifted(self.detector(inside, min_confidence=min_confidence), left, top)

    def stream(self, images: Iterable[Image], min_confidence: float | None = None) -> Iterator[Detections]:
        corners: deque[tuple[int, int]] = deque()

        def insides() -> Iterator[Image]:
            for inside, left, top in (crop(image, self.region) for image in images):
                corners.append((left, top))
                yield inside

        return (_shifted(found, *corners.popleft()) for found in self.detector.stream(insides(), min_confidence))


def _shifted(found: Detections, left: int, top: int) -> Detections:
    shift = np.array([left, top, left, top], np.float32)
    return replace(found, xyxy=found.xyxy + shift, parts=found.parts + shift)


def focused(detector: "Detector", region: Region | None) -> "Detector":
    """A detector that searches only `region`, and gives boxes in the whole image's pixels."""
    return cast("Detector", _Focused(detector, region)) if region else detector


class Engine:
    """Builds a detector for new settings on its own thread. The old one serves until the new one is ready."""

    def __init__(self, make: Factory, on_change: Callable[[str | None], None]) -> None:
        self.make = make
        self.detector: Detector | None = None  # for its description; call it only through `use`
        self.class_names: tuple[str, ...] = ()  # all the model's, whichever are chosen
        self._on_change = on_change
        self._wanted: Settings | None = None
        self._settled: Settings | None = None
        self._in_use = threading.Lock()
        self._loader = Worker("loader", on_change)

    @property
    def preparing(self) -> bool:
        return self._settled is None or self._wanted is not self._settled

    def request(self, settings: Settings) -> None:
        self._wanted = settings
        self._loader.submit(lambda: self._load(settings))

    @contextmanager
    def use(self) -> Iterator["Detector | None"]:
        with self._in_use:
            yield self.detector

    def close(self, timeout: float) -> None:
        self._wanted = None
        self._loader.close(timeout)
        if self._in_use.acquire(timeout=timeout):
            detector, self.detector = self.detector, None
            self._in_use.release()
            if detector:
                detector.close()

    def _load(self, settings: Settings) -> None:
        spare: Detector | None = None
        problem = None
        try:
            spare = self.make(settings)
        except Exception as error:
            problem = explain(error)
        if self._wanted is settings:
            if spare:
                self.detector, self.class_names, spare = spare, spare.model.class_names, self.detector
            self._settled = settings
            self._on_change(problem)
        if spare:
            with self._in_use:
                spare.close()
