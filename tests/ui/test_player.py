"""The player, without a window."""

import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import RATE, Reader, number_of, numbered, until, write_clip

from sparselets.errors import InputError
from sparselets.settings import Settings
from sparselets.video.files import SAMPLE
from sparselets.video.images import write_image
from sparselets.video.play import producer
from sparselets.video.play.cameras import Camera, list_cameras
from sparselets.video.play.engine import crop
from sparselets.video.play.monitor import Monitor, Sample
from sparselets.video.play.preferences import Kept, Preferences
from sparselets.video.play.threads import Captured, Mailbox
from sparselets.video.profiling import WARM_UP


def number(player):
    return number_of(player.result.captured.frame.image) if player.result else None


def rest_at(player, frame):
    until(lambda: player.result and player.result.timings)
    player.play(False)
    player.seek(frame / RATE)
    until(lambda: number(player) == frame and not player.result.captured.flowing)


def test_the_player_does_not_import_qt():
    code = "import sys, sparselets.video.play.capture, sparselets.cli.window; sys.exit('PyQt6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("speed", [1.0, 2.0])
def test_frames_are_due_at_their_own_times(new_player, tmp_path, monkeypatch, speed):
    monkeypatch.setattr(producer, "LATE", 60)
    monkeypatch.setattr(producer, "PATIENCE", 60)
    times = (0, 0.04, 0.3, 0.34, 0.7)
    player = new_player(write_clip(tmp_path / "uneven.mkv", times))
    until(lambda: player.source and player.source.ended)
    player.set_speed(speed)
    player.shown.clear()
    player.play()
    until(lambda: player.shown and not player.playing and number(player) == 4)
    flowed = [each for each in player.shown if each.captured.flowing][-4:]
    due = np.array([each.captured.moment for each in flowed])
    assert due - due[0] == pytest.approx((np.array(times[1:]) - times[1]) / speed, abs=1e-3)
    assert all(each.began >= each.captured.moment for each in flowed)


def test_any_steps_and_seeks_land_on_the_exact_frame(new_player, clip):
    player, chance, expected = new_player(clip), random.Random(1), 0
    rest_at(player, 0)
    for _ in range(40):
        if chance.random() < 0.3:
            expected = chance.choice((0, 99, chance.randrange(100)))
            player.seek((expected + chance.uniform(0, 0.9)) / RATE)
        else:
            direction = chance.choice((-1, 1))
            for _ in range(chance.randint(1, 4)):
                player.step(direction)
                expected = min(max(expected + direction, 0), 99)
        until(lambda expected=expected: number(player) == expected == player.result.captured.frame.index)
        time.sleep(0.01)
    assert number(player) == expected


def test_a_file_stops_at_its_end_unless_it_loops(new_player, clip):
    player = new_player(clip)
    rest_at(player, 95)
    player.play()
    until(lambda: not player.playing and number(player) == 99)
    player.prefer(loop=True)
    rest_at(player, 95)
    player.play()
    until(lambda: 2 < number(player) < 90)


def test_a_file_waits_on_its_first_frame_for_the_detector(new_player, clip):
    compiled = threading.Event()
    player = new_player(clip, make=lambda settings: compiled.wait() and Reader(settings))
    until(lambda: player.result)
    time.sleep(0.2)
    assert number(player) == 0 and player.engine.preparing
    compiled.set()
    until(lambda: number(player) > 3 and len(player.result.found))


def test_a_setting_changed_at_rest_redraws_that_frame(new_player, clip):
    player = new_player(clip)
    rest_at(player, 60)
    assert set(player.result.found.class_name) == {"person", "dog"}
    player.configure(min_confidence=0.7)
    until(lambda: list(player.result.found.class_name) == ["person"])
    player.configure(min_confidence=0.5, classes=("dog",))
    until(lambda: list(player.result.found.class_name) == ["dog"])
    assert number(player) == 60


def test_a_setting_that_fails_changes_back(new_player, clip):
    player = new_player(clip, loop=True)
    until(lambda: player.engine.detector)
    player.configure(device="cuda")
    until(lambda: player.notices == ["There is no GPU"])
    assert player.settings.device == "auto"
    player.shown.clear()
    until(lambda: len(player.shown) > 2 and len(player.result.found))


def test_a_start_without_a_detector_can_be_mended(new_player, clip):
    player = new_player(clip, settings=Settings(device="cuda"), loop=True)
    until(lambda: player.problem == "There is no GPU" and player.result)
    player.configure(device="cpu")
    until(lambda: player.problem is None and len(player.result.found))


