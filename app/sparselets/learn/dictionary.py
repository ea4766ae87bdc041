"""The sparselet dictionary, and each part's activations.

Parts are cut into tiles, and the tiles are coded so that their *responses* are right, not their weights: they
are multiplied by the square root of the covariance of HOG patches before sparse coding.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparselets.learn.survey import LevelSurvey, sample_patches
from sparselets.model.types import CHANNELS, PART, Activations, Model, mirror
from sparselets.pipeline.bank import FEATURE_SCALE
from sparselets.settings import ACTIVE, ATOMS, SIDE

_PATCHES = 40_000
_ROUNDS = 20
_BATCH = 1024
_HEADROOM = 3  # activations of classes that are added later may be this much larger, and still within ±1


def patch_statistics(levels: list[LevelSurvey], side: int) -> tuple[NDArray, NDArray]:
    """The mean of patches of side × side cells, and the square root of their covariance."""
    patches = sample_patches([level.parts for level in levels], _PATCHES // 2, side) / FEATURE_SCALE
    patches = np.concatenate([patches, mirror(patches)]).reshape(2 * len(patches), -1)
    values, vectors = np.linalg.eigh(np.cov(patches, rowvar=False))
    return patches.mean(0), vectors * np.sqrt(values.clip(0) + 1e-3 * values.mean() + 1e-12) @ vectors.T


def tiles_of(model: Model, side: int) -> NDArray:
    """(parts of all components · tiles, side · side · 32), tiles in row-major order."""
    across = PART // side
    parts = np.concatenate([component.parts for component in model.components])
    return parts.reshape(-1, across, side, across, side, CHANNELS).swapaxes(2, 3).reshape(-1, side * side * CHANNELS)


def parts_of(tiles: NDArray, side: int) -> NDArray:
    """The inverse of `tiles_of`: (parts, 6, 6, 32)."""
    across = PART // side
    return tiles.reshape(-1, across, across, side, side, CHANNELS).swapaxes(2, 3).reshape(-1, PART, PART, CHANNELS)


def as_matrix(chosen: NDArray, weights: NDArray, atoms: int) -> csr_array:
    """Activations (n, active) as (n, atoms)."""
    starts = np.arange(len(chosen) + 1) * chosen.shape[1]
    return csr_array((weights.ravel(), chosen.ravel(), starts), shape=(len(chosen), atoms), copy=True)


def matching_pursuit(targets: NDArray, atoms: NDArray, active: int) -> tuple[NDArray, NDArray]:
    """Orthogonal matching pursuit: the chosen atoms (n, active) and their weights.

    It takes many targets at a time, where scikit-learn's loops over them in Python.
    """
    norms = np.linalg.norm(atoms, axis=1)
    gram, directions, results = atoms @ atoms.T + 1e-9 * np.diag(norms**2), atoms.T / norms, []
    for batch in np.array_split(targets, 1 + len(targets) // _BATCH):
        chosen, residual, products = np.empty((len(batch), 0), np.int64), batch, batch @ atoms.T
        for _ in range(min(active, len(atoms))):
            gain = np.abs(residual @ directions)
            np.put_along_axis(gain, chosen, -1, axis=1)
            chosen = np.column_stack([chosen, gain.argmax(1)])
            wanted = np.take_along_axis(products, chosen, axis=1)
            weights = np.linalg.solve(gram[chosen[:, :, None], chosen[:, None, :]], wanted[..., None])[..., 0]
            residual = batch - as_matrix(chosen, weights, len(atoms)) @ atoms
        results.append((chosen, weights))
    return np.concatenate([each[0] for each in results]), np.concatenate([each[1] for each in results])


def learn_atoms(targets: NDArray, count: int, active: int, rounds: int = _ROUNDS) -> NDArray:
    """Unit atoms, by turns of matching pursuit and least squares. An unused atom takes the worst-coded target."""
    random = np.random.default_rng(0)
    targets = targets + 1e-9 * random.standard_normal(targets.shape)  # so that none is zero
    atoms = targets[random.permutation(len(targets))[:count]]
    for _ in range(rounds):
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        codes = as_matrix(*matching_pursuit(targets, atoms, active), len(atoms))
        usage = (codes.T @ codes).toarray()
        atoms = np.linalg.solve(usage + 1e-9 * usage.trace() / len(atoms) * np.eye(len(atoms)), codes.T @ targets)
        unused = np.flatnonzero(usage.diagonal() == 0)
        atoms[unused] = targets[np.argsort(-np.square(targets - codes @ atoms).sum(1))[: len(unused)]]
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def learn_dictionary(
    model: Model, levels: list[LevelSurvey], atoms: int = ATOMS, active: int = ACTIVE, side: int = SIDE
) -> Model:
    """The model with a new dictionary of side × side sparselets, and `active` of them in each tile of each part."""
    _, root = patch_statistics(levels, side)
    targets = tiles_of(model, side) @ root
    learned = learn_atoms(targets, atoms, active) * _HEADROOM * max(np.linalg.norm(targets, axis=1).max(), 1e-6)
    dictionary = np.linalg.solve(root, learned.T).T.reshape(-1, side, side, CHANNELS).astype(np.float32)
    return encode(replace(model, dictionary=dictionary), levels, active)


def encode(model: Model, levels: list[LevelSurvey], active: int = ACTIVE) -> Model:
    """The model with every part coded on the dictionary that it has."""
    assert model.dictionary is not None
    side, atoms = model.dictionary.shape[1], model.dictionary.reshape(len(model.dictionary), -1).astype(np.float64)
    (mean, root), tiles = patch_statistics(levels, side), tiles_of(model, side)
    chosen, weights = matching_pursuit(tiles @ root, atoms @ root, active)
    weights = weights.clip(-1, 1)
    errors = (tiles - as_matrix(chosen, weights, len(atoms)) @ atoms) @ mean
    shape = (len(model.components), -1, (PART // side) ** 2, chosen.shape[1])
    codes = zip(
        chosen.reshape(shape).astype(np.int32),
        weights.reshape(shape).astype(np.float32),
        errors.reshape(shape[:3]).sum(2).astype(np.float32),
        strict=True,
    )
    pairs = zip(model.components, codes, strict=True)
    return model.with_components([replace(component, activations=Activations(*code)) for component, code in pairs])
