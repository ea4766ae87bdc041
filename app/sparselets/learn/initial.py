"""Where training starts: the shapes of the roots, the left and right poses, and the places of the parts."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from sparselets.model.types import CELL, PART, Floats, Integers, mirror

ROOT_AREA = (3000, 5000)  # pixels
_ROOT_SIDE = (PART // 2, 20)  # cells
_PART_NORM = 0.1
_RESTARTS = 25


def aspect_groups(boxes: Floats, count: int) -> NDArray[np.intp]:
    """Each box's group, of `count` equally large ones from wide to tall."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    return np.argsort(np.argsort(height / width, kind="stable")) * count // len(boxes)


def root_shape(boxes: Floats) -> tuple[int, int]:
    """Rows and columns: the boxes' most common aspect, at an area that four in five of them reach."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    counts, edges = np.histogram(np.log(height / width).clip(-2.5, 2.5), 251, (-2.51, 2.51))
    aspect = np.exp(edges[gaussian_filter1d(counts.astype(float), 14).argmax()] + 0.01)
    area = np.clip(np.quantile(width * height, 0.2), *ROOT_AREA)
    rows, columns = np.rint(np.sqrt([area * aspect, area / aspect]) / CELL).clip(*_ROOT_SIDE)
    return int(rows), int(columns)


def split_poses(cells: Floats, random: np.random.Generator) -> NDArray[np.bool_]:
    """Which of the examples (n, rows, columns, 32) to mirror, so that all face the same way.

    This is 2-means with every example opposite its mirror image: it chooses the signs that make the sum of
    the examples' antisymmetric halves longest.
    """
    halves = (cells - mirror(cells)).reshape(len(cells), -1)
    own = np.square(halves).sum(1, keepdims=True)
    signs = random.choice(np.array([-1, 1], np.float32), (len(cells), _RESTARTS))
    for _ in range(60):
        # An example does not vote for itself, and only some turn at a time: all at once can swing for ever.
        pull = halves @ (halves.T @ signs) - own * signs
        signs[(pull * signs < 0) & (random.random(signs.shape) < 0.5)] *= -1
    return signs[:, np.square(halves.T @ signs).sum(0).argmax()] < 0


def place_parts(root: Floats, count: int, random: np.random.Generator) -> tuple[Floats, Integers]:
    """Parts and their anchors (x, y), cut from the enlarged root to cover most of its positive energy."""
    fine = cv2.resize(root, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    energy = np.square(fine.clip(0)).sum(2)

    def uncovered(corners: list[tuple[int, int]]) -> NDArray:
        left = energy.copy()
        for y, x in corners:
            left[y : y + PART, x : x + PART] = 0
        return left

    def best_corner(others: list[tuple[int, int]]) -> tuple[int, int]:
        gain = sliding_window_view(uncovered(others), (PART, PART)).sum((2, 3))
        return divmod(int(gain.argmax()), gain.shape[1])

    greedy: list[tuple[int, int]] = []
    for _ in range(count):
        greedy.append(best_corner(greedy))
    tries = [list(greedy) for _ in range(_RESTARTS)]
    for corners in tries:
        for part in random.integers(count, size=5 * count):
            corners[part] = best_corner(corners[:part] + corners[part + 1 :])
    corners = min(tries, key=lambda each: uncovered(each).sum())
    parts = np.array([fine[y : y + PART, x : x + PART] for y, x in corners], np.float32)
    norms = np.sqrt(np.square(parts).sum((1, 2, 3), keepdims=True))
    return parts * (_PART_NORM / np.maximum(norms, 1e-9)), np.array(corners, np.int32)[:, ::-1].copy()
