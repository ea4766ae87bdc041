"""Making an index, and bringing it up to date."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from sparselets.archive.stages import Stages
from sparselets.archive.store import STORES, Entry, Index, Picture, stamp
from sparselets.archive.workers import Workers
from sparselets.errors import InputError
from sparselets.model.file import load_model, save_model
from sparselets.model.types import Model
from sparselets.output import staged
from sparselets.video.decode import VideoReader
from sparselets.video.files import is_image, media_files
from sparselets.video.images import read_image
from sparselets.video.shots import colours, is_cut
from sparselets.video.source import Frame

IMAGES = 32  # in a task; a video is a task of its own
CLOSEST = 0.4  # seconds between keyframes, for codecs that make every frame one


@dataclass
class Tally:
    """Files, by what became of them."""

    indexed: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: int = 0  # unreadable, or readable only in part


def prepare_index(folder: Path, path: Path, model: str | os.PathLike[str] | None = None, **choices: Any) -> Index:
    """A new index, or the one at `path`. `choices` are fields of `Index`, which an index keeps for life."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    if next(media_files(folder, ordered=False, on_error=lambda _: None), None) is None:
        raise InputError(f"{folder} holds no images or videos")
    folder = folder.resolve()
    if (path / "index.json").exists():
        index = Index.open(path)
        for name, value in choices.items():
            if value != getattr(index, name):
                raise InputError(f"{path} was made with {name} {getattr(index, name)}. For {value}, make a new index")
        if index.folder.exists() and not index.folder.samefile(folder):
            raise InputError(f"{path} is the index of {index.folder}. For {folder}, make a new index")
        index = replace(index, folder=folder)  # the archive may have moved
    elif path.exists() and (path.is_file() or any(not each.name.startswith(".") for each in path.iterdir())):
        raise InputError(f"{path} exists, and is not an index. Choose another name")
    else:
        index = Index(path.absolute(), folder, **choices)
        if index.store not in STORES:
            raise InputError(f"store must be one of {', '.join(STORES)}, not {index.store!r}")
        if not CLOSEST <= index.interval < math.inf:
            raise InputError(f"interval must be at least {CLOSEST} seconds, not {index.interval}")
    if index.reference_path.exists() or any(index.entry_paths()):
        index.save()
        return index
    whole = load_model(model)
    reference = replace(whole, classes=whole.classes[:1])
    Stages(index, reference)  # refuses wrong settings, and a model that lacks what the store needs
    index.save()
    save_model(reference, index.reference_path)
    return index


def update_index(
    index: Index,
    workers: Workers,
    on_error: Callable[[str], object],
    progress: Callable[[Tally], object] = lambda tally: None,
) -> Tally:
    """Index new and changed files, and drop the entries of those that are gone."""
    tally = Tally()

    def report(error: object) -> None:
        tally.failed += 1
        on_error(str(error))

    def tasks() -> Iterator[list[str]]:
        images: list[str] = []
        for source in media_files(index.folder, ordered=False, on_error=report):
            name = source.relative_to(index.folder).as_posix()
            with suppress(InputError, OSError):
                if Entry.read(index.entry_path(name)).stamp == stamp(source):
                    tally.unchanged += 1
                    continue
            if not is_image(source):
                yield [name]
                continue
            images.append(name)
            if len(images) == IMAGES:
                yield images
                images = []
        if images:
            yield images

    for leftover in index.path.glob("entries/??/.*.partial.bin"):
        leftover.unlink(missing_ok=True)
    for indexed, errors in workers.map(partial(index_files, index, load_model(index.reference_path)), tasks()):
        tally.indexed += indexed
        for error in errors:
            report(error)
        progress(tally)
    for path in index.entry_paths():
        try:
            (index.folder / Entry.read(path).name).stat()
        except (InputError, FileNotFoundError, NotADirectoryError):
            path.unlink()
            tally.removed += 1
        except PermissionError:
            continue  # out of reach is not gone
    return tally


def index_files(index: Index, reference: Model, names: list[str]) -> tuple[int, list[str]]:
    """Write the entries of some files. Returns how many were written, and what was wrong with any."""
    stages, written, errors = Stages(index, reference), 0, list[str]()
    for name in names:
        source, path = index.folder / name, index.entry_path(name)
        path.unlink(missing_ok=True)
        try:
            entry = Entry(name, stamp(source), [])
        except OSError as error:
            errors.append(f"{source}: {error.strerror}")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(_Unreadable), staged(path) as temporary, temporary.open("wb") as file:
            for frame, shot, arrays in _described(source, index.interval, stages, errors.append):
                start = file.tell()
                file.writelines(array.tobytes() for array in arrays)
                entry.pictures.append(Picture(frame.index, frame.time, shot, *frame.size, start, file.tell() - start))
            if not entry.pictures:
                raise _Unreadable
            entry.write(file)
            written += 1
    return written, errors


class _Unreadable(Exception):
    """Leaves a file without an entry, so that the next update tries it again."""


def _described(
    source: Path, interval: float, stages: Stages, on_error: Callable[[str], object]
) -> Iterator[tuple[Frame, int, list[Any]]]:
    """Each picture, the number of its shot, and its features. Only errors of reading are caught here."""
    shot, before = 0, None
    try:
        for frame in [Frame(read_image(source))] if is_image(source) else _keyframes(source, interval):
            seen = colours(frame.image)
            shot, before = shot + (before is not None and is_cut(before, seen)), seen
            yield frame, shot, stages.describe(frame.image)
    except (InputError, OSError) as error:
        on_error(str(error) if str(source) in str(error) else f"{source}: {error}")


def _keyframes(source: Path, interval: float) -> Iterator[Frame]:
    """The encoder's keyframes, which it puts at cuts, and enough others that no gap exceeds `interval`."""
    with VideoReader(source) as reader:
        times, last = [0.0, *(time for time in reader.keyframe_times(CLOSEST) if time >= CLOSEST)], -1
        for first, following in pairwise([*times, reader.duration or times[-1]]):
            steps = max(1, math.ceil((following - first) / interval))
            for step in range(steps):
                due = first + (following - first) * step / steps
                frame = next((each for each in reader if each.time >= due), None) if step else reader.at(first)
                if frame and frame.index > last:
                    last = frame.index
                    yield frame
        reader.seek(math.inf)
        for _ in reader:  # a file that is cut short says so at its end
            pass
