"""Frames, models and comparisons for the CUDA tests."""

from contextlib import closing

import cv2
import numpy as np
from skimage import data

from sparselets.cpu.engine import CpuEngine
from sparselets.model.check import check_model
from sparselets.model.types import Activations, Component, Model, ObjectClass, Projection, Proposal
from sparselets.pipeline.engine import Search
from sparselets.pipeline.plan import make_plan

METHODS = ("exact", "sparselets", "coarse-to-fine")


def photo(height, width, shift=0):
    image = np.roll(data.astronaut()[..., ::-1], shift, axis=1)
    return cv2.resize(np.ascontiguousarray(image), (width, height), interpolation=cv2.INTER_AREA)


def search_for(bank, image, octave=2, scale=1.0, threshold=-100_000, budget=40, rescore=True):
    plan = make_plan(*image.shape[:2], octave, bank.pad, scale, bank.model.extra_octave)
    return Search(plan, np.full(len(bank.stars.components), threshold, np.int32), budget, 3 * budget, rescore)


def in_order(placements):
    order = np.argsort(placements.keys)
    return placements.keys[order].tolist(), placements.moves[order].tolist()


def run(engine, image, search):
    engine.submit(image, search)
    return in_order(engine.collect())


def on_cpu(bank, method, image, search):
    with closing(CpuEngine(bank, method, threads=1)) as engine:
        return run(engine, image, search)


def assert_same_detections(found, expected):
    for name in ("xyxy", "score", "confidence", "class_id", "parts"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)


def random_model(seed, components, parts, side=3, atoms=20, active=3, coarse_channels=32, extra_octave=False):
    """A model for every method, with shapes that the shipped one lacks."""
    random = np.random.default_rng(seed)

    def normal(scale, *shape):
        return random.normal(0, scale, shape).astype(np.float32)

    def component():
        rows, columns = random.integers(3, 10, 2).tolist()
        code = (parts, (6 // side) ** 2, active)
        return Component(
            root=normal(0.03, rows, columns, 32),
            parts=normal(0.03, parts, 6, 6, 32),
            anchors=random.integers(0, [2 * columns - 5, 2 * rows - 5], (parts, 2)).astype(np.int32),
            deformation=np.float32([0.02, 0, 0.02, 0]) + normal(0.005, parts, 4),
            bias=normal(0.2, 2),
            activations=Activations(random.integers(0, atoms, code, np.int32), normal(0.3, *code), normal(0.1, parts)),
            coarse=Proposal(normal(4e-4, (rows + 1) // 2, (columns + 1) // 2, coarse_channels), 1 + normal(0.1, 2)),
            fine=Proposal(normal(2e-4, rows, columns, 32), normal(0.1, 2)),
        )

    model = Model(
        classes=tuple(ObjectClass(f"class {index}", (component(),)) for index in range(components)),
        extra_octave=extra_octave,
        dictionary=normal(0.05, atoms, side, side, 32),
        fine_projection=Projection(normal(0.2, 32, 64), 64 + normal(5, 32)),
        coarse_projection=Projection(normal(0.05, coarse_channels, 128), 64 + normal(5, coarse_channels)),
    )
    check_model(model)
    return model
