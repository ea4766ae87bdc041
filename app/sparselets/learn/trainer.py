"""The passes over the photos, for several classes at once. No result depends on the number of threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from sparselets.learn.cache import Examples
from sparselets.learn.initial import split_poses
from sparselets.learn.learner import Learner
from sparselets.learn.mining import Miner
from sparselets.learn.photos import TrainingPhotos
from sparselets.model.types import CHANNELS, Floats, Model, mirror
from sparselets.pipeline.arrays import Bytes, Keys
from sparselets.pipeline.bank import FEATURE_SCALE, SCORE_UNIT, Bank
from sparselets.pipeline.keys import SCORE_SHIFT, split_keys

OBJECT_OVERLAP = 0.7
_MINING_LEVELS = 4  # per octave
_HARD = -1.002
_SUSPECT = -1.25  # a window above this is worth another look when the weights have changed
_SUSPECTS = 200_000  # of a class, over all photos
_SUSPECTS_PER_PHOTO = (100, 400)  # least and most
_RANDOM_WINDOWS = 10_000
_ROUGH = 0.3  # the solver's tolerance in the middle of a pass
_CHUNK = 16  # photos between two chances to solve

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # what is being done, photos done, photos in all (0: not counted)


class View(NamedTuple):
    """How photos are seen in one search for the objects. Each view aligns the cells a little differently."""

    levels_per_octave: int = 10
    mirrored: bool = False
    phase: float = 0.0  # the share of a level by which the photo is shrunk


class Located(NamedTuple):
    """A class's objects in one photo, at their best placements."""

    numbers: Keys
    boxes: Floats  # as the view shows them
    windows: Keys
    moves: Bytes


