from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from sparselets.evaluation.dataset import Photo
from sparselets.evaluation.metrics import ClassResult, score_class
from sparselets.learn.calibration import fit_logistic
from sparselets.pipeline.detections import Detections


def result(correct, objects, images=1):
    return ClassResult(-np.arange(len(correct), dtype=np.float32), np.array(correct, bool), objects, images)


def test_matching_follows_the_voc_rules():
    truth = np.array([(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10), (60, 0, 70, 10)], np.float32)
    photo = Photo(Path(), 99, 99, truth, np.array(["cat", "cat", "cat", "dog"]), np.array([False, True, False, False]))
    boxes = [
        (0, 0, 10, 20),  # exactly half: right
        (0, 0, 10, 10),  # already taken
        (20, 0, 30, 10),  # difficult: not counted
        (20, 0, 30, 10),  # nor the second time
        (40, 0, 50, 21),  # under half
        (60, 0, 70, 10),  # a dog
        (40, 0, 50, 10),
    ]
    scores, names = -np.arange(7, dtype=np.float32), np.array(["cat"] * 7)
    found = replace(Detections.empty(), xyxy=np.array(boxes, np.float32), score=scores, class_name=names)
    cats = score_class("cat", [photo], [found])
    assert cats.correct.tolist() == [True, False, False, False, True]
    assert cats.average_precision == pytest.approx(100 * (6 * 1 + 5 * 2 / 5) / 11)
    assert score_class("dog", [photo], [found]).average_precision == 0


def test_recall_of_exactly_a_tenth_step_counts():
    assert result([True] * 3, 10).average_precision == pytest.approx(400 / 11)


def test_miss_rate_against_false_positives_per_image():
    each = result([True, False, True, False, False, True], objects=4, images=10)
    assert [each.miss_rate_at(x) for x in (0.01, 0.1, 0.25, 1)] == [0.75, 0.5, 0.5, 0.25]
    assert each.log_average_miss_rate == pytest.approx(100 * (0.75**4 * 0.5**2 * 0.25**3) ** (1 / 9))
    assert result([], 4).log_average_miss_rate == 100


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_ranking_the_right_ones_first_never_lowers_the_precision(correct):
    objects = max(sum(correct), 1)
    ranked = result(sorted(correct, reverse=True), objects).average_precision
    assert result(correct, objects).average_precision <= ranked == 100 * any(correct)


def test_confidence_recovers_the_true_logistic():
    random = np.random.default_rng(0)
    score = np.sort(random.exponential(0.4, 20_000) - 1)[::-1]
    correct = random.random(len(score)) < expit(6 * score + 2.5)
    assert fit_logistic(ClassResult(score, correct, int(correct.sum()), 1)) == pytest.approx((6, 2.5), abs=0.3)


@pytest.mark.parametrize("correct", [[], [True] * 5, [False] * 5, [False] * 50 + [True] * 50])
def test_confidence_rises_with_the_score_whatever_the_data(correct):
    slope, intercept = fit_logistic(result(correct, 50))
    assert slope > 0
    assert np.isfinite(intercept)
