"""Frame in, Detections out."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sparselets.cpu.engine import CpuEngine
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


class Detector:
    """Finds a model's classes in uint8 BGR images. Calls from several threads take turns.

    Args:
        model: the path of a model file, or a loaded `Model`. None is the one that ships.
        device: "cpu", "cuda", or "auto", which takes a working GPU if there is one; see `notice`.
        method: one of `settings.METHODS`. "auto" is "coarse-to-fine" on the CPU and "sparselets" on CUDA.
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
        bank = Bank(self.model.select(self.settings.classes))
        self.class_names = bank.model.class_names  # of the classes that are searched
        self.notice: str | None = None  # why device "auto" did not take the GPU
        self._engine: Engine | None = self._start_engine(bank)
        self._request = Request(bank, self.settings, self.method)
        self._results = Results(bank, self.model.class_names)
        self._lock = threading.Lock()
        self._in_flight: deque[tuple[Plan | None, Words, list[Detections]]] = deque()

    def _start_engine(self, bank: Bank) -> Engine:
        device, method = self.settings.device, self.settings.method
        if device != "cpu" and method in ("auto", *CUDA_METHODS):
            self.device, self.method = "cuda", bank.best_method("sparselets") if method == "auto" else method
            try:
                return _cuda_engine(bank, self.method)
            except DeviceError as error:
                if device == "cuda":
                    raise
                self.notice = str(error)
        elif device == "cuda":
            raise InputError(f"The method {method!r} runs only on the CPU.")
        self.device, self.method = "cpu", bank.best_method("coarse-to-fine") if method == "auto" else method
        return CpuEngine(bank, self.method, self.settings.threads)

    def __call__(self, image: NDArray[np.uint8], min_confidence: float | None = None) -> Detections:
        """`min_confidence` replaces the detector's own threshold for this call."""
        with self._lock:
            self._drain()
            return self._collect(*self._submit(image, min_confidence))

    def stream(self, images: Iterable[NDArray[np.uint8]]) -> Iterator[Detections]:
        """Detections for each image in turn. On a GPU, the next frame uploads while this one is searched."""
        waiting: deque[list[Detections]] = deque()
        try:
            for image in images:
                with self._lock:
                    engine = self._running_engine()
                    waiting.append([])
                    self._in_flight.append((*self._submit(image, None), waiting[-1]))
                    self._drain(keep=engine.depth - 1)
                while waiting and waiting[0]:
                    yield waiting.popleft()[0]
        except GeneratorExit:
            waiting.clear()
            raise
        finally:  # also when `images` fails, so that the frames before the failure are not lost
            with self._lock:
                self._drain()
            yield from (result[0] for result in waiting if result)

    def _drain(self, keep: int = 0) -> None:
        """Finish streamed frames, each into the list that its stream waits on."""
        while len(self._in_flight) > keep:
            plan, thresholds, result = self._in_flight.popleft()
            result.append(self._collect(plan, thresholds))

    def _running_engine(self) -> Engine:
        if self._engine is None:
            raise InputError("This detector has been closed.")
        return self._engine

    def _submit(self, image: NDArray[np.uint8], min_confidence: float | None) -> tuple[Plan | None, Words]:
        engine, frame = self._running_engine(), as_frame(image)
        plan, thresholds = self._request.plan(*frame.shape[:2]), self._request.thresholds(min_confidence)
        if plan is not None:
            engine.submit(frame, self._request.search(plan, thresholds))
        return plan, thresholds

    def _collect(self, plan: Plan | None, thresholds: Words) -> Detections:
        if plan is None:
            return self._results.empty()
        return self._results(self._running_engine().collect(), plan, thresholds)

    def prepare(self) -> None:
        """Compile or load the kernels now, instead of in the first call."""
        side = 96 * (self.settings.min_size or 1) / (self._request.smallest_object if self.settings.min_size else 1)
        self(np.zeros((min(max(int(side), 16), 2048),) * 2, np.uint8))

    def close(self) -> None:
        with self._lock:
            engine, self._engine = self._engine, None
            self._in_flight.clear()
            if engine is not None:
                engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _cuda_engine(bank: Bank, method: str) -> Engine:
    try:
        from sparselets.cuda.engine import CudaEngine
    except ImportError as error:
        raise DeviceError(f"PyCUDA or the NVIDIA driver is missing ({error}).") from error
    return CudaEngine(bank, method)
