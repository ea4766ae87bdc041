"""From annotated photos to a finished model."""

import hashlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sparselets.cpu.pool import usable_cores
from sparselets.detector import Detector
from sparselets.errors import InputError
from sparselets.evaluation.dataset import Dataset
from sparselets.evaluation.metrics import areas, score_class
from sparselets.evaluation.run import without_parts
from sparselets.learn.box_prediction import with_box_predictors
from sparselets.learn.calibration import with_confidence
from sparselets.learn.checkpoint import Checkpoint
from sparselets.learn.initial import ROOT_AREA
from sparselets.learn.learner import Learner, Recipe
from sparselets.learn.photos import TrainingPhotos
from sparselets.learn.prepare import prepare, spread
from sparselets.learn.rigid import RigidLearner, RigidRecipe
from sparselets.learn.rigid_cascade import with_thresholds
from sparselets.learn.rigid_trainer import STEPS, RigidTrainer
from sparselets.learn.schedule import run_step, schedule
from sparselets.learn.trainer import OBJECT_OVERLAP, Progress, Trainer
from sparselets.model.file import load_model, save_model
from sparselets.model.types import Model

MIN_BOXES = 10
BATCH = 20  # classes that are trained together, and hold their examples in memory together
CHECKPOINT_SECONDS = 30  # at least, between two
_FOLDS = 20  # with few, a fold takes so many hard negatives from the cache that the rest gives worse weights


def choose_classes(dataset: Dataset, classes: Sequence[str] | None, base: Model | None) -> list[str]:
    """The named classes, or else all that `base` lacks."""
    counts, known = dataset.counts, base.class_names if base else ()
    names = list(dict.fromkeys(classes)) if classes else [name for name in counts if name not in known]
    for name in names:
        if name not in counts:
            raise InputError(f"{dataset.source} has no class {name!r}. It has: {', '.join(counts) or 'none'}")
        if name in known:
            raise InputError(f"The model already has a class {name!r}. Give the new one another name")
    if not names:
        raise InputError(f"{dataset.source} has no {'class that the model lacks' if counts else 'boxes'}")
    return names


def check_examples(photos: TrainingPhotos, names: Sequence[str]) -> None:
    problems = []
    for name in names:
        sizes = np.concatenate([areas(photo.boxes_of(name)) for photo in photos])
        if (usable := np.count_nonzero(sizes >= OBJECT_OVERLAP * ROOT_AREA[0])) < MIN_BOXES:
            small = f", and {len(sizes) - usable} that are too small" if usable < len(sizes) else ""
            problems.append(f"{name} has {usable}{small}")
    if problems:
        raise InputError(
            f"A class needs at least {MIN_BOXES} boxes: {'; '.join(problems)}. "
            "Label more, or name the other classes with --classes"
        )


def _digest(dataset: Dataset, names: Sequence[str], recipe: Recipe, base: Model | None) -> str:
    digest = hashlib.sha256(ascii((names, recipe, base and base.class_names)).encode())
    for component in base.components if base else ():
        digest.update(component.root.tobytes())
    for photo in dataset.photos:
        digest.update(ascii((photo.path.name, photo.path.stat().st_size, photo.names.tolist())).encode())
        digest.update(photo.boxes.tobytes() + photo.difficult.tobytes())
    return digest.hexdigest()


