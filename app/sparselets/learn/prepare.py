"""From a model that only `exact` can run to one that every method can."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from sparselets.errors import InputError
from sparselets.learn.cascade import learn_cascade
from sparselets.learn.dictionary import encode, learn_dictionary
from sparselets.learn.proposals import learn_proposals
from sparselets.learn.survey import survey
from sparselets.model.types import Model
from sparselets.pipeline.arrays import Bytes
from sparselets.settings import ACTIVE, ATOMS, SIDE

IMAGES = 200  # more gain nothing
Item = TypeVar("Item")


def spread(items: Sequence[Item], count: int = IMAGES) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items)), dtype=int)]


def prepare(
    model: Model,
    images: Iterable[Bytes],
    base: Model | None = None,
    atoms: int = ATOMS,
    active: int = ACTIVE,
    side: int = SIDE,
    report: Callable[[str], object] = lambda step: None,
) -> Model:
    """Learn sparselets, proposal filters and cascade thresholds from unlabelled BGR images; see `spread`.

    With `base`, its dictionary and projections are kept, so that the new classes can join its own, and
    search its indexes. `report` is told each step as it starts.
    """
    if side not in (1, 2, 3, 6):
        raise InputError(f"A sparselet's side must be 1, 2, 3 or 6 cells, not {side}.")
    report("Scoring the images")
    levels = survey(model, images)
    model = replace(base, classes=model.classes) if base else Model(model.classes, model.extra_octave)
    if len(model.components[0].parts):
        report("Learning sparselets")
        if base and (code := base.components[0].activations):
            model = encode(model, levels, code.atoms.shape[2])
        else:
            model = learn_dictionary(model, levels, atoms, active, side)
        report("Learning cascade thresholds")
        model = learn_cascade(model, levels)
    report("Learning proposal filters")
    return learn_proposals(model, levels)
