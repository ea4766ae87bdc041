"""Each CUDA method's latency, throughput and stage times, and the PyTorch peer. gpu.py runs this."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from gpu_floors import rates_of, work_by_stage
from skimage import data

from sparselets import Detections, Detector
from sparselets.cuda.engine import CudaEngine
from sparselets.detector import CUDA_METHODS
from sparselets.model.file import load_model
from sparselets.model.types import Model
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.request import Request
from sparselets.settings import Settings

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "cuda"))
import emulation


def make_frames(height: int, width: int) -> list[np.ndarray]:
    """A pan over the two photos that scikit-image ships."""
    photos = [
        cv2.resize(photo[..., ::-1], (width, height)) for photo in (data.astronaut(), data.stereo_motorcycle()[0])
    ]
    return [np.roll(photo, shift * width // 16, axis=1) for shift in range(2) for photo in photos]


def latency(detect: Callable, frames: Sequence[np.ndarray], count: int) -> tuple[list[float], list[Detections]]:
    """Milliseconds from host array to Detections, after a pass that is not timed."""
    for frame in frames:
        detect(frame)
    times, results = [], []
    for frame in islice(cycle(frames), count):
        start = time.perf_counter()
        results.append(detect(frame))
        times.append(1e3 * (time.perf_counter() - start))
    return times, results


def measure(model: Model, method: str, frames: list[np.ndarray], count: int) -> tuple[float, float]:
    """Print a method's figures, and return its median latency and its frames a second."""
    with Detector(model, "cuda", method) as detector, Detector(model, "cpu", method) as reference:
        times, results = latency(detector, frames, count)
        start = time.perf_counter()
        rate = sum(1 for _ in detector.stream(islice(cycle(frames), count))) / (time.perf_counter() - start)
        for frame, found in zip(frames, results, strict=False):
            expected = reference(frame)
            if not (np.array_equal(found.score, expected.score) and np.array_equal(found.xyxy, expected.xyxy)):
                sys.exit(f"{method} differs from the CPU engine")

    bank = Bank(model)
    request = Request(bank, Settings(), method)
    search = request.search(request.plan(*frames[0].shape[:2]), request.thresholds(None))
    with closing(CudaEngine(bank, method)) as engine:
        candidates = []
        for frame in frames:
            engine.submit(frame, search)
            candidates.append(len(engine.collect().keys))
        rates, memory = engine.with_gpu(lambda gpu: (rates_of(gpu), gpu.bytes_in_use))
    floors = work_by_stage(bank, method, search, int(median(candidates)))
    print(f"\n{method} on {engine.name}, {request.levels_per_octave} levels per octave; equal to the CPU engine")
    print(
        f"  latency {median(times):.3f} ms (99th percentile {np.percentile(times, 99):.3f}), {rate:.0f} frames a second"
    )
    print(f"  {memory / 1e6:.0f} MB of buffers, {median(candidates):.0f} candidates")
    print(f"  {'stage':20}{'ms':>9}{'floor':>9}{'MB':>9}{'G operations':>14}")
    for stage in results[0].timings:
        line = f"  {stage:20}{median(found.timings[stage] for found in results):9.3f}"
        if work := floors.get(stage):
            line += f"{work.milliseconds(rates):9.3f}{work.bytes / 1e6:9.1f}{work.operations / 1e9:14.2f} {work.unit}"
        print(line)
    return median(times), rate


def measure_peer(model: Model, frames: list[np.ndarray], count: int, device: str) -> float:
    """The peer's median latency. It must find what `exact` finds, or its time would mean nothing."""
    from gpu_torch import TorchDetector  # PyTorch starts only after the engine's measurements

    # Lower than the reference by the tolerance, so that rounding cannot push a match under the threshold.
    loose = TorchDetector(model, Settings(min_score=-1.16), *frames[0].shape[:2], device)(frames[0])
    with Detector(model, "cpu", "exact", min_confidence=0) as reference:
        expected = reference(frames[0])[:5]
    for one in (expected[index] for index in range(len(expected))):
        same = (loose.class_id == one.class_id) & (np.abs(loose.score - one.score) < 0.06)
        if not (same & (np.abs(loose.xyxy - one.xyxy).max(1) < 0.3 * np.ptp(one.xyxy[0, ::2]))).any():
            sys.exit(f"The peer misses the {one.class_name[0]} at {one.xyxy[0]} with score {one.score[0]:.2f}")
    times, _ = latency(TorchDetector(model, Settings(), *frames[0].shape[:2], device), frames, count)
    print(f"\nPyTorch peer on {device}: latency {median(times):.2f} ms; it finds the {len(expected)} best of `exact`")
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--once", action="store_true", help="only run every kernel on a small frame, for a sanitizer")
    options = parser.parse_args()
    model, real = load_model(options.model), emulation.install() is None
    few = model.select([*model.class_names[:1], *{"person"} & {*model.class_names}])
    if options.once:
        for method in CUDA_METHODS:
            with Detector(few, "cuda", method, min_score=-3, budget=50, levels_per_octave=2) as detector:
                print(method, [len(found) for found in detector.stream(make_frames(101, 115)[:2])], "detections")
        return

    model, frames, count = (model, make_frames(480, 640), 2000) if real else (few, make_frames(120, 128), 4)
    print(f"{len(model.classes)} classes, {frames[0].shape[1]}×{frames[0].shape[0]}, medians of {count} frames")
    figures = {method: measure(model, method, frames, count) for method in CUDA_METHODS}
    peer = measure_peer(model, frames, max(count // 40, 4), "cuda" if real else "cpu")
    (exact, _), (sparse, rate) = figures["exact"], figures["sparselets"]
    print("\nTargets on an H100")
    for target, figure, met in (
        ("sparselets takes at most 2 ms", sparse, sparse <= 2),
        ("sparselets streams 1,000 frames a second", rate, rate >= 1000),
        ("sparselets is at least 2x the peer", peer / sparse, peer >= 2 * sparse),
        ("exact is at least 1x the peer", peer / exact, peer >= exact),
    ):
        print(f"  {target:44}{figure:10.2f}  {('met' if met else 'MISSED') if real else 'rehearsal'}")


if __name__ == "__main__":
    main()
