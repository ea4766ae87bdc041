import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import hog, random_image

from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.pipeline.bank import FEATURE_SCALE, OUTSIDE
from sparselets.pipeline.plan import make_plan

sides = st.integers(40, 200)


def compute(image, threads=1, features=None, **options):
    features = features or Features(Pool(threads))
    features.compute(image, make_plan(*image.shape[:2], 2, 16, **options))
    return features


def pixels(features, index):
    _, height, width, start, stride, *_ = features.plan.images[index].tolist()
    planes = features.pixels[start : start + 3 * height * stride].reshape(height, 3, stride)
    return planes[..., :width].transpose(0, 2, 1) / np.float32(128)


@given(sides, sides, st.integers(0, 99))
def test_hog_is_the_reference_at_every_cell_size(height, width, seed):
    image = random_image(seed, height, width)
    features = compute(image, extra_octave=True)
    for level, cell in ((0, 2), (2, 4), (4, 8)):
        values = features.unrounded()[level]
        np.testing.assert_allclose(values, hog(image, cell), atol=5e-5)  # votes are rounded
        assert np.abs(features.level(level)[1:-1, 1:-1] - values * FEATURE_SCALE).max() <= 0.501


@given(sides, sides, st.sampled_from([0.21, 0.5, 0.77, 1.0, 1.6, 3.0]))
def test_resizing_averages_areas_and_enlarges_linearly(height, width, scale):
    image = random_image(0, round(height / scale) + 12, round(width / scale) + 12)
    features = compute(image, scale=scale)
    for index, (source, rows, columns) in enumerate(features.plan.images[["source", "height", "width"]].tolist()):
        original = image.astype(np.float32) if source < 0 else pixels(features, source)
        how = cv2.INTER_LINEAR if rows > len(original) else cv2.INTER_AREA
        assert np.abs(pixels(features, index) - cv2.resize(original, (columns, rows), interpolation=how)).max() < 0.3


@pytest.mark.parametrize("value", [0, 77, 255])
def test_a_flat_image_has_no_features_at_any_level(value):
    features = compute(np.full((233, 301, 3), value, np.uint8), scale=0.83)
    assert not features.cells[:, :31].any()


@given(sides, sides)
def test_threads_and_earlier_frames_leave_no_trace(height, width):
    image = random_image(1, 3 * height, width)
    used = compute(random_image(2, 310, 170), threads=7)
    fresh = compute(image)
    np.testing.assert_array_equal(compute(image, features=used).cells, fresh.cells)
    assert (fresh.window(0, -16, -16, 17, 20) == OUTSIDE).all()
