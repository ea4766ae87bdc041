"""Whole searches against the CPU engine, and how frames move through the device."""

import numpy as np
import pytest
from scenes import METHODS, assert_same_detections, in_order, on_cpu, photo, random_model, run, search_for

from sparselets import Detector
from sparselets.cuda.engine import CudaEngine
from sparselets.cuda.frames import FIRST_DOWNLOAD
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.keys import split_keys

pytestmark = pytest.mark.cuda
UNUSUAL = {
    "no parts": {"components": 2, "parts": 0},
    "many parts": {"components": 3, "parts": 11, "side": 2, "active": 5, "coarse_channels": 16},
    "many components": {"components": 131, "parts": 2, "side": 6, "coarse_channels": 48},
    "many atoms": {"components": 2, "parts": 3, "atoms": 512, "coarse_channels": 64},
    "extra octave": {"components": 1, "parts": 1, "side": 1, "extra_octave": True},
}


@pytest.mark.parametrize("method", METHODS)
def test_detections_equal_the_cpu_engines(either_order, full_model, method):
    image = photo(143, 125)
    settings = {"model": full_model, "method": method, "min_confidence": 0, "levels_per_octave": 2}
    with Detector(device="cuda", **settings) as detector, Detector(device="cpu", **settings) as reference:
        found, expected = detector(image), reference(image)
    assert len(found)
    assert_same_detections(found, expected)
    assert set(found.timings) == {"upload", "download", *expected.timings}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", UNUSUAL)
def test_unusual_models(either_order, kind, method):
    bank, image = Bank(random_model(1, **UNUSUAL[kind])), photo(83, 61)
    search = search_for(bank, image, budget=25, rescore=False)
    with CudaEngine(bank, method) as engine:
        keys, moves = run(engine, image, search)
    assert keys
    assert (keys, moves) == on_cpu(bank, method, image, search)


@pytest.mark.parametrize("method", METHODS)
def test_random_frames_and_settings_on_one_engine(cuda, method):
    random, bank = np.random.default_rng(5), Bank(random_model(2, components=3, parts=2))
    with CudaEngine(bank, method) as engine:
        for _ in range(20):
            image = random.integers(0, random.choice([1, 2, 256]), (*random.integers(40, 150, 2), 3), np.uint8)
            octave, threshold, budget = random.integers([1, -4000, 1], [5, 4000, 30]).tolist()
            search = search_for(bank, image, octave, 1.0, threshold, budget, rescore=bool(random.integers(2)))
            assert run(engine, image, search) == on_cpu(bank, method, image, search)


@pytest.mark.parametrize("blank", [False, True], ids=["photo", "equal scores"])
def test_a_full_candidate_list_keeps_the_best(either_order, cuda, blank):
    bank, image = Bank(random_model(3, components=8, parts=1)), photo(150, 200) * np.uint8(not blank)
    everything, _ = on_cpu(bank, "exact", image, search_for(bank, image, budget=1 << 16))
    assert 2 * FIRST_DOWNLOAD < len(everything) < 1 << 16
    with CudaEngine(bank, "exact") as engine:
        for budget in (1, 100, FIRST_DOWNLOAD + 1):
            assert run(engine, image, search_for(bank, image, budget=budget))[0] == everything[-budget:]
        threshold = split_keys(np.array(everything[-200:]))[0].min()
        keys, _ = run(engine, image, search_for(bank, image, threshold=threshold, budget=1000))
    assert keys == [key for key in everything if key >> 44 > threshold]
    assert cuda is None or cuda.contended


def test_frames_in_flight_keep_their_own_results(either_order):
    bank = Bank(random_model(4, components=2, parts=2))
    images = [photo(*shape, shift=40 * index) for index, shape in enumerate([(64, 80)] * 5 + [(90, 70)] * 2)]
    searches = {image.shape: search_for(bank, image, budget=10) for image in images}
    found = []
    with CudaEngine(bank, "sparselets") as engine:
        for index, image in enumerate(images):
            reused = image.copy()
            engine.submit(reused, searches[image.shape])
            reused[:] = 0
            if index:
                found.append(in_order(engine.collect()))
        found.append(in_order(engine.collect()))
    assert found == [on_cpu(bank, "sparselets", image, searches[image.shape]) for image in images]


def test_a_stream_gives_what_single_calls_give(cuda, small_model):
    images = [photo(96, 88, shift) for shift in (0, 50, 100)] + [photo(20, 20), photo(70, 90)]
    with Detector(small_model, min_score=-1.5, levels_per_octave=2) as detector:
        assert (detector.device, detector.method, detector.notice) == ("cuda", "sparselets", None)
        for found, image in zip(list(detector.stream(images)), images, strict=True):
            assert_same_detections(found, detector(image))


@pytest.mark.parametrize("method", METHODS)
def test_a_frame_costs_few_launches_one_wait_and_no_allocation(driver, method):
    launches = set()
    for components, shape, octave in ((1, (48, 48), 1), (70, (100, 130), 4)):
        bank, image = Bank(random_model(6, components, parts=2)), photo(*shape)
        search = search_for(bank, image, octave, budget=10)
        with CudaEngine(bank, method) as engine:
            run(engine, image, search)
            driver.reset()
            objects = driver.objects
            run(engine, image, search)
            assert (driver.waits, driver.peak_memory, driver.objects) == (1, 0, objects)
            assert (driver.uploaded, driver.downloaded) == (image.nbytes, 8 + 10 * 16)
            launches.add(driver.launches)
    assert len(launches) == 1
    assert launches.pop() <= 20


@pytest.mark.parametrize(
    ("method", "shape", "limit"),
    [*((method, (480, 640), 1e9) for method in METHODS), ("sparselets", (1080, 1920), 4e9)],
)
def test_memory_suits_a_laptop(cuda, full_model, method, shape, limit):
    bank = Bank(full_model)
    search = search_for(bank, np.empty(shape), octave=5, budget=1 << 16)
    with CudaEngine(bank, method) as engine:
        engine._call(lambda frames: frames._fit(search))
        assert engine.with_gpu(lambda gpu: gpu.bytes_in_use) < limit / 2
