"""`sparselets index`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from sparselets.archive.store import STORES, Index
from sparselets.cli.options import DetectorOptions, Scheduler, console, detector_options, messages, progress_bar
from sparselets.settings import Settings

USED = ("model", "levels_per_octave", "max_side", "threads")


@detector_options(without=tuple(each.name for each in fields(Settings) if each.name not in USED))
def index(
    options: DetectorOptions,
    folder: Annotated[Path, typer.Argument(help="Images and videos, sub-folders included.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="INDEX", help="A folder to make, or to update.")],
    store: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{' or '.join(STORES)}. Default: {Index.store}.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help=f"The longest gap between keyframes. Default: {Index.interval:g}."),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Store the class-independent work on an archive, for find."""
    from sparselets.archive.indexing import prepare_index, update_index
    from sparselets.archive.workers import Workers

    settings = options.settings()
    given: dict[str, Any] = {"store": store, "interval": interval, "levels_per_octave": settings.levels_per_octave}
    choices = {name: value for name, value in given.items() if value is not None}
    if "max_side" in options.overrides or options.file:
        choices["max_side"] = settings.max_side
    with Workers(scheduler, settings.threads) as workers, progress_bar() as bar:
        task = bar.add_task("Indexing", total=None)
        tally = update_index(
            prepare_index(folder, output, settings.model, **choices),
            workers,
            lambda error: messages.print(f"Skipped: {error}"),
            lambda tally: bar.update(task, completed=tally.indexed + tally.unchanged),
        )
    console.print(f"{output}: " + ", ".join(f"{count:,} {name}" for name, count in vars(tally).items()))
    if not tally.indexed + tally.unchanged:
        raise typer.Exit(1)
