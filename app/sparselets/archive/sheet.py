"""Hits as a contact sheet."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from sparselets.archive.finding import Hit
from sparselets.video.draw import draw, label
from sparselets.video.files import is_image
from sparselets.video.reader import open_source
from sparselets.video.source import Image

WIDTH, HEIGHT, CAPTION, GAP = 320, 240, 24, 6
MOST = 400  # hits on a sheet
PAPER = (235, 235, 235)


def place(hit: Hit) -> str:
    """Nothing for an image, and the time for a video."""
    minutes, seconds = divmod(round(hit.picture.time, 1), 60)
    return "" if is_image(hit.source) else f" at {minutes:.0f}:{seconds:04.1f}"


def contact_sheet(hits: Sequence[Hit]) -> Image:
    """The first `MOST` hits, row by row, each with its box, rank, file and time."""
    hits = hits[:MOST]
    columns = min(len(hits), max(5, math.ceil(math.sqrt(len(hits)))))
    across, down = WIDTH + GAP, HEIGHT + CAPTION + GAP
    sheet = np.full((-(-len(hits) // columns) * down + GAP, columns * across + GAP, 3), 32, np.uint8)
    for number, hit in enumerate(hits):
        with open_source(hit.source) as source:
            image = source.at(hit.picture.time).image
        scale = min(WIDTH / image.shape[1], HEIGHT / image.shape[0])
        rows, width = (max(1, round(side * scale)) for side in image.shape[:2])
        tile = np.asarray(cv2.resize(image, (width, rows), interpolation=cv2.INTER_AREA), np.uint8)
        top, left = GAP + number // columns * down + HEIGHT, GAP + number % columns * across
        sheet[top - rows : top, left : left + width] = draw(tile, hit.found, scale=scale, text_size=13)
        name = hit.source.name if len(hit.source.name) <= 26 else f"…{hit.source.name[-25:]}"
        caption = label(f"{number + 1}. {name}{place(hit)}", 14, PAPER)[:CAPTION, :WIDTH]
        sheet[top + 2 : top + 2 + len(caption), left : left + caption.shape[1]] = caption
    return sheet
