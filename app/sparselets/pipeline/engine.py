"""What an engine is: it turns a frame into scored placements."""

from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple, Protocol

from sparselets.pipeline.arrays import Bytes, Keys, Words
from sparselets.pipeline.plan import Plan

CANDIDATE_CAPACITY = 1 << 16  # when more windows pass their thresholds, the best are kept


class Timings(dict[str, float]):
    """Milliseconds by stage, in the order in which the stages first ran."""

    def __init__(self) -> None:
        super().__init__()
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        """Charge the time since the last lap to a stage."""
        self.split({stage: 1.0})

    def split(self, shares: dict[str, float]) -> None:
        """Divide the time since the last lap among stages that ran interleaved."""
        now = perf_counter()
        rate = 1000 * (now - self._last) / (sum(shares.values()) or 1.0)
        for stage, share in shares.items():
            self[stage] = self.get(stage, 0.0) + share * rate
        self._last = now


@dataclass(frozen=True, eq=False)
class Search:
    """What to do with one frame. The last step of every method places the candidates' parts exactly."""

    plan: Plan
    # (components,) the score that makes a window a candidate. For `sparselets` it applies to the approximate
    # score, and a candidate must also be a peak. `coarse-to-fine` does not use it.
    thresholds: Words
    budget: int  # the most candidates that are placed: those with the largest keys
    shortlist: int = 0  # the coarse hypotheses that `coarse-to-fine` refines
    rescore: bool = True  # whether placing a candidate replaces its score by the exact one
    overlapped: bool = False  # more frames will be submitted before this one is collected


class Placements(NamedTuple):
    """In no particular order."""

    keys: Keys  # (n,)
    moves: Bytes  # (n, parts): (dx + 4)·16 + dy + 4. Of equally good moves, the largest code.
    timings: dict[str, float]


class Engine(Protocol):
    """Made from a `Bank` and a method's name. One thread at a time may use it."""

    depth: int  # how many frames may be submitted before the first is collected

    def submit(self, image: Bytes, search: Search) -> None:
        """Start on a contiguous BGR frame. An overlapped one must not change until it is collected."""

    def collect(self) -> Placements:
        """Finish the oldest submitted frame."""

    def close(self) -> None: ...
