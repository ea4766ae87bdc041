"""`sparselets evaluate`: average precision on annotated images."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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
from sparselets.output import check_output, staged

Annotations = Annotated[Path, typer.Argument(metavar="DATA", help="A VOC folder or a COCO JSON file.")]
Images = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The images, if not in a usual place.")]
_PLOT_FORMATS = (".png", ".svg", ".pdf")


@detector_options()
def evaluate(
    options: DetectorOptions,
    data: Annotations,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="A list in ImageSets/Main. Default: test, else val.")
    ] = None,
    images: Images = None,
    plot_precision: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot precision against recall: .png, .svg or .pdf.")
    ] = None,
    plot_miss_rate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot miss rate against false positives per image.")
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Measure each class's VOC2007 average precision. Weak detections count, unless you type a threshold."""
    from sparselets.evaluation import run
    from sparselets.evaluation.dataset import TEST_SPLITS, read_dataset
    from sparselets.evaluation.metrics import mean_average_precision

    for path in filter(None, (plot_precision, plot_miss_rate)):
        if path.suffix.lower() not in _PLOT_FORMATS:
            raise InputError(f"{path}: a plot's name must end in one of {', '.join(_PLOT_FORMATS)}")
        check_output(path, overwrite)
    if plot_precision and plot_precision == plot_miss_rate:
        raise InputError("The two plots need different names")
    settings = options.settings()
    if not {"min_confidence", "min_score"} & options.overrides.keys():
        settings = replace(settings, min_confidence=0, min_score=None)
    dataset = read_dataset(data, split or TEST_SPLITS, images)
    with open_detector(settings) as detector, progress_bar() as bar:
        task = bar.add_task("Evaluating", total=len(dataset.photos))
        results = run.evaluate(detector, detector.class_names, dataset, lambda: bar.advance(task))
    if absent := [name for name in detector.class_names if name not in results]:
        messages.print(f"Left out, as the images have none: {', '.join(absent)}")

    mean = mean_average_precision(results)
    if as_json:
        report = {
            "version": 1,
            "data": dataset.source,
            "images": len(dataset.photos),
            "device": detector.device,
            "method": detector.method,
            "mAP": mean,
            "AP": {name: result.average_precision for name, result in results.items()},
            "miss_rate": {name: result.log_average_miss_rate for name, result in results.items()},
            "objects": {name: result.objects for name, result in results.items()},
        }
        print(json.dumps(report, indent=2))
    else:
        console.print(f"{len(dataset.photos):,} images of {dataset.source}; {detector.method} on {detector.device}")
        figures = (Column(title, justify="right") for title in ("Objects", "AP %", "Miss rate %"))
        table = Table("Class", *figures, box=None)
        for name, each in results.items():
            table.add_row(name, f"{each.objects}", f"{each.average_precision:.1f}", f"{each.log_average_miss_rate:.1f}")
        table.add_row("mAP", "", f"{mean:.1f}", "", style="bold")
        console.print(table)

    if plot_precision or plot_miss_rate:
        from sparselets.evaluation import plots

        for target, plot in ((plot_precision, plots.precision_recall), (plot_miss_rate, plots.miss_rate)):
            if target:
                with staged(target) as temporary:
                    plot(results, temporary)
