"""Frames in flight. Uploads, kernels and downloads each have a stream, and only events tie them together."""

from collections import deque
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from sparselets.cuda.device import Gpu
from sparselets.cuda.stages import Stages
from sparselets.errors import DeviceError
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.engine import Placements, Search

DEPTH = 2
FIRST_DOWNLOAD = 2048  # results that come down before their count is known; more cost a second copy


class _Slot:
    """What one frame in flight has to itself. All buffers between the frame and the results are shared."""

    def __init__(self, gpu: Gpu, name: str) -> None:
        self._gpu, self._name = gpu, name
        self._pinned: dict[str, Bytes] = {}
        self.began, self.uploaded, self.started, self.downloaded = (gpu.driver.Event() for _ in range(4))

    def _pin(self, name: str, size: int) -> Bytes:
        if len(self._pinned.get(name, ())) < size:
            self._pinned[name] = self._gpu.driver.pagelocked_empty(size, np.uint8)
        return self._pinned[name][:size]

    def fit(self, search: Search, steps: list, record: int) -> None:
        gpu, plan, self.budget = self._gpu, search.plan, search.budget
        self.frame = self._pin("frame", 3 * plan.height * plan.width)
        self.results = self._pin("results", 8 + record * min(search.budget, FIRST_DOWNLOAD))
        self.device_frame = gpu.buffer(f"{self._name} frame", len(self.frame))
        self.device_results = gpu.buffer(f"{self._name} results", 8 + record * search.budget)
        steps = list(steps)
        for index, address in ((0, self.device_frame), (-1, self.device_results)):
            stage, launch = steps[index]
            steps[index] = stage, launch._replace(arguments=(*launch.arguments, address))
        self.stages: list[tuple[str, list[Callable[[Any], None]], Any]] = [
            (stage, [gpu.bind(launch) for _, launch in own], gpu.driver.Event())
            for stage, own in groupby(steps, lambda step: step[0])
        ]


def _same(one: Search, other: Search | None) -> bool:
    return (
        other is not None
        and one.plan is other.plan
        and (one.budget, one.shortlist, one.rescore) == (other.budget, other.shortlist, other.rescore)
        and np.array_equal(one.thresholds, other.thresholds)
    )


class Frames:
    """The engine's side on the thread that owns the context."""

    def __init__(self, gpu: Gpu, bank: Bank, method: str) -> None:
        self.gpu, self._part_count = gpu, bank.part_count
        self._stages = Stages(gpu, bank, method)
        self._up, self._compute, self._down = (gpu.driver.Stream() for _ in range(3))
        self._slots = deque(_Slot(gpu, f"slot {index}") for index in range(DEPTH))
        self._running: deque[_Slot] = deque()
        self._finished: deque[Placements] = deque()
        self._search: Search | None = None

    def _fit(self, search: Search) -> None:
        while self._running:  # they read the tables that are about to change
            self._set_aside()
        self._search = None
        steps = self._stages.steps(search)
        for slot in self._slots:
            slot.fit(search, steps, self._stages.record)
        self._search = search

    def submit(self, image: Bytes, search: Search) -> None:
        if not _same(search, self._search):
            self._fit(search)
        if len(self._running) == DEPTH:
            self._set_aside()
        driver, slot = self.gpu.driver, self._slots[0]
        try:
            slot.frame[:] = image.reshape(-1)
            slot.began.record(self._up)
            driver.memcpy_htod_async(int(slot.device_frame), slot.frame, self._up)
            slot.uploaded.record(self._up)
            self._compute.wait_for_event(slot.uploaded)
            counters, size = self._stages.counters
            driver.memset_d8_async(int(counters), 0, size, self._compute)
            slot.started.record(self._compute)
            for _, launches, ended in slot.stages:
                for launch in launches:
                    launch(self._compute)
                ended.record(self._compute)
            self._down.wait_for_event(ended)
            driver.memcpy_dtoh_async(slot.results, int(slot.device_results), self._down)
            slot.downloaded.record(self._down)
        except Exception:
            self.gpu.wait()  # half a frame must not run into the next
            raise
        self._running.append(slot)
        self._slots.rotate()

    def collect(self) -> Placements:
        return self._finished.popleft() if self._finished else self._finish(self._running.popleft())

    def _set_aside(self) -> None:
        """Finish the oldest frame early. If that fails, so will its `collect`."""
        self._finished.append(self._finish(self._running[0]))
        self._running.popleft()

    def _finish(self, slot: _Slot) -> Placements:
        record = self._stages.record
        slot.downloaded.synchronize()
        count = int(slot.results[:8].view(np.int64)[0])
        if not 0 <= count <= slot.budget:
            raise DeviceError(f"{self.gpu.name} gave an impossible number of results, {count}.")
        results = np.empty((count, record), np.uint8)
        if 8 + results.size <= len(slot.results):
            results.reshape(-1)[:] = slot.results[8 : 8 + results.size]
        else:
            self.gpu.driver.memcpy_dtoh(results, slot.device_results + 8)
        timings, last = {"upload": slot.uploaded.time_since(slot.began)}, slot.started
        for stage, _, ended in slot.stages:
            timings[stage], last = ended.time_since(last), ended
        timings["download"] = slot.downloaded.time_since(last)
        keys = results[:, :8].copy().view(np.int64)[:, 0]
        return Placements(keys, results[:, 8 : 8 + self._part_count].copy(), timings)

    def forget(self) -> None:
        """Drop every frame that has not been collected."""
        self.gpu.wait()
        self._running.clear()
        self._finished.clear()
