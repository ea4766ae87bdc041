"""The CPU engine: features, one method's candidates, and their exact placement."""

from collections import deque
from collections.abc import Callable

from sparselets.cpu.cascade import CascadeSearch
from sparselets.cpu.coarse_to_fine import CoarseToFine
from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.cpu.rescoring import place
from sparselets.pipeline.arrays import Bytes, Keys
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.engine import Placements, Search, Timings
from sparselets.pipeline.keys import by_position


class CpuEngine:
    depth = 1

    def __init__(self, bank: Bank, method: str, threads: int | None = None) -> None:
        self._bank, self._pool = bank, Pool(threads)
        self._done: deque[Placements] = deque(maxlen=1)
        self.features = Features(self._pool)
        self._find: Callable[[Features, Search, Timings], Keys]
        if method == "coarse-to-fine":
            self._find = CoarseToFine(bank, self._pool)
        elif method.endswith("cascade"):
            self._find = CascadeSearch(bank, self._pool, sparse=method == "sparselet-cascade")
        else:
            self._find = DenseSearch(bank, self._pool, sparse=method == "sparselets")

    def submit(self, image: Bytes, search: Search) -> None:
        timings = Timings()
        self.features.compute(image, search.plan, timings)
        found = self._find(self.features, search, timings)
        if search.rescore:
            found = by_position(found)
        exact, moves = place(self.features.words, search.plan, self._bank.stars, found, self._pool)
        timings.lap("rescoring")
        self._done.append(Placements(exact if search.rescore else found, moves, timings))

    def collect(self) -> Placements:
        return self._done.pop()

    def close(self) -> None:
        self._pool.close()
