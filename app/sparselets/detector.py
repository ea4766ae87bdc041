"""Frame in, Detections out."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu import rigid
from sparselets.cpu.engine import CpuEngine
from sparselets.cuda.engine import CudaEngine
from sparselets.errors import DeviceError, InputError
from sparselets.model.file import load_model
from sparselets.model.types import Model
from sparselets.pipeline.arrays import Words
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.detections import Detections
from sparselets.pipeline.engine import Engine
from sparselets.pipeline.plan import Plan
from sparselets.pipeline.request import Request, as_frame
from sparselets.pipeline.results import Results
from sparselets.settings import Settings

CUDA_METHODS = ("exact", "sparselets", "coarse-to-fine")


@dataclass(eq=False)
class _Job:
    frame: NDArray[np.uint8]
    thresholds: Words
    overlapped: bool = False
    plan: Plan | None = None
    found: Detections | None = None

    def result(self) -> Detections:
        if self.found is None:
            raise DeviceError("The GPU failed before this frame was finished.")
        return self.found


class Detector:
    """Finds a model's classes in uint8 BGR images. Calls from several threads take turns.

    Args:
        model: the path of a model file, or a loaded `Model`. None is the one that ships.
        device: "cpu", "cuda", or "auto", which takes a working GPU if there is one; see `notice`.
        method: one of `settings.METHODS`. "auto" is "coarse-to-fine" on the CPU and "sparselets" on CUDA.
            Rigid models run on the CPU, by "coarse-to-fine", "exact" or "cascade".
        classes: the names to look for; None is all. Fewer classes take less time.
        min_confidence: from 0 to 1. 0 keeps all scores above −1.1.
        min_score: a raw SVM score, which replaces `min_confidence`.
        levels_per_octave: of the pyramid; None is the method's default.
        budget: how many hypotheses coarse-to-fine scores exactly; None follows the frame and the classes.
        rescore: False keeps the approximate scores of "sparselets".
        min_size: the longer side of the smallest object wanted, in pixels. The frame is scaled to suit.
        max_side: without `min_size`, larger frames are shrunk to this; None keeps them.
        threads: of the CPU engine; None is one for each core.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        device: str = Settings.device,
        method: str = Settings.method,
        classes: Sequence[str] | None = None,
        min_confidence: float = Settings.min_confidence,
        min_score: float | None = None,
        levels_per_octave: int | None = None,
        budget: int | None = None,
        rescore: bool = Settings.rescore,
        min_size: float | None = None,
        max_side: int | None = Settings.max_side,
        threads: int | None = None,
    ) -> None:
        path = None if isinstance(model, Model) else model
        self.settings = Settings(
            path, device, method, classes, min_confidence, min_score, levels_per_octave, budget, rescore, min_size,
            max_side, threads,
        )  # fmt: skip
        self.model = model if isinstance(model, Model) else load_model(model)
        self._bank = Bank(self.model.select(self.settings.classes))
        self.class_names = self._bank.model.class_names  # of the classes that are searched
        self.notice: str | None = None  # why device "auto" does not use the GPU
        self._results = Results(self._bank, self.model.class_names)
        self._lock, self._closed, self._interrupted = threading.Lock(), False, False
        self._in_flight: deque[_Job] = deque()
        if self.model.resolutions and (device == "cuda" or method not in ("auto", *rigid.METHODS)):
            self.model.require_stars("CUDA" if device == "cuda" else f"The method {method!r}")
        if device == "cuda" and method not in ("auto", *CUDA_METHODS):
            raise InputError(f"The method {method!r} runs only on the CPU.")
        on_gpu = device != "cpu" and method in ("auto", *CUDA_METHODS) and not self.model.resolutions
        try:
            self._start("cuda" if on_gpu else "cpu")
        except DeviceError as error:
            self._leave_gpu(error)

    def _start(self, device: str) -> None:
        method, threads = self.settings.method, self.settings.threads
        if self.model.resolutions:
            method = "coarse-to-fine" if method == "auto" else method
            self._engine: Engine = rigid.RigidEngine(self._bank.model, method, threads)
        else:
            if method == "auto":
                method = self._bank.best_method("sparselets" if device == "cuda" else "coarse-to-fine")
            self._engine = (
                CudaEngine(self._bank, method) if device == "cuda" else CpuEngine(self._bank, method, threads)
            )
        self.device, self.method, self._request = device, method, Request(self._bank, self.settings, method)

    def _leave_gpu(self, error: DeviceError) -> None:
        if self.settings.device == "cuda":
            raise error
        self.notice = f"Using the CPU. {error}"
        self._start("cpu")

    def __call__(self, image: NDArray[np.uint8], min_confidence: float | None = None) -> Detections:
        """`min_confidence` replaces the detector's own threshold for this call."""
        job = _Job(as_frame(image), self._request.thresholds(min_confidence))
        self._advance(job, keep=0)
        return job.result()

    def stream(self, images: Iterable[NDArray[np.uint8]], min_confidence: float | None = None) -> Iterator[Detections]:
        """Detections for each image in turn. Up to four are searched at once, which is faster than one by one."""
        waiting: deque[_Job] = deque()
        failure = None
        try:
            for image in images:
                frame, keep = as_frame(image), self._engine.depth - 1
                # A copy, since the caller may reuse its array while the frame is in flight.
                job = _Job(frame.copy() if keep else frame, self._request.thresholds(min_confidence), keep > 0)
                self._advance(job, keep)
                waiting.append(job)
                while waiting and waiting[0].found is not None:
                    yield waiting.popleft().result()
        except DeviceError:
            raise
        except Exception as error:  # the frames before a bad one are not lost
            failure = error
        if waiting:
            self._advance(None, keep=0)
            yield from (job.result() for job in waiting)
        if failure:
            raise failure

    def _advance(self, job: _Job | None, keep: int) -> None:
        """Start a job, and finish the oldest until only `keep` are in flight."""
        with self._lock:
            if self._closed:
                raise InputError("This detector has been closed.")
            try:
                if self._interrupted:  # the engine may hold a frame that nobody waits for
                    self._engine.close()
                    self._start(self.device)
                    self._redo(list(self._in_flight))
                self._interrupted = True
                if job:
                    self._submit(job)
                while len(self._in_flight) > keep:
                    self._collect()
            except DeviceError as error:
                unfinished = [each for each in self._in_flight if each is not job] + ([job] if job else [])
                self._in_flight.clear()
                self._interrupted = False
                if self.settings.device != "cuda":
                    self._engine.close()
                self._leave_gpu(error)
                self._redo(unfinished)
            except BaseException:
                if job and job in self._in_flight:
                    self._in_flight.remove(job)
                raise
            self._interrupted = False

    def _redo(self, jobs: list[_Job]) -> None:
        self._in_flight.clear()
        for job in jobs:
            job.overlapped = False
            self._submit(job)
            if self._in_flight:
                self._collect()

    def _submit(self, job: _Job) -> None:
        job.plan = self._request.plan(*job.frame.shape[:2])
        if job.plan is None:
            job.found = self._results.empty()
        else:
            self._engine.submit(job.frame, self._request.search(job.plan, job.thresholds, job.overlapped))
            self._in_flight.append(job)

    def _collect(self) -> None:
        placements, job = self._engine.collect(), self._in_flight.popleft()
        assert job.plan is not None
        job.found = self._results(placements, job.plan, job.thresholds)

    @property
    def operations(self) -> int | None:
        """With a rigid model, the multiply-adds of filters and features in all calls so far."""
        return self._engine.search.operations if isinstance(self._engine, rigid.RigidEngine) else None

    def prepare(self) -> Self:
        """Compile or load the kernels now, instead of in the first call. If that fails, the detector is closed."""
        shrinking = self.settings.min_size / self._request.smallest_object if self.settings.min_size else 1
        try:
            self(np.zeros((int(np.clip(96 * shrinking, 16, 2048)),) * 2, np.uint8))
        except BaseException:
            self.close()
            raise
        return self

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
