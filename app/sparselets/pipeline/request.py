"""What the settings mean for one model: the size at which frames are searched, thresholds and budgets."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.model.types import CELL
from sparselets.pipeline.arrays import Bytes, Words
from sparselets.pipeline.bank import SCORE_UNIT, Bank
from sparselets.pipeline.engine import CANDIDATE_CAPACITY, Search
from sparselets.pipeline.plan import Plan, make_plan
from sparselets.settings import MAX_FRAME_PIXELS, Settings

LOWEST_SCORE = -1.1  # accuracy gains nothing from lower ones
MAX_SIDE = 16_000  # keys have 12 bits for a position
LEVELS_PER_OCTAVE = {"coarse-to-fine": 4}
RIGID_LEVELS = 5  # per octave, for every method
SPARSELET_MARGIN = 0.15  # how far below its threshold an approximate score is still worth rescoring
BUDGET = 1250  # for 20 classes at 640×480
RESCORED = 3  # times the budget: the most sparselet candidates that are rescored
SHORTLIST = 4  # coarse hypotheses for each of the budget


def as_frame(image: NDArray) -> Bytes:
    """Contiguous BGR, from BGR, BGRA or grey."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"An image must be a NumPy array, not {type(image).__name__}.")
    if image.dtype != np.uint8:
        raise InputError(f"An image must have dtype uint8, not {image.dtype}.")
    if image.ndim != 2 and (image.ndim != 3 or image.shape[2] not in (1, 3, 4)):
        raise InputError(f"An image must have shape (height, width) or (height, width, 3), not {image.shape}.")
    _check_size(image.shape[0], image.shape[1], "The frame is")
    colours = np.atleast_3d(image)[..., :3]
    return np.ascontiguousarray(colours if colours.shape[2] == 3 else colours.repeat(3, axis=2))


def _check_size(height: float, width: float, subject: str) -> None:
    if height * width > MAX_FRAME_PIXELS or max(height, width) > MAX_SIDE:
        limit = f"{MAX_FRAME_PIXELS // 10**6} megapixels, and {MAX_SIDE:,} pixels a side"
        raise InputError(f"{subject} {width:.0f}×{height:.0f} pixels. The limit is {limit}.")


class Request:
    def __init__(self, bank: Bank, settings: Settings, method: str) -> None:
        self._bank, self._settings, self._method = bank, settings, method
        usual = RIGID_LEVELS if bank.model.resolutions else LEVELS_PER_OCTAVE.get(method, 5)
        self.levels_per_octave = settings.levels_per_octave or usual
        classes = bank.model.classes
        self._slopes = np.array([each.slope for each in classes], np.float32)
        self._intercepts = np.array([each.intercept for each in classes], np.float32)
        self.plan = lru_cache(16)(self._plan)
        self.thresholds = lru_cache(4)(self._thresholds)

    @property
    def smallest_object(self) -> int:
        """The longer side, in pixels at scale 1, from which a typical component finds objects: 88 for VOC's."""
        table = self._bank.stars.components
        side = np.median([np.maximum(own["rows"], own["columns"]).max() for own in _by_class(table)])
        return int(side * CELL) >> (self._bank.model.extra_octave + bool(self._bank.model.resolutions))

    def _plan(self, height: int, width: int) -> Plan | None:
        settings = self._settings
        if settings.min_size is not None:
            scale = self.smallest_object / settings.min_size
            _check_size(height * scale, width * scale, f"With min_size {settings.min_size:g} the frame would be")
        else:
            scale = min(1, (settings.max_side or math.inf) / max(height, width, 1))
        return make_plan(height, width, self.levels_per_octave, self._bank.pad, scale, self._bank.model.extra_octave)

    def _thresholds(self, min_confidence: float | None) -> Words:
        """By component, the integer score that a detection must exceed."""
        settings = self._settings
        if min_confidence is None and settings.min_score is not None:
            scores = np.full(len(self._slopes), settings.min_score)
        else:
            confidence = np.float64(settings.min_confidence if min_confidence is None else min_confidence)
            if not 0 <= confidence <= 1:
                raise InputError(f"min_confidence must be a number from 0 to 1, not {min_confidence!r}")
            with np.errstate(divide="ignore"):
                odds = np.log(confidence / (1 - confidence))
            scores = np.maximum((odds - self._intercepts) / self._slopes, LOWEST_SCORE)
        units = np.floor(scores.clip(-200, 200) * SCORE_UNIT).astype(np.int32)
        return units[self._bank.stars.components["class_index"]]

    def search(self, plan: Plan, thresholds: Words, overlapped: bool = False) -> Search:
        if self._method == "coarse-to-fine":
            budget = self._settings.budget or self._budget(plan)
            return Search(plan, thresholds, budget, SHORTLIST * budget, overlapped=overlapped)
        rescore = self._settings.rescore or self._method != "sparselets"
        margin = round(SPARSELET_MARGIN * SCORE_UNIT) if self._method == "sparselets" and rescore else 0
        budget = min(RESCORED * self._budget(plan), CANDIDATE_CAPACITY) if margin else CANDIDATE_CAPACITY
        return Search(plan, thresholds - margin, budget, rescore=rescore, overlapped=overlapped)

    def _budget(self, plan: Plan) -> int:
        """Classes share one ranking, and few are in any picture, so each needs less when there are many."""
        area = math.prod(plan.shapes[plan.levels_per_octave]) / (80 * 60)
        return math.ceil(BUDGET * max(area, 0.1) * (len(self._slopes) / 20) ** 0.75)


def _by_class(table: NDArray) -> list[NDArray]:
    return np.split(table, np.flatnonzero(np.diff(table["class_index"])) + 1)
