"""Going on without the GPU, when it fails after it has started."""

from collections import deque
from collections.abc import Callable

from sparselets.errors import DeviceError
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.engine import Engine, Placements, Search


class Fallback:
    """An engine that gives way to another at its first `DeviceError`. The frames in flight are searched again."""

    def __init__(self, engine: Engine, replacement: Callable[[DeviceError], Engine]) -> None:
        self._engine, self._replacement, self.depth = engine, replacement, engine.depth
        self._in_flight: deque[tuple[Bytes, Search]] = deque()

    def _give_way(self, error: DeviceError) -> None:
        self._engine.close()
        self._engine = self._replacement(error)
        self.depth = self._engine.depth
        for image, search in self._in_flight:
            self._engine.submit(image, search)

    def submit(self, image: Bytes, search: Search) -> None:
        try:
            self._engine.submit(image, search)
        except DeviceError as error:
            self._give_way(error)
            self._engine.submit(image, search)
        self._in_flight.append((image.copy(), search))

    def collect(self) -> Placements:
        try:
            return self._engine.collect()
        except DeviceError as error:
            self._give_way(error)
            return self._engine.collect()
        finally:
            self._in_flight.popleft()

    def close(self) -> None:
        self._engine.close()
