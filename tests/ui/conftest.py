import os
import shutil
import subprocess
import sys
import threading

import pytest
from stand_ins import Reader, Stream, Webcam, until, write_clip

from sparselets.settings import Settings
from sparselets.video.play import cameras, producer
from sparselets.video.play.player import Player
from sparselets.video.play.preferences import Preferences


@pytest.fixture(scope="session")
def display():
    """An X server of the tests' own, which ends with its last client. Other systems use their desktop."""
    if sys.platform != "linux":
        return
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-terminate", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True).stdout as printed:
        os.environ.update(DISPLAY=f":{printed.readline().strip()}", QT_QPA_PLATFORM="xcb")


@pytest.fixture(scope="session")
def qapp(display):
    from sparselets.ui.application import create_application

    interval = sys.getswitchinterval()
    application = create_application()
    application.setQuitOnLastWindowClosed(False)
    sys.setswitchinterval(interval)
    return application


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """100 numbered frames, 25 a second."""
    return write_clip(tmp_path_factory.mktemp("clips") / "numbers & <i>more.mp4")


@pytest.fixture(autouse=True)
def webcam(monkeypatch):
    """In every test, so that none opens a real camera."""
    driver = Webcam()
    monkeypatch.setattr(cameras, "enumerate_cameras", driver.enumerate)
    monkeypatch.setattr(cameras.cv2, "VideoCapture", driver.capture)
    monkeypatch.setattr(producer, "RETRY", 0.05)
    return driver


@pytest.fixture
def stream():
    server = Stream()
    yield server
    server.close()


@pytest.fixture
def new_player(webcam, tmp_path):
    """Makes players that record what they show and say. None may leave a thread or a camera behind."""
    players = []

    def make(*sources, make=Reader, settings=None, **preferences):
        def show():
            if result := player.take_result():
                player.shown.append(result)
                player.presented(result, 0.001)

        player = Player(settings or Settings(), Preferences(folder=str(tmp_path), **preferences), make)
        player.shown, player.notices, player.on_frame = [], [], show
        player.on_notice = lambda text, is_problem: player.notices.append(text)
        players.append(player)
        if sources:
            player.start()
            player.open(*filter(None, sources))
        return player

    before = set(threading.enumerate())
    yield make
    for player in players:
        player.close()
    until(lambda: not [each for each in set(threading.enumerate()) - before if "_serve" not in each.name])
    assert webcam.holders == 0


@pytest.fixture
def new_window(qapp, qtbot, new_player):
    """Makes real windows, with the keyboard's focus. None may leave a widget behind."""
    from PyQt6.QtCore import QEvent
    from window_driver import Driver

    drivers = []

    def make(*sources, **options):
        drivers.append(Driver(new_player(**options), sources))
        return drivers[-1]

    before = len(qapp.allWidgets())
    yield make
    for driver in drivers:
        driver.window.close()
        driver.window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    # Qt keeps one tool tip for the whole application.
    assert len([each for each in qapp.allWidgets() if each.objectName() != "qtooltip_label"]) <= before
