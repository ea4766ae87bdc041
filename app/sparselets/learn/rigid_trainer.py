"""The passes over the photos for rigid models. Positives and negatives are placed by the greedy search itself."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.pool import Pool
from sparselets.cpu.rigid import RigidSearch, finest_levels, overhang
from sparselets.errors import InputError
from sparselets.evaluation.metrics import MIN_OVERLAP, overlaps
from sparselets.learn.cache import Examples
from sparselets.learn.mining import Miner
from sparselets.learn.rigid import RigidLearner
from sparselets.learn.schedule import Step
from sparselets.learn.trainer import Trainer, View
from sparselets.model.types import CELL, Floats
from sparselets.pipeline.arrays import Keys
from sparselets.pipeline.bank import to_units
from sparselets.pipeline.keys import make_key, split_keys
from sparselets.pipeline.plan import Plan
from sparselets.pipeline.request import RIGID_LEVELS

_VIEW = View(RIGID_LEVELS)
STEPS = [
    Step("Best fits", scan=range(100), warp=True),
    Step("Latent positions", _VIEW, range(100)),
    Step("Latent positions", _VIEW, range(100, 400)),
    Step("Finishing", scan=range(400, 1000), tolerance=0.01),
]
_SLACK = 0.15  # a latent positive overlaps its box at most this much less than the best fit does
_HARD = -1.002
_HARD_PER_PHOTO = 100
_RANDOM_WINDOWS = 3000
_PATH_AHEAD = 0x44  # no move at either step


def window_boxes(plan: Plan, level: NDArray, y: NDArray, x: NDArray, shape: tuple[int, int]) -> NDArray:
    return np.column_stack([x, y, x + shape[1], y + shape[0]]) * (CELL / plan.scales[level, None])


def _near(plan: Plan, box: Floats, shapes: list[tuple[int, int]]) -> tuple[Keys, Keys, Keys, NDArray]:
    """The finest filter's level, the coarsest one's y and x, and its overlap, for the positions around a box."""
    (rows, columns), steps = shapes[0], len(shapes) - 1
    levels = np.array(finest_levels(plan, len(shapes)), np.int64)
    cells = CELL / plan.scales[levels + steps * plan.levels_per_octave]
    sized = np.abs(np.log(rows * columns * cells**2 / (box[2:] - box[:2]).prod())) <= -np.log(MIN_OVERLAP)
    levels, cells, reach = levels[sized], cells[sized], max(rows, columns) // 4 + 1
    which, y, x = np.mgrid[: len(levels), -reach : reach + 1, -reach : reach + 1].reshape(3, -1)
    y += np.rint(((box[1] + box[3]) / cells - rows) / 2).astype(np.int64)[which]
    x += np.rint(((box[0] + box[2]) / cells - columns) / 2).astype(np.int64)[which]
    coarse = levels[which] + steps * plan.levels_per_octave
    grid, above, beside = plan.features.grids[coarse], overhang.py_func(rows), overhang.py_func(columns)
    inside = (
        (y >= -above) & (x >= -beside) & (y + rows <= grid["rows"] + above) & (x + columns <= grid["columns"] + beside)
    )
    fit = overlaps(window_boxes(plan, coarse, y, x, shapes[0]), box[None])[:, 0]
    return levels[which][inside], y[inside], x[inside], fit[inside]


def _straight(level: Keys, component: int, y: Keys, x: Keys, resolutions: int) -> Keys:
    """The hypotheses whose finer filters lie exactly under the coarsest."""
    keys = make_key.py_func(0, level, component, y << resolutions - 1, x << resolutions - 1)
    return np.column_stack([keys, np.full(len(keys), _PATH_AHEAD)])


class RigidTrainer(Trainer):
    learners: list[RigidLearner]  # type: ignore[assignment]

    def refresh(self) -> None:
        super().refresh()
        self._searches: dict[Miner, RigidSearch] = {}

    def _search(self, miner: Miner) -> RigidSearch:
        if miner not in self._searches:
            self._searches[miner] = RigidSearch(self.bank.model, Pool(1))
        return self._searches[miner]

    def _best_fit(self, miner: Miner, which: int, box: Floats) -> Keys:
        shapes = self.learners[which].structure.shapes
        level, y, x, fit = _near(miner.features.plan, box, shapes)
        best = np.argsort(-fit, kind="stable")[: int(fit.max(initial=0) >= MIN_OVERLAP)]
        return _straight(level[best], which, y[best], x[best], len(shapes))

    def _best_score(self, miner: Miner, which: int, box: Floats) -> Keys:
        plan, shapes = miner.features.plan, self.learners[which].structure.shapes
        level, y, x, fit = _near(plan, box, shapes)
        starts = make_key.py_func(0, level, which, y, x)[fit >= fit.max(initial=0) - 2 * _SLACK]
        found = self._search(miner).refine(miner.features, starts)
        _, level, _, y, x = split_keys(found[:, 0])
        fit = overlaps(window_boxes(plan, level, y, x, shapes[-1]), box[None])[:, 0]
        found = found[fit >= max(fit.max(initial=0) - _SLACK, MIN_OVERLAP)]
        return found[found[:, 0].argsort()[-1:]]

    def _positives(self, choose: Callable[[Miner, int, Floats], Keys]) -> None:
        """`choose` gives an object one hypothesis, or none if no window fits it."""

        def work(miner: Miner, index: int) -> dict[int, Examples]:
            examples: dict[int, Examples] = {}
            if miner.load(self.photos.pixels(index), self.bank, RIGID_LEVELS):
                for which, learner in enumerate(self.learners):
                    chosen = {n: choose(miner, which, learner.boxes[n]) for n in learner.objects.get(index, ())}
                    if numbers := [number for number, each in chosen.items() if len(each)]:
                        found = np.concatenate(list(chosen.values()))
                        examples[which] = learner.structure.folded(miner.features, found, np.array(numbers))
            return examples

        found = self.counted(work, self.with_objects())
        for which, learner in enumerate(self.learners):
            own = [(index, each[which]) for index, each in found if which in each]
            if not own:
                raise InputError(f"No box of {learner.name} fits a rigid window: they are too small, or too unlike")
            learner.set_positives(own)

    def warp(self) -> None:
        """The first positives: the windows that overlap the boxes most."""
        self._positives(self._best_fit)

    def relabel(self, view: View, own_shape: bool = False, keep: bool = False) -> None:
        self._positives(self._best_score)

    def revisit(self) -> None:
        """A scan costs little more than the pyramid, so no suspects are kept."""

    def sample(self, indices: Sequence[int], seed: int) -> None:
        count = max(_RANDOM_WINDOWS // len(indices), 1)

        def anywhere(miner: Miner, index: int) -> Keys:
            plan, resolutions = miner.features.plan, self.bank.model.resolutions
            random, levels = np.random.default_rng([seed, index]), len(finest_levels(plan, resolutions))
            found = [np.empty((0, 2), np.int64)]
            for which, learner in enumerate(self.learners if levels else ()):
                level, (rows, columns) = random.integers(levels, size=count), learner.structure.shapes[0]
                grid = plan.features.grids[level + (resolutions - 1) * plan.levels_per_octave]
                down, across = grid["rows"] + 1 - rows, grid["columns"] + 1 - columns
                y, x = random.integers(down.clip(1)), random.integers(across.clip(1))
                found.append(_straight(level, which, y, x, resolutions)[(down > 0) & (across > 0)])
            return np.concatenate(found)

        self._add_negatives(indices, anywhere)

    def scan(self, indices: Sequence[int]) -> None:
        thresholds = to_units([_HARD] * len(self.learners))
        for chunk in self._chunks(indices, "mining"):
            self._add_negatives(chunk, lambda miner, _: self._search(miner)(miner.features, thresholds))

    def _add_negatives(self, indices: Sequence[int], choose: Callable[[Miner, int], Keys]) -> None:
        for index, found in self.over_photos(partial(self._background, choose), indices):
            for which, examples in found.items():
                self.learners[which].add_negatives(index, examples)

    def _background(self, choose: Callable[[Miner, int], Keys], miner: Miner, index: int) -> dict[int, Examples]:
        """By class, the first of the chosen hypotheses that show none of its objects."""
        examples: dict[int, Examples] = {}
        if miner.load(self.photos.pixels(index), self.bank, RIGID_LEVELS):
            found = choose(miner, index)
            classes = split_keys(found[:, 0])[2]
            for which, learner in enumerate(self.learners):
                own = found[classes == which]
                own = own[miner.background(self.bank, own[:, 0], self.photos[index], learner.name)][:_HARD_PER_PHOTO]
                if len(own):
                    _, level, _, y, x = split_keys(own[:, 0])
                    key = index << 32 | level << 24 | (y & 4095) << 12 | x & 4095
                    examples[which] = learner.structure.folded(miner.features, own, key)
        return examples
