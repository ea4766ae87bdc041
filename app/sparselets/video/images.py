"""Photos, as a viewer shows them."""

import os
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import cast

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from sparselets.errors import InputError
from sparselets.output import staged
from sparselets.video.files import is_image
from sparselets.video.source import CountedSource, Frame, Image, check_size, shrunk


def read_image(path: str | os.PathLike[str]) -> Image:
    """Upright 8-bit BGR, with white behind anything transparent."""
    with Path(path).open("rb") as file:
        try:
            picture: PIL.Image.Image = PIL.Image.open(file)
            check_size(str(path), picture.size)
            PIL.ImageOps.exif_transpose(picture, in_place=True)
            return _to_bgr(picture)
        except InputError:
            raise
        except PIL.UnidentifiedImageError:
            raise InputError(f"{path} is not an image in a format that can be read") from None
        except PIL.Image.DecompressionBombError:
            raise InputError(f"{path} is far over the limit on a frame's size") from None
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            raise InputError(f"{path} is damaged: {error}") from None


def check_image_name(path: Path) -> None:
    if not is_image(path) or path.suffix.lower() not in PIL.Image.registered_extensions():
        raise InputError(f"Cannot write {path}: name an image such as {path.stem}.jpg or {path.stem}.png")


def write_image(path: Path, image: Image) -> None:
    check_image_name(path)
    with staged(path) as temporary:
        PIL.Image.fromarray(image[..., ::-1]).save(temporary, quality=92)


def _to_bgr(picture: PIL.Image.Image) -> Image:
    if picture.mode.startswith(("I", "F")):  # deep grey, which Pillow would clip instead of scaling
        white = 1.0 if picture.mode == "F" else 65535.0
        picture = PIL.Image.fromarray((np.asarray(picture) / white * 255).clip(0, 255).round().astype(np.uint8))
    if picture.has_transparency_data:
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    return cast(Image, cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR))


class ImageReader(CountedSource):
    """Photos as a slide show, one a second. After an unreadable one, `read` goes on with the next."""

    def __init__(self, name: str, paths: Sequence[Path], max_side: int | None = None) -> None:
        super().__init__(name, len(paths), 1.0, max_side)
        self.paths = paths

    def frame(self, index: int) -> Frame:
        began = perf_counter()
        image = read_image(self.paths[index])
        size = image.shape[1], image.shape[0]
        if (small := shrunk(size, self.max_side)) != size:
            image = cast(Image, cv2.resize(image, small, interpolation=cv2.INTER_AREA))
        spent = 1000 * (perf_counter() - began)
        return Frame(image, index, index / self.rate, str(self.paths[index]), size, decode_ms=spent)
