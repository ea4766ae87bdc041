"""Timing a detector on a source, stage by stage, and trying other settings on the same frames."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from time import perf_counter
from typing import Any

from sparselets.detector import Detector
from sparselets.errors import InputError
from sparselets.pipeline.detections import Detections
from sparselets.settings import Settings
from sparselets.video.draw import draw
from sparselets.video.profiling import WARM_UP, Span, agreement
from sparselets.video.source import Frame, Source
from sparselets.video.tracking import Tracker


def time_stages(detector: Detector, source: Source, count: int) -> Iterator[tuple[Frame, Span, float]]:
    """For `count` frames after warm-up: the frame, its stages, and the milliseconds of the detector's call.

    The stages run one after another, so that none is slowed by another. A short source starts again.
    """
    tracker = Tracker()
    for number in range(-WARM_UP, count):
        began = perf_counter()
        if (frame := source.read()) is None:
            source.seek(0)
            began = perf_counter()
            if (frame := source.read()) is None:
                return
        decoded = perf_counter()
        found = detector(frame.image)
        detected = perf_counter()
        followed = tracker.update(found, frame.time, 0.0, frame.image)
        tracked = perf_counter()
        draw(frame.image, followed)
        stages = {"decode": 1000 * (decoded - began), **found.timings}
        stages |= {"track": 1000 * (tracked - detected), "draw": 1000 * (perf_counter() - tracked)}
        if number >= 0:
            yield frame, Span("bench", number, began, stages), 1000 * (detected - decoded)


def spread_frames(source: Source, count: int) -> list[Frame]:
    """Up to `count` different frames, from all over the source."""
    if source.live or not source.duration:
        step = max(1, round(source.rate / 4))
        return list(islice(source, 0, count * step, step))
    frames = (source.at(source.duration * (number + 0.5) / count) for number in range(count))
    return list({frame.index: frame for frame in frames}.values())


@dataclass(frozen=True)
class Trial:
    changes: dict[str, Any]
    settings: Settings
    milliseconds: float  # the median
    agreement: float | None  # with `exact`


def variations(base: Settings, device: str) -> list[dict[str, Any]]:
    """What a sweep tries, `exact` first."""
    changes: list[dict[str, Any]] = [{"method": "exact"}, {"method": "sparselets"}]
    changes.append({"method": "sparselets", "levels_per_octave": 3})
    if device == "cpu":
        changes.append({"method": "cascade"})
    fast = {"method": "coarse-to-fine"}
    changes += [fast, {**fast, "levels_per_octave": 5, "budget": 2000}]
    changes += [{**fast, "levels_per_octave": levels} for levels in (5, 2)]
    if base.min_size is None:
        changes += [{**fast, "max_side": side} for side in (480, 320) if side < (base.max_side or side + 1)]
    return changes


def sweep(
    base: Settings,
    changes: Sequence[dict[str, Any]],
    frames: Sequence[Frame],
    skip: Callable[[InputError], None],
) -> Iterator[Trial]:
    """Each change, judged against the first. Those that the model cannot run go to `skip`."""
    reference: list[Detections] = []
    for change in changes:
        settings, found, times = replace(base, **change), [], []
        try:
            with Detector(**vars(settings)) as detector:
                for frame in (frames[0], *frames):
                    began = perf_counter()
                    found.append(detector(frame.image))
                    times.append(1000 * (perf_counter() - began))
        except InputError as error:
            if not reference:
                raise
            skip(error)
            continue
        reference = reference or found[1:]
        yield Trial(change, settings, statistics.median(times[1:]), agreement(found[1:], reference))
