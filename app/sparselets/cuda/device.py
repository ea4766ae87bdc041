"""The GPU: one thread owns its context, and all that lives in that context."""

import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparselets.cuda.build import cached_kernels
from sparselets.errors import DeviceError

LOWEST_CAPABILITY = 75  # 8-bit tensor cores
Worker = TypeVar("Worker")
Result = TypeVar("Result")


class Address(int):
    """Of device memory. Every other argument of a kernel is an int32."""


class Launch(NamedTuple):
    kernel: str
    grid: tuple[int, int]
    arguments: tuple[int, ...]
    shared: int = 0  # bytes of dynamic shared memory


def load_driver() -> Any:
    """PyCUDA's driver module, initialised."""
    try:
        from pycuda import driver
    except ModuleNotFoundError as error:
        raise DeviceError("PyCUDA is not installed. It comes with the extra: pip install '.[cuda]'") from error
    except ImportError as error:
        raise DeviceError(f"PyCUDA cannot load the NVIDIA driver: {error}") from error
    try:
        driver.init()
    except driver.Error as error:
        raise DeviceError(f"The NVIDIA driver offers no GPU: {error}") from error
    return driver


class Gpu:
    """The first visible device, its kernels, and its memory as named buffers that only grow."""

    def __init__(self, driver: Any) -> None:
        self.driver, self._device = driver, driver.Device(0)
        self.name: str = self._device.name()
        self.capability = 10 * self.attribute("COMPUTE_CAPABILITY_MAJOR") + self.attribute("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = self.attribute("MULTIPROCESSOR_COUNT")
        self.driver_version: int = driver.get_driver_version()
        if self.capability < LOWEST_CAPABILITY:
            found, needed = self.capability / 10, LOWEST_CAPABILITY / 10
            raise DeviceError(f"{self.name} has compute capability {found}, and the kernels need {needed} or more.")
        self._context: Any = None
        self._module: Any = None
        self._functions: dict[str, Any] = {}
        self._buffers: dict[str, tuple[Any, int]] = {}

    def attribute(self, name: str) -> int:
        return self._device.get_attribute(getattr(self.driver.device_attribute, name))

    def open(self) -> None:
        image = cached_kernels(self.capability, self.driver_version)
        self._context = self._device.retain_primary_context()
        self._context.push()
        self._module = self.driver.module_from_buffer(image)

    def wait(self) -> None:
        """Let all queued work end, even after a fault."""
        with suppress(self.driver.Error):
            self.driver.Context.synchronize()

    def close(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1][0].free()
        self._functions.clear()
        self._module = None
        # Unlike `pop`, this cannot fail, and PyCUDA aborts the process if a thread ends with a context pushed.
        if self._context is not None:
            self._context.detach()

    @property
    def bytes_in_use(self) -> int:
        return sum(size for _, size in self._buffers.values())

    def buffer(self, name: str, size: int) -> Address:
        """At least `size` bytes. Growing loses the content, and outdates the earlier address."""
        if name in self._buffers and self._buffers[name][1] < size:
            self._buffers.pop(name)[0].free()
        if name not in self._buffers:
            self._buffers[name] = self.driver.mem_alloc(max(size, 1)), size
        return Address(self._buffers[name][0])

    def upload(self, name: str, array: NDArray) -> Address:
        address = self.buffer(name, array.nbytes)
        if array.size:
            self.driver.memcpy_htod(int(address), np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return address

    def download(self, name: str) -> NDArray[np.uint8]:
        """A whole buffer, to look at a stage's output."""
        allocation, size = self._buffers[name]
        array = np.empty(size, np.uint8)
        self.driver.memcpy_dtoh(array, allocation)
        return array

    def _function(self, kernel: str) -> Any:
        if kernel not in self._functions:
            self._functions[kernel] = self._module.get_function(kernel)
        return self._functions[kernel]

    def shared_room(self, kernel: str) -> int:
        """The most dynamic shared memory that a block of this kernel can have."""
        return self.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - self._function(kernel).shared_size_bytes

    def bind(self, launch: Launch) -> Callable[[Any], None]:
        """A function that queues the launch on a stream. Blocks are as large as the kernel's launch bounds."""
        function, room = self._function(launch.kernel), self.shared_room(launch.kernel)
        if launch.shared > room:
            raise DeviceError(
                f"This model needs {launch.shared:,} bytes of shared memory, and {self.name} has {room:,}."
            )
        if launch.shared:
            function.set_attribute(self.driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, room)
        function.prepare("".join("P" if isinstance(each, Address) else "i" for each in launch.arguments))
        block, arguments = (function.max_threads_per_block, 1, 1), tuple(map(int, launch.arguments))
        return lambda stream: function.prepared_async_call(
            launch.grid, block, stream, *arguments, shared_size=launch.shared
        )


Job = tuple[Callable[[Any], Any], Future]


class Owner(Generic[Worker]):
    """Keeps a worker on a thread of its own, with the context current from its start to its end.

    PyCUDA frees an object only on the thread that made its context, so none of its objects may leave the worker.
    """

    def __init__(self, make_worker: Callable[[Gpu], Worker]) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        started: Future = Future()
        arguments = (load_driver(), make_worker, started, self._jobs)
        thread = threading.Thread(target=_serve, args=arguments, name="sparselets-cuda", daemon=True)
        thread.start()
        # This also runs at exit, while the driver is still there.
        self.close = weakref.finalize(self, _stop, self._jobs, thread)
        try:
            started.result()
        except BaseException:
            self.close()
            raise

    def post(self, job: Callable[[Worker], Result]) -> "Future[Result]":
        if not self.close.alive:
            raise DeviceError("The CUDA engine has been closed.")
        future: Future[Result] = Future()
        self._jobs.put((job, future))
        return future


def _stop(jobs: "SimpleQueue[Job | None]", thread: threading.Thread) -> None:
    jobs.put(None)
    if thread is not threading.current_thread():
        thread.join()


def _serve(driver: Any, make_worker: Callable[[Gpu], Any], started: Future, jobs: "SimpleQueue[Job | None]") -> None:
    gpu = worker = None
    try:
        gpu = Gpu(driver)
        gpu.open()
        worker = make_worker(gpu)
        started.set_result(None)
        while (job := jobs.get()) is not None:
            try:
                job[1].set_result(job[0](worker))
            except Exception as error:
                job[1].set_exception(_for_caller(driver, error))
            del job
        gpu.wait()
    except Exception as error:
        started.set_exception(_for_caller(driver, error))
    finally:
        del worker
        if gpu is not None:
            gpu.close()


def _for_caller(driver: Any, error: Exception) -> Exception:
    """The error, without the PyCUDA objects that its traceback holds."""
    traceback.clear_frames(error.__traceback__)
    if isinstance(error, driver.MemoryError):
        return DeviceError(f"The GPU has too little free memory ({error}). Smaller frames or fewer classes need less.")
    return DeviceError(f"The GPU failed: {error}") if isinstance(error, driver.Error) else error
