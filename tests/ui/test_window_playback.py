"""Playback and export, in the real window."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PyQt6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PyQt6.QtGui import QDragEnterEvent, QDropEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QMessageBox
from stand_ins import Reader, number_of, numbered, write_clip
from window_driver import LEFT, answer, answer_with_file, choose, click, pixels, wait

from sparselets import read_frames
from sparselets.video.draw import class_colour
from sparselets.video.images import read_image, write_image


def test_files_open_by_dialog_by_dropping_and_from_the_recent_list(new_window, clip, tmp_path):
    write_image(photo := tmp_path / "фото.png", numbered(201))
    driver = new_window().ready()
    window = driver.window
    answer_with_file(clip)
    driver.press("Ctrl+O")
    wait(lambda: window.windowTitle() == "numbers & <i>more.mp4 – Sparselets")

    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(photo))])
    how = Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(window, QDragEnterEvent(QPoint(600, 300), *how))
    QApplication.sendEvent(window, QDropEvent(QPointF(600, 300), *how))
    wait(lambda: driver.number() == 201 and driver.box(0) and not window.timeline.isVisible())

    assert list(driver.menu("Recent")) == ["фото.png", "numbers && <i>more.mp4"]
    driver.menu("Recent")["numbers && <i>more.mp4"].trigger()
    wait(window.timeline.isVisible)


def test_keys_and_the_timeline_move_through_a_file(new_window, clip):
    driver = new_window(clip).ready()
    timeline = driver.window.timeline
    driver.press("Space", "Home")
    driver.wait_for_frame(0)
    click(timeline, QPoint(round(timeline.x_of(1.22)), 28))
    driver.wait_for_frame(30)
    driver.press(".", ".", ".", ",")
    wait(lambda: driver.number() == 32 and driver.window.bars.clock.text() == "0:01.28 / 0:04.00    frame 32")

    wait(lambda: driver.player.scan.done and 1 in timeline.spans)
    marked = np.nonzero((pixels(timeline) == class_colour(1)).all(axis=2))[1]
    assert (marked.min(), marked.max()) == pytest.approx((timeline.x_of(2), timeline.x_of(3)), abs=8)
    driver.press("N")
    wait(lambda: driver.number() == 50 and driver.box(1))
    driver.press("+", "+", "+")
    wait(lambda: not driver.box(1) and 1 not in timeline.spans)
    assert driver.number() == 50

    driver.press("Right")
    driver.wait_for_frame(99)
    driver.press("]", "]", "L", "Space")
    assert driver.player.speed == 2 and driver.window.commands["loop"].isChecked()
    wait(lambda: driver.player.playing and 3 < driver.number() < 99)


def test_a_file_that_cannot_play_says_why(new_window, tmp_path):
    (tmp_path / "notes.mp4").write_text("only words")
    driver = new_window(str(tmp_path / "notes.mp4"))
    wait(lambda: driver.canvas.message()[0] == "Cannot play this")
    assert "notes.mp4" in driver.canvas.message()[1]
    driver.press("Space", ".", "N", "S", "C", "Ctrl+E")
    assert driver.window.export is None


@pytest.fixture
def speakers(tmp_path_factory, monkeypatch):
    """A sound server of the test's own, which plays into nothing."""
    if sys.platform != "linux" or not shutil.which("pulseaudio"):
        pytest.skip("needs PulseAudio")
    folder = tmp_path_factory.mktemp("pulse")
    modules = "-L", "module-null-sink", "-L", f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1"
    command = [shutil.which("pulseaudio"), "-n", "--exit-idle-time=-1", "--use-pid-file=no", *modules]
    with subprocess.Popen(command, env={"HOME": str(folder)}, stderr=subprocess.DEVNULL) as server:
        monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/socket")
        try:
            wait((folder / "socket").exists)
            yield
        finally:
            server.terminate()