def test_the_scan_marks_classes_and_jumps_to_them(new_player, clip):
    player = new_player(clip)
    rest_at(player, 10)
    until(lambda: player.scan and player.scan.done)
    assert player.scan.spans(0.5) == {0: [(0, pytest.approx(4, abs=0.05))], 1: [(2, pytest.approx(3, abs=0.05))]}
    assert 1 not in player.scan.spans(0.7)
    player.jump(1)
    until(lambda: number(player) == 50)
    player.jump(1)
    assert "Nothing new" in player.notices[-1]
    player.jump(-1)
    until(lambda: number(player) == 0)


def test_a_folder_plays_its_photos_and_then_its_videos(new_player, tmp_path):
    for name, shown in (("1.png", 7), ("3.png", 9)):
        write_image(tmp_path / name, numbered(shown))
    (tmp_path / "2.png").write_text("not a photo")
    videos = [write_clip(tmp_path / name, (0, 0.04)) for name in ("a.mp4", "b.mp4")]
    player = new_player(str(tmp_path))
    until(lambda: player.result)
    player.set_speed(4)
    until(lambda: player.source.location == videos[1] and player.source.ended)
    sources = dict.fromkeys(Path(each.captured.frame.source).name for each in player.shown)
    assert list(sources) == ["1.png", "3.png", "a.mp4", "b.mp4"]
    assert len(player.notices) == 1 and "2.png" in player.notices[0]
    assert player.preferences.recent == (str(tmp_path.resolve()),)


def test_bad_files_are_named(new_player, clip, tmp_path):
    whole = Path(write_clip(tmp_path / "whole.mkv", [n / RATE for n in range(20)])).read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) * 2 // 3])
    (tmp_path / "text.mp4").write_text("no video here")
    player = new_player(str(tmp_path / "cut.mkv"))
    until(lambda: player.notices and not player.playing)
    assert "cut.mkv is cut short" in player.notices[0] and number(player) > 3
    player.open(str(tmp_path / "gone.mp4"))
    until(lambda: "gone.mp4 does not exist" in player.notices[-1])
    assert player.result is not None
    player.open(str(tmp_path / "text.mp4"))
    until(lambda: player.source.failed)
    assert "text.mp4" in player.source.problem and player.result is None


def test_cameras_of_one_name_are_told_apart(webcam):
    webcam.plugged = {4: "USB", 0: "USB", 2: "Lid"}
    assert list_cameras() == [Camera("USB", 0), Camera("Lid", 2), Camera("USB (2)", 4)]


def test_with_no_source_it_takes_the_last_camera_or_the_sample(new_player, webcam):
    webcam.plugged = {0: "Lid", 2: "Desk"}
    player = new_player(None, camera="Desk")
    until(lambda: player.result)
    assert webcam.opened == [2]
    assert webcam.asked[cv2.CAP_PROP_FOURCC] == cv2.VideoWriter.fourcc(*"MJPG")
    webcam.plugged = {}
    player.open()
    until(lambda: player.source.location == SAMPLE and player.result)


def test_a_slow_detector_gets_the_newest_frame_and_keeps_its_boxes_with_it(new_player, webcam):
    behind = []

    class Slow(Reader):
        delay = 0.15

        def __call__(self, image, min_confidence=None):
            behind.append((webcam.count - number_of(image)) % 256)
            return super().__call__(image, min_confidence)

    player = new_player(None, make=Slow)
    until(lambda: player.monitor.frames_shown > 6)
    assert np.median(behind[-5:]) <= 1
    assert player.monitor.frames_dropped > player.monitor.frames_shown
    assert all(each.found.score[0] == number_of(each.captured.frame.image) for each in player.shown if each.timings)


def test_an_unplugged_camera_is_reported_and_found_again_by_name(new_player, webcam):
    player = new_player(None)
    until(lambda: player.result)
    webcam.plugged = {}
    until(lambda: player.source.problem == "Front & side is not plugged in")
    webcam.plugged = {0: "Another", 3: "Front & side"}
    until(lambda: player.source.problem is None)
    assert webcam.opened == [0, 3]


def test_a_stream_reconnects(new_player, stream):
    player = new_player(stream.url.replace("//", "//me:secret@"))
    until(lambda: len(player.shown) > 5)
    assert player.source.live and not player.seekable
    assert "secret" not in player.source.name and player.preferences.recent == ()
    run = player.result.captured.run
    stream.hang_up.set()
    until(lambda: player.result.captured.run is not run)
    assert stream.connections == 2


