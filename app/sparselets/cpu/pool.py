"""Threads that run kernels side by side, and the counters through which they share the work."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from sparselets.cpu.target import Value
from sparselets.cpu.vector import Definition, Typed, address, define, primitive
from sparselets.pipeline.jit import inline


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """The calling thread and `threads` − 1 others."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        self._others = ThreadPoolExecutor(max(1, self.threads - 1), "sparselets-cpu")

    def run(self, work: Callable[[int], object]) -> None:
        """Call `work(thread number)` on every thread that is free in time.

        `work` claims tasks until none is left, so one thread alone would also finish the job.
        """
        futures = [self._others.submit(work, thread) for thread in range(1, self.threads)]
        try:
            work(0)
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
        for future in started:
            future.result()

    def close(self) -> None:
        self._others.shutdown()


@primitive
def fetch_add(_: Any, counters: Typed, at: Typed, amount: Typed) -> Definition:
    """Add to an int64 counter atomically, and return what it held."""

    def emit(context: Any, builder: ir.IRBuilder, data: Value, index: Value, step: Value) -> Value:
        return builder.atomic_rmw("add", address(context, builder, counters, data, index, step.type), step, "seq_cst")

    return define(types.int64, (counters, types.intp, types.int64), emit)


@inline
def claim(counters: NDArray[np.int64]) -> int:
    """The number of the next task."""
    return fetch_add(counters, 0, 1)


@inline
def wait_until(counters: NDArray[np.int64], at: int, count: int) -> None:
    """Spin until tasks that other threads have already claimed are done."""
    while fetch_add(counters, at, 0) < count:
        pass
