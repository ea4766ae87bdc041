"""`sparselets train`."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from sparselets.cli.evaluate import Annotations, Images
from sparselets.cli.import_ import Active, Atoms, Side
from sparselets.cli.options import Overwrite, console, messages, progress_bar
from sparselets.errors import InputError
from sparselets.output import check_output
from sparselets.settings import ACTIVE, ATOMS, SIDE


def train(
    data: Annotations,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    classes: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Train only these classes.")] = None,
    add_to: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Keep this model's classes and add new ones. 'default' is the shipped one."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="A list in ImageSets/Main. Default: trainval, else train.")
    ] = None,
    images: Images = None,
    kind: Annotated[
        Literal["star", "rcfl"], typer.Option(help="Star models with parts, or rigid models of several resolutions.")
    ] = "star",
    resolutions: Annotated[int | None, typer.Option(min=1, max=3, help="With --kind rcfl. Default: 3.")] = None,
    shapes: Annotated[
        int | None,
        typer.Option(min=1, max=20, help="Root shapes of a class, each also mirrored. Default: 1 to 5, by the data."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same weights.")] = 0,
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="CPU threads. Default: all cores.")] = None,
    atoms: Atoms = ATOMS,
    active: Active = ACTIVE,
    side: Side = SIDE,
    overwrite: Overwrite = False,
) -> None:
    """Train classes from annotated images. After a stop, the same command goes on from its last checkpoint."""
    from sparselets.evaluation.dataset import TRAINING_SPLITS, read_dataset
    from sparselets.learn import training
    from sparselets.learn.learner import Recipe
    from sparselets.learn.rigid import RigidRecipe
    from sparselets.model.file import load_model

    check_output(output, overwrite, [data])
    recipe = Recipe(shapes=shapes, seed=seed, atoms=atoms, active=active, side=side)
    if kind == "rcfl":
        recipe = RigidRecipe(shapes=shapes or 1, seed=seed, resolutions=resolutions or RigidRecipe.resolutions)
    elif resolutions:
        raise InputError("--resolutions needs --kind rcfl")
    base = None if add_to is None else load_model(None if add_to == "default" else add_to)
    dataset = read_dataset(data, split or TRAINING_SPLITS, images)
    counts = dataset.counts
    typed = [name.strip() for each in classes or () for name in ([each] if each in counts else each.split(","))]
    names = training.choose_classes(dataset, list(filter(None, typed)), base)
    boxes = ", ".join(f"{name} {counts[name]:,}" for name in names)
    messages.print(f"{len(dataset.photos):,} images of {dataset.source}. Boxes: {boxes}")

    started, shown = time.monotonic(), ""

    def elapsed() -> timedelta:
        return timedelta(seconds=round(time.monotonic() - started))

    with progress_bar() as bar:
        task = bar.add_task("Preparing", total=None)

        def progress(title: str, done: int, total: int) -> None:
            nonlocal shown
            if (stage := title.partition(" (")[0]) != shown:
                messages.print(f"{elapsed()}  {stage}")
                shown = stage
            bar.update(task, description=title, completed=done, total=total)

        model = training.train(dataset, output, names, recipe, base, threads, progress)
    console.print(f"Wrote {output} with {', '.join(model.class_names)}, in {elapsed()}")
