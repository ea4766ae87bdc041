from dataclasses import replace

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import random_image, random_model

from sparselets.cpu.dense import DenseSearch
from sparselets.cpu.engine import CpuEngine
from sparselets.cpu.features import Features
from sparselets.cpu.pool import Pool
from sparselets.cpu.rescoring import place
from sparselets.learn.prepare import prepare
from sparselets.pipeline.bank import FEATURE_SCALE, SCORE_UNIT, Bank
from sparselets.pipeline.engine import Search, Timings
from sparselets.pipeline.keys import WINDOW_MASK, split_keys
from sparselets.pipeline.plan import make_plan
from sparselets.settings import METHODS

sides = st.integers(40, 150)


def everything(bank, image, budget=10**7, **options):
    plan = make_plan(*image.shape[:2], 2, bank.pad, extra_octave=bank.model.extra_octave)
    return Search(plan, np.full(len(bank.model.components), -(10**5), np.int32), budget, **options)


def run(bank, method, image, search, threads=1):
    engine = CpuEngine(bank, method, threads)
    engine.submit(image, search)
    engine.close()
    return np.sort(engine.collect().keys)


@settings(max_examples=12)
@given(sides, sides, st.integers(0, 99), st.sampled_from([0, 1, 3]), st.booleans())
def test_dense_scores_are_the_reference_and_equal_rescoring(height, width, seed, parts, extra_octave):
    bank, image, pool = Bank(random_model(seed, 2, parts, extra_octave)), random_image(seed, height, width), Pool(2)
    search, features = everything(bank, image), Features(pool)
    features.compute(image, search.plan)
    keys = DenseSearch(bank, pool)(features, search, Timings())
    assert len(np.unique(keys & WINDOW_MASK)) == len(keys)
    np.testing.assert_array_equal(place(features.words, search.plan, bank.stars, keys, pool)[0], keys)
    for score, level, component, y, x in zip(*split_keys(np.random.default_rng(0).choice(keys, 8)), strict=True):
        levels = features.level(level) / FEATURE_SCALE, features.level(level - 2) / FEATURE_SCALE
        wanted = reference.score(bank.model.components[component], *levels, y, x, int(level >= 4))
        assert score / SCORE_UNIT == pytest.approx(wanted, abs=0.02)


@pytest.fixture(scope="module")
def bank():
    return Bank(prepare(random_model(3), [random_image(seed, 200, 260) for seed in range(4)], atoms=48))


def test_a_full_list_keeps_the_best(bank):
    image = random_image(9, 120, 131)
    whole = run(bank, "exact", image, everything(bank, image))
    np.testing.assert_array_equal(run(bank, "exact", image, everything(bank, image, 50)), whole[-50:])


@pytest.mark.parametrize("method", METHODS[2:])
@settings(max_examples=8)
@given(height=sides, width=sides)
def test_fast_methods_return_exactly_scored_windows_on_any_number_of_threads(bank, method, height, width):
    image = random_image(height, height, width)
    search = everything(bank, image, 300, shortlist=900)
    found = run(bank, method, image, search)
    assert np.isin(found, run(bank, "exact", image, everything(bank, image))).all()
    assert len(np.unique(found)) == len(found) <= 300
    np.testing.assert_array_equal(run(bank, method, image, search, threads=5), found)


@pytest.mark.parametrize("method", METHODS[2:])
def test_fast_methods_find_the_best_window(bank, method):
    image = random_image(2, 200, 260)
    search = everything(bank, image, 500, shortlist=2000)
    assert run(bank, method, image, search)[-1] == run(bank, "exact", image, search)[-1]


@pytest.mark.parametrize("side", [1, 2, 3, 6])
def test_a_dictionary_as_large_as_the_parts_reconstructs_them(side):
    image, model = random_image(0, 130, 170), random_model(1, classes=1, parts=2)
    bank = Bank(prepare(model, [image], atoms=6 * (6 // side) ** 2, active=2, side=side))
    search = everything(bank, image)
    exact, rough = (run(bank, "sparselets", image, replace(search, rescore=rescore)) for rescore in (True, False))
    exact, rough = (split_keys(keys[np.argsort(keys & WINDOW_MASK)])[0] for keys in (exact, rough))
    assert 0 < np.abs(exact - rough).max() < 0.05 * SCORE_UNIT
