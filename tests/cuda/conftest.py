import shutil
from pathlib import Path

import emulation
import pytest

from sparselets.cuda import build
from sparselets.model.file import load_model


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def cuda(monkeypatch, kernel_cache):
    """A working PyCUDA. This is the test driver's controls, or None on a real GPU."""
    if not shutil.which("nvcc") and not emulation.has_gpu():
        pytest.skip("needs a GPU, or nvcc for the test driver")
    monkeypatch.setattr(build, "user_cache_path", lambda _: kernel_cache)
    controls = emulation.install()
    if controls is None:
        yield None
        return
    controls.reset()
    yield controls
    controls.visible = 0  # or device="auto" would take the test driver in all other tests
    assert (controls.contexts, controls.objects) == (0, 0), "a context, or something in it, leaked"


@pytest.fixture
def driver(cuda):
    if cuda is None:
        pytest.skip("needs the test driver, and this machine has a real GPU")
    return cuda


@pytest.fixture(params=["forward", "reverse"])
def either_order(request, cuda):
    """Threads, blocks and streams run in one order, and then in the opposite one."""
    if cuda is not None:
        cuda.reverse = request.param == "reverse"
    elif request.param == "reverse":
        pytest.skip("a real GPU picks its own order")
    yield
    assert cuda is None or not cuda.refusals, cuda.message


@pytest.fixture
def empty_cache(cuda, monkeypatch, tmp_path):
    monkeypatch.setattr(build, "user_cache_path", lambda _: tmp_path / "cache")
    return Path(tmp_path, "cache", "cuda")


@pytest.fixture(scope="session")
def full_model(model_path):
    return load_model(model_path)


@pytest.fixture(scope="session")
def small_model(full_model):
    return full_model.select(["bottle", "car", "person"])
