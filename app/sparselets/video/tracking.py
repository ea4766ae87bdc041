"""Steady boxes: one an object, with an id, smoothed over frames and held through a short miss."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from sparselets.pipeline.detections import Detections
from sparselets.video.shots import colours, is_cut
from sparselets.video.source import Frame, Image

if TYPE_CHECKING:
    from sparselets.detector import Detector

KEEP = 0.25  # a track lives on detections down to this share of the confidence that starts one
MATCH = 0.25  # overlap with a track's predicted box that continues it
SAME_PLACE = 0.6  # overlap at which boxes of two classes are one object
INSIDE = 0.6  # share of a box within another of its class at which they are one object
TOUCH, PROBATION = 0.15, 0.3  # a new box with this share in an older one of its class waits so many seconds
HOLD = 0.35  # seconds that an established track is shown without a detection
ALIKE = 0.9  # it is held for longer while its place correlates this well with its last confident detection
REMEMBER = 1.0  # seconds that its id waits for it
POSITION, SIZE, SPEED, BELIEF = 0.08, 0.25, 0.35, 0.2  # time constants of the smoothing, in seconds

Box = list[float]  # x1, y1, x2, y2


@dataclass(eq=False)
class _Track:
    number: int
    class_id: int
    class_name: str
    box: Box
    score: float
    confidence: float
    parts: NDArray[np.float32]
    born: float
    seen: float
    hidden: float  # when it was last not shown
    proven: bool = False
    speed: tuple[float, float] = (0.0, 0.0)  # pixels a second
    look: tuple[tuple[slice, slice], NDArray] | None = None  # where it was last confident, and the pixels there

    def standing(self, time: float) -> float:
        """Which of two on one object is shown: confidence counts, as do being on show and being the whole."""
        area = max((self.box[2] - self.box[0]) * (self.box[3] - self.box[1]), 1)
        return self.confidence + min(time - self.hidden, 0.3) + 0.15 * math.log2(area)

    def remember(self, image: Image) -> None:
        x1, y1, x2, y2 = (max(0, round(edge)) for edge in self.box)
        place = slice(y1, y2, 1 + (y2 - y1) // 48), slice(x1, x2, 1 + (x2 - x1) // 48)
        self.look = (place, image[place][..., 1].copy()) if image[place].size else None

    def stands_still(self, image: Image) -> bool:
        if self.look is None:
            return False
        place, before = self.look
        then, now = (cv2.resize(each, (8, 8), interpolation=cv2.INTER_AREA) for each in (before, image[place][..., 1]))
        return bool(then.std() > 4 and cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED)[0, 0] > ALIKE)

    def advance(self, elapsed: float) -> None:
        x, y = self.speed[0] * elapsed, self.speed[1] * elapsed
        self.box = [self.box[0] + x, self.box[1] + y, self.box[2] + x, self.box[3] + y]

    def correct(self, box: Box, confidence: float, time: float) -> None:
        """An alpha-beta filter: size changes slowly, while position follows motion without lagging."""
        elapsed = time - self.seen
        position, size, speed, belief = (-math.expm1(-elapsed / each) for each in (POSITION, SIZE, SPEED, BELIEF))
        errors = [new - old for new, old in zip(box, self.box, strict=True)]
        x, y = (errors[0] + errors[2]) / 2, (errors[1] + errors[3]) / 2
        steps = [position * shift + size * (error - shift) for error, shift in zip(errors, (x, y, x, y), strict=True)]
        self.box = [old + step for old, step in zip(self.box, steps, strict=True)]
        gain = position * speed / elapsed
        self.speed = self.speed[0] + gain * x, self.speed[1] + gain * y
        self.confidence += belief * (confidence - self.confidence)
        self.seen = time


def detect_each(
    detector: "Detector", frames: Iterable[Frame], min_confidence: float | None = None
) -> Iterator[tuple[Frame, Detections]]:
    """Each frame with its own detections, untracked."""
    waiting: deque[Frame] = deque()

    def images() -> Iterator[Image]:
        for frame in frames:
            waiting.append(frame)
            yield frame.image

    for found in detector.stream(images(), min_confidence):
        yield waiting.popleft(), found


def _start(detector: "Detector", min_confidence: float | None) -> float | None:
    """The confidence that starts a track, or None where the detector keeps detections by raw score."""
    if min_confidence is None and detector.settings.min_score is None:
        return detector.settings.min_confidence
    return min_confidence


class Tracker:
    """Plain Python, which for a handful of boxes is several times quicker than NumPy."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._time = -math.inf
        self._scene: object = None
        self._colours: NDArray = np.empty(0)
        self._count = 0

    def reset(self) -> None:
        """Forget all tracks, as after a seek or a change of settings. Ids are not used again."""
        self._tracks = []

    def track(self, detector: "Detector", frame: Frame, min_confidence: float | None = None) -> Detections:
        """Detect and follow, afresh after a cut. A photo gets the detector's own result, as it has no neighbours."""
        start = _start(detector, min_confidence)
        return self._see(frame, detector(frame.image, min_confidence=start and KEEP * start), start or 0.0)

    def follow(self, detector: "Detector", frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        """`track` for each frame, with the speed of `Detector.stream`."""
        start = _start(detector, None)
        for frame, found in detect_each(detector, frames, start and KEEP * start):
            yield frame, self._see(frame, found, start or 0.0)

    def _see(self, frame: Frame, found: Detections, start: float) -> Detections:
        if not frame.duration:
            return found[found.confidence >= start]
        scene, seen = (frame.source, frame.image.shape), colours(frame.image)
        if self._scene != scene or is_cut(self._colours, seen):
            self.reset()
        self._scene, self._colours = scene, seen
        return self.update(found, frame.time, start, frame.image)

    def update(self, found: Detections, time: float, start: float, image: Image) -> Detections:
        """Follow what was `found` in `image`, which reaches down to KEEP times `start`."""
        size = image.shape[1], image.shape[0]
        if time <= self._time:
            self.reset()
        tracks = [track for track in self._tracks if time - track.seen <= REMEMBER]
        for track in tracks:
            if time - track.seen <= HOLD:
                track.advance(time - self._time)
        self._time = time

        boxes, classes = found.xyxy.tolist(), found.class_id.tolist()
        scores, confidences = found.score.tolist(), found.confidence.tolist()
        pairs = [
            (overlap * (0.5 + confidences[row]), row, track)
            for track in tracks
            for row, class_id in enumerate(classes)
            if class_id == track.class_id
            and (overlap := _overlaps(track.box, boxes[row])[0]) >= MATCH
            and (time - track.seen <= HOLD or confidences[row] >= start)
        ]
        free = set(range(len(boxes)))
        for _, row, track in sorted(pairs, key=lambda pair: -pair[0]):
            if row in free and track.seen < time:
                free.remove(row)
                track.correct(boxes[row], confidences[row], time)
                track.score, track.parts = scores[row], found.parts[row]
                if min(confidences[row], track.confidence) >= start and time - track.born >= PROBATION:
                    track.remember(image)
        for track in tracks:
            if track.seen < time and track.stands_still(image):
                track.seen, track.speed = time, (0.0, 0.0)
            track.proven |= time - track.born >= PROBATION and track.confidence >= start
        # One lucky frame starts a track, but only lasting confidence lets it live on weak detections.
        tracks = [track for track in tracks if track.proven or time - track.born < PROBATION]
        for row in sorted(free):
            if confidences[row] >= start:
                seen = boxes[row], scores[row], confidences[row], found.parts[row]
                tracks.append(_Track(0, classes[row], str(found.class_name[row]), *seen, time, time, time))

        shown, waiting = self._choose(tracks, time, size)
        self._tracks = [track for track in tracks if track.number]
        self._tracks += [track for track in waiting if track.confidence >= start]
        return _detections(shown, found, size)

    def _choose(self, tracks: list[_Track], time: float, size: tuple[int, int]) -> tuple[list[_Track], list[_Track]]:
        """The tracks to show, and those on probation."""
        frame: Box = [0, 0, *size]
        shown: list[_Track] = []
        waiting = []
        for track in sorted(tracks, key=lambda each: -each.standing(time)):
            # A track is held no longer than it was seen, so that a false alarm in one frame lasts one frame.
            lost = time - track.seen > min(HOLD, track.seen - track.born)
            if lost or _overlaps(track.box, frame)[1] < 0.25 or any(_same_object(track, each) for each in shown):
                track.hidden = time
                continue
            if not track.number:
                if time - track.born < PROBATION and any(_may_be_limb(track, each) for each in shown):
                    track.hidden = time
                    waiting.append(track)
                    continue
                self._count += 1
                track.number = self._count
            shown.append(track)
        return sorted(shown, key=lambda track: -track.score), waiting


def _overlaps(first: Box, second: Box) -> tuple[float, float]:
    """The shared area over the union, and over the smaller box."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    if width <= 0 or (height := min(first[3], second[3]) - max(first[1], second[1])) <= 0:
        return 0.0, 0.0
    one, other = (
        (first[2] - first[0]) * (first[3] - first[1]),
        (second[2] - second[0]) * (second[3] - second[1]),
    )
    return width * height / (one + other - width * height), width * height / min(one, other)


def _same_object(first: _Track, second: _Track) -> bool:
    union, smaller = _overlaps(first.box, second.box)
    return smaller > INSIDE if first.class_id == second.class_id else union > SAME_PLACE


def _may_be_limb(new: _Track, other: _Track) -> bool:
    return new.class_id == other.class_id and other.born < new.born and _overlaps(new.box, other.box)[1] > TOUCH


def _detections(tracks: list[_Track], found: Detections, size: tuple[int, int]) -> Detections:
    boxes = np.array([track.box for track in tracks], np.float32).reshape(-1, 4)
    return Detections(
        xyxy=np.minimum(np.maximum(boxes, 0), np.array(size * 2, np.float32)),
        score=np.array([track.score for track in tracks], np.float32),
        confidence=np.array([track.confidence for track in tracks], np.float32),
        class_id=np.array([track.class_id for track in tracks], np.int32),
        class_name=np.array([track.class_name for track in tracks], np.str_),
        parts=np.array([track.parts for track in tracks]) if tracks else found.parts[:0],
        tracker_id=np.array([track.number for track in tracks], np.int32),
        timings=found.timings,
    )
