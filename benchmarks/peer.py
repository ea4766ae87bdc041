"""Every CPU method beside OpenCV's cascade DPM, on the same 640×480 photos, taking turns.

Needs g++ and OpenCV's contrib modules (Debian: libopencv-contrib-dev).
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from sparselets import Detector
from sparselets.cpu.target import PATH
from sparselets.settings import METHODS

SECONDS_A_TURN = 0.7


def start_peer(models: Path, folder: Path) -> subprocess.Popen[str]:
    program, source = folder / "opencv_dpm", Path(__file__).with_name("opencv_dpm.cpp")
    libraries = ["-lopencv_dpm", "-lopencv_imgcodecs", "-lopencv_core"]
    subprocess.run(["g++", "-O2", source, "-I/usr/include/opencv4", *libraries, "-o", program], check=True)
    command = [program, *sorted(models.glob("*.xml"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def time_peer(peer: subprocess.Popen[str], image: np.ndarray, path: Path) -> float:
    cv2.imwrite(str(path), image)
    print(path, file=peer.stdin, flush=True)
    return float(peer.stdout.readline().split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("peer_models", type=Path, help="a folder of OpenCV's DPM models")
    parser.add_argument("--model", help="default: the one that ships")
    parser.add_argument("--methods", nargs="+", default=METHODS[1:])
    parser.add_argument("--turns", type=int, default=10)
    arguments = parser.parse_args()
    photos = [cv2.resize(cv2.imread(str(path)), (640, 480)) for path in sorted(arguments.photos.glob("*.jpg"))[:200]]

    times: dict[str, list[float]] = {name: [] for name in ("OpenCV", *arguments.methods)}
    stages: dict[str, list[dict[str, float]]] = {method: [] for method in arguments.methods}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        peer = stack.enter_context(start_peer(arguments.peer_models, folder))
        detectors = [Detector(arguments.model, "cpu", method, min_confidence=0) for method in arguments.methods]
        for detector in detectors:
            stack.enter_context(detector)(photos[0])
        for turn in range(arguments.turns):
            times["OpenCV"].append(time_peer(peer, photos[turn % len(photos)], folder / "photo.png"))
            for detector in detectors:
                own, end = times[detector.method], time.perf_counter() + SECONDS_A_TURN
                while (start := time.perf_counter()) < end:
                    found = detector(photos[len(own) % len(photos)])
                    own.append(time.perf_counter() - start)
                    stages[detector.method].append(found.timings)

    print(f"{PATH}, scores down to −1.1\n{'':18}{'median ms':>10}{'p99 ms':>10}{'× OpenCV':>10}")
    for name, own in times.items():
        median, slow = np.percentile(own, [50, 99])
        print(f"{name:18}{median * 1e3:10.1f}{slow * 1e3:10.1f}{np.median(times['OpenCV']) / median:10.1f}")
    for method, own in stages.items():
        print(f"{method}:", ", ".join(f"{stage} {np.median([each[stage] for each in own]):.2f}" for stage in own[0]))


if __name__ == "__main__":
    main()
