"""Table 1 of the sparselets paper: reconstruction error by sparselet size, for classes left out of the dictionary.

Errors are percentages: of the parts' squared weights, coded as in the paper, and of the variance of their
responses, coded as Sparselets does.
"""

import tempfile
from pathlib import Path

import numpy as np
from sparselets_common import hold_out, print_row, set_up

from sparselets.learn.dictionary import as_matrix, learn_atoms, matching_pursuit, patch_statistics, tiles_of

# Side, atoms, active. All cost about 112 operations a part; the first four also share the cost of the basis.
ROWS = [(6, 128, 112), (3, 512, 28), (2, 1152, 13), (1, 4608, 3), (6, 512, 112), (2, 512, 13), (1, 512, 3)]
ROUNDS = 3


def main(scratch: Path) -> None:
    setup = set_up(__doc__, scratch)
    names = ["person"] if setup.quick else ["bicycle", "car", "cat", "person"]
    others, _ = hold_out(setup.model, names)
    print_row("Size", "Atoms", "Active", *(f"{kind}: {name}" for kind in ("weights", "responses") for name in names))
    for side, count, active in [(side, 32, 4) for side in (6, 3, 2, 1)] if setup.quick else ROWS:
        errors = []
        for metric in (np.eye(side * side * 32), patch_statistics(setup.levels, side)[1]):
            atoms = learn_atoms(tiles_of(others, side) @ metric, count, active, ROUNDS)
            for name in names:
                targets = tiles_of(setup.model.select([name]), side) @ metric
                lost = targets - as_matrix(*matching_pursuit(targets, atoms, active), len(atoms)) @ atoms
                errors.append(float(100 * np.square(lost).sum() / np.square(targets).sum()))
        print_row(f"{side}×{side}", count, active, *errors)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
