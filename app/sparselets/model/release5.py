"""Reads the MATLAB models of voc-release5 (Girshick, Felzenszwalb and McAllester)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from sparselets.errors import InputError
from sparselets.model.check import check_model
from sparselets.model.types import CELL, CHANNELS, PART, Component, Floats, Model, ObjectClass, mirror


class GrammarError(InputError):
    """The file holds a grammar model."""


def _at(items: Any, number: Any) -> Any:
    """MATLAB counts from 1, and SciPy unwraps lists of one."""
    return np.atleast_1d(items)[int(number) - 1]


def _block(model: Any, pointer: Any) -> Floats:
    return np.atleast_1d(_at(model.blocks, pointer.blocklabel).w).astype(np.float32)


def _filter_and_deformation(model: Any, symbol: int) -> tuple[Floats, Floats]:
    rule = _at(model.rules, symbol)
    entry = _at(model.filters, _at(model.symbols, rule.rhs).filter)
    weights = _block(model, entry).reshape((*map(int, entry.size), CHANNELS), order="F")
    cost = getattr(rule, "def")
    deformation = _block(model, cost) * np.array([1, -1 if cost.flip else 1, 1, 1], np.float32)
    return mirror(weights) if entry.flip else np.ascontiguousarray(weights), deformation


def _component(model: Any, rule: Any, predictor: Any) -> Component:
    (root, _), *parts = (_filter_and_deformation(model, symbol) for symbol in np.atleast_1d(rule.rhs))
    if any(weights.shape[:2] != (PART, PART) for weights, _ in parts):
        raise ValueError(f"its parts are not {PART}×{PART} cells")
    edges = [getattr(predictor, edge) for edge in ("x1", "y1", "x2", "y2") if hasattr(predictor, edge)]
    return Component(
        root=root,
        parts=np.array([weights for weights, _ in parts], np.float32).reshape(-1, PART, PART, CHANNELS),
        anchors=np.vstack(rule.anchor).reshape(-1, 3)[1:, :2].astype(np.int32),
        deformation=np.array([deformation for _, deformation in parts], np.float32).reshape(-1, 4),
        bias=_block(model, rule.offset) * np.float32(model.features.bias) + _block(model, rule.loc)[1:],
        box_predictor=np.array(edges, np.float32) if edges else None,
    )


def read_class(path: Path) -> Model:
    """One .mat file, as a model of one class."""
    try:
        with path.open("rb") as file:
            model = loadmat(file, squeeze_me=True, struct_as_record=False)["model"]
        if model.type == "M":
            if model.sbin != CELL:
                raise ValueError(f"its cells have {model.sbin} pixels, not {CELL}")
            rules = np.atleast_1d(_at(model.rules, model.start))
            predictors = np.atleast_1d(getattr(model, "bboxpred", [None] * len(rules)))
            components = tuple(_component(model, *pair) for pair in zip(rules, predictors, strict=True))
            result = Model((ObjectClass(str(getattr(model, "class")), components),), bool(model.features.extra_octave))
            check_model(result)
            return result
    except Exception as error:  # SciPy has many ways to say so
        raise InputError(f"{path} is damaged, or is not a voc-release5 model: {error}") from error
    raise GrammarError(f"{path} is a grammar model. Only mixtures of star models can be imported.")


def read_release5(source: Path, warn: Callable[[str], object] = print) -> Model:
    """A .mat file, or all those in a folder. A grammar model beside star models is left out with a warning."""
    if not source.exists():
        raise InputError(f"There is no file or folder at {source}.")
    paths = sorted(source.glob("[!.]*.[mM][aA][tT]")) if source.is_dir() else [source]
    models, grammars = [], []
    for path in paths:
        try:
            models.append(read_class(path))
        except GrammarError as error:
            grammars.append(error)
    if not models:
        raise grammars[0] if grammars else InputError(f"There are no .mat files in {source}.")
    for grammar in grammars:
        warn(f"Left out: {grammar}")
    if len({model.extra_octave for model in models}) > 1:
        raise InputError(f"Only some models in {source} use an extra octave. Import those separately.")
    result = Model(tuple(model.classes[0] for model in models), models[0].extra_octave)
    check_model(result)
    return result
