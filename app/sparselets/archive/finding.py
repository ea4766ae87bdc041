"""Searching an index: rank every picture by its stored features, then score the best exactly."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparselets.archive.stages import NOTHING, Stages, adapt
from sparselets.archive.store import Entry, Index, Picture
from sparselets.archive.workers import Workers, batches
from sparselets.detector import Detector
from sparselets.errors import InputError
from sparselets.model.file import load_model
from sparselets.model.types import Model
from sparselets.pipeline.detections import Detections
from sparselets.video.reader import open_source

WORK = 400_000_000  # bytes of entries times classes, in a task of ranking: a few tenths of a second
PICTURES = 64  # at most, in a task of rescoring


class Lead(NamedTuple):
    """The picture of an image or shot that looks most like a class."""

    score: int
    name: str
    picture: Picture


@dataclass(frozen=True, eq=False)
class Hit:
    source: Path
    picture: Picture
    found: Detections  # the one most confident in the image or shot


def default_shortlist(top: int) -> int:
    return 3 * top + 40


def find(
    index: Index,
    model: Model,
    classes: Sequence[str] | None,
    top: int,
    workers: Workers,
    on_error: Callable[[str], object],
    shortlist: int | None = None,
    progress: Callable[[int], object] = lambda count: None,
) -> list[Hit]:
    """The `top` most confident hits. Of each class, `shortlist` pictures are read and scored exactly."""
    if not index.folder.is_dir():
        raise InputError(f"{index.folder} is gone. If it moved, run: sparselets index NEW_FOLDER -o {index.path}")
    chosen, shortlist = model.select(classes), max(shortlist or default_shortlist(top), top)
    ranking = partial(rank_entries, index, adapt(chosen, load_model(index.reference_path), index), shortlist)
    leads: list[list[Lead]] = [[] for _ in chosen.classes]
    tasks = batches(index.entry_paths(), WORK // len(leads), lambda path: max(path.stat().st_size, 100_000))
    for count, more, errors in workers.map(ranking, tasks):
        leads = [heapq.nlargest(shortlist, old + new) for old, new in zip(leads, more, strict=True)]
        for error in errors:
            on_error(error)
        progress(count)

    pictures = sorted({(lead.name, lead.picture) for own in leads for lead in own})
    size = min(PICTURES, len(pictures) // workers.count + 1)
    hits: list[Hit] = []
    for found, errors in workers.map(partial(rescore, index, chosen), batches(pictures, size)):
        hits += found
        for error in errors:
            on_error(error)
    best: dict[tuple[Path, int], Hit] = {}
    for hit in sorted(hits, key=lambda hit: (-hit.found.confidence[0], -hit.found.score[0], hit.source, hit.picture)):
        class_id = np.array([model.class_names.index(hit.found.class_name[0])], np.int32)
        best.setdefault((hit.source, hit.picture.shot), replace(hit, found=replace(hit.found, class_id=class_id)))
    return list(best.values())[:top]


def rank_entries(
    index: Index, model: Model, shortlist: int, paths: list[Path]
) -> tuple[int, list[list[Lead]], list[str]]:
    """How many entries there were, each class's best leads among them, and the errors."""
    stages, entries, errors = Stages(index, model), [], []
    for path in paths:
        try:
            entries.append((path, Entry.read(path)))
        except InputError as error:
            errors.append(str(error))
    leads: list[list[Lead]] = [[] for _ in model.classes]
    # Pictures of one size share a plan.
    for path, entry in sorted(entries, key=lambda pair: (pair[1].pictures[0].width, pair[1].pictures[0].height)):
        shots = defaultdict(list)
        try:
            with path.open("rb", buffering=0) as file:
                for picture in entry.pictures:
                    scores = stages.score(picture.width, picture.height, file.read(picture.length))
                    shots[picture.shot].append([Lead(score, entry.name, picture) for score in scores.tolist()])
        except (InputError, OSError) as error:
            errors.append(f"{path}, the entry of {entry.name}: {error}")
        for shot in shots.values():
            for own, candidates in zip(leads, zip(*shot, strict=True), strict=True):
                if (lead := max(candidates)).score > NOTHING:
                    (heapq.heappush if len(own) < shortlist else heapq.heappushpop)(own, lead)
    return len(paths), leads, errors


def rescore(index: Index, model: Model, pictures: list[tuple[str, Picture]]) -> tuple[list[Hit], list[str]]:
    """Run the detector on pictures, which are given in order, from their sources."""
    hits, errors = [], []
    with Detector(model, device="cpu", min_confidence=0, max_side=index.max_side, threads=1) as detector:
        for name, own in groupby(pictures, key=lambda pair: pair[0]):
            try:
                with open_source(index.folder / name) as source:
                    for _, picture in own:
                        frame = source.at(picture.time)
                        if len(found := detector(frame.image)):
                            seen = picture._replace(width=frame.size[0], height=frame.size[1])
                            hits.append(Hit(index.folder / name, seen, found[found.confidence.argmax()]))
            except (InputError, OSError) as error:
                errors.append(str(error))
    return hits, errors
