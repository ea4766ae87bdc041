"""How steady people's boxes are, with and without tracking.

python benchmarks/steadiness.py VIDEO... [--model FILE]
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

from sparselets import Detections, Detector, read_frames
from sparselets.evaluation.metrics import overlaps
from sparselets.video.tracking import Tracker

BLINK = 0.5  # seconds; a box that is back in its place within this time has blinked


def measure(frames: list[Detections], times: list[float]) -> dict[str, float]:
    people = [found.xyxy[found.class_name == "person"] for found in frames]
    successors = [overlaps(now, following).max(1, initial=0) for now, following in pairwise(people)]
    blinks = 0
    for at, best in enumerate(successors):
        soon = people[at + 2 : np.searchsorted(times, times[at + 1] + BLINK, "right")]
        if soon:
            blinks += (overlaps(people[at][best < 0.3], np.concatenate(soon)).max(1, initial=0) >= 0.5).sum()
    every = np.concatenate(successors)
    return {
        "boxes": len(every),
        "IoU ≥ 0.7": (every >= 0.7).mean(),
        "IoU ≥ 0.8": (every >= 0.8).mean(),
        "blinks": blinks,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    with Detector(arguments.model) as detector:
        for video in arguments.videos:
            tracker, times, raw, tracked = Tracker(), [], [], []
            for frame in read_frames(video):
                times.append(frame.time)
                raw.append(detector(frame.image))
                tracked.append(tracker.track(detector, frame))
            for name, frames in (("raw", raw), ("tracked", tracked)):
                figures = ", ".join(f"{key}: {value:.4g}" for key, value in measure(frames, times).items())
                print(f"{video.name}, {name}: {figures}")


if __name__ == "__main__":
    main()
