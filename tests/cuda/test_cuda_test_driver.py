"""The test driver stands in for the hardware, so it must notice the mistakes that hardware would."""

import numpy as np
import pytest
import toolchain

from sparselets.cuda import device
from sparselets.cuda.device import Launch, Owner
from sparselets.errors import DeviceError

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    output = tmp_path_factory.mktemp("faults") / "faults.cubin"

    def compiled(*_):
        if not output.exists():
            toolchain.run("nvcc", "-cubin", f"-I{toolchain.KERNELS}", toolchain.DRIVER / "faults.cu", "-o", output)
        return output.read_bytes()

    return compiled


@pytest.fixture
def on_gpu(driver, faults, monkeypatch):
    monkeypatch.setattr(device, "cached_kernels", faults)
    owner = Owner(lambda gpu: gpu)
    yield lambda job: owner.post(job).result()
    owner.close()


def launching(kernel, index, grid=(1, 1)):
    def job(gpu):
        gpu.bind(Launch(kernel, grid, (gpu.buffer("out", 40), index), shared=16))(gpu.driver.Stream())
        return gpu.download("out").view(np.int32)

    return job


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        (launching("write_at", 10), "write outside an allocation"),
        (launching("write_at", -1), "write outside an allocation"),
        (launching("write_at", 1000), "access outside every allocation"),
        (launching("write_at", 0, grid=(1, 70_000)), "beyond the device's limits"),
        (launching("misaligned", 1), "misaligned access"),
        (launching("write_shared", 16), "beyond the launch's shared memory"),
        (launching("skipped_barrier", 5), "__syncthreads"),
        (launching("unfenced_lock", 0), "__threadfence"),
        (lambda gpu: gpu.driver.memcpy_htod(int(gpu.buffer("small", 8)), bytes(9)), "copy outside an allocation"),
    ],
)
def test_mistakes_are_refused(on_gpu, job, complaint):
    with pytest.raises(DeviceError, match=complaint):
        on_gpu(job)


def test_new_memory_is_poisoned_and_a_missing_barrier_shows_in_reverse(driver, on_gpu):
    first, untouched = on_gpu(launching("missing_barrier", 0))[:2]
    assert (first, bool(untouched)) == (7, True)
    driver.reverse = 1
    assert on_gpu(launching("missing_barrier", 0))[0] not in (0, 7)


def test_a_call_needs_a_current_context(driver):
    module = device.load_driver()
    with pytest.raises(module.LogicError, match="no current context"):
        module.mem_alloc(8)
