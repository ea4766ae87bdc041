"""Tracking, drawing and the profiler's arithmetic."""

import json
from itertools import pairwise

import numpy as np
import pytest
from clips import boxes
from hypothesis import given
from hypothesis import strategies as st

from sparselets import Frame
from sparselets.evaluation.metrics import overlaps
from sparselets.settings import Settings
from sparselets.video.draw import draw
from sparselets.video.profiling import Span, agreement, summarise, write_trace
from sparselets.video.tracking import Tracker

PERSON = [100, 100, 200, 400]
BLANK = np.zeros((480, 640, 3), np.uint8)
ANY_BOX = st.builds(
    lambda x, y, width, height, confidence, class_id: [x, y, x + width, y + height, confidence, class_id],
    *[st.integers(0, 400)] * 2,
    *[st.integers(1, 300)] * 2,
    st.floats(0, 1),
    st.integers(0, 1),
)


def follow(frames, rate=30):
    tracker = Tracker()
    return [tracker.update(boxes(*rows), at / rate, 0.5, BLANK) for at, rows in enumerate(frames)]


def ids(frames):
    return [found.tracker_id.tolist() for found in follow(frames)]


def test_a_track_starts_high_is_kept_low_and_outlasts_a_miss():
    strong, weak = [[*PERSON, 0.8, 0]], [[*PERSON, 0.3, 0]]
    seen = ids([weak, strong, strong, weak, strong, [], weak, strong] + [[]] * 12)
    assert seen[:8] == [[]] + [[1]] * 7
    assert seen[-1] == []


def test_only_lasting_confidence_lets_a_track_live_on_weak_detections():
    strong, weak = [[*PERSON, 0.8, 0]], [[*PERSON, 0.2, 0]]
    assert ids([strong] + [weak] * 30)[10:] == [[]] * 21
    assert ids([strong] * 12 + [weak] * 30) == [[1]] * 42


def test_no_box_is_carried_over_a_cut_or_between_photos():
    def detector(image, min_confidence):
        return boxes([*PERSON, image.mean() / 255, 0])

    detector.settings, tracker = Settings(), Tracker()
    frames = [
        Frame(np.full((480, 640, 3), grey, "u1"), time=at / 30, duration=1 / 30)
        for at, grey in enumerate([200, 200, 90])
    ]
    assert [len(tracker.track(detector, frame)) for frame in frames] == [1, 1, 0]
    assert tracker.track(detector, Frame(frames[0].image)).tracker_id is None


def test_a_newcomer_that_touches_someone_shows_only_if_it_lasts():
    alone, both = [[*PERSON, 0.9, 0]], [[*PERSON, 0.9, 0], [170, 100, 270, 400, 0.7, 0]]
    assert ids([alone] * 3 + [both] * 3 + [alone] * 9) == [[1]] * 15
    assert ids([alone] * 3 + [both] * 12)[-1] == [1, 2]


def test_someone_who_stands_still_is_held_until_they_leave():
    here, gone, tracker = BLANK.copy(), BLANK.copy(), Tracker()
    here[120:380, 125:175] = gone[120:380, 325:375] = 200
    frames = [(here, [[*PERSON, 0.8, 0]])] * 15 + [(here, [])] * 90 + [(gone, [])] * 15
    counts = [len(tracker.update(boxes(*rows), at / 30, 0.5, image)) for at, (image, rows) in enumerate(frames)]
    assert counts[:105] == [1] * 105 and counts[-1] == 0


def test_a_false_alarm_in_one_frame_does_not_linger():
    assert ids([[[*PERSON, 0.9, 0]], [], []]) == [[1], [], []]


def test_one_box_an_object_but_a_rider_keeps_the_mount():
    torso, rival, mount = (
        [110, 100, 190, 220, 0.7, 0],
        [95, 100, 205, 390, 0.6, 1],
        [40, 250, 300, 450, 0.6, 1],
    )
    [found] = follow([[[*PERSON, 0.9, 0], torso, rival, mount]])
    assert found.xyxy.tolist() == [PERSON, mount[:4]]


