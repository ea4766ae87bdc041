"""Running a function over batches of files, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack
from typing import Self, TypeVar

from sparselets.cpu.pool import usable_cores
from sparselets.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
CONNECT_TIMEOUT = 10


class Workers:
    """With `scheduler`, the address of a Dask scheduler whose workers see the same paths as this machine."""

    def __init__(self, scheduler: str | None = None, threads: int | None = None) -> None:
        self._cleanup = ExitStack()
        self.count = threads or usable_cores()
        self._executor = self._connect(scheduler) if scheduler else ThreadPoolExecutor(self.count, "archive")
        self._cleanup.callback(self._executor.shutdown, wait=not scheduler)

    def _connect(self, scheduler: str) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask. It comes with the extra: pip install '.[dask]'") from None
        try:
            client = self._cleanup.enter_context(Client(scheduler, timeout=CONNECT_TIMEOUT, set_as_default=False))
            client.wait_for_workers(1, CONNECT_TIMEOUT)
        except (OSError, ValueError) as error:
            self._cleanup.close()
            raise InputError(f"Cannot use the Dask cluster at {scheduler}: {error}") from None
        self.count = sum(client.nthreads().values())
        return client.get_executor(pure=False)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results as they finish. Only a few items are in hand at a time, however many there are."""
        running: set[Future[Result]] = set()
        try:
            for item in items:
                if len(running) >= 2 * self.count:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
                running.add(self._executor.submit(function, item))
            yield from (future.result() for future in as_completed(running))
        finally:
            for future in running:
                future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def batches(items: Iterable[Item], size: int, weigh: Callable[[Item], int] = lambda _: 1) -> Iterator[list[Item]]:
    """Runs of items, each ending with the one that brings its weight to `size`."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        if (weight := weight + weigh(item)) >= size:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
