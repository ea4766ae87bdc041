"""A look inside the detector, on one image: its features, score maps and part responses."""

from dataclasses import replace

import numpy as np

from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.errors import InputError
from sparselets.model.types import Floats, Model
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import FEATURE_SCALE, Bank
from sparselets.pipeline.request import Request, as_frame
from sparselets.settings import Settings


class Inspection:
    """Maps have one value for each cell of a level. A cell of level l covers 8 / scales[l] pixels of the image."""

    def __init__(self, model: Model, image: Bytes, settings: Settings | None = None) -> None:
        model.require_stars("Looking inside")
        frame, self._model, self._pool = as_frame(image), model, Pool(1)
        plan = Request(Bank(model), replace(settings or Settings(), classes=None), "exact").plan(*frame.shape[:2])
        if plan is None:
            raise InputError("The image is too small to hold any object.")
        self._features = Features(self._pool)
        self._features.compute(frame, plan)
        self.scales = plan.scales * plan.images["width"][0] / plan.width
        self.root_levels = plan.root_levels

    def features(self, level: int) -> Floats:
        """(rows, columns, 32), border included."""
        return (self._features.level(level) / FEATURE_SCALE).astype(np.float32)

    def _search(self, class_name: str, level: int, sparse: bool = False) -> DenseSearch:
        if level not in self.root_levels:
            raise InputError(f"Roots lie on levels {self.root_levels[0]} to {self.root_levels[-1]}, not {level}.")
        search = DenseSearch(Bank(self._model.select([class_name])), self._pool, sparse)
        search.load(self._features, [level])
        return search

    def score_map(self, class_name: str, level: int) -> Floats:
        """The best exact score of any window centred on each cell of a root level."""
        components = self._model.select([class_name]).components
        rows, columns = self._features.plan.shapes[level]
        best = np.full((rows, columns), -np.inf, np.float32)
        for component, y, x, scores in self._search(class_name, level).score_maps(level):
            height, width, _ = components[component].root.shape
            ys = (np.arange(rows) - height // 2 - y).clip(0, scores.shape[0] - 1)
            xs = (np.arange(columns) - width // 2 - x).clip(0, scores.shape[1] - 1)
            np.maximum(best, scores[np.ix_(ys, xs)], out=best)
        return best

    def part_responses(self, class_name: str, component: int, part: int, level: int) -> tuple[Floats, Floats]:
        """A part's true and reconstructed responses, by its top-left cell, one octave below a root level."""
        true, reconstructed = (
            self._search(class_name, level, sparse).part_responses(level - self.root_levels[0], component)[part]
            for sparse in (False, True)
        )
        activations = self._model.select([class_name]).components[component].activations
        assert activations is not None
        return true, reconstructed + activations.offsets[part]
