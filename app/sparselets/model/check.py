"""What a model must satisfy. Kernels do not check their indices, so this is what keeps them in bounds."""

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.model.types import CHANNELS, PART, Component, Model

MAX_COMPONENTS = 4096
MAX_ROOT_SIDE = 48
MAX_PARTS = 16
MAX_RESOLUTIONS = 3


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise InputError(problem)


def _within(values: NDArray, low: int, high: int | NDArray) -> bool:
    return bool(((values >= low) & (values <= high)).all())


def _check_component(model: Model, name: str, component: Component, parts: int) -> None:
    rows, columns, _ = component.root.shape
    _require(1 <= min(rows, columns) <= max(rows, columns) <= MAX_ROOT_SIDE, f"a root of {name!r} is {rows}×{columns}")
    shapes = [
        ("root", component.root, (rows, columns, CHANNELS)),
        ("parts", component.parts, (parts, PART, PART, CHANNELS)),
        ("anchors", component.anchors, (parts, 2)),
        ("deformation", component.deformation, (parts, 4)),
        ("bias", component.bias, (2,)),
    ]
    if component.box_predictor is not None:
        shapes.append(("box predictor", component.box_predictor, (4, 2 * parts + 3)))
    if (code := component.activations) and model.dictionary is not None:
        shape = (parts, (PART // model.dictionary.shape[1]) ** 2, code.atoms.shape[-1])
        shapes += [("atoms", code.atoms, shape), ("activations", code.weights, shape)]
        _require(_within(code.atoms, 0, len(model.dictionary) - 1), f"{name!r} uses atoms that do not exist")
    for proposal, projection, cells in (
        (component.coarse, model.coarse_projection, component.coarse_shape),
        (component.fine, model.fine_projection, (rows, columns)),
    ):
        if proposal and projection:
            shapes.append(("proposal filter", proposal.weights, (*cells, len(projection.weights))))
            shapes.append(("proposal bias", proposal.bias, (2,)))
    if component.cascade:
        shapes.append(("cascade", component.cascade.thresholds, (2, parts + 1, 2)))
        _require(sorted(component.cascade.order) == list(range(parts)), f"the cascade of {name!r} misses a part")
    steps = len(component.pyramid) - 1
    _require(model.resolutions == (steps + 1 if component.rigid else 0), f"{name!r} is of another kind than the rest")
    if component.rigid:
        _require(not parts and steps < MAX_RESOLUTIONS, f"{name!r} is rigid, but has parts or too many resolutions")
        _require(rows % 2**steps == columns % 2**steps == 0, f"the root of {name!r} cannot be halved {steps} times")
        shapes.append(("cascade", component.rigid.thresholds, (steps,)))
        for halvings, weights in enumerate(reversed(component.pyramid)):
            shapes.append(("filter", weights, (rows >> halvings, columns >> halvings, CHANNELS)))
    for what, array, wanted in shapes:
        _require(array.shape == wanted, f"the {what} of {name!r} should have shape {wanted}, not {array.shape}")
    inside = _within(component.anchors, 0, np.array([2 * columns - PART, 2 * rows - PART]))
    _require(inside, f"a part of {name!r} is anchored outside its root")


def check_model(model: Model) -> None:
    """Raise an InputError that names the first problem."""
    _require(model.classes and all(each.components for each in model.classes), "a model needs classes with components")
    _require(len(set(model.class_names)) == len(model.classes), "two classes have the same name")
    _require(len(model.components) <= MAX_COMPONENTS, f"a model has at most {MAX_COMPONENTS} components")
    parts = len(model.components[0].parts)
    _require(parts <= MAX_PARTS, f"a component has at most {MAX_PARTS} parts")
    if model.dictionary is not None:
        side = model.dictionary.shape[1]
        _require(
            side in (1, 2, 3, 6) and model.dictionary.shape[2:] == (side, CHANNELS), "the sparselets are misshapen"
        )
    for projection, inputs, outputs in (
        (model.fine_projection, 2 * CHANNELS, (CHANNELS,)),
        (model.coarse_projection, 4 * CHANNELS, (16, 32, 48, 64)),
        (model.cascade_projection, CHANNELS, (8,)),
    ):
        if projection:
            count = len(projection.offsets)
            _require(count in outputs and projection.weights.shape == (count, inputs), "a projection is misshapen")
    for each in model.classes:
        _require(each.slope > 0, f"the confidence of {each.name!r} does not rise with its score")
        for component in each.components:
            _check_component(model, each.name, component, parts)
