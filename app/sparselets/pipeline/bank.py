"""A model as the integers that the engines run on."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.model.types import CHANNELS, PART, REACH, Component, Floats, Model
from sparselets.pipeline.arrays import Shorts, Table, Words, as_words, records
from sparselets.pipeline.jit import inline

# A 7-bit feature is round(value · scale). Orientations are at most 0.4, and textures at most 0.85.
FEATURE_SCALE = np.repeat(np.array([127 / 0.4, 127 / 0.85, 127], np.float32), [27, 4, 1])
OUTSIDE = np.array([0] * 31 + [127], np.uint8)  # a cell beyond the image
CELL_WORDS = CHANNELS // 4
SCORE_UNIT = 2048  # integer scores per unit of SVM score
MAX_RESPONSE = 16383  # a filter's response is held to ± this, so that int16 sums have room
MOVES = 2 * REACH + 1

# The windows of a component on a level whose parts' level has R × C cells are
# low_y ≤ y ≤ (R + slack_y) >> 1 and low_x ≤ x ≤ (C + slack_x) >> 1.
COMPONENT = records("class_index", "rows", "columns", "low_y", "low_x", "slack_y", "slack_x")
FILTER = np.dtype(
    [("start", np.int32), ("rows", np.int32), ("columns", np.int32), ("words", np.int32), ("scale", "f4")]
)


class Filters(NamedTuple):
    """8-bit filters, channels last. A response is round(float32(Σ feature · weight) · scale), clamped."""

    table: Table  # FILTER: row r is the `words` words from weights[start + r·words], zeros after its cells
    weights: Words

    def cells(self, index: int, words: int = CELL_WORDS) -> Words:
        """One filter as (rows, columns, words of a cell)."""
        start, rows, columns, row_words, _ = self.table[index].tolist()
        padded = self.weights[start : start + rows * row_words].reshape(rows, row_words)
        return padded[:, : columns * words].reshape(rows, columns, words)


def quantise(filters: Sequence[Floats] | Floats, unit: float = SCORE_UNIT) -> Filters:
    """Filters over 7-bit features, each (rows, columns, channels), to 8 bits. Responses count 1 / `unit`."""
    table, pieces, start = [], [], 0
    for weights in filters:
        rows, columns, channels = weights.shape
        step = float(np.abs(weights).max()) / 127 or 1.0
        piece = np.zeros((rows, -(-columns * channels // 64) * 64), np.int8)
        piece[:, : columns * channels] = np.rint(weights.reshape(rows, -1) / step)
        table.append((start, rows, columns, piece.shape[1] // 4, step * unit))
        pieces.append(piece)
        start += piece.size // 4
    return Filters(np.array(table, FILTER), as_words(pieces))


def to_units(scores: NDArray | Sequence) -> Words:
    return np.rint(np.asarray(scores, np.float64) * SCORE_UNIT).astype(np.int32)


class Stars(NamedTuple):
    """All that scores a window exactly: bias + root + Σ over parts of max(response − cost_x − cost_y)."""

    components: Table  # COMPONENT
    bias: Words  # (components, 2): on the first octave of root levels, and on the others
    roots: Filters
    parts: Filters  # part p of component c is filter c·parts + p
    anchors: Words  # (components, parts, 2): x, y
    costs: Shorts  # (components, parts, 2, 16): of the moves −4..4 along x, along y; then padding


class Sparselets(NamedTuple):
    """A part's response is Σ over tiles and active atoms of (basis response · fraction + 2¹⁴) >> 15."""

    side: int
    basis: Filters
    atoms: Words  # (components·parts, tiles, active)
    fractions: Shorts  # likewise
    bias: Words  # replaces that of the stars


@inline
def window_range(component: np.void, part_level: np.void) -> tuple[int, int, int, int]:
    """The first y and x of a component's windows on a level, and how many rows and columns there are."""
    rows = ((part_level["rows"] + component["slack_y"]) >> 1) - component["low_y"] + 1
    columns = ((part_level["columns"] + component["slack_x"]) >> 1) - component["low_x"] + 1
    return np.int64(component["low_y"]), np.int64(component["low_x"]), rows, columns  # type: ignore[return-value]


def _describe(component: Component, class_index: int, pad: NDArray) -> tuple[int, ...]:
    """As in voc-release5, the parts' anchors stay within `pad` (y, x) cells of their level."""
    shape = np.array(component.root.shape[:2])
    anchors = component.anchors[:, ::-1] if len(component.anchors) else np.array([(0, 0), 2 * shape - PART])
    low = np.maximum(-((pad + anchors.min(0)) // 2), -pad)
    slack = np.minimum(pad - PART - anchors.max(0), 2 * (pad - shape))
    return (class_index, *shape, *low, *slack)


def move_costs(deformation: Floats) -> NDArray:
    """From (..., 4) deformation weights, (..., 2, 9): the cost of the moves −4..4 along x, and along y."""
    moves, pairs = np.arange(-REACH, REACH + 1), deformation.reshape(*deformation.shape[:-1], 2, 2, 1)
    return pairs[..., 0, :] * moves**2 - pairs[..., 1, :] * moves


def _costs(deformation: Floats) -> Shorts:
    costs = to_units(move_costs(deformation)).clip(-4000, 8000).astype(np.int16)
    return np.pad(costs, ((0, 0), (0, 0), (0, 0), (0, 16 - MOVES)))


class Bank:
    """Components are numbered as in `model.components`. All have the same number of parts."""

    def __init__(self, model: Model) -> None:
        self.model = model
        components = model.components
        self.part_count = len(components[0].parts)
        table = []
        for index, each in enumerate(model.classes):
            pad = np.max([component.root.shape[:2] for component in each.components], axis=0)
            table += [_describe(component, index, pad) for component in each.components]
        self.stars = Stars(
            components=np.array(table, COMPONENT),
            bias=to_units([component.bias for component in components]),
            roots=quantise([component.root / FEATURE_SCALE for component in components]),
            parts=quantise([part / FEATURE_SCALE for component in components for part in component.parts]),
            anchors=np.array([component.anchors for component in components], np.int32),
            costs=_costs(np.array([component.deformation for component in components])),
        )
        self.pad = max(16, max(max(component.root.shape[:2]) for component in components) + REACH + 1)

    @cached_property
    def row_gap(self) -> int:
        """The padding between a root level's rows that keeps all windows, and a ring around them, apart."""
        table = self.stars.components
        beyond = (table["slack_x"] + 1) // 2
        return int(np.max([-table["low_x"], beyond + table["columns"], beyond - table["low_x"] + 2]))

    def best_method(self, preferred: str) -> str:
        """`preferred` if the model has what that method needs, else "exact"."""
        needed = "activations" if preferred == "sparselets" else "coarse"
        return preferred if all(getattr(each, needed) for each in self.model.components) else "exact"

    @cached_property
    def sparselets(self) -> Sparselets:
        dictionary, components = self.model.dictionary, self.model.components
        codes = [component.activations for component in components if component.activations]
        if dictionary is None or len(codes) < len(components):
            raise InputError("This model has no sparselet dictionary. Use the method 'exact'.")
        atoms = np.concatenate([code.atoms for code in codes])
        weights = np.concatenate([code.weights for code in codes])
        return Sparselets(
            side=dictionary.shape[1],
            basis=quantise(dictionary / FEATURE_SCALE),
            atoms=atoms.astype(np.int32),
            fractions=np.rint(weights * 32768).clip(-32767, 32767).astype(np.int16),
            bias=self.stars.bias + to_units([[code.offsets.sum()] for code in codes]),
        )
