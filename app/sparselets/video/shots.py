"""Telling one shot of a video from the next."""

import cv2
from numpy.typing import NDArray

from sparselets.video.source import Image

CUT = 0.24  # Hellinger distance between two frames' colours above which they are of different shots


def colours(image: Image) -> NDArray:
    """A histogram, which motion changes far less than a cut does."""
    sample = cv2.resize(image, (48, 36), interpolation=cv2.INTER_NEAREST)
    return cv2.calcHist([sample], [0, 1, 2], None, [6, 6, 6], [0, 256] * 3)


def is_cut(before: NDArray, after: NDArray) -> bool:
    return cv2.compareHist(before, after, cv2.HISTCMP_HELLINGER) > CUT
