"""Every feature through the library, the command line and the window, on a small and a large input.

    xvfb-run -a -s "-screen 0 1400x900x24" python benchmarks/interfaces.py VOC_FOLDER

Commands are timed whole, start-up included. Each figure is the median of three runs.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from window import FOLDER, clip, playing, wait, wait_until

from sparselets import Detector, read_frames
from sparselets.model.file import load_model, save_model
from sparselets.ui.application import create_application
from sparselets.video.images import write_image
from sparselets.video.reader import open_source


def report(interface: str, case: str, work: Callable[[], object], count: int = 1) -> None:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) / count)
    taken = np.median(times)
    print(f"| {interface} | {case} | {f'{taken:.2f} s' if taken > 0.3 else f'{1000 * taken:.1f} ms'} |", flush=True)


def long_clip() -> str:
    """An hour: the 8-second clip again and again."""
    if not (path := FOLDER / "hour.mp4").exists():
        with av.open(clip(320, 240)) as source, av.open(path, "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            packets = [(bytes(each), each.pts, each.dts, each) for each in source.demux(video=0) if each.size]
            for turn in range(450):
                for data, pts, dts, original in packets:
                    packet, shift = av.Packet(data), round(8 * turn / original.time_base)
                    packet.stream, packet.time_base, packet.is_keyframe = (
                        stream,
                        original.time_base,
                        original.is_keyframe,
                    )
                    packet.pts, packet.dts = pts + shift, dts + shift
                    target.mux(packet)
    return str(path)


def library(photos: Path, one_class: Path) -> None:
    row, frame = partial(report, "Library"), next(read_frames(clip(3840, 2160))).image
    row("Making a `Detector`, and `prepare`", lambda: Detector().prepare().close())
    usual = cv2.resize(frame, (640, 480))
    for case, image, options in (
        ("A 160×120 thumbnail", cv2.resize(frame, (160, 120)), {}),
        ("640×480", usual, {}),
        ("640×480, a one-class model", usual, {"model": one_class}),
        ("A 4K frame", frame, {}),
        ("A 4K frame, not shrunk", frame, {"max_side": None}),
    ):
        with Detector(**options) as detector:
            row(case, lambda detector=detector, image=image: [detector(image) for _ in range(20)], 20)
    images = [frame.image for frame in islice(read_frames(photos), 300)]
    with Detector() as detector:
        row("640×480, with `stream`", lambda: list(detector.stream([usual] * 100)), 100)
        row("Photos of many sizes, each", lambda: list(map(detector, images)), len(images))
    row("Reading a 4K frame", lambda: sum(1 for _ in read_frames(clip(3840, 2160), end=2)), 60)
    with open_source(long_clip()) as source:
        row("Seeking in an hour of video", lambda: [source.at(moment) for moment in (3011.3, 7.7, 1804.1, 3595)], 4)


def command_line(voc: Path, one_class: Path) -> None:
    def row(case: str, *arguments: object) -> None:
        command = [sys.executable, "-m", "sparselets", *map(str, arguments)]
        report("Command", case, partial(subprocess.run, command, check=True, capture_output=True))

    write_image(thumbnail := FOLDER / "thumbnail.jpg", next(read_frames(clip(320, 240))).image[::2, ::2])
    video, results = ("-o", FOLDER / "out.mp4", "--overwrite"), ("--results", FOLDER / "out.jsonl", "--overwrite")
    row("`--help`", "--help")
    row("`doctor`", "doctor")
    row("`detect`, a thumbnail", "detect", thumbnail)
    row("`detect`, a thumbnail, a one-class model", "detect", thumbnail, "--model", one_class)
    row("`detect`, the folder of photos", "detect", voc / "JPEGImages", *results)
    row("`detect`, 8 s of 640×480", "detect", clip(640, 480), *results)
    row("`detect`, 8 s of 4K", "detect", clip(3840, 2160), *results)
    row("`detect`, 1 s from the end of an hour", "detect", long_clip(), "--start", 3590, "--end", 3591, *results)
    row("`detect -o`, 8 s of 720p", "detect", clip(1280, 720), *video)
    row("`detect -o`, 2 s of 4K", "detect", clip(3840, 2160), "--end", 2, *video)
    row("`evaluate`, the folder of photos", "evaluate", voc)
    row("`bench`", "bench")


def window(photos: Path) -> None:
    application = create_application()
    application.setQuitOnLastWindowClosed(False)
    with playing(long_clip()) as shown:
        player = shown.player

        def until_shown(order: Callable[[], object], done: Callable[[], object] = lambda: True) -> None:
            before = shown.canvas.result
            order()
            while shown.canvas.result in (before, None) or not done():
                wait(0.001)

        def seek() -> None:
            for moment in (3011.3, 7.7, 1804.1, 3595):
                until_shown(partial(player.seek, moment))

        player.play(False)
        wait(0.5)
        report("Window", "Seeking in an hour of video", seek, 4)
        methods = iter(["exact", "coarse-to-fine"] * 3)
        change = partial(
            until_shown, lambda: player.configure(method=next(methods)), lambda: not player.engine.preparing
        )
        report("Window", "Changing the method", lambda: (change(), change()), 2)
        for case, source in (
            ("a thumbnail", FOLDER / "thumbnail.jpg"),
            ("the folder of photos", photos),
            ("4K video", clip(3840, 2160)),
        ):
            player.play(False)
            report("Window", f"Opening {case}", partial(until_shown, partial(player.open, str(source))))
        player.play()
        wait_until(lambda: player.monitor.frames_shown > 30)
        before = player.monitor.frames_shown
        wait(5)
        print(f"| Window | Playing 4K video | {(player.monitor.frames_shown - before) / 5:.0f} frames a second |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("voc", type=Path, help="a VOC folder of about 1,000 photos")
    voc = parser.parse_args().voc
    long_clip()
    save_model(load_model().select(["person"]), one_class := FOLDER / "person.npz")
    library(voc / "JPEGImages", one_class)
    command_line(voc, one_class)
    window(voc / "JPEGImages")


if __name__ == "__main__":
    main()
