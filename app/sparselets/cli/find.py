"""`sparselets find`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from sparselets.archive.store import Index
from sparselets.cli.options import (
    DetectorOptions,
    Overwrite,
    Scheduler,
    console,
    detector_options,
    messages,
    progress_bar,
)
from sparselets.errors import InputError
from sparselets.output import check_output
from sparselets.settings import Settings

USED = ("model", "classes", "threads")


@detector_options(without=tuple(each.name for each in fields(Settings) if each.name not in USED))
def find(
    options: DetectorOptions,
    index: Annotated[Path, typer.Argument(help="What 'sparselets index' made.")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many hits.")] = 20,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The hits as .jsonl, .csv or .json (COCO).")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option("--sheet", "-o", metavar="FILE", help="A contact sheet, as .jpg or .png.")
    ] = None,
    shortlist: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Pictures of each class to score exactly. More miss fewer.")
    ] = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank an index's images and shots by how surely they show a class."""
    from sparselets.archive import finding
    from sparselets.archive.sheet import MOST, contact_sheet, place
    from sparselets.archive.workers import Workers
    from sparselets.model.file import load_model
    from sparselets.video.images import check_image_name, write_image
    from sparselets.video.results import check_format, open_results, record

    settings, opened = options.settings(), Index.open(index)
    if results:
        check_format(results)
    if sheet:
        check_image_name(sheet)
    for path in filter(None, (results, sheet)):
        resolved = path.resolve()
        name = resolved.relative_to(opened.folder).as_posix() if resolved.is_relative_to(opened.folder) else None
        check_output(
            path, overwrite, [index / "index.json", *([path] if name and opened.entry_path(name).exists() else [])]
        )
    if not any(opened.entry_paths()):
        raise InputError(f"{index} is empty. Run: sparselets index {opened.folder} -o {index}")

    with Workers(scheduler, settings.threads) as workers, progress_bar() as bar:
        task = bar.add_task("Searching", total=None)
        hits = finding.find(
            opened,
            load_model(settings.model),
            settings.classes,
            top,
            workers,
            lambda error: messages.print(f"Skipped: {error}"),
            shortlist,
            lambda count: bar.advance(task, count),
        )
    for rank, hit in enumerate(hits, 1):
        box = ", ".join(f"{edge:.0f}" for edge in hit.found.xyxy[0])
        console.print(
            f"{rank}. {hit.found.class_name[0]} {hit.found.confidence[0]:.0%}  {hit.source}{place(hit)}  ({box})"
        )
    if not hits:
        console.print("Nothing found.")
    if results:
        with open_results(results) as write:
            for hit in hits:
                picture = hit.picture
                write(record(str(hit.source), picture.frame, picture.time, (picture.width, picture.height), hit.found))
        console.print(f"Wrote {results}")
    if sheet and hits:
        write_image(sheet, contact_sheet(hits))
        console.print(f"Wrote {sheet}" + f", with the first {MOST} hits" * (len(hits) > MOST))
