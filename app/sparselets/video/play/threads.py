"""The two ways in which the player's threads hand work to each other. Neither makes the sender wait."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import av

from sparselets.errors import SparseletsError
from sparselets.video.source import Frame

BACKLOG = 4  # frames


@dataclass(frozen=True, eq=False)
class Captured:
    """A frame on its way to the detector."""

    frame: Frame
    source: object
    moment: float  # on `perf_counter`: when it arrived, or was due
    decoded: float
    run: object  # frames of one run follow each other without a seek, so tracks carry over
    flowing: bool = True  # False for a frame that was sought or stepped to
    patience: float = 0.0  # seconds that it may wait for the detector or the window, while a newer frame waits too


class Mailbox:
    """Frames for the detector thread. Those that have waited too long are dropped, so lag cannot build up."""

    def __init__(self, on_drop: Callable[[], None]) -> None:
        self._on_drop = on_drop
        self._waiting: deque[Captured] = deque()
        self._changed = threading.Condition()
        self._woken = False

    def put(self, captured: Captured) -> None:
        with self._changed:
            self._waiting.append(captured)
            self._drop_stale()
            self._changed.notify()

    def wake(self) -> None:
        """Make `take` return, with or without a frame."""
        with self._changed:
            self._woken = True
            self._changed.notify()

    def take(self) -> Captured | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._woken)
            self._woken = False
            self._drop_stale()
            return self._waiting.popleft() if self._waiting else None

    def _drop_stale(self) -> None:
        waiting = self._waiting
        while len(waiting) > 1:
            oldest = waiting[0]
            superseded = oldest.run is not waiting[-1].run
            if not superseded and len(waiting) <= BACKLOG and perf_counter() - oldest.moment < oldest.patience:
                break
            waiting.popleft()
            if oldest.flowing and not superseded:
                self._on_drop()


class Worker:
    """Runs jobs one at a time on a thread that lives only while there are any.

    A job that has not begun is replaced by a newer one, so a dragged slider costs one job, not a hundred.
    """

    def __init__(self, name: str, on_error: Callable[[str], None]) -> None:
        self._name, self._on_error = name, on_error
        self._lock = threading.Lock()
        self._job: Callable[[], object] | None = None
        self._thread: threading.Thread | None = None
        self.busy = False

    def submit(self, job: Callable[[], object]) -> None:
        with self._lock:
            self._job = job
            if not self.busy:
                self.busy = True
                self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                self._thread.start()

    def close(self, timeout: float | None = None) -> None:
        """Forget the waiting job, and wait for the running one."""
        with self._lock:
            self._job = None
        if self._thread:
            self._thread.join(timeout)

    def _run(self) -> None:
        while True:
            with self._lock:
                job, self._job = self._job, None
                if job is None:
                    self.busy = False
                    return
            try:
                job()
            except Exception as error:
                self._on_error(explain(error))


def explain(error: Exception) -> str:
    """A message for the window. An error that no one foresaw also leaves its traceback in the log."""
    if isinstance(error, SparseletsError):
        return str(error)
    if isinstance(error, OSError | av.FFmpegError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    logging.getLogger("sparselets").error("Unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"
