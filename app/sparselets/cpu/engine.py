"""The CPU engine: features, one method's candidates, and their exact placement."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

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
    """A lone frame gets all threads. Overlapped frames take turns on two lanes with half each, which never idle."""

    def __init__(self, bank: Bank, method: str, threads: int | None = None) -> None:
        self._bank, self._method, self._pool = bank, method, Pool(threads)
        self.depth = 4 if self._pool.threads > 1 else 1
        self._results: deque[Placements | Future[Placements]] = deque()
        self._lanes: deque[tuple[CpuEngine, ThreadPoolExecutor]] = deque()
        self.features = Features(self._pool)
        self._find: Callable[[Features, Search, Timings], Keys]
        if method == "coarse-to-fine":
            self._find = CoarseToFine(bank, self._pool)
        elif method.endswith("cascade"):
            self._find = CascadeSearch(bank, self._pool, sparse=method == "sparselet-cascade")
        else:
            self._find = DenseSearch(bank, self._pool, sparse=method == "sparselets")

    def _run(self, image: Bytes, search: Search) -> Placements:
        timings = Timings()
        self.features.compute(image, search.plan, timings)
        found = self._find(self.features, search, timings)
        if search.rescore:
            found = by_position(found)
        exact, moves = place(self.features.words, search.plan, self._bank.stars, found, self._pool)
        timings.lap("rescoring")
        return Placements(exact if search.rescore else found, moves, timings)

    def submit(self, image: Bytes, search: Search) -> None:
        if not search.overlapped:
            self._results.append(self._run(image, search))
            return
        while len(self._lanes) < 2:
            lane = CpuEngine(self._bank, self._method, (self._pool.threads + len(self._lanes)) // 2)
            self._lanes.append((lane, ThreadPoolExecutor(1, "sparselets-lane")))
        self._lanes.rotate()
        lane, thread = self._lanes[0]
        self._results.append(thread.submit(lane._run, image, search))

    def collect(self) -> Placements:
        result = self._results.popleft()
        return result.result() if isinstance(result, Future) else result

    def close(self) -> None:
        for lane, thread in self._lanes:
            thread.shutdown(cancel_futures=True)
            lane.close()
        self._pool.close()
