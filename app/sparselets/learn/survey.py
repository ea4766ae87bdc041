"""What the exact detector sees in some images. The faster methods are fitted to this."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool, usable_cores
from sparselets.errors import InputError
from sparselets.model.types import Model
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.request import Request, as_frame
from sparselets.settings import Settings

LEVELS_PER_OCTAVE = 2  # nearer levels add work, but little that is new
MAX_SIDE = 500
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class LevelSurvey:
    """One root level of one image."""

    roots: Bytes  # (rows, columns, 32)
    parts: Bytes  # the level an octave below
    corners: NDArray[np.int32]  # (components, 2): the y and x of each component's first window
    scores: list[NDArray[np.float16]]  # of each component's windows, without its bias
    octave: int  # which of a component's two biases applies


def survey(model: Model, images: Iterable[Bytes]) -> list[LevelSurvey]:
    bank, components, pool, own = Bank(model), model.components, Pool(1), threading.local()
    request = Request(bank, Settings(levels_per_octave=LEVELS_PER_OCTAVE, max_side=MAX_SIDE), "exact")

    def look(image: Bytes) -> list[LevelSurvey]:
        if (plan := request.plan(*image.shape[:2])) is None:
            return []
        if not vars(own):
            own.features, own.search = Features(pool), DenseSearch(bank, pool)
        own.features.compute(as_frame(image), plan)
        own.search.load(own.features)
        levels = []
        for level in plan.root_levels:
            octave, maps = int(level >= 2 * LEVELS_PER_OCTAVE), sorted(own.search.score_maps(level))
            scores = [(found - components[index].bias[octave]).astype(np.float16) for index, _, _, found in maps]
            roots, parts = (own.features.level(each).copy() for each in (level, level - LEVELS_PER_OCTAVE))
            levels.append(LevelSurvey(roots, parts, np.array([each[1:3] for each in maps], np.int32), scores, octave))
        return levels

    if levels := [level for found in in_parallel(look, images) for level in found]:
        return levels
    raise InputError("None of the images is large enough to hold an object.")


def in_parallel(function: Callable[..., Result], *arguments: Iterable) -> list[Result]:
    """`map` on all cores. It takes arguments only as fast as it uses them."""
    with threadpool_limits(1):
        return Parallel(usable_cores(), prefer="threads")(
            delayed(function)(*each) for each in zip(*arguments, strict=False)
        )


def crop(cells: NDArray, top: int, left: int, rows: int, columns: int) -> NDArray:
    """A block of a level that may hang over it. The border, which is outside the image, repeats."""
    return cells.take(np.arange(top, top + rows), 0, mode="clip").take(np.arange(left, left + columns), 1, mode="clip")


def sample_patches(levels: Sequence[NDArray], count: int, side: int = 1) -> NDArray:
    """About `count` blocks (n, side, side, channels), evenly from all levels, some hanging over the edge."""
    random, pieces = np.random.default_rng(0), []
    share = count / sum(cells[..., 0].size for cells in levels)
    for cells in levels:
        centres = np.nonzero(random.random(cells.shape[:2]) < share)
        ys, xs = (
            (at[:, None] + np.arange(side) - side // 2).clip(0, size - 1)
            for at, size in zip(centres, cells.shape, strict=False)
        )
        pieces.append(cells[ys[:, :, None], xs[:, None, :]])
    return np.concatenate(pieces)
