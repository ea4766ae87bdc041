import json

import numpy as np
import pytest
from drawings import write_drawings

from sparselets import Detector
from sparselets.cli.main import main
from sparselets.errors import InputError
from sparselets.evaluation.dataset import read_dataset
from sparselets.evaluation.run import evaluate
from sparselets.learn import training
from sparselets.learn.learner import Learner, Recipe
from sparselets.learn.mining import Miner
from sparselets.learn.photos import TrainingPhotos
from sparselets.model.file import load_model
from sparselets.model.types import Model
from sparselets.pipeline.bank import FEATURE_SCALE, SCORE_UNIT, Bank
from sparselets.pipeline.keys import split_keys

RING = "ring [µ]"


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    return write_drawings(tmp_path_factory.mktemp("drawings"), 40, seed=1)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_drawings(tmp_path_factory.mktemp("unseen"), 30, seed=2)


@pytest.fixture(scope="module")
def flag_model(drawings, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "flag.npz"
    assert command("train", drawings, "-o", path, "--classes", "flag", "--atoms", 32, "--threads", 2) == 0
    return path


@pytest.mark.parametrize("method", ["auto", "exact", "sparselets", "cascade"])
def test_a_trained_model_finds_unseen_objects(flag_model, unseen, method, capsys):
    assert command("evaluate", unseen, "--model", flag_model, "--method", method, "--device", "cpu", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["AP"]["flag"] == report["mAP"] > 85
    assert report["objects"] == {"flag": 15}


def test_confident_detections_are_right(flag_model, unseen):
    with Detector(model=flag_model, device="cpu") as detector:
        result = evaluate(detector, ["flag"], read_dataset(unseen))["flag"]
    assert result.correct.sum() >= 12
    assert result.correct.mean() >= 0.8
    assert [path.name for path in flag_model.parent.iterdir()] == ["flag.npz"]


def test_evaluate_prints_a_table_and_draws_both_plots(flag_model, unseen, tmp_path, capsys):
    plots = "--plot-precision", tmp_path / "precision.png", "--plot-miss-rate", tmp_path / "miss.svg"
    assert command("evaluate", unseen, "--model", flag_model, "--device", "cpu", *plots) == 0
    assert "mAP" in capsys.readouterr().out
    assert (tmp_path / "precision.png").read_bytes().startswith(b"\x89PNG")
    assert "False positives per image" in (tmp_path / "miss.svg").read_text("utf-8")
    assert command("evaluate", unseen, "--model", flag_model, *plots) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_stopped_run_resumes_to_the_same_weights(drawings, flag_model, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    dataset, output, titles = read_dataset(drawings), tmp_path / "flag.npz", []

    def stop_in_step_9(title, done, total):
        if title.startswith("Step 9") and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(dataset, output, ["flag"], Recipe(atoms=32), threads=1, progress=stop_in_step_9)
    assert not output.exists()
    with pytest.raises(InputError, match="unfinished run with other"):
        training.train(dataset, output, ["flag"], Recipe(atoms=32, seed=1))
    model = training.train(dataset, output, ["flag"], Recipe(atoms=32), None, 1, lambda title, *_: titles.append(title))
    assert titles[0].startswith("Step 9")
    for resumed, unbroken in zip(model.components, load_model(flag_model).components, strict=True):
        for name in ("root", "parts", "anchors", "deformation", "bias", "box_predictor"):
            np.testing.assert_array_equal(getattr(resumed, name), getattr(unbroken, name))


def test_an_added_class_leaves_the_others_as_they_were(drawings, unseen, flag_model, tmp_path):
    assert command("train", drawings, "--add-to", flag_model, "-o", tmp_path / "both.npz") == 0
    before, after = load_model(flag_model), load_model(tmp_path / "both.npz")
    assert after.class_names == ("flag", RING)
    np.testing.assert_array_equal(after.dictionary, before.dictionary)
    results = []
    for model, classes in ((before, ["flag"]), (after, ["flag"]), (after, [RING])):
        with Detector(model=model, classes=classes, device="cpu", min_confidence=0) as detector:
            results += evaluate(detector, classes, read_dataset(unseen)).values()
    np.testing.assert_array_equal(results[0].score, results[1].score)
    assert results[2].average_precision > 85


def test_the_solver_and_the_engine_give_a_window_the_same_score(drawings):
    photos, random = TrainingPhotos(read_dataset(drawings), ["flag"]), np.random.default_rng(0)
    learner = Learner("flag", photos, Recipe(shapes=2))
    learner.weights.cells[:] = random.normal(0, 0.01, learner.weights.cells.shape)
    learner.add_parts(8)
    cells, extras, bias = learner.weights
    extras += random.uniform(0, 0.03, extras.shape)
    bank, miner = Bank(Model((learner.object_class,))), Miner()
    miner.load(photos.pixels(0), bank, 4)
    windows, moves = miner.place(bank, miner.sample(bank, 50, random))
    examples = learner.structure.examples(miner.features, bank.stars, 0, windows, moves, windows)
    shape = examples.component
    scores = (examples.cells / FEATURE_SCALE * cells[shape]).sum((1, 2)) + (examples.extras * extras[shape]).sum(1)
    np.testing.assert_allclose(scores + bias[shape], split_keys(windows)[0] / SCORE_UNIT, atol=0.01)


def test_only_photos_of_small_objects_are_enlarged(tmp_path):
    file = write_drawings(tmp_path, 2, seed=0)
    coco = json.loads(file.read_text("utf-8"))
    coco["annotations"][0]["bbox"] = [10, 10, 30, 30]
    file.write_text(json.dumps(coco), "utf-8")
    photos = TrainingPhotos(read_dataset(file), ["flag", RING])
    assert np.ptp(photos[0].boxes[0, ::2]) == pytest.approx(5000**0.5, abs=1)
    assert photos.pixels(0).shape == (photos[0].height, photos[0].width, 3)
    assert photos.pixels(1).shape == (160, 208, 3)


def test_problems_are_named_before_training_starts(drawings, flag_model, tmp_path, capsys):
    few, output = write_drawings(tmp_path, 9, seed=0), tmp_path / "out.npz"
    for arguments, message in (
        ((few,), f"at least 10 boxes: flag has 5; {RING} has 4"),
        ((drawings, "--classes", "flag,kite"), "has no class 'kite'"),
        ((drawings, "--classes", "flag", "--add-to", flag_model), "already has a class 'flag'"),
        ((drawings, "--sparselet-size", 4), "1, 2, 3 or 6"),
    ):
        assert command("train", *arguments, "-o", output) == 1
        assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out*"))


def test_a_folder_in_the_checkpoints_place_is_left_alone(drawings, tmp_path):
    (tmp_path / "out.npz.checkpoint").mkdir()
    (tmp_path / "out.npz.checkpoint" / "notes.txt").write_text("mine", "utf-8")
    with pytest.raises(InputError, match="not a training checkpoint"):
        training.train(read_dataset(drawings), tmp_path / "out.npz")
    assert (tmp_path / "out.npz.checkpoint" / "notes.txt").read_text("utf-8") == "mine"
