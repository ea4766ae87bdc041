"""Table 2 of the coarse-to-fine paper: brute force, the cascade and recursive localization, on the same models.

Models of three resolutions are trained on `train`. Every other photo of `val` sets the cascade's thresholds, and
each class is scored on those of the rest that show it.
"""

import time

import numpy as np
from rcfl_setup import on_positives, options, print_header, print_row, showing, train_and_val, trained

from sparselets.cpu.pool import Pool
from sparselets.cpu.rigid import RigidSearch
from sparselets.evaluation.dataset import Dataset
from sparselets.learn.mining import Miner
from sparselets.learn.prepare import spread
from sparselets.learn.rigid_cascade import with_thresholds
from sparselets.model.types import Model
from sparselets.pipeline.bank import Bank, to_units
from sparselets.pipeline.request import LOWEST_SCORE, RIGID_LEVELS

METHODS = {"exact": "Brute force", "cascade": "Cascade", "coarse-to-fine": "Recursive"}
TIMED = 15  # photos of a class


def milliseconds(model: Model, dataset: Dataset) -> np.ndarray:
    """One thread's processor time for a photo: of each method's search, and then of the features."""
    bank, miner, times = Bank(model), Miner(), []
    searches = [RigidSearch(model, Pool(1), method) for method in METHODS]
    photos = spread(showing(dataset, model.class_names).photos, TIMED)
    for photo in [photos[0], *photos]:  # the first run allocates
        image, marks = photo.read(), [time.thread_time()]
        miner.load(image, bank, RIGID_LEVELS)
        marks.append(time.thread_time())
        for search in searches:
            search(miner.features, to_units([LOWEST_SCORE]))
            marks.append(time.thread_time())
        times.append(np.roll(np.diff(marks), -1))
    return 1000 * np.mean(times[1:], axis=0)


def main() -> None:
    with options(__doc__, "a VOC folder with the lists train and val") as arguments:
        training, validation = train_and_val(arguments)
        model = trained(training, list(training.counts), 3, arguments.models / "all-3.npz")
        # The drawings' classes alternate.
        order = (
            sorted(validation.photos, key=lambda photo: photo.names.tolist()) if arguments.quick else validation.photos
        )
        held, test = order[::2], Dataset(tuple(order[1::2]))
        model = with_thresholds(model, held, lambda index: held[index].read())
        gains = [f"{METHODS[method]}: {what}" for method in list(METHODS)[1:] for what in ("operations", "time")]
        print_header("Class", [*(f"{title} AP" for title in METHODS.values()), *gains])
        rows, times = [], []
        for name in model.class_names:
            precisions, operations = np.transpose([on_positives(model, name, method, test) for method in METHODS])
            times.append(milliseconds(model.select([name]), test))
            ratios = np.column_stack([operations[0] / operations[1:], times[-1][0] / times[-1][1:3]])
            rows.append([*precisions, *ratios.ravel()])
            print_row(name, rows[-1])
        print_row("Mean", np.mean(rows, axis=0))
        stages = zip([*METHODS.values(), "Features"], np.mean(times, axis=0), strict=True)
        print("\nMilliseconds for a class and photo:", ", ".join(f"{title} {each:.2f}" for title, each in stages))


if __name__ == "__main__":
    main()
