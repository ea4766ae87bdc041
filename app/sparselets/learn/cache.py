"""A bounded store of training examples, as 8-bit cells. It knows nothing of the model's structure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparselets.model.types import CHANNELS, Floats

RECORD = np.dtype(
    [
        ("key", np.int64),  # examples with one key are placements of one window: only the worst is penalised
        ("photo", np.int32),
        ("component", np.int32),
        ("sign", np.float32),  # 1 for an object, −1 for background, 0 for a free row
        ("cost", np.float32),  # the weight of the hinge loss
        ("alpha", np.float32),  # the dual variable: 0 unless this is a support vector
        ("norm", np.float32),  # the features' squared length; NaN until the solver has seen them
        ("violation", np.float32),  # 1 − sign·score, when the solver last looked
    ]
)


@dataclass(frozen=True, eq=False)
class Examples:
    """Feature vectors from one photo. A component uses the first of the cells, and ignores the rest."""

    cells: NDArray[np.uint8]  # (n, cells, 32)
    extras: Floats  # (n, extras) features that are not HOG cells
    component: NDArray[np.integer]  # (n,)
    key: NDArray[np.int64]  # (n,)

    def __len__(self) -> int:
        return len(self.key)


class Cache:
    """Rows are reused in place, lowest first, so memory is only touched as far as it is needed."""

    def __init__(self, capacity: int, cells: int, extras: int) -> None:
        self.cells = np.empty((capacity, cells, CHANNELS), np.uint8)
        self.extras = np.zeros((capacity, extras), np.float32)
        self.records = np.zeros(capacity, RECORD)

    @property
    def rows(self) -> NDArray[np.intp]:
        """The rows in use."""
        return np.flatnonzero(self.records["sign"])

    @property
    def room(self) -> int:
        return len(self.records) - int(np.count_nonzero(self.records["sign"]))

    def add(self, examples: Examples, photo: int, sign: int, cost: float) -> NDArray[np.intp]:
        """Stores as many of the examples as fit, and returns their rows."""
        rows = np.flatnonzero(self.records["sign"] == 0)[: len(examples)]
        count = len(rows)
        self.cells[rows], self.extras[rows] = examples.cells[:count], examples.extras[:count]
        self.records[rows] = (0, photo, 0, sign, cost, 0, np.nan, 0)
        self.records["key"][rows] = examples.key[:count]
        self.records["component"][rows] = examples.component[:count]
        return rows

    def remove(self, rows: NDArray) -> None:
        self.records[rows] = 0

    def remove_repeats(self) -> None:
        """Of identical examples, told by their key and norm, keeps the one that the solver leans on."""
        rows = self.rows
        records = self.records[rows]
        order = np.lexsort((-records["alpha"], records["norm"], records["key"]))
        rows, records = rows[order], records[order]
        same = (np.diff(records["key"]) == 0) & (np.diff(records["norm"]) == 0)
        self.remove(rows[1:][same & (records["alpha"][1:] == 0)])

    def remove_easy(self, margin: float, room: int) -> None:
        """Drops the negatives that clear the margin by `margin`, then the least useful until `room` is free."""
        records = self.records
        self.remove((records["sign"] < 0) & (records["alpha"] == 0) & (records["violation"] < -margin))
        negatives = np.flatnonzero(records["sign"] < 0)
        order = np.lexsort((records["violation"][negatives], records["alpha"][negatives]))
        self.remove(negatives[order[: max(room - self.room, 0)]])

    def state(self) -> dict[str, NDArray]:
        rows = self.rows
        return {"rows": rows, "cells": self.cells[rows], "extras": self.extras[rows], "records": self.records[rows]}

    def restore(self, state: dict[str, NDArray]) -> None:
        self.records[:] = 0
        rows = state["rows"]
        self.cells[rows], self.extras[rows], self.records[rows] = state["cells"], state["extras"], state["records"]
