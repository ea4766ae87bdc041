import json

import numpy as np
import pytest
from drawings import write_drawings

from sparselets.cli.main import main
from sparselets.evaluation.dataset import read_dataset
from sparselets.learn import training
from sparselets.learn.rigid import RigidRecipe
from sparselets.model.file import load_model
from sparselets.model.types import mirror

RING = "ring [µ]"


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    return write_drawings(tmp_path_factory.mktemp("drawings"), 40, seed=1)


@pytest.fixture(scope="module")
def rings(drawings, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "rings.npz"
    assert command("train", drawings, "-o", path, "--classes", RING, "--kind", "rcfl", "--threads", 2) == 0
    return path


@pytest.mark.parametrize("method", ["auto", "exact", "cascade"])
def test_a_rigid_model_finds_unseen_objects(rings, method, tmp_path, capsys):
    unseen = write_drawings(tmp_path, 30, seed=2)
    assert command("evaluate", unseen, "--model", rings, "--method", method, "--json") == 0
    assert json.loads(capsys.readouterr().out)["AP"][RING] > 80


def test_it_has_three_symmetric_filters_and_learned_thresholds(rings):
    (component,) = load_model(rings).components
    assert [weights.shape[:2] for weights in component.pyramid] == [(5, 5), (10, 10), (20, 20)]
    for weights in component.pyramid:
        np.testing.assert_array_equal(weights, mirror(weights))
    assert (np.abs(component.rigid.thresholds) < 5).all()


def test_a_stopped_run_goes_on_to_the_same_weights(drawings, rings, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    arguments, titles = (read_dataset(drawings), tmp_path / "rings.npz", [RING], RigidRecipe()), []

    def stop(title, *_):
        if title.startswith("Step 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(*arguments, threads=1, progress=stop)
    model = training.train(*arguments, threads=1, progress=lambda title, *_: titles.append(title))
    assert titles[0].startswith("Step 3")
    np.testing.assert_array_equal(model.components[0].root, load_model(rings).components[0].root)


def test_classes_are_added_only_to_their_own_kind(drawings, rings, tmp_path, capsys):
    adding = "train", drawings, "-o", tmp_path / "both.npz", "--add-to", rings
    for other in ((), ("--kind", "rcfl", "--resolutions", 2)):
        assert command(*adding, *other) != 0
        assert "--kind rcfl --resolutions 3" in " ".join(capsys.readouterr().err.split())
    assert command(*adding, "--kind", "rcfl") == 0
    both = load_model(tmp_path / "both.npz")
    assert (both.class_names, both.resolutions) == ((RING, "flag"), 3)
    np.testing.assert_array_equal(both.components[0].root, load_model(rings).components[0].root)


@pytest.mark.parametrize(
    ("options", "problem"),
    [(("--resolutions", 2), "needs --kind rcfl"), (("--kind", "rcfl", "--shapes", 2), "one shape")],
)
def test_options_of_the_other_kind_are_refused(drawings, options, problem, tmp_path, capsys):
    assert command("train", drawings, "-o", tmp_path / "model.npz", *options) != 0
    assert problem in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
