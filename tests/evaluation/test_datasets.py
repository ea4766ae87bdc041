import json

import numpy as np
import pytest
from PIL import Image

from sparselets.errors import InputError
from sparselets.evaluation.dataset import TEST_SPLITS, read_dataset


def xml(objects=(("café", (11, 21, 50, 60), 0),), size=(100, 80)):
    items = "".join(
        f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        + "</bndbox><part><name>hand</name></part></object>"
        for name, box, difficult in objects
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{items}</annotation>"


def voc(folder, annotations, **lists):
    for name in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    for stem, text in annotations.items():
        (folder / "Annotations" / f"{stem}.xml").write_text(text, "utf-8")
        Image.new("RGB", (100, 80)).save(folder / "JPEGImages" / f"{stem}.jpg")
    for name, text in lists.items():
        (folder / "ImageSets" / "Main" / f"{name}.txt").write_bytes(text.encode())
    return folder


def coco(**changes):
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}],
        "categories": [{"id": 3, "name": "café"}],
        "annotations": [
            {"image_id": 7, "category_id": 3, "bbox": [10, 20, 40, 40]},
            {"image_id": 7, "category_id": 3, "bbox": [0, 0, 100, 80], "iscrowd": 1},
        ],
    } | changes


def test_voc_and_coco_give_the_same_boxes(tmp_path):
    voc(tmp_path, {"a": xml([("café", (11, 21, 50, 60), 0), ("café", (0, 0, 100, 80), 1)])})
    (tmp_path / "coco.json").write_text(json.dumps(coco()), "utf-8-sig")
    for dataset in (read_dataset(tmp_path), read_dataset(tmp_path / "coco.json", images=tmp_path / "JPEGImages")):
        (photo,) = dataset.photos
        assert photo.boxes.tolist() == [[10, 20, 50, 60], [0, 0, 100, 80]]
        assert dataset.counts == {"café": 1}
        assert photo.read().shape == (80, 100, 3)


def test_the_usual_coco_folders_are_found(tmp_path):
    for name in ("annotations", "train2017"):
        (tmp_path / name).mkdir()
    Image.new("RGB", (100, 80)).save(tmp_path / "train2017" / "a.jpg")
    (tmp_path / "annotations" / "instances_train2017.json").write_text(json.dumps(coco()), "utf-8")
    assert read_dataset(tmp_path).photos[0].path.samefile(tmp_path / "train2017" / "a.jpg")


def test_lists_choose_the_photos(tmp_path):
    voc(tmp_path, dict.fromkeys(("a", "b c", "d"), xml()), trainval="\ufeffa \r\n\r\nb c\r\na", test="d\n")
    assert [photo.path.stem for photo in read_dataset(tmp_path).photos] == ["a", "b c"]
    assert [photo.path.stem for photo in read_dataset(tmp_path, TEST_SPLITS).photos] == ["d"]
    with pytest.raises(InputError, match=r"val\.txt"):
        read_dataset(tmp_path, "val")


@pytest.mark.parametrize("size", [(100, 80), (80, 100)])
def test_the_annotated_size_decides_whether_a_turned_photo_is_set_upright(tmp_path, size):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (100, 80)).save(tmp_path / "a.JPG", exif=exif)
    (tmp_path / "a.XML").write_text(xml(size=size), "utf-16")
    (photo,) = read_dataset(tmp_path).photos
    assert photo.read().shape[1::-1] == (photo.width, photo.height) == size


def test_all_problems_are_reported_by_name(tmp_path):
    annotations = {
        "gone": xml(),
        "junk": xml(),
        "outside": xml([("cat", (11, 21, 130, 60), 0)]),
        "empty": xml([("dog", (50, 21, 20, 60), 0)]),
        "nan": xml([("dog", ("nan", 21, 20, 60), 0)]),
        "resized": xml(size=(200, 160)),
        "cut": xml()[:50],
    }
    voc(tmp_path, annotations, trainval="\n".join([*annotations, "unlabelled"]))
    (tmp_path / "JPEGImages" / "gone.jpg").unlink()
    (tmp_path / "JPEGImages" / "junk.jpg").write_bytes(b"junk")
    with pytest.raises(InputError) as error:
        read_dataset(tmp_path)
    for problem in (
        "gone.jpg is missing",
        "junk.jpg cannot be read",
        "outside.jpg: the cat box (10, 20, 130, 60) lies outside",
        "empty.jpg: the dog box (49, 20, 20, 60) is empty",
        "nan.jpg: the dog box",
        "resized.jpg is 100×80, but was annotated at 200×160",
        "cut.xml is not a VOC annotation",
        "unlabelled.xml",
    ):
        assert problem in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "not a COCO"),
        ({"images": []}, "'categories' is missing"),
        (coco(categories=[{"id": 3, "name": None}]), "category 3 has no name"),
        (coco(categories=[]), "unknown category_id 3"),
        (coco(images=coco()["images"] * 2), "two images have the id 7"),
        (coco(images=[], annotations=[]), "no annotated images"),
    ],
)
def test_a_broken_coco_file_says_what_is_wrong(tmp_path, content, message):
    (tmp_path / "coco.json").write_text(json.dumps(content), "utf-8")
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "coco.json")


def test_the_reference_images_are_read(shared_data):
    dataset = read_dataset(shared_data / "voc2007-dev", TEST_SPLITS)
    assert (len(dataset.photos), len(dataset.counts)) == (1000, 20)
    assert np.all([photo.boxes.min() >= 0 for photo in dataset.photos])
