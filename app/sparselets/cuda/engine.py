"""The CUDA engine."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Self

import numpy as np

from sparselets.cpu.engine import CpuEngine
from sparselets.cuda.build import cache_file, recall, remember
from sparselets.cuda.device import Gpu, Owner, Result
from sparselets.cuda.frames import DEPTH, Frames
from sparselets.errors import DeviceError
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.engine import Engine, Placements, Search
from sparselets.pipeline.plan import make_plan


class CudaEngine:
    """Gives the CPU engine's very placements. Whatever keeps the GPU from doing so is a `DeviceError`."""

    depth = DEPTH

    def __init__(self, bank: Bank, method: str) -> None:
        self._owner = Owner(lambda gpu: Frames(gpu, bank, method))
        try:
            identity = self.with_gpu(lambda gpu: (gpu.name, gpu.capability, gpu.driver_version))
            self.name = identity[0]
            passed = cache_file(".checked", identity, method)
            if recall(passed) is None:
                self._check(bank, method)
                remember(passed, b"")
        except BaseException:
            self.close()
            raise

    def _check(self, bank: Bank, method: str) -> None:
        """Search a small frame on both engines, with more windows over the threshold than the budget holds."""
        image = np.random.default_rng(0).integers(0, 256, (29, 21, 3), np.uint8).repeat(3, 0).repeat(5, 1)
        plan = make_plan(image.shape[0], image.shape[1], 2, bank.pad, extra_octave=bank.model.extra_octave)
        assert plan is not None
        thresholds = np.full(len(bank.stars.components), -(1 << 18), np.int32)
        with closing(CpuEngine(bank, method, threads=1)) as reference:
            for rescore in (False, True):
                search = Search(plan, thresholds, budget=12, shortlist=40, rescore=rescore)
                if _outcome(self, image, search) != _outcome(reference, image, search):
                    raise DeviceError(f"{self.name} failed the self-check: its results differ from the CPU engine's.")

    def _call(self, job: Callable[[Frames], Result]) -> Result:
        future = self._owner.post(job)
        try:
            return future.result()
        except KeyboardInterrupt:  # the job goes on, and its frame would be taken for the next one
            with suppress(DeviceError):
                self._owner.post(Frames.forget)
            raise

    def with_gpu(self, job: Callable[[Gpu], Result]) -> Result:
        """Run a job on the thread that owns the context."""
        return self._call(lambda frames: job(frames.gpu))

    def submit(self, image: Bytes, search: Search) -> None:
        self._call(lambda frames: frames.submit(image, search))

    def collect(self) -> Placements:
        return self._call(Frames.collect)

    def close(self) -> None:
        self._owner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _outcome(engine: Engine, image: Bytes, search: Search) -> list[tuple[int, list[int]]]:
    engine.submit(image, search)
    keys, moves, _ = engine.collect()
    return sorted(zip(keys.tolist(), moves.tolist(), strict=True))
