"""The order of training: roots from warped boxes, then latent roots, the mixture, and parts."""

from dataclasses import dataclass

import numpy as np

from sparselets.learn.learner import Recipe
from sparselets.learn.trainer import Trainer, View

_FEW = 200


@dataclass(frozen=True)
class Step:
    """Positives, then the old suspects, then new photos. A checkpoint can follow any step."""

    title: str
    view: View | None = None  # of the latent positives; None keeps the present ones
    scan: range = range(0)  # places in a shuffled list of the photos, which goes round
    own_shape: bool = False
    keep: bool = False  # the view is added to the earlier ones
    warp: bool = False
    add_parts: bool = False
    tolerance: float = 0.03


def schedule(photos: int) -> list[Step]:
    """Latent positives settle against few photos: against all, a weak early model shrinks to nothing."""
    few, more, third = range(_FEW), range(_FEW, 2 * _FEW), max(-(-photos // 3), _FEW)
    thirds = [range(2 * _FEW + turn * third, 2 * _FEW + (turn + 1) * third) for turn in range(3)]
    return [
        Step("Roots", warp=True, scan=few),
        *(Step("Poses", View(5, turn % 2 == 1), few, own_shape=True) for turn in range(3)),
        Step("Mixture", View(5, True), few),
        Step("Parts", View(), few, add_parts=True),
        *(Step("Parts", View(10, turn % 2 == 0), (few, more, range(0))[turn % 3]) for turn in range(5)),
        Step("All photos", View(), thirds[0]),
        Step("All photos", View(5, True, 0.25), thirds[1], keep=True),
        Step("All photos", View(5, False, 0.5), thirds[2], keep=True),
        Step("Finishing", View(5, True, 0.75), keep=True),
        Step("Finishing", tolerance=0.005),
    ]


def run_step(trainer: Trainer, step: Step, number: int, recipe: Recipe) -> None:
    order = np.random.default_rng(recipe.seed).permutation(len(trainer.photos))
    photos = order[np.array(step.scan[: len(order)], np.intp) % len(order)].tolist()
    for learner in trainer.learners:
        learner.start_step(number)
    if step.add_parts and recipe.parts:
        trainer.over_learners(lambda learner: learner.add_parts(recipe.parts))
        trainer.refresh()
    if step.view:
        trainer.relabel(step.view, step.own_shape, step.keep)
    if step.warp:
        trainer.warp()
        trainer.sample(photos, recipe.seed)
    else:
        trainer.revisit()
    trainer.solve(step.tolerance)
    if photos and not step.warp:
        trainer.scan(photos)
        trainer.solve(step.tolerance)
