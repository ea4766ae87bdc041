"""A plain floating-point DPM, and small random models, to check the engine against."""

import numpy as np
from scipy.signal import correlate

from sparselets.model.types import Component, Model, ObjectClass

COSINES, SINES = (np.round(f(np.radians(20 * np.arange(9))), 4) for f in (np.cos, np.sin))


def hog(bgr, cell):
    """Features without the border."""
    image = bgr[..., ::-1].astype(float)
    height, width, _ = image.shape
    rows, columns = int(height / cell + 0.5), int(width / cell + 0.5)
    ys, xs = np.mgrid[1 : rows * cell - 1, 1 : columns * cell - 1]
    y, x = np.minimum(ys, height - 2), np.minimum(xs, width - 2)
    dx, dy = image[y, x + 1] - image[y, x - 1], image[y + 1, x] - image[y - 1, x]
    longest = (dx**2 + dy**2).argmax(2)[..., None]
    dx, dy = np.take_along_axis(dx, longest, 2), np.take_along_axis(dy, longest, 2)
    dots = dx * COSINES + dy * SINES
    best = np.abs(dots).argmax(2)
    bins = best + 9 * (np.take_along_axis(dots, best[..., None], 2)[..., 0] < 0)
    (top, down), (left, right) = (np.divmod((at + 0.5) / cell + 0.5, 1) for at in (ys, xs))
    votes = np.zeros((rows + 2, columns + 2, 18))
    for i, j in np.ndindex(2, 2):
        share = (down if i else 1 - down) * (right if j else 1 - right)
        np.add.at(votes, (top.astype(int) + i, left.astype(int) + j, bins), share * np.hypot(dx, dy)[..., 0])
    votes = votes[1:-1, 1:-1]
    both = np.concatenate([votes, votes[..., :9] + votes[..., 9:]], axis=2)
    energy = np.square(both[..., 18:]).sum(2)
    factors = 1 / np.sqrt(energy[:-1, :-1] + energy[1:, :-1] + energy[:-1, 1:] + energy[1:, 1:] + 1e-4)
    blocks = np.stack([factors[1:, 1:], factors[:-1, 1:], factors[1:, :-1], factors[:-1, :-1]], axis=2)
    clipped = np.minimum(both[1:-1, 1:-1, None] * blocks[..., None], 0.2)
    return np.dstack([0.5 * clipped.sum(2), 0.2357 * clipped[..., :18].sum(3), np.zeros(blocks.shape[:2])])


def score(component, roots, parts, y, x, octave):
    """One window's score. `roots` and `parts` are whole levels, with their border."""

    def cells(level, top, left, rows, columns):
        ys, xs = np.arange(top, top + rows), np.arange(left, left + columns)
        return level.take(ys, 0, mode="clip").take(xs, 1, mode="clip")

    total = component.bias[octave] + (cells(roots, y, x, *component.root.shape[:2]) * component.root).sum()
    moves = np.arange(-4, 5)
    for weights, (ax, ay), (a, b, c, d) in zip(component.parts, component.anchors, component.deformation, strict=True):
        responses = correlate(cells(parts, 2 * y + ay - 4, 2 * x + ax - 4, 14, 14), weights, "valid")[..., 0]
        total += (responses - (a * moves**2 - b * moves) - (c * moves**2 - d * moves)[:, None]).max()
    return total


def random_model(seed, classes=2, parts=3, extra_octave=False):
    random = np.random.default_rng(seed)

    def component():
        rows, columns = random.integers(3, 14, 2)
        return Component(
            root=random.normal(0, 0.02, (rows, columns, 32)).astype(np.float32),
            parts=random.normal(0, 0.02, (parts, 6, 6, 32)).astype(np.float32),
            anchors=random.integers(0, [2 * columns - 5, 2 * rows - 5], (parts, 2)).astype(np.int32),
            deformation=random.uniform([0.001, -0.02] * 2, [0.03, 0.02] * 2, (parts, 4)).astype(np.float32),
            bias=random.normal(-1, 0.1, 2).astype(np.float32),
        )

    names = [f"thing {index}" for index in range(classes)]
    return Model(tuple(ObjectClass(name, tuple(component() for _ in range(3))) for name in names), extra_octave)


def random_image(seed, height, width):
    """Noise with flat patches and hard edges, where ties are common."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (height // 11 + 1, width // 7 + 1, 3)).repeat(11, 0).repeat(7, 1)
    noise = random.integers(-20, 20, blocks.shape) * (blocks[..., :1] > 100)
    return (blocks + noise).clip(0, 255)[:height, :width].astype(np.uint8)