def test_sound_follows_the_picture_at_normal_speed(qapp, speakers, new_window, tmp_path):
    driver = new_window(write_clip(tmp_path / "talk.mp4", [n / 10 for n in range(250)], sound=True)).ready()
    wait(lambda: driver.window.sound.media)
    media = driver.window.sound.media

    def in_step():
        return media.isPlaying() and abs(media.position() / 1000 - driver.player.position) < 0.3

    wait(lambda: in_step() and media.position() > 300)
    driver.press("Right")
    wait(lambda: in_step() and media.position() > 5000)
    for silence, restore in (("Space", "Space"), ("]", "["), ("M", "M")):
        driver.press(silence)
        wait(lambda: not media.isPlaying())
        QTest.qWait(400)
        driver.press(restore)
        wait(in_step)
    driver.player.open("sample:")
    wait(lambda: not media.isPlaying())


def exporting(driver, video):
    driver.ready().press("Ctrl+E")
    driver.window.export.video.setText(str(video))
    return driver.window.export


def finished(dialog):
    wait(lambda: not dialog.running)
    return dialog.status.text()


def test_a_range_is_exported_with_its_results(new_window, clip, tmp_path):
    driver = new_window(clip)
    dialog = exporting(driver, tmp_path / "out.mp4")
    for box, number in ((dialog.first, 45), (dialog.last, 54)):
        driver.rest_at(number)
        click(dialog.now[box])
    dialog.results.setText(str(tmp_path / "out.jsonl"))
    choose(dialog.format, "COCO JSON")
    click(dialog.start)
    assert finished(dialog).startswith("Saved 10 frames")
    assert dialog.progress.value() == dialog.progress.maximum()
    assert [number_of(frame.image) for frame in read_frames(tmp_path / "out.mp4")] == list(range(45, 55))
    assert len(json.loads((tmp_path / "out.json").read_text())["annotations"]) == 15


def test_a_cancelled_export_is_playable(new_window, clip, tmp_path):
    dialog = exporting(new_window(clip, make=type("Slow", (Reader,), {"delay": 0.05})), tmp_path / "out.mp4")
    click(dialog.start)
    wait(lambda: dialog.progress.value() > 2)
    click(dialog.stop)
    status, frames = finished(dialog), len(list(read_frames(tmp_path / "out.mp4")))
    assert frames < 100 and status.startswith(f"Cancelled. The first {frames} frames")
    assert dialog.isVisible()


def test_export_replaces_a_file_only_when_asked_and_never_its_input(new_window, tmp_path):
    source = write_clip(tmp_path / "in.mp4", (0, 0.04, 0.08), sound=True)
    original = Path(source).read_bytes()
    dialog = exporting(new_window(source, mute=True), source)
    click(dialog.start)
    assert "is an input" in finished(dialog) and Path(source).read_bytes() == original

    (tmp_path / "out.mp4").write_text("precious")
    dialog.video.setText(str(tmp_path / "out.mp4"))
    for reply in (QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes):
        assert (tmp_path / "out.mp4").read_text() == "precious"
        answer(lambda box, reply=reply: box.button(reply).click())
        click(dialog.start)
        finished(dialog)
    with av.open(str(tmp_path / "out.mp4")) as written:
        assert written.streams.video[0].frames == 3 and written.streams.audio


def test_a_photo_is_exported_beside_itself(new_window, tmp_path):
    write_image(tmp_path / "photo.png", numbered(3))
    driver = new_window(str(tmp_path / "photo.png")).ready()
    driver.press("Ctrl+E")
    QTest.keyClick(driver.window.export, Qt.Key.Key_Return)
    finished(driver.window.export)
    assert tuple(read_image(tmp_path / "photo-detected.png")[120, 20]) == class_colour(0)


def test_any_keys_in_any_order_leave_it_working(new_window, clip, tmp_path):
    write_image(tmp_path / "photo.png", numbered(3))
    driver, chance = new_window(clip), random.Random(3)
    keys = "Space , . Left Right Home N Shift+N [ ] L M PgUp PgDown P H R T + - D G F Esc Ctrl+R".split()  # noqa: SIM905
    for _ in range(150):
        if chance.random() < 0.1:
            driver.player.open(*chance.sample([clip, str(tmp_path / "photo.png"), "sample:"], chance.randint(0, 3)))
        driver.press(chance.choice(keys))
        QTest.qWait(chance.randrange(8))
    driver.player.open(clip)
    wait(lambda: driver.player.playlist == [clip] and driver.player.monitor.frames_shown)
    assert driver.canvas.message() is None
