"""Naming and listing sources."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

SAMPLE = "sample:"  # stands for the built-in sample wherever a source is named
IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .heic .jfif .jp2 .jpe .jpeg .jpg .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .gif .h264 .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv".split()  # noqa: SIM905
)


def is_url(source: str | os.PathLike[str]) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", source) is not None


def is_image(source: str | os.PathLike[str]) -> bool:
    return not is_url(source) and Path(source).suffix.lower() in IMAGE_SUFFIXES


def display_name(source: str | os.PathLike[str]) -> str:
    """A name for messages and result files. A URL loses its user, password and query, which hold secrets."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", str(source)) if is_url(source) else os.fspath(source)


def media_files(
    folder: Path, ordered: bool = True, on_error: Callable[[OSError], object] | None = None
) -> Iterator[Path]:
    """The images and videos in a folder and below it, without hidden ones.

    Ordered, 2.jpg comes before 10.jpg; unordered, no listing is held in memory. `on_error` takes the errors
    of folders that cannot be listed.
    """

    def natural(entry: os.DirEntry[str]) -> list[str]:
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name.casefold()), entry.name]

    try:
        with os.scandir(folder) as entries:
            visible = (entry for entry in entries if not entry.name.startswith("."))
            for entry in sorted(visible, key=natural) if ordered else visible:
                path = folder / entry.name
                if entry.is_dir(follow_symlinks=False):
                    yield from media_files(path, ordered, on_error)
                elif path.suffix.lower() in IMAGE_SUFFIXES or path.suffix.lower() in VIDEO_SUFFIXES:
                    yield path
    except OSError as error:
        if on_error is None:
            raise
        on_error(error)
