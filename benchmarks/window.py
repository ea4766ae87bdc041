"""Measures the real window with the real detector. It needs a display:

    xvfb-run -s "-screen 0 1400x900x24" python benchmarks/window.py [start live slow overlay hd changes]
    xvfb-run -s "-screen 0 1400x900x24" python benchmarks/window.py soak --minutes 20

The camera is a stand-in that decodes the built-in sample from JPEG, as an MJPG camera's frames are decoded. Latency
runs from the moment that it exposes a frame to the end of that frame's paint. Exits with 1 if a target is missed.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
from PyQt6.QtCore import QEventLoop, Qt, QTimer

from sparselets.settings import Settings
from sparselets.ui.application import create_application
from sparselets.ui.window import Window
from sparselets.video.files import SAMPLE
from sparselets.video.images import write_image
from sparselets.video.play import producer
from sparselets.video.play.cameras import Camera
from sparselets.video.play.engine import Factory, prepared_detector
from sparselets.video.play.monitor import HISTORY
from sparselets.video.play.player import Player
from sparselets.video.play.preferences import Preferences
from sparselets.video.reader import read_frames
from sparselets.video.source import Image
from sparselets.video.writer import VideoWriter

CAMERA = Camera("Stand-in", 0)
FOLDER = Path(tempfile.gettempdir()) / "sparselets-window-benchmark"

START = """
import os, sys, time
from sparselets.cli.main import main
from sparselets.ui.canvas import Canvas
present, first = Canvas.present, []
def timed(canvas, result):
    present(canvas, result)
    first.append(time.time())
    if result.timings:
        print(first[0], first[-1], flush=True)
        os._exit(0)
