"""Whatever goes wrong, "auto" says why and goes on, "cuda" raises, and nothing leaks (see the fixture `cuda`)."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest
from scenes import assert_same_detections, on_cpu, photo, random_model, run, search_for

from sparselets import Detector
from sparselets.cuda import build
from sparselets.cuda.engine import CudaEngine
from sparselets.errors import DeviceError
from sparselets.pipeline.bank import Bank

pytestmark = pytest.mark.cuda
MODEL, IMAGE = random_model(0, components=2, parts=2), photo(64, 80)


def detector(device, **settings):
    return Detector(MODEL, device, levels_per_octave=2, **settings)


def assert_falls_back(reason):
    with pytest.raises(DeviceError, match=reason):
        detector("cuda")
    with detector("auto") as fallen, detector("cpu") as reference:
        assert fallen.device == "cpu"
        assert reason in fallen.notice
        assert_same_detections(fallen(IMAGE), reference(IMAGE))
    assert not [thread for thread in threading.enumerate() if thread.name == "sparselets-cuda"]


def in_a_process(script):
    pycuda = Path(__import__("pycuda").__file__).parents[1]
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")]), str(pycuda)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300)


def test_no_pycuda(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda", None)
    assert_falls_back("PyCUDA is not installed")


def test_no_driver(driver):
    done = in_a_process("from sparselets import Detector; print(Detector(classes='car').notice)")
    assert "NVIDIA driver" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("control", "value", "reason"),
    [
        ("visible", 0, "offers no GPU"),
        ("capability", 61, "compute capability 6.1"),
        ("capability", 999, "could not build"),
        ("memory_limit", 1000, "too little free memory"),
    ],
)
def test_an_unfit_device(driver, control, value, reason):
    setattr(driver, control, value)
    assert_falls_back(reason)


def test_a_device_that_computes_wrongly_is_never_trusted(driver, empty_cache):
    driver.corrupt_downloads = 6
    assert_falls_back("impossible number")
    driver.corrupt_downloads = 8
    assert_falls_back("failed the self-check")
    driver.corrupt_downloads, driver.shared_limit = 0, 16 << 10
    assert_falls_back("shared memory")
    assert not list(empty_cache.glob("*.checked"))


def test_no_compiler(empty_cache, monkeypatch, tmp_path):
    for name in ("PATH", "CUDA_PATH", "CUDA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    assert_falls_back("nvcc was not found")


def test_kernels_that_do_not_compile(empty_cache, monkeypatch, tmp_path):
    (tmp_path / "kernels.cu").write_text("#error broken on purpose")
    monkeypatch.setattr(build, "SOURCES", tmp_path)
    assert_falls_back("broken on purpose")


def test_the_build_and_the_check_are_cached_and_a_damaged_cache_is_rebuilt(cuda, empty_cache, monkeypatch):
    detector("cuda").close()
    with monkeypatch.context() as patch:
        patch.setattr(build, "compile_kernels", None)
        patch.setattr(CudaEngine, "_check", None)
        detector("cuda").close()
    (module,) = empty_cache.glob("*.cubin")
    module.write_bytes(module.read_bytes()[:5000])
    detector("cuda").close()
    assert module.stat().st_size > 5000


def test_a_cache_that_cannot_be_written(empty_cache):
    empty_cache.parent.write_text("a file in the folder's place")
    with detector("auto") as started:
        assert started.device == "cuda"


def test_a_frame_too_large_for_the_memory_leaves_the_engine_usable(driver):
    bank = Bank(MODEL)
    search, large = search_for(bank, IMAGE), photo(900, 900)
    with CudaEngine(bank, "exact") as engine:
        engine.submit(IMAGE, search)
        driver.memory_limit = driver.memory + 5_000_000
        with pytest.raises(DeviceError, match="too little free memory"):
            engine.submit(large, search_for(bank, large))
        assert len(engine.collect().keys)
        assert run(engine, IMAGE, search) == on_cpu(bank, "exact", IMAGE, search)


def test_a_fault_in_mid_frame(driver):
    with detector("cuda") as faulty:
        driver.failing_launch = driver.launches + 4
        for _ in range(2):
            with pytest.raises(DeviceError, match="The GPU failed"):
                faulty(IMAGE)
    with detector("cuda") as fresh, detector("cpu", method="sparselets") as reference:
        assert_same_detections(fresh(IMAGE), reference(IMAGE))


def test_an_exception_or_an_interrupt_in_mid_frame(cuda, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    bank, other = Bank(MODEL), photo(64, 80, shift=99)
    search = search_for(bank, IMAGE)
    with CudaEngine(bank, "exact") as engine:
        with pytest.raises(ValueError, match="broadcast"):
            engine.submit(IMAGE[1:], search)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Future, "result", interrupt)
            engine.submit(other, search)
        assert run(engine, IMAGE, search) == on_cpu(bank, "exact", IMAGE, search)


def test_closing_with_frames_in_flight_twice_and_from_another_thread(cuda):
    bank = Bank(MODEL)
    engine = CudaEngine(bank, "sparselets")
    engine.submit(IMAGE, search_for(bank, IMAGE))
    with ThreadPoolExecutor(1) as other:
        other.submit(engine.close).result()
    engine.close()
    with pytest.raises(DeviceError, match="closed"):
        engine.collect()


def test_switching_engines_while_another_lives(cuda):
    with detector("cuda", method="exact") as lasting:
        expected = lasting(IMAGE)
        for method in ("sparselets", "coarse-to-fine"):
            objects = cuda and cuda.objects
            with detector("cuda", method=method) as passing:
                passing(IMAGE)
            assert objects == (cuda and cuda.objects)
        assert_same_detections(lasting(IMAGE), expected)


def test_a_forgotten_engine_is_released(driver):
    detector("cuda")(IMAGE)
    gc.collect()
    assert driver.contexts == 0


def test_a_process_that_fails_without_closing_ends_normally(cuda, kernel_cache):
    done = in_a_process(
        "import emulation, pathlib, scenes; from sparselets import Detector; from sparselets.cuda import build\n"
        f"emulation.install(); build.user_cache_path = lambda _: pathlib.Path({str(kernel_cache)!r})\n"
        "detector = Detector(scenes.random_model(0, 1, 1), 'cuda'); detector(scenes.photo(50, 50))\n"
        "raise SystemExit(7)"
    )
    assert (done.returncode, done.stderr) == (7, "")


@pytest.mark.parametrize("streaming", [False, True], ids=["calls", "stream"])
@pytest.mark.parametrize("failure", ["memory", "fault"])
def test_auto_moves_to_the_cpu_in_mid_video_and_loses_no_frame(driver, failure, streaming):
    images = [IMAGE, photo(64, 80, shift=99), photo(400, 400), IMAGE]
    with detector("auto", method="exact") as moving, detector("cpu", method="exact") as reference:
        if failure == "memory":
            driver.memory_limit = driver.memory + 3_000_000
        else:
            driver.failing_launch = driver.launches + 11
        results = list(moving.stream(images) if streaming else map(moving, images))
        for found, image in zip(results, images, strict=True):
            assert_same_detections(found, reference(image))
        assert moving.device == "cpu"
        assert "The GPU" in moving.notice
        assert driver.contexts == 0


def test_a_fault_that_surfaces_while_the_frame_size_changes(driver):
    with detector("cuda") as faulty, pytest.raises(DeviceError, match="The GPU failed"):
        driver.failing_launch = driver.launches + 1
        list(faulty.stream([IMAGE, photo(50, 50)]))
