"""Statistics of stage times, agreement between detectors, and traces. `bench` and the window share them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparselets.evaluation.metrics import MIN_OVERLAP, overlaps
from sparselets.output import staged
from sparselets.pipeline.detections import Detections

WARM_UP = 3  # frames left out of statistics: they plan, allocate and fill caches


class Spread(NamedTuple):
    median: float
    p95: float
    p99: float


def summarise(frames: Iterable[Mapping[str, float]]) -> dict[str, Spread]:
    """Each stage's spread over the frames that have it, in the order that stages first appear."""
    times = defaultdict(list)
    for frame in frames:
        for stage, milliseconds in frame.items():
            times[stage].append(milliseconds)
    return {stage: Spread(*np.percentile(values, (50, 95, 99)).tolist()) for stage, values in times.items()}


def agreement(found: Sequence[Detections], reference: Sequence[Detections]) -> float | None:
    """The share of both sides' boxes, over the same frames, with a partner on the other side (the F1 score).

    Partners have one class and overlap by at least a half. None where neither side found anything.
    """
    matched = total = 0
    for ours, theirs in zip(found, reference, strict=True):
        total += len(ours) + len(theirs)
        table = overlaps(ours.xyxy, theirs.xyxy) * (ours.class_name[:, None] == theirs.class_name[None])
        for row in table:
            if row.size and row.max() >= MIN_OVERLAP:
                table[:, row.argmax()] = 0
                matched += 2
    return matched / total if total else None


@dataclass(frozen=True)
class Span:
    """Stages that one thread ran back to back for one frame."""

    thread: str
    frame: int
    start: float  # seconds, on any one clock
    stages: Mapping[str, float]  # milliseconds


def write_trace(path: Path, spans: Iterable[Span]) -> None:
    """Chrome's trace event format, which ui.perfetto.dev opens."""
    ordered = sorted(spans, key=lambda span: span.start)
    threads = {name: number for number, name in enumerate(dict.fromkeys(span.thread for span in ordered), 1)}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": {"name": name}}
        for name, number in threads.items()
    ]
    free = dict.fromkeys(threads, 0)  # Perfetto drops slices of one thread that overlap, even by rounding
    for span in ordered:
        time = max(round(1e6 * (span.start - ordered[0].start)), free[span.thread])
        place = {"pid": 1, "tid": threads[span.thread], "args": {"frame": span.frame}}
        for stage, milliseconds in span.stages.items():
            events.append({"ph": "X", "name": stage, "ts": time, "dur": round(1000 * milliseconds), **place})
            time += events[-1]["dur"]
        free[span.thread] = time
    with staged(path) as temporary:
        temporary.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}), encoding="utf-8")
