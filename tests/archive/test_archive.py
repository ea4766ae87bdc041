import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from sparselets import Detector, read_frames
from sparselets.archive.stages import Stages, adapt
from sparselets.archive.store import Entry, Index
from sparselets.cli.main import main
from sparselets.model.file import load_model, save_model
from sparselets.model.types import Projection
from sparselets.video.images import read_image, write_image
from sparselets.video.sample import sample_photos
from sparselets.video.writer import VideoWriter

CPU = {"device": "cpu", "min_confidence": 0}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as exit_:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert exit_.value.code == code, err
        return out + err

    return run


@pytest.fixture(scope="module")
def photos():
    names = "astronaut", "motorcycle", "cat", "coffee", "rocket"
    scaled = (cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for photo in sample_photos())
    return dict(zip(names, scaled, strict=True))


@pytest.fixture
def archive(tmp_path, photos):
    (tmp_path / "archive" / "été").mkdir(parents=True)
    for name, photo in photos.items():
        write_image(tmp_path / "archive" / "été" / f"{name}.png", photo)
    write_image(tmp_path / "archive" / "tiny.png", photos["cat"][:8, :8])
    return tmp_path / "archive"


def hits(run, tmp_path, *arguments):
    run("find", "index", "--results", "hits.jsonl", "--overwrite", *arguments)
    return [json.loads(line) for line in (tmp_path / "hits.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("store", ["proposals", "sparselets"])
def test_stored_features_alone_pick_the_picture_and_its_score_is_the_detectors(run, tmp_path, archive, photos, store):
    assert "6 indexed" in run("index", archive, "-o", "index", "--store", store)
    for name, photo in (("person", "astronaut"), ("motorbike", "motorcycle")):
        [hit] = hits(run, tmp_path, "--classes", name, "--top", 1, "--shortlist", 1)
        with Detector(classes=[name], **CPU) as detector:
            expected = detector(photos[photo])
        [found] = hit["detections"]
        assert hit["source"] == str(archive / "été" / f"{photo}.png")
        assert found["class_id"] == expected.class_id[0]
        assert [found["score"], *found["xyxy"]] == pytest.approx([expected.score[0], *expected.xyxy[0]], abs=0.01)


def test_a_video_gives_one_hit_a_shot_with_its_time_and_a_contact_sheet(run, tmp_path, photos):
    (tmp_path / "archive").mkdir()
    shots = [cv2.resize(photos[name], (256, 256)) for name in ("rocket", "astronaut", "coffee", "astronaut")]
    with VideoWriter(tmp_path / "archive" / "film.mp4", 5) as writer:
        for number in range(100):
            writer.write(shots[number // 25], number / 5)
    run("index", "archive", "-o", "index")
    [entry] = map(Entry.read, Index.open(tmp_path / "index").entry_paths())
    assert np.diff([picture.time for picture in entry.pictures]).max() <= 2.2
    found = hits(run, tmp_path, "--classes", "person", "--sheet", "sheet.png")
    assert sorted(hit["time"] // 5 for hit in found[:2]) == [1, 3]
    assert len({hit["time"] // 5 for hit in found}) == len(found)
    assert all(hit["frame"] == round(5 * hit["time"]) for hit in found)
    first_tile = read_image(tmp_path / "sheet.png")[6:246, 6:246]
    assert np.median(cv2.absdiff(first_tile, cv2.resize(shots[1], (240, 240)))) < 8


def test_an_update_does_only_what_changed(run, tmp_path, archive, photos):
    run("index", archive, "-o", "index")
    assert "0 indexed, 6 unchanged, 0 removed" in run("index", archive, "-o", "index")
    (archive / "été" / "astronaut.png").unlink()
    write_image(archive / "tiny.png", photos["astronaut"])
    write_image(archive / "new.jpg", photos["cat"])
    assert "2 indexed, 4 unchanged, 1 removed" in run("index", archive, "-o", "index")
    archive.rename(tmp_path / "moved")
    assert "is gone" in run("find", "index", code=1)
    assert "0 indexed, 6 unchanged" in run("index", "moved", "-o", "index")
    assert hits(run, tmp_path, "--classes", "person")[0]["source"] == str(tmp_path / "moved" / "tiny.png")


def test_unreadable_files_and_damaged_entries_are_reported_and_skipped(run, tmp_path, archive, photos):
    (archive / "bad.jpg").write_text("no picture")
    (archive / "bad.mp4").write_text("no video")
    with VideoWriter(archive / "cut.mp4", 5) as writer:
        for number in range(40):
            writer.write(np.roll(photos["coffee"], 31 * number**2, 1), number / 5)
    (archive / "cut.mp4").write_bytes((archive / "cut.mp4").read_bytes()[: (archive / "cut.mp4").stat().st_size // 2])
    said = run("index", archive, "-o", "index")
    assert all(text in said for text in ("bad.jpg", "bad.mp4", "cut.mp4 is cut short", "7 indexed", "3 failed"))

    entry = Index.open(tmp_path / "index").entry_path("été/cat.png")
    entry.write_bytes(entry.read_bytes()[1000:])
    (archive / "été" / "motorcycle.png").unlink()
    said = run("find", "index", "--classes", "person,motorbike")
    assert "is damaged" in said and "motorcycle.png does not exist" in said and "astronaut.png" in said
    assert "1 indexed" in run("index", archive, "-o", "index")


def test_an_index_survives_a_kill(run, tmp_path, archive):
    for number in range(300):
        (archive / f"{number}.png").hardlink_to(archive / "été" / "coffee.png")
    with subprocess.Popen([sys.executable, "-m", "sparselets", "index", "archive", "-o", "index"]) as process:
        while not any(tmp_path.glob("index/entries/*/[0-9a-f]*.bin")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    kept = len(list(Index.open(tmp_path / "index").entry_paths()))
    assert f"{306 - kept} indexed, {kept} unchanged" in run("index", "archive", "-o", "index")
    assert len(list(tmp_path.glob("index/entries/*/*"))) == 306
    assert hits(run, tmp_path, "--classes", "person")[0]["source"].endswith("astronaut.png")


def foreign(model, tmp_path):
    """The class person, renamed, on projections and a dictionary in another order than the model's."""
    model, order = model.select(["person"]), slice(None, None, -1)
    fine, coarse = model.fine_projection, model.coarse_projection
    inputs = coarse.weights.reshape(len(coarse.weights), 4, -1)[..., order].reshape(coarse.weights.shape)
    components = [
        replace(
            each,
            fine=replace(each.fine, weights=each.fine.weights[..., order]),
            coarse=replace(each.coarse, weights=each.coarse.weights[..., order]),
            activations=replace(each.activations, atoms=len(model.dictionary) - 1 - each.activations.atoms),
        )
        for each in model.components
    ]
    model = replace(
        model.with_components(components),
        dictionary=model.dictionary[order],
        fine_projection=Projection(fine.weights[order], fine.offsets[order]),
        coarse_projection=Projection(inputs[order], coarse.offsets[order]),
    )
    save_model(replace(model, classes=(replace(model.classes[0], name="pilot"),)), tmp_path / "later.npz")
    return load_model(tmp_path / "later.npz")


@pytest.mark.parametrize(("store", "tolerance"), [("proposals", 0.03), ("sparselets", 0.2)])
def test_a_later_model_is_put_on_the_indexs_own_features(run, tmp_path, archive, photos, model_path, store, tolerance):
    run("index", archive, "-o", "index", "--store", store)
    index, model = Index.open(tmp_path / "index"), load_model(model_path).select(["person"])
    before = index.reference_path.read_bytes()
    native, later = Stages(index, model), Stages(index, adapt(foreign(model, tmp_path), model, index))
    for photo in photos.values():
        stored = b"".join(array.tobytes() for array in native.describe(photo))
        scores = [stages.score(photo.shape[1], photo.shape[0], stored) / 2048 for stages in (native, later)]
        assert scores[1] == pytest.approx(scores[0], abs=tolerance)
    [hit] = hits(run, tmp_path, "--model", "later.npz", "--top", 1, "--shortlist", 1)
    assert hit["source"].endswith("astronaut.png") and hit["detections"][0]["class_name"] == "pilot"
    assert index.reference_path.read_bytes() == before


def test_a_cluster_gives_the_same_hits(run, tmp_path, archive):
    distributed = pytest.importorskip("distributed")
    run("index", archive, "-o", "index")
    alone = hits(run, tmp_path, "--classes", "person,motorbike")
    shutil.rmtree(tmp_path / "index")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        scheduler = "--scheduler", cluster.scheduler_address
        assert "6 indexed" in run("index", archive, "-o", "index", *scheduler)
        assert hits(run, tmp_path, "--classes", "person,motorbike", *scheduler) == alone
        assert cluster.scheduler.n_tasks >= 3
    assert len(alone) > 1


def test_mistakes_are_refused_and_nothing_is_lost(run, tmp_path, archive):
    (tmp_path / "empty").mkdir()
    assert "not an index" in run("index", archive, "-o", archive, code=1)
    assert "store must be one of" in run("index", archive, "-o", "index", "--store", "hog", code=1)
    assert "not an index" in run("find", "index", code=1)
    run("index", archive, "-o", "index")
    assert "holds no images" in run("index", "empty", "-o", "index", code=1)
    assert "is the index of" in run("index", archive / "été", "-o", "index", code=1)
    assert "was made with max_side 640" in run("index", archive, "-o", "index", "--max-side", 320, code=1)
    assert "no class 'unicorn'" in run("find", "index", "--classes", "unicorn", code=1)
    assert "is an input" in run("find", "index", "--sheet", archive / "tiny.png", "--overwrite", code=1)
    assert next(read_frames(archive / "tiny.png")).size == (8, 8)
    assert "6 unchanged" in run("index", archive, "-o", "index")
    (tmp_path / "index" / "index.json").write_text('{"version": 2}')
    assert "index format 2" in run("find", "index", code=1)
