"""The one drawing routine, for the window and for exported video."""

from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import ImageFont

from sparselets.pipeline.detections import Detections
from sparselets.video.source import Image

Colour = tuple[int, int, int]  # blue, green, red

INK: Colour = (16, 16, 16)
WEIGHT = 500
LONGEST_NAME = 40
# For scripts that OpenCV's own font lacks, on Linux, macOS and Windows.
SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc"),
    *("Arial Unicode.ttf", "segoeui.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf"),
)


@cache
def class_colour(class_id: int) -> Colour:
    """Light enough to carry dark text. Golden-ratio steps keep the hues of any few classes apart."""
    hue = (class_id * 0.618034 + 0.7) % 1
    shade = np.array([[[180 * hue, (175, 120)[class_id % 2], 255]]], np.uint8)
    blue, green, red = cv2.cvtColor(shade, cv2.COLOR_HSV2BGR)[0, 0].astype(int).tolist()
    return blue, green, red


def draw(
    image: Image, found: Detections, *, scale: float = 1.0, parts: bool = False, text_size: int | None = None
) -> Image:
    """Draw labelled boxes into `image`, and return it.

    `scale` takes the boxes to the image's pixels. `text_size`, in pixels, follows the image unless given.
    """
    height, width = image.shape[:2]
    size = text_size or max(11, round((height * width) ** 0.5 / 36))
    line = max(1, round(size / 8))
    boxes = (found.xyxy * scale).round().astype(int).tolist()
    colours = [class_colour(class_id) for class_id in found.class_id.tolist()]
    for row in reversed(range(len(found))):
        if parts:
            for part in (found.parts[row][np.isfinite(found.parts[row]).all(1)] * scale).round().astype(int):
                _outline(image, part.tolist(), colours[row], max(1, line // 2))
        _outline(image, boxes[row], colours[row], line)

    taken: list[tuple[int, int, int, int]] = []
    for row, (left, top, _, _) in enumerate(boxes):
        number = "" if found.tracker_id is None else f" #{found.tracker_id[row]}"
        name = str(found.class_name[row])[:LONGEST_NAME]
        tag = label(f"{name}{number}  {found.confidence[row]:.0%}", size, colours[row])[:height, :width]
        rows, columns = tag.shape[:2]
        x, y = min(max(left - line, 0), width - columns), max(top - rows, 0)
        for x1, y1, x2, y2 in sorted(taken, key=lambda box: box[1]):  # step below better detections' labels
            if x < x2 and x1 < x + columns and y < y2 and y1 < y + rows:
                y = y2
        y = min(y, height - rows)
        image[y : y + rows, x : x + columns] = tag
        taken.append((x, y, x + columns, y + rows))
    return image


def _outline(image: Image, box: list[int], colour: Colour, line: int) -> None:
    """A light line with dark edges, of which one shows on any background."""
    left, top, right, bottom = box
    for ink, thickness in ((INK, line + 2), (colour, line)):
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), ink, thickness)


@lru_cache(maxsize=256)
def label(text: str, size: int, colour: Colour) -> Image:
    """One line of dark text on a tag of this colour. The array is shared: copy from it."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    font, margin = _font("".join(letter for letter in text if not letter.isascii())), max(2, size // 3)
    width = cv2.getTextSize((0, 0), text, (0, 0), font, size, WEIGHT)[2]
    tag = np.full((round(size * 1.45), width + 2 * margin, 3), colour, np.uint8)
    cv2.putText(tag, text, (margin, round(size * 1.08)), INK, font, size, WEIGHT)
    cv2.rectangle(tag, (0, 0), (tag.shape[1] - 1, tag.shape[0] - 1), INK)
    return tag


@cache
def _font(letters: str) -> cv2.FontFace:
    """The first font that has all these letters. OpenCV draws a missing one as a question mark."""

    def has_letters(font: cv2.FontFace) -> bool:
        def glyph(letter: str) -> bytes:
            canvas = np.zeros((32, 32, 3), np.uint8)
            cv2.putText(canvas, letter, (4, 24), (255, 255, 255), font, 20, WEIGHT)
            return canvas.tobytes()

        return all(glyph(letter) != glyph("?") for letter in letters)

    if not has_letters(built_in := cv2.FontFace("sans")):
        for name in SYSTEM_FONTS:
            try:
                font = cv2.FontFace(str(ImageFont.truetype(name).path))  # Pillow knows the font folders
            except OSError:
                continue
            if has_letters(font):
                return font
    return built_in
