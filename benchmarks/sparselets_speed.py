"""Figure 6 of the sparselets paper, on the CPU: time against the number of classes, and speed against accuracy.

Online time is that of a whole 640×480 frame. Post-hoc time is that of one class, without the stages that an index
stores. Times are taken first, so the machine need only be idle for a minute or two.
"""

import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from sparselets_common import print_row, set_up

from sparselets import Detector
from sparselets.learn.dictionary import learn_dictionary
from sparselets.model.types import Model

METHODS = ["cascade", "sparselet-cascade", "exact", "sparselets", "coarse-to-fine"]
DICTIONARIES = [(512, 4), (128, 8), (64, 4)]
STORED = {"pyramid", "HOG", "basis convolution", "projection"}


def repeat_classes(model: Model, count: int) -> Model:
    classes = zip(range(count), cycle(model.classes))
    return replace(model, classes=tuple(replace(each, name=f"{each.name} {index}") for index, each in classes))


def milliseconds(model: Model, images: list[np.ndarray], skipped: set[str] = frozenset(), **options: object) -> float:
    with Detector(model, "cpu", **options) as detector:
        timings = [detector(image).timings for image in images[:1] + images][1:]
    return float(np.median([sum(time for stage, time in each.items() if stage not in skipped) for each in timings]))


def main(scratch: Path) -> None:
    setup = set_up(__doc__, scratch)
    model, images = setup.model, [cv2.resize(photo.read(), (640, 480)) for photo in setup.test.photos[:7]]
    variants = {method: (model, {"method": method}) for method in METHODS}
    for atoms, active in [(32, 2)] if setup.quick else DICTIONARIES:
        options = {"method": "sparselets", "rescore": False}
        variants[f"({atoms}, {active}), no rescoring"] = learn_dictionary(model, setup.levels, atoms, active), options

    figure = Figure((11, 4.2), layout="constrained")
    left = figure.add_subplot(121, xlabel="classes", ylabel="ms a frame", yscale="log")
    counts = [1, 3] if setup.quick else [1, 5, 20, 40, 60]
    print_row("Classes", *counts)
    for method in METHODS:
        print_row(method, *(times := [milliseconds(repeat_classes(model, n), images, method=method) for n in counts]))
        left.plot(counts, times, "o-", label=method)
    left.legend()

    speeds = {
        name: [milliseconds(own, images, **options), milliseconds(own, images, STORED, classes=["person"], **options)]
        for name, (own, options) in variants.items()
    }
    right = figure.add_subplot(
        122, xlabel="speed-up over the cascade (● online, ○ post-hoc)", ylabel="mAP", xscale="log"
    )
    print_row("Method", "mAP", "online ms", "post-hoc ms")
    for name, (own, options) in variants.items():
        with Detector(own, "cpu", min_confidence=0, **options) as detector:
            print_row(name, accuracy := setup.mean_ap(detector, own.class_names), *speeds[name])
        online, later = np.divide(speeds["cascade"], speeds[name])
        (point,) = right.plot(online, accuracy, "o", label=name)
        right.plot(later, accuracy, "o", color=point.get_color(), fillstyle="none")
    right.legend(fontsize="small")
    setup.save(figure, "speed.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
