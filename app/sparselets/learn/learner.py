"""One class while it is trained: its weights, its examples, and the background that it finds hard."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.evaluation.metrics import areas
from sparselets.learn import initial
from sparselets.learn.cache import Examples
from sparselets.learn.photos import TrainingPhotos
from sparselets.learn.solver import Weights
from sparselets.learn.stars import Structure
from sparselets.model.types import CHANNELS, ObjectClass
from sparselets.pipeline.arrays import Keys
from sparselets.settings import ACTIVE, ATOMS, SIDE

MAX_VIEWS = 4  # of one object, in the cache
_NEGATIVES = 20_000  # in the cache, and four more for each object
_OBJECTS_PER_SHAPE = 20
_KEEP_MARGIN = 0.02
_MIN_FRESH = 2000
_USUAL_NORM = 0.8  # of a strong class's weights
_MAX_GAIN = 8


@dataclass(frozen=True)
class Recipe:
    """What a user may choose about training."""

    shapes: int | None = None  # root shapes of a class, each with its mirror image; None follows the data
    parts: int = 8
    cost: float = 0.001  # C of the SVM
    seed: int = 0
    atoms: int = ATOMS
    active: int = ACTIVE
    side: int = SIDE

    def __post_init__(self) -> None:
        if self.side not in (1, 2, 3, 6):
            raise InputError(f"A sparselet's side must be 1, 2, 3 or 6 cells, not {self.side}.")


class Learner:
    def __init__(self, name: str, photos: TrainingPhotos, recipe: Recipe) -> None:
        self.name, self._recipe = name, recipe
        boxes = [photo.boxes_of(name) for photo in photos]
        self.boxes, ends = np.concatenate(boxes), np.cumsum([len(each) for each in boxes]).tolist()
        # For each photo with objects, their numbers.
        self.objects = {i: range(end - len(boxes[i]), end) for i, end in enumerate(ends) if len(boxes[i])}
        count = len(self.boxes)
        shapes = recipe.shapes or min(count // _OBJECTS_PER_SHAPE, 3 + (count >= 1000) + (count >= 4000))
        self.groups = initial.aspect_groups(self.boxes, min(max(shapes, 1), count))
        roots = [initial.root_shape(self.boxes[self.groups == group]) for group in range(self.groups.max() + 1)]
        self.suspects: dict[int, Keys] = {}  # for each scanned photo, the background windows that scored best
        self._restructure(Structure(np.array(roots, np.int32), np.empty((len(roots), 0, 2), np.int32)))
        self.start_step(0)

    def _restructure(self, structure: Structure) -> None:
        self.structure, self.weights = structure, structure.blank_weights()
        self.solver = structure.solver(_NEGATIVES + (4 + MAX_VIEWS) * len(self.boxes))
        self._fresh = self._known = 0
        self._gain = 1.0

    def start_step(self, number: int) -> None:
        """Random numbers start afresh at each step, so that a resumed run repeats an unbroken one."""
        self.random = np.random.default_rng([self._recipe.seed, number, zlib.crc32(self.name.encode())])

    @property
    def object_class(self) -> ObjectClass:
        return ObjectClass(self.name, self.structure.components(self.weights.stretched(self._gain)))

    def worth_warping(self) -> NDArray[np.bool_]:
        """The objects that need not be enlarged to fill their root; in a group with few, its larger half."""
        size, worth = areas(self.boxes), np.zeros(len(self.boxes), np.bool_)
        for group, root in enumerate(self.structure.roots):
            members = self.groups == group
            worth |= members & (size >= min(64 * root.prod(), np.median(size[members])))
        return worth

    def add_parts(self, count: int) -> None:
        """The parts start from the root, and the examples are dropped."""
        roots, before = [each.root for each in self.object_class.components[::2]], self.weights
        parts, anchors = zip(*(initial.place_parts(root, count, self.random) for root in roots), strict=True)
        self._restructure(Structure(self.structure.roots, np.array(anchors)))
        self.weights.bias[:] = before.bias
        for cells, root, own in zip(self.weights.cells, roots, parts, strict=True):
            joined = np.concatenate([root.reshape(-1, CHANNELS), own.reshape(-1, CHANNELS)])
            cells[: len(joined)] = joined

    def set_positives(self, found: list[tuple[int, Examples]], keep: bool = False) -> None:
        """Replaces the positives by those found in each photo, or with `keep` adds them as further views.

        An example's key is its object's number. An object's cost, and its dual variable, are shared among
        its views. The cost is doubled, since an example also stands for its mirror image.
        """
        cache, records = self.solver.cache, self.solver.cache.records
        old = np.flatnonzero(records["sign"] > 0)
        owners = ~records["key"][old] // MAX_VIEWS
        alpha = np.bincount(owners, records["alpha"][old], len(self.boxes))
        if not keep:
            cache.remove(old)
        views = np.bincount(owners, minlength=len(self.boxes)) * keep
        cache.remove_easy(_KEEP_MARGIN, room=len(self.boxes))
        for photo, examples in found:
            records["key"][cache.add(examples, photo, 1, 0)] = ~(examples.key * MAX_VIEWS + views[examples.key])
            views[examples.key] += 1
        rows = np.flatnonzero(records["sign"] > 0)
        owners = ~records["key"][rows] // MAX_VIEWS
        records["cost"][rows] = 2 * self._recipe.cost / views[owners]
        records["alpha"][rows] = alpha[owners] / views[owners]

    def add_negatives(self, photo: int, examples: Examples) -> None:
        self._fresh += len(self.solver.cache.add(examples, photo, -1, self._recipe.cost))

    @property
    def backlog(self) -> float:
        """The negatives that the weights have not learned from yet. At 1 it is time to solve."""
        return self._fresh / min(max(self._known, _MIN_FRESH), max(self._fresh + self.solver.cache.room, 2) // 2)

    def solve(self, tolerance: float) -> None:
        cache = self.solver.cache
        self.weights = self.solver.solve(self.random, tolerance)
        cache.remove_easy(_KEEP_MARGIN, room=len(cache.records) // 4)
        self._fresh, self._known = 0, len(cache.rows)

    def finish(self) -> None:
        """A weak class scores everything close to −1. Stretched, its scores rank fairly among other classes'."""
        self._gain = max(_USUAL_NORM / max(self.weights.norm, _USUAL_NORM / _MAX_GAIN), 1)

    def without(self, photos: NDArray[np.bool_], tolerance: float = 0.03) -> ObjectClass:
        """The class as it would be without some of the photos."""
        with self.solver.trial() as records:
            dropped = photos[records["photo"]]
            records["cost"][dropped] = records["alpha"][dropped] = 0
            weights = self.solver.solve(self.random, tolerance)
        return ObjectClass(self.name, self.structure.components(weights.stretched(self._gain)))

    def state(self) -> dict[str, NDArray]:
        return {
            **self.solver.state(),
            **{f"weights_{name}": array for name, array in self.weights._asdict().items()},
            "anchors": self.structure.anchors,
            "suspect_counts": np.array([(photo, len(each)) for photo, each in self.suspects.items()]).reshape(-1, 2),
            "suspects": np.concatenate([np.empty(0, np.int64), *self.suspects.values()]),
        }

    def restore(self, state: dict[str, NDArray]) -> None:
        self._restructure(replace(self.structure, anchors=state["anchors"]))
        self.solver.restore(state)
        self.weights, self._known = Weights(*(state[f"weights_{name}"] for name in Weights._fields)), len(state["rows"])
        photos, counts = state["suspect_counts"].T.astype(int)
        self.suspects = dict(zip(photos.tolist(), np.split(state["suspects"], np.cumsum(counts)), strict=False))
