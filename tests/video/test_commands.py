import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import fields

import cv2
import pytest
from clips import write_clip

from sparselets import Detector, read_frames
from sparselets.cli.main import main
from sparselets.settings import Settings
from sparselets.settings_file import load_settings
from sparselets.video.sample import sample_photos

COMMAND = [sys.executable, "-m", "sparselets"]
PEOPLE = ("--classes", "person", "--min-confidence", "0.3", "--device", "cpu")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(each) for each in arguments])
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def astronaut():
    return cv2.resize(sample_photos()[0], (256, 256), interpolation=cv2.INTER_AREA)


@pytest.fixture
def clip(tmp_path, astronaut):
    return write_clip(tmp_path / "clip.mp4", [astronaut] * 6)


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def modules_after(*arguments):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import sparselets.cli.main as m; m.main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_loads_no_heavy_library():
    assert not modules_after("--help") & {"numpy", "numba", "PyQt6", "cv2", "av"}


def test_every_setting_is_an_option(run):
    for field in fields(Settings):
        assert f"--{field.name.replace('_', '-')}"[:12] in run("detect", "--help")[1]


def test_detect_gives_what_the_library_gives(run, tmp_path, clip):
    assert run("detect", clip, "--results", "r.jsonl", "--no-track", "--start", "0:00.08", *PEOPLE)[0] == 0
    with Detector(classes=["person"], min_confidence=0.3, device="cpu") as detector:
        expected = [detector(frame.image) for frame in read_frames(clip)][2:]
    results = lines(tmp_path / "r.jsonl")
    assert [line["frame"] for line in results] == [2, 3, 4, 5]
    for line, found in zip(results, expected, strict=True):
        assert line["detections"][0]["xyxy"] == pytest.approx(found.xyxy[0], abs=0.01)


def test_detect_tracks_and_draws_without_qt(tmp_path, clip):
    outputs = "-o", tmp_path / "o.mp4", "--results", tmp_path / "r.jsonl"
    assert "PyQt6" not in modules_after("detect", clip, *outputs, *PEOPLE)
    assert [line["detections"][0]["tracker_id"] for line in lines(tmp_path / "r.jsonl")] == [1] * 6
    assert (cv2.absdiff(next(read_frames(tmp_path / "o.mp4")).image, next(read_frames(clip)).image) > 60).sum() > 1000


def test_a_bad_file_in_a_folder_is_reported_and_the_rest_is_done(run, tmp_path, astronaut):
    (tmp_path / "[red]a.jpg").write_text("broken")
    cv2.imwrite("b.png", astronaut)
    code, out, err = run("detect", ".", "--results", "r.jsonl", *PEOPLE)
    assert code == 1 and "[red]a.jpg is not an image" in err and "person" in out
    assert [line["source"] for line in lines(tmp_path / "r.jsonl")] == ["b.png"]
    assert run("detect", "b.png", "-o", "c.jpg", *PEOPLE)[0] == 0
    assert cv2.imread("c.jpg").shape == astronaut.shape


def test_options_override_the_settings_file(run, tmp_path, clip):
    (tmp_path / "s.yaml").write_text("classes: [person, dog]\nmin_score: 50\ndevice: cpu\nmethod: exact\n")
    assert "Nothing found" in run("detect", clip, "--settings", "s.yaml")[1]
    out = run("detect", clip, "--settings", "s.yaml", "--min-confidence", "0.3", "--max-side", "none")[1]
    assert "person: in 6 of 6 frames" in out and "exact on cpu" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["detect", "nope.mp4"], "nope.mp4 does not exist"),
        (["detect", "clip.mp4", "-o", "clip.mp4", "--overwrite"], "is an input"),
        (["detect", "clip.mp4", "-o", "no/o.mp4"], "the folder no does not exist"),
        (["detect", "clip.mp4", "-o", "o.gif"], "must end in .mp4"),
        (["detect", "clip.mp4", "-o", "o.png"], "only one picture"),
        (["detect", "clip.mp4", "--results", "r.xml"], "must end in .jsonl"),
        (["detect", "clip.mp4", "--classes", "person,unicorn"], "no class 'unicorn'"),
        (["detect", "clip.mp4", "--max-side", "big"], "max_side must be"),
        (["detect", "clip.mp4", "--start", "soon"], "'soon' is not a time"),
        (["detect", "clip.mp4", "--start", "3", "--end", "2"], "before its end"),
        (["detect", "clip.mp4", "--settings", "s.yaml"], "s.yaml: No such file"),
        (["bench", "--save", "s.yaml"], "need --sweep"),
    ],
)
def test_a_mistake_gets_one_clear_line(run, tmp_path, clip, arguments, message):
    code, _, err = run(*arguments)
    assert code == 1 and message in err and err.count("\n") == 1
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_leaves_a_playable_file_and_says_so(tmp_path):
    arguments = "detect", *["sample:"] * 50, "-o", "o.mp4", *PEOPLE
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        err = process.communicate()[1]
    assert process.returncode == 130 and "playable" in err
    assert f"({len(list(read_frames(tmp_path / 'o.mp4'))):,} frames)" in err
    assert [path.name for path in tmp_path.iterdir()] == ["o.mp4"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_without_a_display_the_annotated_sample_is_written(run, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "sparselets-sample.mp4").write_text("mine")
    code, out, err = run()
    assert code == 0 and "person: in" in out and "frames a second" in out and "display" in err
    assert len(list(read_frames(tmp_path / "sparselets-sample-2.mp4"))) == 240
    assert (tmp_path / "sparselets-sample.mp4").read_text() == "mine"
    code, out, _ = run("doctor")
    assert code == 0 and all(word in out for word in ("Vector", "GPU", "Cameras", "Display", "20 classes"))


def test_bench_reports_every_stage_and_traces_it(run, tmp_path, clip):
    code, out, _ = run("bench", clip, "--frames", 8, "--json", "--trace", "t.json", *PEOPLE)
    figures = json.loads(out)
    stages = list(figures["stages"])
    assert (code, figures["frames"], figures["width"], figures["classes"]) == (0, 8, 256, 1)
    assert stages[0] == "decode" and "HOG" in stages and stages[-1] == "draw"
    assert 0 < figures["detector"]["median"] <= figures["detector"]["p99"]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == stages * 8
    assert "whole detector" in run("bench", clip, "--frames", 2, *PEOPLE)[1]


def test_a_sweep_saves_the_fastest_settings_that_agree(run, tmp_path, clip):
    code, out, _ = run("bench", clip, "--sweep", "--frames", 2, "--json", "--save", "s.yaml", *PEOPLE)
    figures = json.loads(out)
    assert code == 0 and figures["sweep"][0]["agreement"] == 1 and len(figures["sweep"]) > 4
    best = min((row for row in figures["sweep"] if row["agreement"] >= 0.8), key=lambda row: row["median"])
    assert load_settings(tmp_path / "s.yaml") == Settings(
        classes=["person"], min_confidence=0.3, device="cpu", **best["settings"]
    )
