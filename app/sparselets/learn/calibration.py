"""Confidence: for each class, the logistic of the score that says how often a detection is right."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from sparselets.detector import Detector
from sparselets.evaluation.dataset import Dataset
from sparselets.evaluation.metrics import ClassResult
from sparselets.evaluation.run import evaluate
from sparselets.model.types import Model, ObjectClass

# Nearly all detections are weak and wrong. They would decide the fit, though no user ever sees them.
_DETECTIONS_PER_OBJECT = 2
_MIN_DETECTIONS = 100
# Over standardised scores, since a weak class's span a tenth of a strong one's. It steadies a fit to few examples.
_PRIOR, _PRIOR_SPREAD = np.array([1.5, 0]), 3.0
_MIN_SLOPE = 0.1


def fit_logistic(result: ClassResult) -> tuple[float, float]:
    """The most probable slope and intercept."""
    best = max(_DETECTIONS_PER_OBJECT * result.objects, _MIN_DETECTIONS)
    score, correct = result.score[:best].astype(np.float64), result.correct[:best]
    if len(score) < 2 or not np.ptp(score):
        return ObjectClass.slope, ObjectClass.intercept
    inputs = np.column_stack([(score - score.mean()) / score.std(), np.ones(len(score))])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logit, away = inputs @ line, (line - _PRIOR) / _PRIOR_SPREAD
        value = np.logaddexp(0, logit).sum() - logit[correct].sum() + away @ away / 2
        return value, (expit(logit) - correct) @ inputs + away / _PRIOR_SPREAD

    slope, intercept = minimize(loss, _PRIOR, jac=True, bounds=[(_MIN_SLOPE, None), (None, None)]).x
    return float(slope / score.std()), float(intercept - slope * score.mean() / score.std())


def with_confidence(model: Model, results: dict[str, ClassResult]) -> Model:
    """The model with the confidence of each class in `results` fitted to it."""

    def fitted(each: ObjectClass) -> ObjectClass:
        slope, intercept = fit_logistic(results[each.name])
        return replace(each, slope=slope, intercept=intercept)

    return replace(model, classes=tuple(fitted(c) if c.name in results else c for c in model.classes))


def calibrate(model: Model, dataset: Dataset, advance: Callable[[], None] = lambda: None) -> Model:
    """Fits the confidence of the classes that the data set has. `advance` is called after every photo.

    A model is overconfident on the photos that it was trained on, so others give a truer fit.
    """
    with Detector(model=model, device="cpu", min_confidence=0) as detector:
        return with_confidence(model, evaluate(detector, model.class_names, dataset, advance))