@pytest.mark.parametrize("rate", [10, 30])
def test_jitter_is_smoothed_and_motion_is_followed(rate):
    truth = np.array([np.add(PERSON, np.array([1, 0, 1, 0]) * 100 * at / rate) for at in range(3 * rate)])
    noisy = truth + np.random.default_rng(0).normal(0, 10, truth.shape)
    followed = follow([[[*box, 0.8, 0]] for box in noisy], rate)
    smooth = np.concatenate([found.xyxy for found in followed])
    assert {int(found.tracker_id[0]) for found in followed} == {1}
    assert np.abs(smooth - truth)[rate:].mean() < 0.8 * np.abs(noisy - truth)[rate:].mean()


def test_people_who_pass_each_other_keep_their_ids():
    frames = [
        [[8 * at, 90, 8 * at + 90, 400, 0.9, 0], [480 - 8 * at, 120, 560 - 8 * at, 380, 0.8, 0]] for at in range(60)
    ]
    assert ids(frames)[-1] == [1, 2]


@given(st.lists(st.lists(ANY_BOX, max_size=5), max_size=12))
def test_tracked_boxes_are_sound(frames):
    for found in follow(frames):
        assert len(set(found.tracker_id)) == len(found) == len(found.parts)
        assert (found.xyxy[:, 2:] > found.xyxy[:, :2]).all()
        assert (found.xyxy >= 0).all() and (found.xyxy <= (640, 480, 640, 480)).all()
        assert (np.diff(found.score) <= 0).all()


@pytest.mark.parametrize("background", [0, 128, 255])
@pytest.mark.parametrize("scale", [0.5, 4])
def test_boxes_and_labels_stand_out_on_any_background(background, scale):
    image = np.full((int(480 * scale), int(640 * scale), 3), background, np.uint8)
    grey = draw(image, boxes([*PERSON, 0.9, 0]), scale=scale).mean(2)
    edge, label = grey[int(250 * scale), : int(150 * scale)], grey[: int(98 * scale)]
    assert np.ptp(edge) > 120 and np.ptp(label) > 120
    assert grey[int(250 * scale), int(150 * scale)] == background


def test_names_are_drawn_as_they_are_and_parts_on_request():
    def picture(name, **options):
        return draw(np.zeros((480, 640, 3), np.uint8), boxes([*PERSON, 0.9, 0], names=[name]), **options).tobytes()

    assert len({picture("кот"), picture("пёс"), picture("???"), picture("кот", parts=True)}) == 4


@given(st.integers(1, 200), st.integers(1, 200), st.lists(ANY_BOX, min_size=1, max_size=6), st.text())
def test_a_label_shows_in_a_picture_of_any_size(height, width, rows, name):
    image = np.zeros((height, width, 3), np.uint8)
    assert draw(image, boxes(*rows, names=[name, "dog"]), parts=True).any()


def test_agreement_counts_partners_of_one_class_once():
    reference = boxes([*PERSON, 0.9, 0], [300, 0, 400, 100, 0.9, 0])
    found = boxes([*PERSON, 0.9, 0], [101, 100, 200, 400, 0.8, 0], [300, 0, 400, 100, 0.9, 1])
    assert overlaps(found.xyxy, reference.xyxy).max(1).min() > 0.9
    assert agreement([found, boxes()], [reference, boxes()]) == 2 / 5
    assert agreement([boxes()], [boxes()]) is None


def test_percentiles_by_stage():
    assert summarise([{"hog": value} for value in range(101)] + [{"draw": 2}]) == {
        "hog": (50, 95, 99),
        "draw": (2, 2, 2),
    }


def test_a_trace_names_threads_and_never_overlaps_slices(tmp_path):
    spans = [Span("detector", at, 5 + at / 1000, {"hog": 0.5, "score": 0.5004 + at}) for at in range(3)]
    write_trace(tmp_path / "t.json", spans)
    name, *slices = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert name["args"] == {"name": "detector"}
    assert [each["dur"] for each in slices] == [500, 500, 500, 1500, 500, 2500]
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in pairwise(slices))
