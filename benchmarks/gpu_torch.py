"""The peer: the exact detector, written plainly in PyTorch with half-precision convolutions.

It shares the pyramid's geometry, box prediction and suppression with Sparselets, and computes the rest itself.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparselets.model.types import CHANNELS, PART, REACH, Model
from sparselets.pipeline.arrays import Bytes
from sparselets.pipeline.bank import MOVES, SCORE_UNIT, Bank, move_costs, window_range
from sparselets.pipeline.detections import Detections
from sparselets.pipeline.engine import Placements
from sparselets.pipeline.keys import make_key
from sparselets.pipeline.request import Request
from sparselets.pipeline.results import Results
from sparselets.settings import Settings


def votes_of(image: Tensor) -> Tensor:
    """(18, height − 2, width − 2): each inner pixel's longest gradient, in the plane of its direction."""
    dx, dy = image[:, 1:-1, 2:] - image[:, 1:-1, :-2], image[:, 2:, 1:-1] - image[:, :-2, 1:-1]
    length, channel = torch.hypot(dx, dy).max(0, keepdim=True)
    angle = torch.atan2(dy.gather(0, channel), dx.gather(0, channel))
    bins = torch.ceil(angle * (9 / math.pi) - 0.501).long() % 18
    return length.new_zeros(18, *length.shape[1:]).scatter_(0, bins, length)