def train(
    dataset: Dataset,
    output: str | os.PathLike[str],
    classes: Sequence[str] | None = None,
    recipe: Recipe | None = None,
    base: Model | None = None,
    threads: int | None = None,
    progress: Progress = lambda title, done, total: None,
) -> Model:
    """Trains the classes, and writes them to `output` after those of `base`, which stay as they are.

    Until then the folder OUTPUT.checkpoint holds the state, and the same call goes on from it.
    """
    recipe, names = recipe or Recipe(), choose_classes(dataset, classes, base)
    if base:
        if base.resolutions != getattr(recipe, "resolutions", 0):
            kind = f"--kind rcfl --resolutions {base.resolutions}" if base.resolutions else "--kind star"
            raise InputError(f"A model's classes are all of one kind. To add to this one, train with {kind}")
        recipe = replace(recipe, parts=len(base.components[0].parts))
    photos = TrainingPhotos(dataset, names)
    check_examples(photos, names)
    checkpoint = Checkpoint(Path(f"{os.fspath(output)}.checkpoint"), _digest(dataset, names, recipe, base))
    batches, model = [names[start : start + BATCH] for start in range(0, len(names), BATCH)], base
    pool = ThreadPoolExecutor(threads or usable_cores(), "sparselets-train")
    try:
        for batch, members in enumerate(batches):
            finished = checkpoint.path(f"batch-{batch}.npz")
            if checkpoint.stage is None or not finished.is_file():
                prefix = f"Classes {batch * BATCH + 1}–{batch * BATCH + len(members)}: " if len(batches) > 1 else ""
                learners = [
                    RigidLearner(name, photos, recipe)
                    if isinstance(recipe, RigidRecipe)
                    else Learner(name, photos, recipe)
                    for name in members
                ]
                passes = RigidTrainer if isinstance(recipe, RigidRecipe) else Trainer
                trainer = passes(learners, photos, pool, progress, bool(base and base.extra_octave))
                with threadpool_limits(1):  # the classes already keep every core busy
                    _learn_weights(trainer, recipe, checkpoint, batch, prefix)
                save_model(_finish(trainer, recipe, model, threads, prefix), finished)
            model = load_model(finished)
    finally:
        pool.shutdown(cancel_futures=True)
    assert model is not None
    save_model(model, output)
    checkpoint.remove()
    return model


def _learn_weights(trainer: Trainer, recipe: Recipe, checkpoint: Checkpoint, batch: int, prefix: str) -> None:
    steps, saved = STEPS if isinstance(recipe, RigidRecipe) else schedule(len(trainer.photos)), time.monotonic()
    offset = batch * len(steps)
    first = 0 if checkpoint.stage is None else max(checkpoint.stage + 1 - offset, 0)
    if first:
        for number, learner in enumerate(trainer.learners):
            learner.restore(checkpoint.load(number))
        trainer.refresh()
    else:
        trainer.title = f"{prefix}Reading"
        trainer.read()
    for number, step in list(enumerate(steps))[first:]:
        trainer.title = f"{prefix}Step {number + 1} of {len(steps)}, {step.title}"
        run_step(trainer, step, number, recipe)
        if time.monotonic() - saved >= CHECKPOINT_SECONDS or step is steps[-1]:
            checkpoint.save(offset + number, (learner.state() for learner in trainer.learners))
            saved = time.monotonic()


def _finish(trainer: Trainer, recipe: Recipe, base: Model | None, threads: int | None, prefix: str) -> Model:
    if isinstance(recipe, RigidRecipe):
        trainer.progress(f"{prefix}Learning cascade thresholds", 0, 0)
        model = with_thresholds(trainer.bank.model, trainer.photos, trainer.photos.pixels)
    else:
        trainer.over_learners(Learner.finish)
        trainer.refresh()
        trainer.title = f"{prefix}Box prediction"
        images = map(trainer.photos.pixels, spread(range(len(trainer.photos))))
        sparselets = recipe.atoms, recipe.active, recipe.side
        model = with_box_predictors(trainer)
        model = prepare(model, images, base, *sparselets, report=lambda title: trainer.progress(prefix + title, 0, 0))
    model = _cross_calibrate(trainer, model, threads, f"{prefix}Confidence")
    return replace(model, classes=base.classes + model.classes) if base else model


def _cross_calibrate(trainer: Trainer, model: Model, threads: int | None, title: str) -> Model:
    """A model overrates itself on its own photos. So each photo is scored by weights that were solved without it."""
    photos, held_out, detections = trainer.photos, [], []
    for learner in trainer.learners:
        learner.start_step(0)
    folds = np.arange(len(photos)) * _FOLDS // len(photos)  # in runs: neighbours may be near copies
    for fold in np.unique(folds):
        chosen = folds == fold
        classes = trainer.over_learners(partial(Learner.without, photos=chosen))
        components = [
            replace(kept, root=new.root, parts=new.parts, deformation=new.deformation, bias=new.bias, rigid=new.rigid)
            for kept, new in zip(model.components, Model(tuple(classes)).components, strict=True)
        ]
        blind = model.with_components(components)
        with Detector(model=blind, device="cpu", min_confidence=0, max_side=None, threads=threads) as detector:
            for index in photos.by_size(np.flatnonzero(chosen)):
                held_out.append(photos[index])
                detections.append(without_parts(detector(photos.pixels(index))))
                trainer.progress(title, len(held_out), len(photos))
    return with_confidence(model, {name: score_class(name, held_out, detections) for name in model.class_names})
