"""`sparselets import`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparselets.cli.options import Overwrite, console, messages, progress_bar
from sparselets.errors import InputError
from sparselets.output import check_output
from sparselets.settings import ACTIVE, ATOMS, SIDE

if TYPE_CHECKING:
    from sparselets.evaluation.dataset import Dataset
    from sparselets.pipeline.arrays import Bytes

_PANEL = "Sparselets"
Atoms = Annotated[int, typer.Option(min=1, max=4608, help="Size of the dictionary.", rich_help_panel=_PANEL)]
Active = Annotated[int, typer.Option(min=1, max=128, help="Atoms in each tile of a part.", rich_help_panel=_PANEL)]
Side = Annotated[int, typer.Option("--sparselet-size", help="In cells: 1, 2, 3 or 6.", rich_help_panel=_PANEL)]


def _photos(folder: Path | None) -> tuple["list[Bytes] | Iterator[Bytes]", "Dataset | None"]:
    """Photos to fit on, and their labels where they have any."""
    from sparselets.evaluation.dataset import read_dataset
    from sparselets.learn.prepare import spread
    from sparselets.video.files import is_image, media_files
    from sparselets.video.images import read_image
    from sparselets.video.sample import sample_photos

    if folder is None:
        return [each for photo in sample_photos() for each in (photo, photo[:, ::-1])], None
    if folder.is_file() or any(folder.glob("[aA]nnotations")) or any(folder.glob("*.xml")):
        dataset = read_dataset(folder)
        return (photo.read() for photo in spread(dataset.photos)), dataset
    if not (paths := [path for path in media_files(folder) if is_image(path)]):
        raise InputError(f"There are no images in {folder}.")
    return map(read_image, spread(paths)), None


def import_models(
    folder: Annotated[Path, typer.Argument(help="A folder of voc-release5 .mat files, or one such file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Photos to fit the fast methods on, instead of the sample. A VOC folder also fits the confidence.",
        ),
    ] = None,
    atoms: Atoms = ATOMS,
    active: Active = ACTIVE,
    side: Side = SIDE,
    overwrite: Overwrite = False,
) -> None:
    """Convert voc-release5 models to a model file."""
    from sparselets.learn.calibration import calibrate
    from sparselets.learn.prepare import prepare
    from sparselets.model.file import save_model
    from sparselets.model.release5 import read_release5

    check_output(output, overwrite, [folder])
    model = read_release5(folder, messages.print)
    photos, dataset = _photos(images)
    with messages.status("Learning") as status:
        model = prepare(model, photos, atoms=atoms, active=active, side=side, report=status.update)
    if dataset and any(dataset.counts.get(name) for name in model.class_names):
        with progress_bar() as progress:
            task = progress.add_task("Fitting the confidence", total=len(dataset.photos))
            model = calibrate(model, dataset, lambda: progress.advance(task))
    elif dataset:
        messages.print(f"{images} has no objects of these classes, so their confidence is not fitted.")
    save_model(model, output)
    console.print(f"Wrote {output} with {', '.join(model.class_names)}")
