"""The live demo, in the real window."""

import threading

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest
from stand_ins import Reader, number_of
from window_driver import answer, choose, click, wait

from sparselets import read_frames
from sparselets.video.draw import class_colour
from sparselets.video.images import read_image
from sparselets.video.play import producer


def frozen(driver):
    driver.ready().press("Space")
    QTest.qWait(150)
    return driver


def test_it_answers_while_the_detector_is_prepared_and_the_camera_opens(new_window, webcam):
    compiled = threading.Event()
    webcam.opening.clear()
    driver = new_window(make=lambda settings: compiled.wait(20) and Reader(settings))
    wait(lambda: driver.player.source)
    assert driver.canvas.message()[0] == "Preparing the detector"
    compiled.set()
    wait(lambda: driver.canvas.message()[:2] == ("Opening", "Front & side"))
    driver.press("G")
    assert driver.window.profiler.isVisible()
    webcam.opening.set()
    assert driver.ready().canvas.message() is None


def test_a_camera_is_chosen_by_name(new_window, webcam):
    driver = new_window().ready()
    webcam.plugged[5] = "Desk"
    driver.window.bars.menus["Camera"].aboutToShow.emit()
    wait(lambda: "Desk" in driver.menu("Camera"))
    assert driver.menu("Camera")["Front && side"].isChecked()
    driver.menu("Camera")["Desk"].trigger()
    wait(lambda: driver.window.windowTitle() == "Desk – Sparselets" and webcam.opened == [0, 5] and webcam.holders == 1)
    assert driver.player.preferences.camera == "Desk"


def test_a_stalled_camera_is_reported_until_it_recovers(new_window, webcam, monkeypatch):
    monkeypatch.setattr(producer, "STALL", 0.3)
    driver = new_window().ready()
    webcam.sending.clear()
    wait(lambda: "Reconnecting" in driver.window.bars.clock.text())
    assert "Front & side has stopped" in driver.canvas.message()[1]
    webcam.sending.set()
    wait(lambda: driver.canvas.message() is None and "Live" in driver.window.bars.clock.text())


def test_a_stream_is_opened_by_its_address(new_window, clip, stream):
    driver = new_window(clip).ready()
    answer(lambda dialog: (dialog.setTextValue(f" {stream.url} "), dialog.accept()))
    driver.press("Ctrl+U")
    wait(lambda: driver.window.bars.clock.text() == "Live    320×240" and driver.box(0))
    assert not driver.window.timeline.isVisible() and not driver.window.commands["export"].isEnabled()


def test_freeze_mirror_and_parts(new_window):
    driver = frozen(new_window(overlay=False))
    number, plain = driver.number(), driver.picture()
    assert driver.canvas.result.found.score[0] == number
    assert driver.box(0) == pytest.approx([20, 100, 180], abs=2)
    QTest.qWait(150)
    assert driver.number() == number

    driver.press("P")
    coloured = [(each == class_colour(0)).all(axis=2).sum() for each in (plain, driver.picture())]
    assert coloured[1] > coloured[0]
    driver.press("P", "H")
    assert driver.box(0) == pytest.approx([220, 300, 180], abs=2)
    assert number_of(driver.picture()[:, ::-1]) == number
    driver.press("H", "Space")
    wait(lambda: driver.number() != number)


@pytest.mark.parametrize("mirror", [False, True])
def test_a_region_is_dragged_and_cleared(new_window, mirror):
    driver = frozen(new_window(mirror=mirror))
    driver.press("R")
    driver.drag((0.75, 0.9), (0.5, 0.25))
    left = 0.25 if mirror else 0.5
    assert driver.player.region == pytest.approx((left, 0.25, left + 0.25, 0.9), abs=0.01)
    wait(lambda: driver.canvas.result.found.xyxy[0, :2] == pytest.approx([20 + 320 * left, 100], abs=2))
    driver.press("R")
    wait(lambda: driver.canvas.result.found.xyxy[0, 0] == 20)


def test_the_controls_change_the_running_detector(new_window):
    driver = new_window().ready()
    controls, engine = driver.window.controls, driver.player.engine
    choose(controls.method, "cascade")
    wait(lambda: engine.detector.method == "cascade")
    choose(controls.device, "cuda")
    wait(lambda: driver.canvas.notice == "There is no GPU" and controls.device.currentText() == "auto")

    assert controls.classes.item(2).text() == "<b>cat</b>"
    controls.classes.item(0).setCheckState(Qt.CheckState.Unchecked)
    wait(lambda: engine.detector.settings.classes == ("dog", "<b>cat</b>") and not driver.box(0))
    click(controls.every_class)
    wait(lambda: driver.box(0))
    controls.confidence.setValue(95)
    wait(lambda: not driver.box(0))
    driver.press("-", "-")
    wait(lambda: controls.confidence.value() == 85 and driver.box(0))

    before = frozen(driver).picture()
    controls.smallest.setValue(25)
    wait(lambda: engine.detector.settings.min_size)
    assert not np.array_equal(before[-150:, :150], driver.picture()[-150:, :150])
    controls.smallest.setValue(0)
    wait(lambda: engine.detector.settings.min_size is None)


def test_full_screen_shows_only_the_picture(new_window):
    driver = new_window().ready()
    window = driver.window
    driver.press("F")
    assert window.isFullScreen()
    assert not any(each.isVisible() for each in (window.controls, window.bars.tools, window.bars.transport))
    QTest.mouseMove(driver.canvas, driver.point(0.5, 0.99))
    wait(window.bars.transport.isVisible)
    driver.press("Esc")
    assert not window.isFullScreen() and window.controls.isVisible()


def test_snapshots_and_a_recording_that_closing_finishes(new_window, tmp_path):
    driver = frozen(new_window())
    number = driver.canvas.result.found.score[0]
    driver.press("S", "S")
    wait(lambda: len(list(tmp_path.glob("sparselets*.png"))) == 2)
    photo = read_image(next(tmp_path.glob("*.png")))
    assert number_of(photo) == number and tuple(photo[120, 20]) == class_colour(0)

    driver.press("Space", "Ctrl+R")
    shown = driver.player.monitor.frames_shown
    wait(lambda: driver.player.monitor.frames_shown > shown + 15)
    assert driver.window.commands["record"].isChecked()
    driver.window.close()
    frames = list(read_frames(next(tmp_path.glob("*.mp4"))))
    numbers = np.array([number_of(frame.image) for frame in frames])
    assert len(frames) >= 8 and (np.diff(numbers) % 256 > 0).all()
    assert np.abs(frames[-1].image[120, 20].astype(int) - 60).max() > 60


def test_a_recording_that_cannot_be_written_says_so(new_window, tmp_path):
    (tmp_path / "file").touch()
    driver = new_window().ready()
    driver.player.prefer(folder=str(tmp_path / "file" / "below"))
    driver.press("Ctrl+R")
    wait(lambda: "The recording failed" in driver.canvas.notice and not driver.window.commands["record"].isChecked())


def test_no_key_has_two_meanings(new_window):
    driver = new_window()
    keys = [key.toString() for action in driver.window.commands.values() for key in action.shortcuts()]
    assert all(keys) and len(set(keys)) == len(keys)
    driver.window.commands["keys"].trigger()