def hog(votes: Tensor, weights: Tensor, rows: int, columns: int, pad: int) -> Tensor:
    """(1, 32, rows + 2·pad, columns + 2·pad) features. `weights` share a pixel among the cells around it."""
    cell = weights.shape[-1] // 2
    beyond = (0, columns * cell - 2 - votes.shape[2], 0, rows * cell - 2 - votes.shape[1])
    votes = functional.pad(votes, beyond, mode="replicate")
    histograms = functional.conv2d(votes, weights, stride=cell, padding=cell // 2 + 1, groups=18)
    histograms = torch.cat([histograms, histograms[:9] + histograms[9:]])
    blocks = torch.rsqrt(4 * functional.avg_pool2d(histograms[18:].square().sum(0, keepdim=True), 2, 1) + 1e-4)
    factors = torch.stack([blocks[:, 1:, 1:], blocks[:, :-1, 1:], blocks[:, 1:, :-1], blocks[:, :-1, :-1]])
    clipped = (histograms[:, 1:-1, 1:-1] * factors).clamp_(max=0.2)
    cells = functional.pad(torch.cat([0.5 * clipped.sum(0), 0.2357 * clipped[:, :18].sum(1)]), [pad + 1] * 4)
    outside = functional.pad(cells.new_zeros(1, rows - 2, columns - 2), [pad + 1] * 4, value=1)
    return torch.cat([cells, outside])[None].half().contiguous(memory_format=torch.channels_last)


def area_matrix(source: int, target: int) -> np.ndarray:
    edges = np.linspace(0, source, target + 1)[:, None]
    covered = np.minimum(edges[1:], np.arange(source) + 1) - np.maximum(edges[:-1], np.arange(source))
    return covered.clip(0) * target / source


class TorchDetector:
    """For frames of one size, which is not to be scaled."""

    def __init__(self, model: Model, settings: Settings, height: int, width: int, device: str) -> None:
        torch.backends.cudnn.benchmark = True
        bank, components = Bank(model), model.components
        request, self._device = Request(bank, settings, "exact"), device
        self._plan, self._thresholds = request.plan(height, width), request.thresholds(None)
        self._results, self._count = Results(bank, model.class_names), len(components)
        table, anchors, plan = bank.stars.components, bank.stars.anchors.reshape(-1, 2), self._plan

        roots = np.zeros((len(table), table["rows"].max(), table["columns"].max(), CHANNELS), np.float32)
        for root, component in zip(roots, components, strict=True):
            root[: component.root.shape[0], : component.root.shape[1]] = component.root
        parts = np.concatenate([component.parts for component in components])
        self._roots, self._parts = (self._tensor(each, torch.half).permute(0, 3, 1, 2) for each in (roots, parts))
        self._costs = self._tensor(move_costs(np.concatenate([each.deformation for each in components])), torch.half)
        self._floors = self._tensor(self._thresholds / SCORE_UNIT)[:, None, None]
        self._cell_weights = {}
        for cell in set(plan.levels["cell"].tolist()):
            ramp = 1 - np.abs(np.arange(2 * cell) + 0.5 - cell) / cell
            self._cell_weights[cell] = self._tensor(np.tile(np.outer(ramp, ramp), (18, 1, 1, 1)))
        sizes = plan.images[["height", "width"]].tolist()
        self._resizes = [
            (source, *(self._tensor(area_matrix(old, new)) for old, new in zip(sizes[source], size, strict=True)))
            for source, size in zip(plan.images["source"].tolist()[1:], sizes[1:], strict=True)
        ]

        self._pad, self._levels = bank.pad, {}
        for level in plan.root_levels:
            part_level = plan.levels[level - plan.levels_per_octave]
            top, left, rows, columns = np.array([window_range.py_func(each, part_level) for each in table]).T
            ys, xs = np.arange(top.min(), (top + rows).max()), np.arange(left.min(), (left + columns).max())
            down = (ys >= top[:, None]) & (ys < (top + rows)[:, None])
            across = (xs >= left[:, None]) & (xs < (left + columns)[:, None])
            bias = np.array([each.bias[int(level >= 2 * plan.levels_per_octave)] for each in components])
            bias = np.where(down[:, :, None] & across[:, None], bias[:, None, None], -np.inf)
            # Where each part's responses lie under these windows, in a level that is padded by PART − 1 cells.
            reach = [
                (np.arange(2 * each[0] - REACH, 2 * each[-1] + REACH + 1) + anchor[:, None] + PART - 1).clip(
                    0, size + 4
                )
                for each, anchor, size in (
                    (ys, anchors[:, 1], part_level["rows"]),
                    (xs, anchors[:, 0], part_level["columns"]),
                )
            ]
            self._levels[level] = ys[0], xs[0], self._tensor(bias), *(self._tensor(each, torch.long) for each in reach)

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self._device)

    def _features(self, frame: Bytes) -> list[Tensor]:
        images = [torch.from_numpy(frame).to(self._device).permute(2, 0, 1).flip(0).float()]
        for source, down, across in self._resizes:
            images.append(down @ images[source] @ across.T)
        votes = [votes_of(image) for image in images]
        levels = self._plan.levels.tolist()
        return [hog(votes[image], self._cell_weights[cell], *shape, self._pad) for image, cell, *shape in levels]

    def _score(self, features: list[Tensor], level: int) -> tuple[Tensor, Tensor]:
        """(components, rows, columns) scores, and a (components, parts, rows, columns, 9, 9) view of responses."""
        top, left, bias, down, across = self._levels[level]
        below, margin = features[level - self._plan.levels_per_octave], self._pad - PART + 1
        responses = functional.conv2d(below[..., margin:-margin, margin:-margin], self._parts)[0]
        parts = torch.arange(len(responses), device=self._device)
        near = responses[parts[:, None, None], down[:, :, None], across[:, None]]
        best = (near.unfold(1, MOVES, 2) - self._costs[:, None, None, 1]).amax(-1)
        best = (best.unfold(2, MOVES, 2) - self._costs[:, None, None, 0]).amax(-1)
        beyond = (0, self._roots.shape[3], 0, self._roots.shape[2])
        cells = functional.pad(features[level][..., self._pad + top :, self._pad + left :], beyond)
        height, width = (bias.shape[axis] + self._roots.shape[axis + 1] - 1 for axis in (1, 2))
        scores = bias + functional.conv2d(cells[..., :height, :width], self._roots)[0]
        scores += best.unflatten(0, (self._count, -1)).sum(1, dtype=torch.float32)
        return scores, near.unflatten(0, (self._count, -1)).unfold(3, MOVES, 2).unfold(2, MOVES, 2)

    @torch.inference_mode()
    def __call__(self, frame: Bytes) -> Detections:
        features, costs = self._features(frame), self._costs.unflatten(0, (self._count, -1))
        scored = {level: self._score(features, level) for level in self._levels}
        keys, moves = [np.empty(0, np.int64)], [np.empty((0, costs.shape[1]), np.uint8)]
        for level, (scores, responses) in scored.items():
            component, y, x = torch.nonzero(scores > self._floors, as_tuple=True)
            if len(component):
                own = costs[component]
                placed = responses[component, :, y, x] - own[:, :, 0, :, None] - own[:, :, 1, None, :]
                best = placed.flatten(2).argmax(2).cpu().numpy()
                found = torch.stack([(scores[component, y, x] * SCORE_UNIT).round().long(), component, y, x])
                (score, component, y, x), (top, left, *_) = found.cpu().numpy(), self._levels[level]
                keys.append(make_key.py_func(score, level, component, y + top, x + left))
                moves.append((best // MOVES * 16 + best % MOVES).astype(np.uint8))
        return self._results(Placements(np.concatenate(keys), np.concatenate(moves), {}), self._plan, self._thresholds)
