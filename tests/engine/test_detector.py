import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from sparselets import Detector
from sparselets.cpu.engine import CpuEngine
from sparselets.errors import InputError
from sparselets.inspection import Inspection
from sparselets.pipeline.boxes import suppress
from sparselets.settings import METHODS

ASTRONAUT = np.ascontiguousarray(data.astronaut()[..., ::-1])
MOTORBIKE = np.ascontiguousarray(data.stereo_motorcycle()[0][..., ::-1])


@pytest.fixture(scope="module")
def detector():
    with Detector(device="cpu", min_confidence=0) as detector:
        yield detector


def assert_same(first, second):
    for name in ("xyxy", "score", "confidence", "class_id", "class_name", "parts"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("method", METHODS)
def test_default_settings_find_the_person_and_the_motorbike(method):
    with Detector(device="cpu", method=method) as detector:
        person, motorbike = detector(ASTRONAUT), detector(MOTORBIKE)
    assert "person" in person.class_name and "motorbike" in motorbike.class_name
    assert len(person) <= 3 and len(motorbike) <= 3
    x1, _, x2, y2 = motorbike[motorbike.class_name == "motorbike"].xyxy[0]
    assert x1 < 200 and x2 > 600 and y2 > 380  # in pixels of the photo, which was shrunk to 640
    assert {"pyramid", "HOG", "rescoring", "suppression"} < set(person.timings)


def test_results_are_sorted_and_inside_the_image(detector):
    found = detector(MOTORBIKE)
    assert len(found) > 10 and (np.diff(found.score) <= 0).all() and found.score[-1] >= -1.1
    assert (found.xyxy >= 0).all() and (found.xyxy <= [741, 500, 741, 500]).all()
    assert (found.xyxy[:, 2:] > found.xyxy[:, :2]).all() and found.parts.shape == (len(found), 8, 4)
    assert [detector.model.class_names[each] for each in found.class_id] == found.class_name.tolist()


@pytest.mark.parametrize("confidence", [0.05, 0.3, 0.6, 1])
def test_a_threshold_only_drops_the_less_confident(detector, confidence):
    found = detector(ASTRONAUT)
    assert_same(detector(ASTRONAUT, confidence), found[found.confidence >= confidence])


def test_chosen_classes_keep_their_ids_and_scores():
    with Detector(device="cpu", method="exact", min_score=-0.9) as every:
        found = every(ASTRONAUT)
    with Detector(device="cpu", method="exact", min_score=-0.9, classes=["person", "dog"]) as two:
        assert_same(two(ASTRONAUT), found[np.isin(found.class_name, ["person", "dog"])])


def test_min_size_finds_what_is_too_small_otherwise():
    frame = np.full((360, 1280, 3), 128, np.uint8)
    frame[100:180, 700:818] = cv2.resize(MOTORBIKE, (118, 80), interpolation=cv2.INTER_AREA)
    with Detector(device="cpu") as usual, Detector(device="cpu", min_size=60) as near:
        assert "motorbike" not in usual(frame).class_name
        found = near(frame)
    np.testing.assert_allclose(found[found.class_name == "motorbike"].xyxy[0], [718, 112, 810, 172], atol=16)


def test_arrays_as_people_hold_them(detector):
    wanted = detector(ASTRONAUT)
    frozen = ASTRONAUT.copy()
    frozen.flags.writeable = False
    for image in (
        data.astronaut()[..., ::-1],
        np.asfortranarray(ASTRONAUT),
        np.dstack([ASTRONAUT, ASTRONAUT])[..., :4],
    ):
        assert_same(detector(image), wanted)
    assert_same(detector(frozen), wanted)
    grey = cv2.cvtColor(ASTRONAUT, cv2.COLOR_BGR2GRAY)
    assert_same(detector(grey), detector(np.dstack([grey] * 3)))


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (39, 600), (5000, 30)])
def test_a_frame_too_small_has_no_detections(detector, shape):
    found = detector(np.zeros((*shape, 3), np.uint8))
    assert found.xyxy.shape == (0, 4) and found.parts.shape == (0, 8, 4)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NoneType"),
        (np.zeros((90, 90, 3), np.float32), "float32"),
        (np.zeros((3, 90, 90), np.uint8), r"\(3, 90, 90\)"),
        (np.broadcast_to(np.uint8(0), (30_000, 30_000, 3)), "30000×30000"),
    ],
)
def test_a_bad_image_is_named(detector, image, cause):
    with pytest.raises(InputError, match=cause):
        detector(image)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": ["unicorn"]}, "unicorn.*aeroplane"),
        ({"method": "fast"}, "method"),
        ({"min_confidence": 50}, "min_confidence"),
        ({"min_score": float("nan")}, "min_score"),
        ({"levels_per_octave": 2.5}, "whole number"),
        ({"device": "cuda", "method": "cascade"}, "only on the CPU"),
        ({"model": "nowhere.npz"}, "nowhere.npz"),
    ],
)
def test_a_bad_setting_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Detector(**options)