Canvas.present = timed
main(["sample:", "--settings", os.devnull])
"""


class StandInCamera:
    def __init__(self, rate: float) -> None:
        self.rate, self.exposed = rate, []
        self._pictures = [cv2.imencode(".jpg", frame.image)[1] for frame in read_frames(SAMPLE)]
        producer.camera_frames = self._frames

    def _frames(self, _: Camera) -> Iterator[Image]:
        began = time.perf_counter()
        for index, picture in enumerate(itertools.cycle(self._pictures)):
            due = began + index / self.rate
            time.sleep(max(due - time.perf_counter(), 0))
            self.exposed.append(due)
            yield cv2.imdecode(picture, cv2.IMREAD_COLOR)

    def latencies(self, player: Player) -> np.ndarray:
        return np.array([1000 * (each.shown - self.exposed[each.frame]) for each in player.monitor.samples(HISTORY)])


@cache
def clip(width: int, height: int) -> str:
    """The sample as H.264, with noise so that it costs the decoder what camera footage does."""
    FOLDER.mkdir(exist_ok=True)
    if not (path := FOLDER / f"{width}x{height}.mp4").exists():
        noise = np.random.default_rng(0).integers(0, 16, (7, height // 4, width // 4, 3), np.uint8)
        grain = [cv2.resize(each, (width, height)) for each in noise]
        with VideoWriter(path) as writer:
            for frame in read_frames(SAMPLE):
                image = cv2.resize(frame.image[: 640 * height // width], (width, height))
                writer.write(cv2.add(image, grain[frame.index % 7]), frame.time)
    return str(path)


def wait(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(round(seconds * 1000), Qt.TimerType.PreciseTimer, loop.quit)
    loop.exec()


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.perf_counter() + seconds
    while not condition():
        if time.perf_counter() > deadline:
            raise TimeoutError("The window hangs")
        wait(0.02)


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


@contextmanager
def playing(source: str | Camera, make: Factory = prepared_detector) -> Iterator[Window]:
    """The window with everything on show, once it has run for a second."""
    player = Player(Settings(), Preferences(profiler=True, loop=True, folder=str(FOLDER)), make)
    window = Window(player)
    window.show()
    player.start()
    player.open(source)
    try:
        wait_until(lambda: player.monitor.frames_shown)
        wait(1)
        player.monitor.reset()
        yield window
    finally:
        window.close()
        window.deleteLater()


def start() -> bool:
    times = []
    for _ in range(3):
        began = time.time()
        printed = subprocess.run([sys.executable, "-c", START], capture_output=True, text=True, check=True).stdout
        times.append([float(each) - began for each in printed.split()])
    picture, boxes = np.median(times, axis=0)
    print(f"warm start: the first frame after {picture:.2f} s, with boxes after {boxes:.2f} s")
    return picture < 3


def live() -> bool:
    camera = StandInCamera(30)
    with playing(CAMERA) as window:
        wait(15)
        monitor, (median, p99) = window.player.monitor, np.percentile(camera.latencies(window.player), (50, 99))
        print(f"640×480 at 30/s: {monitor.frames_shown} shown, {monitor.frames_dropped} dropped, ", end="")
        print(f"latency {median:.1f} ms (p99 {p99:.1f}), {megabytes():.0f} MB")
        return monitor.frames_dropped == 0 and p99 < 50


class Slowed:
    def __init__(self, settings: Settings) -> None:
        self._detector = prepared_detector(settings)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._detector, name)

    def __call__(self, image: Image, min_confidence: float | None = None) -> Any:
        began, found = time.perf_counter(), self._detector(image, min_confidence)
        time.sleep(max(began + 10 / 30 - time.perf_counter(), 0))
        return found


def slow() -> bool:
    camera = StandInCamera(30)
    with playing(CAMERA, Slowed) as window:
        wait(15)
        first, _, last = (np.median(third) for third in np.array_split(camera.latencies(window.player), 3))
    print(f"a detector 10× slower than the source: latency {first:.0f} ms in the first third, {last:.0f} in the last")
    return last < first + 1000 / 30


def overlay() -> bool:
    """With a source that outruns the detector. The picture keeps its size, and the two cases take turns."""
    StandInCamera(120)
    shown = {True: 0, False: 0}
    with playing(CAMERA) as window:
        window.canvas.setFixedSize(window.canvas.size())
        for figures in (True, False, False, True) * 3:
            window.player.prefer(overlay=figures, profiler=figures)
            wait(0.2)
            shown[figures] -= window.player.monitor.frames_shown
            wait(1.5)
            shown[figures] += window.player.monitor.frames_shown
    cost = 1 - shown[True] / shown[False]
    print(f"overlay and dock: {shown[True] / 9:.1f} frames/s with them, {shown[False] / 9:.1f} without: {cost:.1%}")
    return cost < 0.1


def hd() -> bool:
    with playing(clip(1920, 1080)) as window:
        wait(16)
        monitor = window.player.monitor
        print(f"1080p at 30/s, with the scan: {monitor.frames_shown} shown in 16 s, ", end="")
        print(f"{monitor.frames_dropped} dropped, {megabytes():.0f} MB")
        return monitor.frames_dropped == 0 and monitor.frames_shown > 15.5 * 30  # two loops cost a few frames' time


def sources() -> list[str | Camera]:
    video = clip(640, 480)
    write_image(FOLDER / "photo.jpg", next(read_frames(SAMPLE)).image)
    StandInCamera(30)
    return [video, clip(1920, 1080), SAMPLE, CAMERA, str(FOLDER / "photo.jpg")]


def changes() -> bool:
    everything, chance, threads = sources(), random.Random(0), set(threading.enumerate())
    with playing(SAMPLE) as window:
        player, began, longest, problems = window.player, time.perf_counter(), 0.0, []
        player.on_notice = lambda text, is_problem: problems.append(text) if is_problem else None
        orders = (
            lambda: player.open(chance.choice(everything)),
            lambda: player.configure(method=chance.choice(("exact", "sparselets", "coarse-to-fine"))),
            lambda: player.seek(chance.uniform(0, 8)),
        )
        for _ in range(200):
            before = time.perf_counter()
            chance.choice(orders)()
            longest = max(longest, time.perf_counter() - before)
            wait(chance.uniform(0, 0.05))
        player.configure(method="auto")
        player.open(SAMPLE)
        wait_until(lambda: not player.engine.preparing and player.monitor.frames_shown > 10)
        print(f"200 changes in {time.perf_counter() - began:.1f} s, the slowest {1000 * longest:.1f} ms, ", end="")
    left = [thread.name for thread in set(threading.enumerate()) - threads]
    print(f"{megabytes():.0f} MB, problems: {problems}, threads left: {left}")
    return not left and not problems


def soak(minutes: float) -> bool:
    """Rounds of a minute: a file, the camera and the sample, with a seek every few seconds."""
    everything, chance, memory = sources(), random.Random(0), []
    with playing(SAMPLE) as window:
        for minute in range(1, round(minutes) + 1):
            readings = []
            for source in (everything[0], CAMERA, SAMPLE):
                window.player.open(source)
                for _ in range(4):
                    wait(5)
                    readings.append(megabytes())
                    window.player.seek(chance.uniform(0, 8))
                wait_until(lambda: window.player.monitor.frames_shown, 10)
            memory.append(float(np.median(readings)))
            print(f"minute {minute}: {memory[-1]:.0f} MB, {threading.active_count()} threads", flush=True)
    growth = memory[-1] - memory[min(1, len(memory) - 1)]
    print(f"growth since minute 2: {growth:+.0f} MB; at most {max(memory):.0f} MB")
    return growth < 20 and max(memory) < 600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="default: all but soak")
    parser.add_argument("--minutes", type=float, default=20, help="of the soak")
    arguments = parser.parse_args()
    quick = {each.__name__: each for each in (start, live, slow, overlay, hd, changes)}
    table = {**quick, "soak": lambda: soak(arguments.minutes)}
    if unknown := set(arguments.names) - set(table):
        parser.error(f"there is no benchmark {unknown.pop()!r}")
    application = create_application()
    application.setQuitOnLastWindowClosed(False)
    if missed := [name for name in arguments.names or quick if not table[name]()]:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
