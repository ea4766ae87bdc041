"""The picture as the window shows it, and saving it: snapshots and recordings."""

import queue
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_pictures_path, user_videos_path

from sparselets.output import unused_name
from sparselets.pipeline.detections import Detections
from sparselets.video.draw import draw
from sparselets.video.images import write_image
from sparselets.video.play.player import Result
from sparselets.video.play.preferences import LABEL_SIZES, Preferences
from sparselets.video.play.threads import explain
from sparselets.video.source import Image, Size
from sparselets.video.writer import VideoWriter

WAITING = 8  # frames that may wait for the encoder


def annotated(result: Result, preferences: Preferences, size: Size | None = None, density: float = 1.0) -> Image:
    """A new image of `size` pixels, of which `density` make one point. Mirroring leaves labels readable."""
    original, found = result.captured.frame.image, result.found
    width, height = size or (original.shape[1], original.shape[0])
    scale = width / original.shape[1]
    image = original
    while image.shape[1] >= 2 * width and min(image.shape[:2]) >= 2:  # halving is quick, and does not alias
        image = cast(Image, cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    image = cast(Image, cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))
    if preferences.mirror:
        cv2.flip(image, 1, dst=image)
        found = _mirrored(found, original.shape[1])
    text_size = LABEL_SIZES[preferences.labels] * max(max(width, height) / 960, 0.85 * density)
    return draw(image, found, scale=scale, parts=preferences.parts, text_size=round(text_size))


def _mirrored(found: Detections, width: int) -> Detections:
    def mirror(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        result = boxes.copy()
        result[..., [0, 2]] = width - boxes[..., [2, 0]]
        return result

    return replace(found, xyxy=mirror(found.xyxy), parts=mirror(found.parts))


def _new_path(chosen: str | None, usual: Path, suffix: str) -> Path:
    folder = Path(chosen).expanduser() if chosen else usual
    folder.mkdir(parents=True, exist_ok=True)
    return unused_name(folder / f"sparselets-{datetime.now():%Y%m%d-%H%M%S}{suffix}")


def save_snapshot(result: Result, preferences: Preferences) -> Path:
    path = _new_path(preferences.folder, user_pictures_path(), ".png")
    write_image(path, annotated(result, preferences))
    return path


class Recorder:
    """Encodes what is shown, at the times when it was shown. A slow encoder skips frames, and says so."""

    def __init__(self, preferences: Preferences, on_end: Callable[[str, bool], None]) -> None:
        self._folder, self._on_end = preferences.folder, on_end
        self._waiting: queue.SimpleQueue[tuple[Result, Preferences, float] | None] = queue.SimpleQueue()
        self._skipped = 0
        self.active = True
        self.thread = threading.Thread(target=self._run, name="recorder")
        self.thread.start()

    def add(self, result: Result, preferences: Preferences, moment: float) -> None:
        if self._waiting.qsize() >= WAITING:
            self._skipped += 1
        elif self.active:
            self._waiting.put((result, preferences, moment))

    def stop(self) -> None:
        self.active = False
        self._waiting.put(None)

    def _run(self) -> None:
        try:
            path = _new_path(self._folder, user_videos_path(), ".mp4")
            with VideoWriter(path) as writer:
                for result, preferences, moment in iter(self._waiting.get, None):
                    writer.write(annotated(result, preferences), moment)
            skipped = f" ({self._skipped} frames were skipped)" if self._skipped else ""
            ending = f"Saved {path}{skipped}" if path.exists() else "Nothing was recorded", False
        except Exception as error:
            ending = f"The recording failed, and no file is left. {explain(error)}", True
        self.active = False
        self._on_end(*ending)
