"""Buffers that outlive a frame."""

import math
from collections.abc import Hashable

from numpy.typing import DTypeLike, NDArray

from sparselets.pipeline.arrays import aligned


class Arena:
    """Named buffers that only grow, so that a change of frame size rarely allocates."""

    def __init__(self) -> None:
        self._buffers: dict[Hashable, NDArray] = {}

    def take(self, name: Hashable, dtype: DTypeLike, *shape: int) -> NDArray:
        """An array on a cache line's boundary. It holds whatever was last left under this name."""
        size = math.prod(shape)
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = aligned(size, dtype)
        return self._buffers[name][:size].reshape(shape)
