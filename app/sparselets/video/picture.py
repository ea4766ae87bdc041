"""From a decoded frame to what a player shows: upright, square pixels, 8-bit BGR, standard dynamic range."""

from fractions import Fraction
from functools import cache
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from sparselets.video.source import Image, Size, check_size, shrunk

HDR_WHITE = 203  # cd/m² of paper white (ITU-R BT.2408)
KNEE = 0.5  # of white; brighter light is compressed so that highlights keep their detail
BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


class Converter:
    """Keeps its scaler between frames, which shrinks and converts in one pass."""

    def __init__(self, name: str, pixel_aspect: Fraction | None) -> None:
        self._name, self._aspect = name, float(pixel_aspect or 1)
        self._scaler = VideoReformatter()
        self._matrix: NDArray[np.int32] | None = None

    def __call__(self, frame: av.VideoFrame, max_side: int | None) -> tuple[Image, Size]:
        """The picture, and its size before shrinking."""
        full = round(frame.width * max(self._aspect, 1)), round(frame.height / min(self._aspect, 1))
        check_size(self._name, full)
        width, height = shrunk(full, max_side)
        hdr = frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
        layout = "bgr48le" if hdr else "bgr24"
        image: NDArray = self._scaler.reformat(
            frame, width, height, layout, interpolation="AREA", threads=1
        ).to_ndarray()
        if hdr:
            image = _tone_map(image, frame.color_trc, frame.color_primaries == ColorPrimaries.BT2020)

        # Stored (x, y) is shown at (a·x + c·y, b·x + d·y). `frame.rotation` cannot tell reflections.
        if self._matrix is None:
            stored = frame.side_data.get("DISPLAYMATRIX")
            self._matrix = np.frombuffer(bytes(stored), np.int32) if stored else np.eye(3, dtype=np.int32).ravel()
        a, b, _, c, d = self._matrix[:5].tolist()
        if abs(b) > abs(a):
            image, full, a, d = cv2.transpose(image), (full[1], full[0]), c, b
        if a < 0 or d < 0:
            image = cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0))
        return cast(Image, np.ascontiguousarray(image)), full


def _tone_map(signal: NDArray, transfer: int, wide_gamut: bool) -> NDArray:
    to_light, to_display = _curves(transfer)
    light = cv2.LUT(signal, to_light)
    if wide_gamut:
        light = cv2.transform(light, np.ascontiguousarray(BT2020_TO_BT709[::-1, ::-1]))
    return cv2.LUT(light, to_display)


@cache
def _curves(transfer: int) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """Tables from a 16-bit HDR signal (ITU-R BT.2100) to compressed linear light, and on to gamma 2.2."""
    signal = np.linspace(0, 1, 65536)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 10000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2
    light = nits / HDR_WHITE
    excess = np.maximum(light - KNEE, 0)
    light = np.minimum(light, KNEE) + excess / (1 + excess / (1 - KNEE))
    return (light * 65535).round().astype(np.uint16), (signal ** (1 / 2.2) * 255).round().astype(np.uint8)
