"""Profiling, in the real window with the real detector."""

import json

import numpy as np
import pytest
from window_driver import answer_with_file, choose, pixels, wait

from sparselets.settings import Settings
from sparselets.ui import theme
from sparselets.ui.overlay import overlay_figures
from sparselets.ui.pictures import heat_picture, hog_picture
from sparselets.video.draw import class_colour
from sparselets.video.files import SAMPLE
from sparselets.video.play.engine import prepared_detector


@pytest.fixture
def driver(new_window, model_path):
    settings = Settings(model_path, "cpu", classes=("motorbike", "person"), min_confidence=0.3)
    return new_window(SAMPLE, make=prepared_detector, settings=settings, scan=False).ready()


def column(table, number):
    return [table.item(row, number).text() for row in range(table.rowCount())]


def test_the_dock_the_overlay_and_the_trace_hold_every_stage(driver, tmp_path):
    profiler = driver.window.profiler
    driver.press("G")
    wait(lambda: driver.player.monitor.frames_shown > 20 and profiler.table.rowCount())
    stages = ["decode", *driver.canvas.result.found.timings, "track", "draw"]
    assert "HOG" in stages and column(profiler.table, 0) == [*stages, "total", "latency"]
    assert (np.diff(np.float64([column(profiler.table, number) for number in (1, 2, 3)]), axis=0) >= 0).all()
    wait(lambda: all(figure.text() != "–" for figure in profiler.figures.values()))
    colour = theme.stage_colour(stages.index("HOG")).getRgb()[2::-1]
    assert (pixels(profiler.chart) == colour).all(axis=2).any()

    headline, _, shown = overlay_figures(driver.player, driver.canvas.result)
    assert headline.endswith("FPS") and list(shown) == stages
    assert (pixels(driver.canvas) == colour).all(axis=2).sum() > 5
    driver.press("T")
    assert (pixels(driver.canvas) == colour).all(axis=2).sum() < 5

    answer_with_file(tmp_path / "trace.json")
    driver.press("Ctrl+T")
    wait(lambda: driver.canvas.notice.startswith("Saved"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events if event["ph"] == "X"} == set(stages)
    assert {event["args"]["name"] for event in events if event["ph"] == "M"} == {"producer", "detector", "window"}


def test_two_methods_are_compared_on_one_frame(driver):
    driver.rest_at(120, rate=30)
    driver.press("C")
    comparison = driver.window.comparison
    wait(lambda: comparison.status.text().startswith("Frame 120:"), 300)
    assert "boxes agree" in comparison.status.text()
    for side, stage in zip(comparison.sides, ("proposals", "part convolution"), strict=True):
        assert stage in column(side.stages, 0) and "motorbike" in column(side.detections, 0)
        colour = class_colour(driver.player.engine.class_names.index("motorbike"))
        assert (pixels(side.picture) == colour).all(axis=2).any()
    choose(comparison.sides[0].method, "sparselets")
    wait(lambda: "sparselets" in comparison.status.text(), 300)
    driver.press(".")
    wait(lambda: comparison.status.text().startswith("Frame 121:"))


def test_looking_inside(driver):
    driver.rest_at(120, rate=30)
    driver.press("I")
    inside = driver.window.inside
    wait(lambda: "correlation" in inside.notes["Sparselet reconstruction"].text(), 300)
    assert inside.class_name.currentText() == "motorbike"
    assert float(inside.notes["Sparselet reconstruction"].text().split()[-1]) > 0.7
    best = float(inside.notes["Score map"].text().split()[-1])
    assert best == pytest.approx(driver.canvas.result.found.score[0], abs=0.4)
    assert all(pixels(picture).std() > 10 for picture in inside.pictures.values())

    for change, name in (
        (lambda: inside.part.setValue(3), "True response"),
        (lambda: inside.component.setValue(3), "Root filter"),
        (lambda: inside.level.setValue(0), "HOG features"),
        (lambda: choose(inside.class_name, "cow"), "Score map"),
    ):
        before = inside.pictures[name].image
        change()
        wait(lambda before=before, name=name: inside.pictures[name].image != before)


def test_a_bad_model_file_leaves_the_detector_running(driver, tmp_path):
    (tmp_path / "bad.npz").write_text("no model")
    before = driver.player.settings
    answer_with_file(tmp_path / "bad.npz")
    driver.window.commands["model"].trigger()
    wait(lambda: "bad.npz is damaged" in driver.canvas.notice)
    assert driver.player.settings == before and driver.player.problem is None


def test_a_glyph_lies_across_its_gradient():
    cells = np.zeros((1, 2, 32))
    cells[0, 0, 0], cells[0, 1, 0] = 1, -1
    picture = hog_picture(cells, 15)[..., 0]
    assert picture[:, 7].min() > 200 and picture[7, :5].max() == 0 and picture[:, 15:].max() == 0


def test_heat_rises_with_the_value_and_is_dark_without_one():
    brightness = heat_picture(np.array([[np.nan, -np.inf, 0, 0.5, 1]]), 0, 1).sum(axis=2)[0].tolist()
    assert brightness[0] == brightness[1] == brightness[2] < brightness[3] < brightness[4]
