"""Table 1 of the coarse-to-fine paper: rigid models of 1, 2 and 3 resolutions, with the same finest filter.

They are trained on the `train` photos that show any of five classes, and searched by recursive localization.
"""

import numpy as np
from rcfl_setup import on_positives, options, print_header, print_row, showing, train_and_val, trained

CLASSES = ["bicycle", "bus", "car", "horse", "tvmonitor"]


def main() -> None:
    with options(__doc__, "a VOC folder with the lists train and val") as arguments:
        training, validation = train_and_val(arguments)
        names = ["flag"] if arguments.quick else CLASSES
        training, work = training if arguments.quick else showing(training, names), []
        print_header("Resolutions", [*names, "Mean", "Fewer operations"])
        for resolutions in (1, 2, 3):
            model = trained(training, names, resolutions, arguments.models / f"five-{resolutions}.npz")
            precisions, operations = np.transpose([on_positives(model, n, "coarse-to-fine", validation) for n in names])
            work.append(operations)
            print_row(str(resolutions), [*precisions, precisions.mean(), np.mean(work[0] / operations)])


if __name__ == "__main__":
    main()
