"""What the exact detector sees in some images. The faster methods are fitted to this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.errors import InputError
from sparselets.model.types import Model
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.request import Request, as_frame
from sparselets.settings import Settings

LEVELS_PER_OCTAVE = 2  # nearer levels add work, but little that is new
MAX_SIDE = 500


@dataclass(frozen=True, eq=False)
class LevelSurvey:
    """One root level of one image. Features are padded by `pad` root cells all round."""

    roots: Bytes  # (rows + 2·pad, columns + 2·pad, 32)
    parts: Bytes  # twice as high and as wide: the level an octave below
    pad: int
    # (rows + 2, columns + 2, components): [1 + y, 1 + x] is the score, without bias, of the window whose cell
    # (h // 2, w // 2) is (y, x), or that of the nearest window that exists.
    scores: NDArray[np.float16]
    octave: int  # which of a component's two biases applies


def _padded(features: Features, level: int, rows: int, columns: int, pad: int) -> Bytes:
    cells = features.level(level)
    ys, xs = np.arange(-pad, rows + pad), np.arange(-pad, columns + pad)
    return cells[ys.clip(0, cells.shape[0] - 1)][:, xs.clip(0, cells.shape[1] - 1)]  # the border is outside


def survey(model: Model, images: Iterable[Bytes], advance: Callable[[], None] = lambda: None) -> list[LevelSurvey]:
    """`advance` is called after every image."""
    bank, components = Bank(model), model.components
    request = Request(bank, Settings(levels_per_octave=LEVELS_PER_OCTAVE, max_side=MAX_SIDE), "exact")
    pad = max(max(each.root.shape[:2]) for each in components) // 2 + 3
    pool = Pool(1)
    features, search, levels = Features(pool), DenseSearch(bank, pool), []
    for image in images:
        if plan := request.plan(*image.shape[:2]):
            features.compute(as_frame(image), plan)
            search.load(features)
            for level in plan.root_levels:
                rows, columns = plan.shapes[level]
                octave = int(level >= 2 * LEVELS_PER_OCTAVE)
                scores = np.empty((len(components), rows + 2, columns + 2), np.float16)
                for index, y, x, found in search.score_maps(level):
                    height, width, _ = components[index].root.shape
                    ys, xs = np.arange(-1, rows + 1) - height // 2 - y, np.arange(-1, columns + 1) - width // 2 - x
                    scores[index] = (
                        found.take(ys, 0, mode="clip").take(xs, 1, mode="clip") - components[index].bias[octave]
                    )
                roots = _padded(features, level, rows, columns, pad)
                parts = _padded(features, level - LEVELS_PER_OCTAVE, 2 * rows, 2 * columns, 2 * pad)
                levels.append(LevelSurvey(roots, parts, pad, np.moveaxis(scores, 0, -1), octave))
        advance()
    if not levels:
        raise InputError("None of the images is large enough to hold an object.")
    return levels


def choose_cells(levels: list[LevelSurvey], count: int, random: np.random.Generator) -> list[tuple[NDArray, NDArray]]:
    """For each level, the y and x of its share of about `count` cells."""
    shapes = [(each.scores.shape[0] - 2, each.scores.shape[1] - 2) for each in levels]
    share = count / sum(rows * columns for rows, columns in shapes)
    return [np.nonzero(random.random(shape) < share) for shape in shapes]  # type: ignore[misc]


def gather(cells: NDArray, ys: NDArray, xs: NDArray, offsets: NDArray) -> NDArray:
    """(n, offsets · channels): the cells at `offsets` (m, 2) from each (y, x)."""
    return cells[ys[:, None] + offsets[:, 0], xs[:, None] + offsets[:, 1]].reshape(
        len(ys), len(offsets) * cells.shape[2]
    )


def block(rows: int, columns: int) -> NDArray:
    """The offsets of a block's cells, row by row."""
    return np.indices((rows, columns)).reshape(2, -1).T
