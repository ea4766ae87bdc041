"""`sparselets detect`, and what runs in place of the window where there is no display."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparselets.cli.options import (
    DetectorOptions,
    Overwrite,
    console,
    detector_options,
    messages,
    open_detector,
    progress_bar,
)
from sparselets.errors import InputError
from sparselets.output import unused_name
from sparselets.settings import Settings
from sparselets.video.files import SAMPLE

if TYPE_CHECKING:
    from sparselets.video.export import Export, Report

INTERRUPTED = 130  # the shells' exit status for Ctrl-C


@detector_options()
def detect(
    options: DetectorOptions,
    sources: Annotated[list[str], typer.Argument(help=f"Videos, images, folders, stream URLs or '{SAMPLE}'.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The annotated video (.mp4, .mov, .mkv), or image."),
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Detections as .jsonl, .csv, .json (COCO) or .txt (MOT)."),
    ] = None,
    start: Annotated[str, typer.Option(metavar="TIME", help="Begin here: seconds, or as in 1:02:30.")] = "0",
    end: Annotated[str | None, typer.Option(metavar="TIME", help="Stop before this time.")] = None,
    track: Annotated[bool, typer.Option(help="Steady the boxes of a video, and give them ids.")] = True,
    parts: Annotated[bool, typer.Option("--parts", help="Draw each detection's parts.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Detect in every frame, without a window."""
    from sparselets.video.export import Export

    first, last = _seconds(start), math.inf if end is None else _seconds(end)
    export = Export(sources, output, results, start=first, end=last, parts=parts, overwrite=overwrite)
    _run(export, options.settings(), track)


def write_sample(options: DetectorOptions) -> None:
    from sparselets.video.export import Export

    _run(Export([SAMPLE], unused_name(Path("sparselets-sample.mp4"))), options.settings(), track=True)


def _run(export: "Export", settings: Settings, track: bool) -> None:
    from sparselets.video.tracking import Tracker, detect_each

    with open_detector(settings) as detector, progress_bar() as bar, _cancel_on_signal() as cancel:
        task = bar.add_task("Detecting", total=None)
        report = export.run(
            partial(Tracker().follow if track else detect_each, detector),
            lambda done, total: bar.update(task, completed=done, total=total),
            cancel,
        )
    _summarise(report, f"{detector.method} on {detector.device}")
    if report.cancelled or report.errors:
        raise typer.Exit(INTERRUPTED if report.cancelled else 1)


def _seconds(text: str) -> float:
    try:
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":", 2))))
    except ValueError:
        raise InputError(f"{text!r} is not a time. Give seconds, as in 90.5, or minutes too, as in 1:30.5") from None


@contextmanager
def _cancel_on_signal() -> Iterator[threading.Event]:
    """Ctrl-C ends the work between two frames, so that files can be finished. A second one does not wait."""
    cancel = threading.Event()

    def handle(*_: object) -> None:
        if cancel.is_set():
            messages.print("Stopped at once. Unfinished files are removed.")
            raise KeyboardInterrupt
        cancel.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield cancel
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _summarise(report: "Report", engine: str) -> None:
    if report.frames == 1:
        found = report.last
        for name, confidence, box in zip(found.class_name, found.confidence, found.xyxy, strict=True):
            console.print(f"{name}: {confidence:.0%} at {', '.join(f'{edge:.0f}' for edge in box)}")
    else:
        for name, count in report.seen.most_common():
            console.print(f"{name}: in {count:,} of {report.frames:,} frames")
    if report.frames:
        amount = f"{report.frames:,} frame{'s' * (report.frames > 1)}"
        rate = f"{report.frames / report.seconds:.1f} frames a second"
        console.print(
            f"{'' if report.seen else 'Nothing found. '}{amount} in {report.seconds:.2f} s, {rate} ({engine})"
        )
    for path in report.written:
        console.print(f"Wrote {path}")
    for error in report.errors:
        messages.print(f"Error: {error}", style="red")
    if report.cancelled:
        kept = f"What was written is playable and complete up to there ({report.frames:,} frames)."
        messages.print(f"Interrupted. {kept if report.written else 'No file was written.'}")