def test_rapid_changes_close_every_detector(new_player, clip):
    made, chance = [], random.Random(2)
    player = new_player(clip, make=lambda settings: made.append(Reader(settings)) or made[-1])
    for _ in range(200):
        player.open(chance.choice((clip, SAMPLE, Camera("Front & side", 0))))
        player.configure(method=chance.choice(("exact", "sparselets", "cascade")))
        player.seek(chance.uniform(0, 5))
        time.sleep(chance.uniform(0, 0.004))
    player.open(clip)
    until(lambda: player.source.location == clip and not player.engine.preparing and player.monitor.frames_shown)
    assert player.engine.detector.method == player.settings.method
    player.close()
    assert player.notices == [] and player.problem is None
    until(lambda: all(each.closed for each in made))


@given(st.lists(st.booleans(), max_size=30), st.sampled_from((0.0, 1000.0)))
def test_each_frame_is_taken_in_order_or_counted_as_dropped(takes, patience):
    drops, taken = [], []
    mailbox = Mailbox(lambda: drops.append(1))
    for index, take in enumerate(takes):
        mailbox.put(Captured(index, None, time.perf_counter(), 0.0, None, patience=patience))
        if take:
            taken.append(mailbox.take().frame)
            assert patience or taken[-1] == index
    while (mailbox.wake(), last := mailbox.take())[1]:
        taken.append(last.frame)
    assert taken == sorted(set(taken)) and len(taken) + len(drops) == len(takes)


@given(st.tuples(*[st.floats(0, 1)] * 4), st.integers(1, 50), st.integers(1, 50))
def test_any_region_holds_a_pixel_of_the_image(region, rows, columns):
    image = np.arange(rows * columns).reshape(rows, columns)
    inside, left, top = crop(image, region)
    assert inside[0, 0] == image[top, left]


def test_warm_up_is_left_out_of_the_figures():
    monitor = Monitor()
    for frame in range(WARM_UP + 10):
        if frame < WARM_UP:
            monitor.dropped()
        timings = {"decode": 1.0, "HOG": 900.0 if frame < WARM_UP else 5.0, "draw": 2.0}
        monitor.shown(Sample(frame, frame, frame, frame, frame + 0.01, timings))
    assert (monitor.frames_shown, monitor.frames_dropped) == (10, 0)
    assert {name: spread.p99 for name, spread in monitor.summary().items()} == pytest.approx(
        {"decode": 1, "HOG": 5, "draw": 2, "total": 8, "latency": 10}
    )


def test_changes_in_the_window_are_kept_and_options_are_not(tmp_path):
    own, given = tmp_path / "own" / "settings.yaml", tmp_path / "given.yaml"
    given.write_text("budget: 77  # mine\n")
    kept = Kept({"method": "exact"}, given, own)
    assert kept.settings == Settings(method="exact", budget=77)
    kept.save(Settings(method="exact", budget=77, min_confidence=0.3, classes=("dog",)), Preferences(mirror=True))
    again = Kept({}, None, own)
    assert (again.settings, again.preferences) == (
        Settings(min_confidence=0.3, classes=("dog",)),
        Preferences(mirror=True),
    )
    assert Kept({"model": "other.npz"}, None, own).settings.classes is None
    assert given.read_text() == "budget: 77  # mine\n"


@pytest.mark.parametrize(
    ("text", "named"),
    [("miror: true", "'miror'. Did you mean mirror"), ("loop: 3", "loop must be true or false"),
     ("labels: [a]", "labels must be one of"), ("recent: 4", "recent must be"), ("camera: 0", "camera must be text")],
)  # fmt: skip
def test_a_wrong_window_setting_is_named(tmp_path, text, named):
    (tmp_path / "settings.yaml").write_text(f"window:\n  {text}\n")
    with pytest.raises(InputError, match=named):
        Kept({}, None, tmp_path / "settings.yaml")


def test_a_playlist_stream_that_comes_in_bursts_is_paced(new_player, stream):
    player = new_player(stream.url.replace(".ts", ".m3u8"))
    until(lambda: player.result and player.result.captured.frame.time > 1)
    first, last = player.shown[0].captured, player.result.captured
    assert last.decoded - first.decoded > (last.frame.time - first.frame.time) / 2
