"""An index on disk: its description, and one entry file for each source. docs/archive.md has the layout.

There is no catalogue to keep in step. An entry appears whole or not at all, so any number of machines can
write to one index, and a kill loses only the files in hand.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from sparselets.errors import InputError
from sparselets.output import staged

VERSION = 1
STORES = ("proposals", "sparselets")
_LENGTH = struct.Struct("<Q")


class Picture(NamedTuple):
    """An image, or a keyframe. Its features are the `length` bytes at `start` of the entry file."""

    frame: int
    time: float
    shot: int
    width: int
    height: int
    start: int
    length: int


@dataclass(frozen=True)
class Entry:
    name: str  # of the source, from the archive's folder, with forward slashes
    stamp: list[int]  # the source's size, and its time of change in nanoseconds
    pictures: list[Picture]

    def write(self, file: BinaryIO) -> None:
        """After the features, so that a long video is never held in memory."""
        text = json.dumps(vars(self)).encode()
        file.write(text + _LENGTH.pack(len(text)))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                end = file.seek(-_LENGTH.size, os.SEEK_END)
                start = file.seek(end - _LENGTH.unpack(file.read())[0])
                values = json.loads(file.read(end - start))
            entry = cls(values["name"], values["stamp"], [Picture(*each) for each in values["pictures"]])
            if sum(picture.length for picture in entry.pictures) != start:
                raise ValueError
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged. Run 'sparselets index' again to mend it") from None
        return entry


def stamp(source: Path) -> list[int]:
    status = source.stat()
    return [status.st_size, status.st_mtime_ns]


@dataclass(frozen=True)
class Index:
    """Paths are absolute, so that they mean the same to the workers of a cluster."""

    path: Path
    folder: Path
    store: str = STORES[0]
    max_side: int | None = 640
    levels_per_octave: int = 3
    interval: float = 2.0  # the most seconds between two keyframes

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / "index.json").is_file():
            raise InputError(f"{path} is not an index. Make one with: sparselets index FOLDER -o {path}")
        try:
            values = json.loads((path / "index.json").read_bytes())
            if (version := values.pop("version")) == VERSION:
                return cls(path.absolute(), Path(values.pop("folder")), **values)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{path / 'index.json'} is damaged") from None
        raise InputError(f"{path} has index format {version}; this release reads {VERSION}")

    def save(self) -> None:
        values = {"version": VERSION, **asdict(self), "folder": str(self.folder)}
        del values["path"]
        self.path.mkdir(parents=True, exist_ok=True)
        with staged(self.path / "index.json") as temporary:
            temporary.write_text(json.dumps(values, indent=2), encoding="utf-8")

    @property
    def reference_path(self) -> Path:
        """The model whose projections or dictionary made the features."""
        return self.path / "reference.npz"

    def entry_path(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
        return self.path / "entries" / digest[:2] / f"{digest}.bin"

    def entry_paths(self) -> Iterator[Path]:
        return self.path.glob("entries/??/[0-9a-f]*.bin")