class Trainer:
    def __init__(
        self,
        learners: list[Learner],
        photos: TrainingPhotos,
        threads: Executor,
        progress: Progress,
        extra_octave: bool = False,
    ) -> None:
        self.learners, self.photos, self._threads, self.progress = learners, photos, threads, progress
        self.title = ""  # what the passes are for
        self._extra_octave, self._local = extra_octave, threading.local()
        self._most = _SUSPECTS_PER_PHOTO[1]
        self.refresh()

    def refresh(self) -> None:
        """Hands the learners' present weights to the engine."""
        self.bank = Bank(Model(tuple(learner.object_class for learner in self.learners), self._extra_octave))
        self.firsts = np.cumsum([0] + [len(each.components) for each in self.bank.model.classes]).tolist()

    def over_photos(self, work: Callable[[Miner, int], Result], indices: Sequence[int]) -> Iterator[tuple[int, Result]]:
        def run(index: int) -> tuple[int, Result]:
            if not hasattr(self._local, "miner"):
                self._local.miner = Miner()
            return index, work(self._local.miner, index)

        return self._threads.map(run, indices)

    def counted(self, work: Callable[[Miner, int], Result], indices: Sequence[int]) -> list[tuple[int, Result]]:
        """`over_photos`, with progress."""
        results = []
        for result in self.over_photos(work, indices):
            results.append(result)
            self.progress(self.title, len(results), len(indices))
        return results

    def read(self) -> None:
        """Decodes every photo, so that a damaged one is found at the start."""
        self.counted(lambda _, index: len(self.photos.pixels(index)), range(len(self.photos)))

    def over_learners(self, work: Callable[[Learner], Result]) -> list[Result]:
        return list(self._threads.map(work, self.learners))

    def solve(self, tolerance: float, backlog: float = 0) -> None:
        self.over_learners(lambda learner: learner.solve(tolerance) if learner.backlog >= backlog else None)
        self.refresh()

    def with_objects(self) -> list[int]:
        return self.photos.by_size(sorted({index for learner in self.learners for index in learner.objects}))

    def warp(self) -> None:
        """The first positives: the boxes themselves, stretched to their roots and turned to face one way."""
        worth = [learner.worth_warping() for learner in self.learners]
        cells: list[dict[int, Bytes]] = [{} for _ in self.learners]

        def work(miner: Miner, index: int) -> None:
            image = self.photos.pixels(index)
            for learner, wanted, own in zip(self.learners, worth, cells, strict=True):
                for number in filter(wanted.__getitem__, learner.objects.get(index, ())):
                    rows, columns = learner.structure.roots[learner.groups[number]].tolist()
                    own[number] = miner.warp(image, learner.boxes[number], rows, columns)

        self.counted(work, self.with_objects())
        for learner, wanted, own in zip(self.learners, worth, cells, strict=True):
            groups = []
            for group in range(len(learner.structure.roots)):
                numbers = np.flatnonzero(wanted & (learner.groups == group))
                warped = np.array([own[number] for number in numbers.tolist()])
                turned = split_poses(warped / FEATURE_SCALE, learner.random)
                warped[turned] = mirror(warped[turned])
                padded = np.zeros((len(numbers), max(learner.structure.lengths), CHANNELS), np.uint8)
                padded[:, : learner.structure.lengths[group]] = warped.reshape(len(numbers), -1, CHANNELS)
                extras = np.zeros((len(numbers), 1), np.float32)
                groups.append((0, Examples(padded, extras, learner.groups[numbers], numbers)))
            learner.set_positives(groups)

    def locate(self, miner: Miner, index: int, view: View, overlap: float, own_shape: bool) -> dict[int, Located]:
        """By class, the best placement of each object that some window overlaps enough."""
        image, located = self.photos.pixels(index), {}
        image = np.ascontiguousarray(image[:, ::-1]) if view.mirrored else image
        if not miner.load(image, self.bank, view.levels_per_octave, 2 ** (-view.phase / view.levels_per_octave)):
            return {}
        for which, learner in enumerate(self.learners):
            found = []
            for number in learner.objects.get(index, ()):
                box, components = learner.boxes[number].copy(), range(*self.firsts[which : which + 2])
                if view.mirrored:
                    box[[0, 2]] = image.shape[1] - box[[2, 0]]
                if own_shape:
                    components = components[2 * learner.groups[number] :][:2]
                windows, moves = miner.place(self.bank, miner.covering(self.bank, components, box, overlap))
                if len(windows):
                    found.append((number, box, windows.max(), moves[windows.argmax()]))
            if found:
                located[which] = Located(*map(np.array, zip(*found, strict=True)))
        return located

    def relabel(self, view: View, own_shape: bool = False, keep: bool = False) -> None:
        """Finds the latent positives. With `own_shape`, an object stays in its group of aspect ratios."""

        def work(miner: Miner, index: int) -> dict[int, Examples]:
            located = self.locate(miner, index, view, OBJECT_OVERLAP, own_shape).items()
            return {which: self._examples(miner, which, it.windows, it.moves, it.numbers) for which, it in located}

        found = self.counted(work, self.with_objects())
        for which, learner in enumerate(self.learners):
            learner.set_positives([(index, each[which]) for index, each in found if which in each], keep)

    def _examples(self, miner: Miner, which: int, windows: Keys, moves: Bytes, key: Keys) -> Examples:
        structure = self.learners[which].structure
        return structure.examples(miner.features, self.bank.stars, self.firsts[which], windows, moves, key)

    def sample(self, indices: Sequence[int], seed: int) -> None:
        """Takes random windows as negatives."""
        count = max(_RANDOM_WINDOWS // (6 * len(indices)), 1)
        self._mine(indices, lambda miner, index: miner.sample(self.bank, count, np.random.default_rng([seed, index])))

    def scan(self, indices: Sequence[int]) -> None:
        """Mines every window of the photos."""
        scanned = len(self.learners[0].suspects.keys() | set(indices))
        self._most = int(np.clip(_SUSPECTS // scanned, *_SUSPECTS_PER_PHOTO))
        floors = np.full(len(self.learners), _SUSPECT)
        for chunk in self._chunks(indices, "mining"):
            self._mine(chunk, lambda miner, _: miner.scan(self.bank, floors))
            # A weak class scores nearly everything close to −1, and would crowd the others out of the list.
            for which, learner in enumerate(self.learners):
                full = [each[-1] for index in chunk if len(each := learner.suspects[index]) == self._most]
                crowded = len(full) > 0.75 * len(chunk)
                floors[which] = split_keys(min(full))[0] / SCORE_UNIT if crowded else floors[which] - 0.01
            floors.clip(_SUSPECT, _HARD, out=floors)

    def revisit(self) -> None:
        """Mines only the suspects of earlier scans, with their parts placed anew. It costs little but the pyramid."""

        def suspects(miner: Miner, index: int) -> Keys:
            return miner.place(self.bank, np.concatenate([each.suspects[index] for each in self.learners]))[0]

        for chunk in self._chunks(self.photos.by_size(list(self.learners[0].suspects)), "revisiting"):
            self._mine(chunk, suspects, screened=True)

    def _chunks(self, indices: Sequence[int], activity: str) -> Iterator[list[int]]:
        """A few photos at a time. In between, classes with many new negatives are solved."""
        for start in range(0, len(indices), _CHUNK):
            self.progress(f"{self.title} ({activity})", start, len(indices))
            yield self.photos.by_size(indices[start : start + _CHUNK])
            if max(learner.backlog for learner in self.learners) >= 1:
                self.solve(_ROUGH, backlog=0.7)

    def _mine(self, indices: Sequence[int], choose: Callable[[Miner, int], Keys], screened: bool = False) -> None:
        """`choose` gives a photo's scored windows. Unless they are `screened`, some may show objects."""
        for index, found in self.over_photos(partial(self._negatives, choose, screened), indices):
            for learner, (suspects, examples) in zip(self.learners, found, strict=True):
                learner.suspects[index] = suspects
                if examples:
                    learner.add_negatives(index, examples)

    def _negatives(
        self, choose: Callable[[Miner, int], Keys], screened: bool, miner: Miner, index: int
    ) -> list[tuple[Keys, Examples | None]]:
        """For each class, the photo's suspects, best first, and the hard ones among them."""
        if not miner.load(self.photos.pixels(index), self.bank, _MINING_LEVELS):
            return [(np.empty(0, np.int64), None)] * len(self.learners)
        windows = np.sort(choose(miner, index))[::-1]
        classes, found = self.bank.stars.components["class_index"][split_keys(windows)[2]], []
        for which, learner in enumerate(self.learners):
            own, examples = windows[classes == which], None
            if not screened:
                own = own[miner.background(self.bank, own, self.photos[index], learner.name)][: self._most].copy()
            if len(hard := own[own >> SCORE_SHIFT > _HARD * SCORE_UNIT]):
                # All components at one position share a key, and only the best of them is taken.
                _, level, _, y, x = split_keys(hard)
                keys, best = np.unique(index << 32 | level << 24 | (y & 4095) << 12 | x & 4095, return_index=True)
                examples = self._examples(miner, which, *miner.place(self.bank, hard[best]), keys)
            found.append((own, examples))
        return found
