import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize

from sparselets.learn import initial
from sparselets.learn.cache import Cache, Examples
from sparselets.learn.solver import Solver
from sparselets.model.types import mirror

STEP, COST, FLOOR = np.full(32, 1 / 32, np.float32), 0.05, 0.1


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_reaches_the_optimum_of_a_general_optimiser(seed):
    """Two components, three channels, a bounded extra weight, and negatives that share their keys in pairs."""
    random, count, keys = np.random.default_rng(seed), 60, 40
    sign, component = np.repeat([1, -1], [20, 40]), random.integers(2, size=count)
    key = np.r_[:20, np.repeat(np.r_[20:40], 2)]
    cells = np.zeros((count, 1, 32), np.uint8)
    cells[:, 0, :3] = random.integers(0, 80, (count, 3)) + 25 * (sign > 0)[:, None]
    extras = random.normal(size=(count, 1)).astype(np.float32)
    cache = Cache(100, 1, 1)
    cache.records["sign"][cache.add(Examples(cells, extras, component, key), 0, -1, COST)[:20]] = 1
    solver = Solver(cache, [1, 1], STEP, cells.mean((0, 1)) * STEP, np.array([FLOOR]))
    for _ in range(10):  # each starts from the last
        weights = solver.solve(random, 1e-4)

    # Unknowns: five weights of each component (the last is its bias), a slack for each key, the largest norm.
    rows = np.zeros((count, 2, 5))
    rows[range(count), component] = np.column_stack([cells[:, 0, :3] / 32, extras, np.ones(count)]) * sign[:, None]
    rows = rows.reshape(count, 10)
    margins = LinearConstraint(np.column_stack([rows, np.eye(keys)[key], np.zeros(count)]), 1)
    norms = NonlinearConstraint(lambda x: x[-1] - np.square(x[:10].reshape(2, 5)[:, :4]).sum(1), 0, np.inf)
    bounds = ([(None, None)] * 3 + [(FLOOR, None), (None, None)]) * 2 + [(0, None)] * (keys + 1)
    prices = np.r_[np.zeros(10), np.full(keys, COST), 0.5]
    best = minimize(lambda x: x @ prices, np.ones(51), bounds=bounds, constraints=[margins, norms], tol=1e-9)

    found = np.column_stack([weights.cells[:, 0, :3], weights.extras, weights.bias])
    slack = np.zeros(keys)
    np.maximum.at(slack, key, 1 - rows @ found.ravel())
    assert (weights.extras >= np.float32(FLOOR)).all()
    assert np.square(found[:, :4]).sum(1).max() / 2 + COST * slack.sum() == pytest.approx(best.fun, rel=0.01)


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_a_full_cache_gives_up_its_least_useful_negatives(seed, room):
    random, cache = np.random.default_rng(seed), Cache(40, 1, 0)
    examples = Examples(np.zeros((50, 1, 32), np.uint8), np.zeros((50, 0), np.float32), np.zeros(50, int), np.r_[:50])
    assert len(cache.add(examples, 0, -1, COST)) == 40
    cache.records["sign"][:10], cache.records["alpha"] = 1, random.random(40)
    wanted = set(range(10)) | set(10 + np.argsort(cache.records["alpha"][10:])[room:])
    cache.remove_easy(0.1, room)
    assert set(cache.rows) == wanted


@given(st.integers(0, 2**32))
def test_poses_end_up_facing_one_way(seed):
    random = np.random.default_rng(seed)
    cells = (random.random((4, 5, 32)) + random.normal(0, 0.5, (30, 4, 5, 32))).astype(np.float32)
    flipped = random.random(30) < 0.5
    cells[flipped] = mirror(cells[flipped])
    assert len(set(initial.split_poses(cells, random) ^ flipped)) == 1


def test_parts_cover_the_positive_weights():
    root = np.full((8, 10, 32), -1, np.float32)
    root[:3, :3] = root[5:, 6:9] = 1
    parts, anchors = initial.place_parts(root, 2, np.random.default_rng(0))
    assert sorted(anchors.tolist()) == [[0, 0], [12, 10]]
    np.testing.assert_allclose(np.linalg.norm(parts.reshape(2, -1), axis=1), 0.1, rtol=1e-5)


def test_a_root_takes_the_most_common_aspect():
    boxes = np.array([(0, 0, 170, 100)] * 7 + [(0, 0, 100, 400)] * 3, np.float32)
    assert initial.root_shape(boxes) == (7, 12)
    assert initial.aspect_groups(boxes, 2).tolist() == [0] * 5 + [1] * 5
