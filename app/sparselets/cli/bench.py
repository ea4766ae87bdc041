"""`sparselets bench`: speed by stage, and a sweep over settings."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table

from sparselets.cli.options import (
    AsJson,
    DetectorOptions,
    Overwrite,
    console,
    detector_options,
    messages,
    open_detector,
    progress_bar,
)
from sparselets.errors import InputError
from sparselets.output import check_output
from sparselets.settings import Settings
from sparselets.video.files import SAMPLE

if TYPE_CHECKING:
    from sparselets.video.bench import Trial
    from sparselets.video.source import Source

VERSION = 1  # of the JSON
FRAMES, SWEEP_FRAMES = 100, 24


@detector_options()
def bench(
    options: DetectorOptions,
    source: Annotated[str, typer.Argument(help="A video, image, folder of images or stream URL.")] = SAMPLE,
    frames: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Frames to time. Default: {FRAMES}, or {SWEEP_FRAMES} in a sweep."),
    ] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace that Perfetto opens.")] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Try settings: speed beside agreement with exact.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the sweep's choice as YAML.")] = None,
    min_agreement: Annotated[
        float,
        typer.Option(min=0, max=1, metavar="0..1", help="The sweep chooses the fastest that agrees so well."),
    ] = 0.8,
    choose: Annotated[int | None, typer.Option(min=1, metavar="ROW", help="Choose this row instead.")] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Time each stage, or find the settings that suit a clip."""
    from sparselets.settings_file import save_settings
    from sparselets.video.reader import open_source

    if (save or choose) and not sweep:
        raise InputError("--save and --choose need --sweep")
    if trace and sweep:
        raise InputError("--trace records one setting, so it does not go with --sweep")
    settings = options.settings()
    for path in filter(None, (trace, save)):
        check_output(path, overwrite, [source, *filter(None, [settings.model])])
    with open_source(source) as reader:
        if sweep:
            trials = _sweep(settings, reader, frames or SWEEP_FRAMES)
            chosen = _choose(trials, min_agreement, choose)
            figures = _show_sweep(trials, chosen, as_json)
            if save:
                save_settings(save, chosen.settings)
        else:
            figures = _stages(settings, reader, frames or FRAMES, trace, as_json)
    if as_json:
        print(json.dumps({"version": VERSION, "source": reader.name, **figures}, indent=2))
    for path in filter(None, (trace, save)):
        messages.print(f"Wrote {path}")


def _table(*names: str, left: int) -> Table:
    columns = (Column(name, justify="left" if at == left else "right") for at, name in enumerate(names))
    return Table(*columns, box=None, pad_edge=False)


def _stages(settings: Settings, source: "Source", count: int, trace: Path | None, quiet: bool) -> dict[str, Any]:
    from sparselets.video.bench import time_stages
    from sparselets.video.profiling import summarise, write_trace

    spans, calls = [], []
    with open_detector(settings) as detector, progress_bar() as bar:
        task = bar.add_task("Timing", total=count)
        for frame, span, call in time_stages(detector, source, count):
            width, height = frame.size
            spans.append(span)
            calls.append({"detector": call})
            bar.advance(task)
    if trace:
        write_trace(trace, spans)
    stages, whole = summarise(span.stages for span in spans), summarise(calls)["detector"]
    classes = len(detector.class_names)
    if not quiet:
        console.print(f"{len(spans)} frames of {width}×{height}, {classes} class{'es' * (classes > 1)}")
        table = _table("Milliseconds", "median", "p95", "p99", left=0)
        for name, spread in (*stages.items(), ("whole detector", whole)):
            table.add_row(name, *(f"{value:.2f}" for value in spread), style="bold" if spread is whole else None)
        console.print(table)
        console.print(f"{1000 / whole.median:.1f} frames a second ({detector.method} on {detector.device})")
    return {
        **{"width": width, "height": height, "frames": len(spans), "classes": classes},
        **{"device": detector.device, "method": detector.method, "fps": 1000 / whole.median},
        "detector": whole._asdict(),
        "stages": {name: spread._asdict() for name, spread in stages.items()},
    }


def _sweep(settings: Settings, source: "Source", count: int) -> list["Trial"]:
    from sparselets.video.bench import spread_frames, sweep, variations

    frames = spread_frames(source, count)
    with open_detector(settings) as detector:
        changes = variations(settings, detector.device)
    with progress_bar() as bar:
        trials = sweep(settings, changes, frames, lambda error: messages.print(f"Skipped: {error}"))
        return list(bar.track(trials, len(changes), description="Sweeping"))


def _choose(trials: list["Trial"], min_agreement: float, row: int | None) -> "Trial":
    if row is not None:
        if row > len(trials):
            raise InputError(f"There is no row {row}: the sweep has {len(trials)}")
        return trials[row - 1]
    if trials[0].agreement is None:
        raise InputError("exact finds nothing in these frames, so there is nothing to compare. Lower --min-confidence")
    good = [trial for trial in trials if (trial.agreement or 0) >= min_agreement]
    return min(good, key=lambda trial: trial.milliseconds)


def _show_sweep(trials: list["Trial"], chosen: "Trial", quiet: bool) -> dict[str, Any]:
    table = _table("Row", "Settings", "ms", "Agreement", "", left=1)
    rows = []
    for number, trial in enumerate(trials, 1):
        changes = ", ".join(str(value) if key == "method" else f"{key} {value}" for key, value in trial.changes.items())
        share = "–" if trial.agreement is None else f"{trial.agreement:.0%}"
        table.add_row(str(number), changes, f"{trial.milliseconds:.1f}", share, "chosen" * (trial is chosen))
        rows.append({"settings": trial.changes, "median": trial.milliseconds, "agreement": trial.agreement})
    if not quiet:
        console.print(table)
    return {"sweep": rows, "chosen": chosen.changes}
