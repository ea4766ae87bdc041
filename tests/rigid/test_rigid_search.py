"""The three searches against a plain reference, on models with random weights."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sparselets import Detector
from sparselets.archive.indexing import prepare_index
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.cpu.rigid import METHODS, RigidSearch, finest_levels
from sparselets.errors import InputError
from sparselets.inspection import Inspection
from sparselets.learn.rigid import windows
from sparselets.model.file import load_model, save_model
from sparselets.model.types import Component, Model, ObjectClass, Rigid
from sparselets.pipeline.bank import FEATURE_SCALE, SCORE_UNIT, Bank
from sparselets.pipeline.keys import split_keys
from sparselets.pipeline.plan import make_plan
from sparselets.video.sample import sample_photos

EVERYTHING = np.array([-(1 << 18)], np.int32)


def rigid_class(name, resolutions, coarse=(5, 3), floor=-100.0, seed=0):
    """The weights are whole multiples of one step, so that 8 bits hold them exactly."""
    random, filters = np.random.default_rng(seed), []
    for depth in range(resolutions):
        counts = random.integers(-127, 128, (coarse[0] << depth, coarse[1] << depth, 32))
        counts[0, 0, 0] = 127
        filters.append((counts * FEATURE_SCALE * 2e-6 / 2**depth).astype(np.float32))
    rigid = Rigid(tuple(filters[:-1]), np.full(resolutions - 1, floor, np.float32))
    no_parts = np.empty((0, 6, 6, 32), np.float32), np.empty((0, 2), np.int32), np.empty((0, 4), np.float32)
    return ObjectClass(name, (Component(filters[-1], *no_parts, np.array([-0.5, -0.25], np.float32), rigid=rigid),))


def rigid_model(*arguments, **keywords):
    return Model((rigid_class("thing", *arguments, **keywords),))


@pytest.fixture(scope="module")
def photo():
    return sample_photos()[0]


def features_of(model, image):
    features = Features(Pool(1))
    features.compute(np.ascontiguousarray(image), make_plan(*image.shape[:2], 2, Bank(model).pad))
    return features


def reference(model, features, level, method):
    """The score of each finest (y, x) that the method reaches."""
    (component,), octave, margin = model.components, features.plan.levels_per_octave, 14
    maps = []
    for depth, weights in enumerate(component.pyramid):
        own = level + (model.resolutions - 1 - depth) * octave
        (rows, columns), grid = features.plan.shapes[own], features.plan.features.grids[own]
        ys, xs = np.ogrid[-margin : rows + margin, -margin : columns + margin]
        cells = features.cells[grid["origin"] + ys * grid["stride"] + xs] / FEATURE_SCALE
        maps.append(np.einsum("yxcij,ijc->yx", sliding_window_view(cells, weights.shape[:2], (0, 1)), weights))
        if not depth:
            sides = zip((rows, columns), weights.shape, strict=False)
            starts = [range(-((side + 2) // 4), size - side + (side + 2) // 4 + 1) for size, side in sides]

    def step(depth, places, score):
        scored = [(score + maps[depth][y + margin, x + margin], y, x) for y, x in places]
        return [max(scored, key=lambda path: round(path[0], 6))] if method == "coarse-to-fine" else scored

    blocks = [[axis[at : at + 3] for at in range(0, len(axis), 3)] for axis in starts]
    paths = [path for block in product(*blocks) for path in step(0, product(*block), 0.0)]
    for depth in range(1, model.resolutions):
        floor = component.rigid.thresholds[depth - 1] if method == "cascade" else -np.inf
        paths = [
            path
            for score, y, x in paths
            if score > floor
            for path in step(depth, product(range(2 * y - 1, 2 * y + 2), range(2 * x - 1, 2 * x + 2)), score)
        ]
    return {(y, x): score + component.bias[int(level >= octave)] for score, y, x in sorted(paths)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("resolutions", "coarse"), [(1, (6, 5)), (2, (2, 7)), (3, (5, 3))])
def test_the_searches_match_their_definitions(photo, method, resolutions, coarse):
    model = rigid_model(resolutions, coarse, floor=0.0)
    features = features_of(model, photo[60:183, 150:311])
    found = RigidSearch(model, Pool(2), method)(features, EVERYTHING)[::-1]
    score, level, _, y, x = split_keys(found[:, 0])
    assert len(found) > 10
    for number in finest_levels(features.plan, resolutions):
        own = level == number
        got = dict(zip(zip(y[own], x[own], strict=True), score[own] / SCORE_UNIT, strict=True))
        wanted = reference(model, features, number, method)
        # Rounding may decide a near tie, or a score at a threshold, the other way.
        wrong = [place for place in got | wanted if abs(got.get(place, 9) - wanted.get(place, -9)) > 2 / SCORE_UNIT]
        assert len(wrong) <= (0 if method == "exact" else 2 + len(wanted) // 20)

    (component,) = model.components
    cells = windows(features, found, [weights.shape[:2] for weights in component.pyramid])
    along_paths = sum(np.tensordot(c / FEATURE_SCALE, w, 3) for c, w in zip(cells, component.pyramid, strict=True))
    np.testing.assert_allclose(along_paths + component.bias[(level >= 2) * 1], score / SCORE_UNIT, atol=2 / SCORE_UNIT)


@pytest.mark.parametrize(("resolutions", "least", "most"), [(1, 1, 1), (2, 3.1, 3.5), (3, 11.5, 13.5)])
def test_recursion_saves_the_papers_operations_on_any_picture(photo, resolutions, least, most):
    def operations(method, image):
        with Detector(rigid_model(resolutions), method=method) as detector:
            detector(image)
            return detector.operations

    assert operations("auto", photo) == operations("coarse-to-fine", np.zeros_like(photo))
    assert least <= operations("exact", photo) / operations("auto", photo) <= most


@pytest.mark.parametrize("method", METHODS)
def test_any_frame_size_and_thread_count_give_the_same_boxes_inside_the_frame(photo, method):
    model = Model((rigid_class("tall", 3, (12, 2)), rigid_class("wide", 3, (2, 12), seed=1)))
    one, three = (Detector(model, method=method, min_confidence=0, threads=threads) for threads in (1, 3))
    with one, three:
        for height, width in [(1, 1), (40, 40), (79, 500), (500, 81), (203, 187)]:
            first, second = one(photo[:height, :width]), three(photo[:height, :width])
            np.testing.assert_array_equal(first.xyxy, second.xyxy)
            assert ((first.xyxy >= 0) & (first.xyxy <= (width, height) * 2)).all()
        assert set(first.class_name) == {"tall", "wide"}


def test_min_size_is_the_smallest_window(photo):
    with Detector(rigid_model(3), min_size=120, min_score=-50) as detector:
        boxes = detector(photo).xyxy
    inside = boxes[(boxes[:, 1] > 0) & (boxes[:, 3] < photo.shape[0])]
    assert (inside[:, 3] - inside[:, 1]).min() == pytest.approx(120, abs=1)


def test_a_saved_model_detects_alike(photo, tmp_path):
    model = rigid_model(3, floor=0.0)
    save_model(model, tmp_path / "rigid.npz")
    assert load_model(tmp_path / "rigid.npz").resolutions == 3
    with Detector(model, method="cascade") as before, Detector(tmp_path / "rigid.npz", method="cascade") as after:
        assert len(before(photo, 0))
        np.testing.assert_array_equal(before(photo, 0).score, after(photo, 0).score)


def test_misshapen_models_are_refused(tmp_path):
    with pytest.raises(InputError, match="another kind"):
        save_model(Model((rigid_class("a", 3), rigid_class("b", 2))), tmp_path / "mixed.npz")
    model = rigid_model(3)
    (component,) = model.components
    swapped = replace(component.rigid, coarser=component.rigid.coarser[::-1])
    with pytest.raises(InputError, match="should have shape"):
        save_model(model.with_components([replace(component, rigid=swapped)]), tmp_path / "swapped.npz")


def test_what_needs_stars_says_so(photo, tmp_path):
    model = rigid_model(2)
    with Detector(model) as detector:
        assert (detector.device, detector.method, detector.notice) == ("cpu", "coarse-to-fine", None)
    for settings in ({"device": "cuda"}, {"method": "sparselets"}, {"method": "sparselet-cascade"}):
        with pytest.raises(InputError, match="needs star models"):
            Detector(model, **settings)
    with pytest.raises(InputError, match="needs star models"):
        Inspection(model, photo)
    save_model(model, tmp_path / "rigid.npz")
    (tmp_path / "photo.jpg").touch()
    with pytest.raises(InputError, match="needs star models"):
        prepare_index(tmp_path, tmp_path / "index", tmp_path / "rigid.npz")
