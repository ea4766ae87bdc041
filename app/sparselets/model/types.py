"""Mixtures of star models, what is derived from them to search faster, and rigid models of several resolutions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]

CHANNELS = 32  # of a HOG cell; the last is 1 outside the image and 0 inside
CELL = 8  # pixels of a root's cell at scale 1
PART = 6  # cells of a part's side
REACH = 4  # cells that a part may move from its anchor
MIRRORED_CHANNELS = np.r_[9:-1:-1, 17:9:-1, 18, 26:18:-1, 29, 30, 27, 28, 31]


def mirror(cells: NDArray) -> NDArray:
    """The left-right mirror image of filters or features, (..., rows, columns, 32)."""
    return np.ascontiguousarray(cells[..., ::-1, MIRRORED_CHANNELS])


@dataclass(frozen=True, eq=False)
class Activations:
    """A component's parts as sparse combinations of the dictionary. Tiles are in row-major order."""

    atoms: Integers  # (parts, tiles, active)
    weights: Floats  # (parts, tiles, active), within ±1
    offsets: Floats  # (parts,) the mean error of each reconstruction


@dataclass(frozen=True, eq=False)
class Proposal:
    """A rigid filter that predicts a component's full score, scaled so that all components compare."""

    weights: Floats  # (rows, columns, projected channels)
    bias: Floats  # (2,): in the first octave of roots, and in all others


@dataclass(frozen=True, eq=False)
class Cascade:
    """The order in which a component's parts are added, and what a hypothesis must score to go on."""

    order: Integers  # (parts,)
    thresholds: Floats  # (2 sources of responses: PCA, sparselets; parts + 1; 2: hypothesis, deformation)


@dataclass(frozen=True, eq=False)
class Rigid:
    """In place of parts: filters of the whole object above the root, each half the size of the next."""

    coarser: tuple[Floats, ...]  # each (rows, columns, 32), coarsest first; there may be none
    thresholds: Floats  # (len(coarser),): the partial score, without bias, that the cascade needs after each


@dataclass(frozen=True, eq=False)
class Component:
    """One root and its parts, which lie one octave below it."""

    root: Floats  # (rows, columns, 32)
    parts: Floats  # (parts, 6, 6, 32); there may be none
    anchors: Integers  # (parts, 2): x, y in part cells from the root's top-left corner
    deformation: Floats  # (parts, 4): a move costs a·dx² − b·dx + c·dy² − d·dy
    bias: Floats  # (2,): in the first octave of roots, and in all others
    box_predictor: Floats | None = None  # (4, 2·(parts + 1) + 1)
    activations: Activations | None = None
    coarse: Proposal | None = None
    fine: Proposal | None = None
    cascade: Cascade | None = None
    rigid: Rigid | None = None  # with it, the root starts one octave lower, where a star's parts do

    @property
    def pyramid(self) -> tuple[Floats, ...]:
        """The filters of the whole object, coarsest first."""
        return (*self.rigid.coarser, self.root) if self.rigid else (self.root,)

    @property
    def coarse_shape(self) -> tuple[int, int]:
        """The root's size in coarse cells, which are 2×2 of its own."""
        return (self.root.shape[0] + 1) // 2, (self.root.shape[1] + 1) // 2


@dataclass(frozen=True, eq=False)
class ObjectClass:
    """A mixture of components. Confidence is 1 / (1 + exp(−(slope·score + intercept)))."""

    name: str
    components: tuple[Component, ...]
    slope: float = 4.0
    intercept: float = 1.0


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map onto fewer 7-bit channels: round(cell · weights + offsets), held to 0..127."""

    weights: Floats  # (channels out, channels in), over 7-bit features
    offsets: Floats  # (channels out,)

    def reduce(self, filters: NDArray) -> Floats:
        """Filters over the input channels as their nearest over the projected ones, apart from a constant."""
        return (filters @ np.linalg.pinv(self.weights)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Model:
    """Classes that share one feature pyramid. With only `classes`, it supports the method `exact`."""

    classes: tuple[ObjectClass, ...]
    extra_octave: bool = False  # roots start at 4-pixel cells, and so find objects half the size
    dictionary: Floats | None = None  # (atoms, side, side, 32): the sparselets
    coarse_projection: Projection | None = None
    fine_projection: Projection | None = None
    cascade_projection: Projection | None = None

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    @property
    def components(self) -> tuple[Component, ...]:
        return tuple(component for each in self.classes for component in each.components)

    @property
    def resolutions(self) -> int:
        """Of a rigid model; 0 for star models."""
        first = self.classes[0].components[0]
        return len(first.pyramid) if first.rigid else 0

    def require_stars(self, purpose: str) -> None:
        if self.resolutions:
            raise InputError(f"{purpose} needs star models, and this model is rigid (kind rcfl).")

    def select(self, names: Sequence[str] | None) -> Self:
        """This model with only the named classes, in the model's order."""
        if names is None:
            return self
        if unknown := [name for name in names if name not in self.class_names]:
            raise InputError(f"The model has no class {unknown[0]!r}. It has: {', '.join(self.class_names)}")
        return replace(self, classes=tuple(each for each in self.classes if each.name in names))

    def with_components(self, components: Sequence[Component]) -> Self:
        """This model with every component replaced, in the order of `components`."""
        rest = iter(components)
        classes = (replace(each, components=tuple(next(rest) for _ in each.components)) for each in self.classes)
        return replace(self, classes=tuple(classes))
