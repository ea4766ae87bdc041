"""The published models against what voc-release5 itself finds."""

import cv2
import numpy as np
import pytest

from sparselets import Detector
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.evaluation.metrics import overlaps
from sparselets.model.release5 import read_release5
from sparselets.pipeline.plan import make_plan


@pytest.fixture(scope="module")
def detector(shared_data):
    model = read_release5(shared_data / "voc-release5" / "VOC2007")
    with Detector(model, "cpu", "exact", min_score=-1.0, levels_per_octave=10, max_side=None) as detector:
        yield detector


def load(shared_data, name):
    return cv2.imread(str(shared_data / "golden" / f"{name}.png")), np.load(shared_data / "golden" / f"{name}.npz")


@pytest.mark.parametrize("name", ["chelsea", "cyclist"])
def test_features(shared_data, name):
    image, golden = load(shared_data, name)
    features = Features(Pool())
    features.compute(image, make_plan(*image.shape[:2], 10, 16))
    levels = features.unrounded()
    np.testing.assert_allclose(features.plan.scales, golden["scales"].ravel())
    np.testing.assert_array_equal([level.shape[:2] for level in levels], golden["shapes"])
    for level in (0, 10):
        assert np.abs(levels[level] - golden[f"hog/{level}"]).max() < 1e-5
    for level in (13, 24):
        assert np.abs(levels[level] - golden[f"hog/{level}"]).mean() < 0.004


@pytest.mark.parametrize("name", ["astronaut", "car", "chelsea", "cyclist", "motorcycle_left"])
def test_detections(shared_data, detector, name):
    image, golden = load(shared_data, name)
    found = detector(image)
    strong = [(each, row) for each in detector.class_names for row in golden[f"{each}/final"] if row[4] > -0.5]
    assert (found.score > -0.45).sum() <= len(strong)
    for class_name, row in strong:
        own = found[found.class_name == class_name]
        overlap = overlaps(own.xyxy, (row[:4] - [1, 1, 0, 0])[None]).ravel()
        assert overlap.max() >= 0.9
        assert own.score[overlap.argmax()] == pytest.approx(row[4], abs=0.05)
