from contextlib import closing
from dataclasses import fields, is_dataclass, replace
from itertools import islice

import cv2
import numpy as np
import pytest
from skimage import data

from sparselets import Detector, read_frames
from sparselets.cli.main import main
from sparselets.errors import InputError
from sparselets.model.file import load_model, save_model
from sparselets.model.release5 import read_release5
from sparselets.model.types import mirror


def flatten(value):
    if is_dataclass(value):
        return [flatten(getattr(value, field.name)) for field in fields(value)]
    return [flatten(each) for each in value] if isinstance(value, tuple) else value


@pytest.fixture(scope="module")
def model():
    person = load_model().select(["person"])
    return replace(person, classes=(replace(person.classes[0], name='Fußgänger, "klein" 人'),))


@pytest.fixture
def path(model, tmp_path):
    save_model(model, tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_a_model_comes_back_whole(model, path):
    np.testing.assert_equal(flatten(load_model(path)), flatten(model))


def test_damage_anywhere_is_reported(model, path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    cut = [whole[:length] for length in (0, 10, len(whole) // 2, len(whole) - 30)]
    places = [*random.integers(0, len(whole), 20), *range(len(whole) - 250, len(whole), 7)]
    for damaged in cut + [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in places]:
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(flatten(load_model(path)), flatten(model))  # such as a changed date
        except InputError as error:
            assert "damaged" in str(error)


def test_another_kind_of_archive_and_a_newer_format_are_named(path):
    np.savez(path, format_version=2)
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        load_model(path)
    np.savez(path, weights=np.array([object()]))
    with pytest.raises(InputError, match="not a Sparselets model"):
        load_model(path)


def test_an_unsound_model_is_not_saved_over_a_good_one(model, path):
    moved = [replace(each, anchors=each.anchors + 100) for each in model.components]
    with pytest.raises(InputError, match="anchored outside"):
        save_model(model.with_components(moved), path)
    assert load_model(path).class_names == model.class_names


def test_published_components_come_in_mirrored_pairs(shared_data):
    warnings = []
    model = read_release5(shared_data / "voc-release5" / "VOC2007", warnings.append)
    assert len(model.classes) == 20 and len(warnings) == 1 and "grammar" in warnings[0]
    left, right = model.components[:2]
    np.testing.assert_array_equal(mirror(left.parts), right.parts)
    np.testing.assert_array_equal(left.deformation * [1, -1, 1, 1], right.deformation)


def command(*arguments):
    with pytest.raises(SystemExit) as exit:
        main([str(each) for each in arguments])
    return exit.value.code or 0


def test_import_names_a_grammar_and_a_damaged_file(shared_data, tmp_path, capsys):
    published = shared_data / "voc-release5" / "VOC2007"
    assert command("import", published / "person_grammar_final.mat", "-o", tmp_path / "out.npz") == 1
    assert "grammar model" in capsys.readouterr().err
    for content in (b"", b"text" * 100, (published / "cat_final.mat").read_bytes()[:50_000]):
        (tmp_path / "cat.mat").write_bytes(content)
        assert command("import", tmp_path, "-o", tmp_path / "out.npz") == 1
        assert "cat.mat is damaged" in capsys.readouterr().err
    assert not (tmp_path / "out.npz").exists()


def test_the_inria_model_imports_and_finds_a_small_pedestrian(shared_data, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), data.coffee())
    assert (
        command("import", shared_data / "voc-release5" / "INRIA", "-o", tmp_path / "m.npz", "--images", tmp_path) == 0
    )
    with closing(read_frames(shared_data / "videos" / "people.mp4")) as video:
        frames = [frame.image for frame in islice(video, 240, 300, 12)]
    with Detector(tmp_path / "m.npz", "cpu", min_score=-0.3, max_side=210) as detector:
        best = max(map(detector, frames), key=lambda found: found.score.max(initial=-9))
    assert detector.method == "coarse-to-fine" and best.class_name[0] == "inriaperson"
    assert (best.xyxy[0, 3] - best.xyxy[0, 1]) * 210 / frames[0].shape[1] < 120  # only the extra octave sees this
