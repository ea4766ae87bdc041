"""Threads that run kernels side by side, and the counters through which they share the work."""

import os
import threading
import weakref
from collections.abc import Callable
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


class _Worker:
    """A thread behind two bare locks. A stage takes under a millisecond, and a Future would add a tenth to it."""

    def __init__(self, number: int) -> None:
        self._number, self._busy = number, False
        self._work: Callable[[int], object] | None = None
        self._error: BaseException | None = None
        self._start, self._done = threading.Lock(), threading.Lock()
        self._start.acquire()
        self._done.acquire()
        self.thread = threading.Thread(target=self._serve, name="sparselets-cpu", daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        while self._start.acquire() and self._work:
            try:
                self._work(self._number)
            except BaseException as error:
                self._error = error
            self._done.release()

    def offer(self, work: Callable[[int], object] | None) -> None:
        """None ends the thread."""
        self.finish()  # in case Ctrl-C cut the last wait short
        self._work, self._busy = work, True
        self._start.release()

    def finish(self) -> BaseException | None:
        """Withdraw the offer, or wait for the work if it has begun. Returns what it raised."""
        if self._busy and not self._start.acquire(blocking=False):
            self._done.acquire()
        error, self._error, self._work, self._busy = self._error, None, None, False
        return error


def _dismiss(workers: list[_Worker]) -> None:
    while workers:
        workers.pop().offer(None)


class Pool:
    """The calling thread and `threads` − 1 others."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        self._workers = [_Worker(number) for number in range(1, self.threads)]
        weakref.finalize(self, _dismiss, self._workers).atexit = False

    def run(self, work: Callable[[int], object], brief: bool = False) -> None:
        """Call `work(thread number)` on every thread that is free in time.

        `work` claims tasks until none is left, so one thread alone would also finish the job. It
        does so if the job is `brief`: about a tenth of a millisecond, which waking another thread can take.
        """
        if brief:
            work(0)
            return
        for worker in self._workers:
            worker.offer(work)
        try:
            work(0)
        finally:
            errors = [worker.finish() for worker in self._workers]
        for error in filter(None, errors):
            raise error

    def close(self) -> None:
        threads = [worker.thread for worker in self._workers]
        _dismiss(self._workers)
        for thread in threads:
            thread.join()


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