def test_calls_from_threads_and_streams_get_their_own_answers(detector):
    images = [ASTRONAUT, MOTORBIKE, ASTRONAUT[:20], MOTORBIKE[:300]] * 3
    wanted = [detector(image) for image in images]
    with ThreadPoolExecutor(3) as pool:
        streamed = pool.submit(lambda: list(detector.stream(images)))
        for results in (list(pool.map(detector, images)), streamed.result()):
            for found, same in zip(results, wanted, strict=True):
                assert_same(found, same)


def test_a_stream_may_reuse_its_array_and_loses_no_frame_before_a_bad_one(detector):
    crops, buffer = (
        [MOTORBIKE[:300, left : left + 300] for left in range(0, 400, 70)],
        np.empty((300, 300, 3), np.uint8),
    )

    def images():
        for crop in crops:
            buffer[:] = crop
            yield buffer
        yield "not an image"

    results = []
    with pytest.raises(InputError, match="str"):
        results.extend(detector.stream(images()))
    for found, crop in zip(results, crops, strict=True):
        assert_same(found, detector(crop))


def test_an_interrupted_call_leaves_no_frame_behind(detector, monkeypatch):
    wanted, submit = detector(MOTORBIKE), CpuEngine.submit

    def interrupted(*arguments):
        submit(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CpuEngine, "submit", interrupted)
        detector(ASTRONAUT)
    assert_same(detector(MOTORBIKE), wanted)


def test_closing_ends_the_threads():
    before = set(threading.enumerate())
    with Detector(device="cpu", threads=4) as detector:
        list(detector.stream([ASTRONAUT] * 3))
    assert set(threading.enumerate()) <= before
    with pytest.raises(InputError, match="closed"):
        detector(ASTRONAUT)


@pytest.mark.parametrize("method", ["exact", "sparselets", "coarse-to-fine"])
def test_later_frames_allocate_nothing_frame_sized(method):
    with Detector(device="cpu", method=method, classes=["person", "car"]) as detector:
        detector(MOTORBIKE)
        tracemalloc.start()
        detector(MOTORBIKE)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < MOTORBIKE.nbytes / 4


def test_inspection_shows_what_the_detector_scores(detector):
    look = Inspection(detector.model, ASTRONAUT)
    with Detector(device="cpu", method="exact", classes=["person"], min_score=-1) as exact:
        best = exact(ASTRONAUT).score[0]
    assert max(look.score_map("person", level).max() for level in look.root_levels) == best
    true, reconstructed = look.part_responses("person", 0, 0, look.root_levels[3])
    assert 0.8 < np.corrcoef(true.ravel(), reconstructed.ravel())[0, 1] < 1


@given(st.integers(0, 999))
def test_a_box_survives_unless_a_better_survivor_of_its_class_covers_half_of_it(seed):
    random = np.random.default_rng(seed)
    corners, classes = random.integers(0, 30, (40, 2)), random.integers(0, 3, 40).astype(np.int32)
    boxes = np.hstack([corners, corners + random.integers(1, 30, (40, 2))]).astype(np.float32)
    kept = suppress(boxes, classes)
    for index, box in enumerate(boxes):
        better = boxes[kept[(kept < index) & (classes[kept] == classes[index])]]
        covered = (np.minimum(better[:, 2:], box[2:]) - np.maximum(better[:, :2], box[:2])).clip(0).prod(1)
        assert (index in kept) == (covered <= (box[2:] - box[:2]).prod() / 2).all()
