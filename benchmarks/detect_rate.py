"""The frame rate of `sparselets detect`, decoding and writing included, beside the library's on decoded frames.

python benchmarks/detect_rate.py VIDEO [--model FILE] [--rounds N]
"""

import argparse
import statistics
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from time import perf_counter

from sparselets import Detector, read_frames
from sparselets.video.export import Export
from sparselets.video.tracking import Tracker

FRAMES = 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--model")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    frames = list(islice(read_frames(arguments.video), FRAMES))
    rates: dict[str, list[float]] = {"library": [], "detect --results": [], "detect -o": []}
    with Detector(arguments.model) as detector, tempfile.TemporaryDirectory() as folder:
        detector(frames[0].image)
        for _ in range(arguments.rounds):
            began = perf_counter()
            for frame in frames:
                detector(frame.image)
            rates["library"].append(len(frames) / (perf_counter() - began))
            for name, video in (("detect --results", None), ("detect -o", Path(folder, "out.mp4"))):
                results, end = Path(folder, "out.jsonl"), frames[-1].time + 1e-3
                export = Export([arguments.video], video, results, end=end, overwrite=True)
                report = export.run(partial(Tracker().follow, detector))
                rates[name].append(report.frames / report.seconds)
    for name, values in rates.items():
        share = statistics.median(value / base for value, base in zip(values, rates["library"], strict=True))
        print(f"{name}: {statistics.median(values):.1f} frames a second, {share:.0%} of the library's")


if __name__ == "__main__":
    main()
