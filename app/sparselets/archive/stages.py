"""The CPU engine's stages, cut where the work starts to depend on the class."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparselets.archive.store import Index
from sparselets.cpu.coarse_to_fine import CoarseToFine
from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.errors import InputError
from sparselets.model.types import Model, Projection, Proposal
from sparselets.pipeline.arrays import Bytes, Words
from sparselets.pipeline.bank import Bank
from sparselets.pipeline.engine import Timings
from sparselets.pipeline.keys import split_keys
from sparselets.pipeline.plan import Plan
from sparselets.pipeline.request import Request
from sparselets.settings import Settings
from sparselets.video.sample import sample_photos

NOTHING = -(1 << 20)  # the score of a class without a hypothesis
BUDGET = 8  # hypotheses a class; only the best counts, but they are picked from a shortlist in proportion


class Stages:
    """One thread's buffers. `model` must be on the index's projections or dictionary; see `adapt`."""

    def __init__(self, index: Index, model: Model) -> None:
        model.require_stars("An index")
        bank, pool, sparse = Bank(model), Pool(1), index.store == "sparselets"
        self._features, self._classes = Features(pool), bank.stars.components["class_index"]
        self._search = DenseSearch(bank, pool, sparse=True) if sparse else CoarseToFine(bank, pool)
        self._class_count = len(model.classes)
        settings = Settings(
            max_side=index.max_side, levels_per_octave=index.levels_per_octave, budget=BUDGET * self._class_count
        )
        self._request = Request(bank, settings, "exact" if sparse else "coarse-to-fine")
        self._plan: Plan | None = None

    def _fit(self, width: int, height: int) -> Plan | None:
        if (plan := self._request.plan(height, width)) and plan is not self._plan:
            self._plan, self._views = plan, self._search.shared(plan)
        return plan

    def describe(self, image: Bytes) -> list[NDArray]:
        """The class-independent arrays, until the next call. An image too small for any object has none."""
        if not (plan := self._fit(image.shape[1], image.shape[0])):
            return []
        self._features.compute(image, plan)
        self._search.load(self._features)
        return self._views

    def score(self, width: int, height: int, stored: bytes) -> Words:
        """Each class's best approximate score, from the bytes of those arrays."""
        scores = np.full(self._class_count, NOTHING, np.int32)
        if plan := self._fit(width, height):
            if len(stored) != sum(view.nbytes for view in self._views):
                raise InputError("its features do not fit this index")
            start = 0
            for view in self._views:
                view[...] = np.ndarray(view.shape, view.dtype, stored, start)
                start += view.nbytes
            keys = self._search.search(self._request.search(plan, self._request.thresholds(0.0)), Timings())
            found, _, components, _, _ = split_keys(keys)
            np.maximum.at(scores, self._classes[components], found.astype(np.int32))
        return scores


def adapt(model: Model, reference: Model, index: Index) -> Model:
    """The model's classes on the reference's dictionary or projections, which stay as they are."""
    model.require_stars("Searching an index")
    model = replace(model, extra_octave=reference.extra_octave)
    if index.store == "sparselets":
        code = reference.components[0].activations
        assert code and reference.dictionary is not None
        if model.dictionary is not None and np.array_equal(model.dictionary, reference.dictionary):
            return model
        if not len(model.components[0].parts):
            raise InputError("This model has no parts, so it cannot search an index of sparselets")
        from sparselets.learn.dictionary import encode
        from sparselets.learn.survey import survey

        levels = survey(reference, sample_photos())
        return encode(replace(model, dictionary=reference.dictionary), levels, code.atoms.shape[2])
    if all(_same(getattr(model, name), getattr(reference, name)) for name in ("fine_projection", "coarse_projection")):
        return model
    return _reproject(model, reference, index)


def _same(first: Projection | None, second: Projection) -> bool:
    return first is not None and all(map(np.array_equal, vars(first).values(), vars(second).values()))


def _reproject(model: Model, reference: Model, index: Index) -> Model:
    """Any two projections keep much the same directions, so one's cells are nearly linear in the other's.

    With own ≈ stored · A + b, by least squares on the sample photos, a filter w becomes A·w, and w·b joins its bias.
    """
    photos = sample_photos()
    own, stored = _cells(Stages(index, model), photos), _cells(Stages(index, reference), photos)
    maps = [
        np.linalg.lstsq(np.c_[given, np.ones(len(given))], wanted)[0] for given, wanted in zip(stored, own, strict=True)
    ]

    def convert(proposal: Proposal | None, linear: NDArray) -> Proposal:
        assert proposal is not None
        weights, shift = proposal.weights @ linear[:-1].T, (proposal.weights @ linear[-1]).sum()
        return Proposal(weights.astype(np.float32), (proposal.bias + shift).astype(np.float32))

    components = [
        replace(each, fine=convert(each.fine, maps[0]), coarse=convert(each.coarse, maps[1]))
        for each in model.components
    ]
    projections = replace(
        model, fine_projection=reference.fine_projection, coarse_projection=reference.coarse_projection
    )
    return projections.with_components(components)


def _cells(stages: Stages, photos: list[Bytes]) -> list[NDArray]:
    """All the photos' fine cells, and all their coarse cells, each as (cells, channels)."""
    fine, coarse = [], []
    for photo in photos:
        levels = [view.copy().view(np.uint8).reshape(-1, 4 * view.shape[2]) for view in stages.describe(photo)]
        fine += levels[: len(levels) // 2]
        coarse += levels[len(levels) // 2 :]
    return [np.concatenate(each).astype(np.float64) for each in (fine, coarse)]
