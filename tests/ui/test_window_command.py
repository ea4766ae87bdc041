"""`sparselets [SOURCE]` as a process of its own."""

import ctypes
import os
import subprocess
import sys

import pytest

from sparselets.ui.display import display_problem

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's display and configuration variables")

# Runs the command, and once boxes are on the screen turns the mirror on and sends Ctrl-C.
INTERRUPTED = """
import signal, sys
from sparselets.cli.main import main
from sparselets.ui.canvas import Canvas
present = Canvas.present
def watch(canvas, result):
    present(canvas, result)
    if len(result.found):
        Canvas.present = present
        print(canvas.window().windowTitle(), canvas.devicePixelRatio())
        canvas.window().commands["mirror"].trigger()
        signal.raise_signal(signal.SIGINT)
Canvas.present = watch
main(sys.argv[1:])
"""


@pytest.fixture
def run(tmp_path):
    def command(*arguments, start=("-m", "sparselets"), **variables):
        names = {"XDG_CONFIG_HOME": str(tmp_path), "WAYLAND_DISPLAY": "", **variables}
        line = [sys.executable, *start, *arguments]
        return subprocess.run(line, env=os.environ | names, capture_output=True, text=True, timeout=300)

    return command


def test_it_plays_ends_cleanly_on_ctrl_c_and_keeps_its_settings(qapp, run, model_path, tmp_path):
    ended = run("sample:", "--model", str(model_path), start=("-c", INTERRUPTED), QT_SCALE_FACTOR="2")
    assert (ended.returncode, ended.stdout) == (0, "Built-in sample – Sparselets 2.0\n")
    assert "Traceback" not in ended.stderr
    kept = (tmp_path / "sparselets" / "settings.yaml").read_text()
    assert "mirror: true" in kept and "model: null" in kept


@pytest.mark.parametrize(("display", "said"), [("", "There is no display"), ("no display", "does not answer")])
def test_without_a_display_it_says_what_to_run(run, clip, display, said):
    ended = run(clip, DISPLAY=display, QT_QPA_PLATFORM="")
    assert ended.returncode == 1
    assert said in ended.stderr and "xvfb-run" in ended.stderr and "sparselets detect" in ended.stderr


def test_a_missing_library_is_named_with_its_package(qapp, monkeypatch):
    assert display_problem() is None
    load = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name: load("libxcb-cursor.so.99"))
    assert "libxcb-cursor.so.99" in display_problem() and "apt install" in display_problem()


def test_a_platform_that_qt_lacks_is_an_error_and_not_an_abort(run, clip):
    ended = run(clip, QT_QPA_PLATFORM="nothing")
    assert ended.returncode == 1 and "nothing" in ended.stderr


def test_a_wrong_kept_setting_or_source_is_named(run, clip, tmp_path):
    assert "gone.mp4 does not exist" in run("gone.mp4").stderr
    (tmp_path / "sparselets").mkdir()
    (tmp_path / "sparselets" / "settings.yaml").write_text("methd: exact\n")
    ended = run(clip)
    assert ended.returncode == 1 and "settings.yaml: there is no setting 'methd'" in ended.stderr
