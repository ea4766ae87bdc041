"""How the default CPU method's time and memory follow the frame's size, the classes and the threads."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cv2
import numpy as np
import psutil

from sparselets import Detector
from sparselets.cpu.pool import usable_cores
from sparselets.video.sample import sample_photos

SIZES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160)]


def timings(detectors: list[Detector], size: tuple[int, int], seconds: float = 3) -> list[tuple[float, float]]:
    """For each detector, taking turns: the median milliseconds of a call, and of its stages after HOG."""
    photos, times = [cv2.resize(photo, size) for photo in sample_photos()], [[] for _ in detectors]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for detector, own in zip(detectors, times, strict=True):
            for photo in photos * 2:
                start = time.perf_counter()
                stages = detector(photo).timings
                own.append(
                    (1000 * (time.perf_counter() - start), sum(stages.values()) - stages["pyramid"] - stages["HOG"])
                )
    return [tuple(np.median(own, axis=0)) for own in times]


def at_size(model: str | None, size: tuple[int, int]) -> tuple[float, float]:
    with Detector(model, "cpu", max_side=None) as detector:
        detector.prepare()
        return timings([detector], size)[0][0], psutil.Process().memory_info().rss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: the one that ships")
    model = parser.parse_args().model
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for size in SIZES:
            taken, memory = fresh.submit(at_size, model, size).result()
            print(
                f"{size[0]}×{size[1]}: {taken:.1f} ms, {taken * 1e6 / np.prod(size):.1f} a megapixel, {memory:.0f} MB"
            )
    choices = [None, ["person"], ["car"]]
    for classes, (whole, later) in zip(
        choices, timings([Detector(model, "cpu", classes=each) for each in choices], SIZES[1]), strict=True
    ):
        print(f"{classes[0] if classes else 'all classes'}: {whole:.2f} ms, of which {later:.2f} after HOG")
    counts = sorted({1, 2, usable_cores()})
    for count, (whole, _) in zip(
        counts, timings([Detector(model, "cpu", threads=each) for each in counts], SIZES[1]), strict=True
    ):
        print(f"threads={count}: {whole:.2f} ms")


if __name__ == "__main__":
    main()
