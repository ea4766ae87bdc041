"""Annotated images, from PASCAL VOC XML or COCO JSON. Everything is checked as it is read."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from sparselets.errors import InputError
from sparselets.settings import MAX_FRAME_PIXELS

TRAINING_SPLITS = ("trainval", "train", "val", "test")
TEST_SPLITS = ("test", "val", "trainval", "train")
_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_PROBLEMS_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Photo:
    """An image file and its objects. Boxes are pixels from 0, with exclusive right and bottom edges."""

    path: Path
    width: int
    height: int
    boxes: NDArray[np.float32]  # (n, 4)
    names: NDArray[np.str_]  # (n,)
    difficult: NDArray[np.bool_]  # (n,) neither trained on nor counted
    upright: bool = True  # the boxes were drawn after the EXIF rotation

    def read(self) -> NDArray[np.uint8]:
        """The pixels, BGR."""
        flags = cv2.IMREAD_COLOR | (0 if self.upright else cv2.IMREAD_IGNORE_ORIENTATION)
        image = cv2.imdecode(np.fromfile(self.path, np.uint8), flags)
        if image is None:
            raise InputError(f"{self.path} is damaged: it cannot be decoded")
        return np.asarray(image, np.uint8)

    def boxes_of(self, name: str) -> NDArray[np.float32]:
        """The boxes of one class that are not difficult."""
        return self.boxes[(self.names == name) & ~self.difficult]


@dataclass(frozen=True, eq=False)
class Dataset:
    photos: tuple[Photo, ...]
    source: str = ""  # the list, folder or file that named the photos

    @property
    def counts(self) -> dict[str, int]:
        """How many boxes that are not difficult each class has, in alphabetical order."""
        easy = Counter(str(name) for photo in self.photos for name in photo.names[~photo.difficult])
        return {name: easy[name] for name in sorted({str(n) for photo in self.photos for n in photo.names})}


@dataclass(frozen=True)
class _Entry:
    """What an annotation says of one image, unchecked."""

    image: Path
    size: tuple[float, float]  # width, height; 0 when not stated
    objects: list[tuple[str, list[float], bool]]  # name, box, difficult


def read_dataset(
    path: str | os.PathLike[str],
    split: str | Sequence[str] = TRAINING_SPLITS,
    images: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Reads a VOC folder, a folder of images with XML files beside them, or a COCO file.

    `split` names a list in ImageSets/Main. Given several names, the first that exists is used, and without
    any every annotation. `images` is the image folder, where it is not in a usual place. All problems are
    reported together, in one InputError.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    folder = None if images is None else Path(images)
    problems: list[str] = []
    source = _choose_source(path, split)
    if source.suffix.lower() == ".json" and source.is_file():
        entries = _read_coco(source, folder)
    else:
        entries = list(_read_voc(path, source, folder, problems))
    photos = tuple(photo for entry in entries if (photo := _check(entry, problems)))
    if problems:
        shown = problems[:_PROBLEMS_SHOWN]
        if len(problems) > len(shown):
            shown.append(f"and {len(problems) - len(shown)} more")
        raise InputError(f"The annotations in {path} cannot be used:\n  " + "\n  ".join(shown))
    if not photos:
        raise InputError(f"{source} has no annotated images: expected VOC XML files or a COCO JSON file")
    return Dataset(photos, str(source))


def _choose_source(path: Path, split: str | Sequence[str]) -> Path:
    lists = path / "ImageSets" / "Main"
    for name in [split] if isinstance(split, str) else split:
        if (lists / f"{name}.txt").is_file():
            return lists / f"{name}.txt"
    if isinstance(split, str):
        raise InputError(f"There is no image list {lists / f'{split}.txt'}")
    if path.is_file():
        if path.suffix.lower() != ".json":
            raise InputError(f"{path} is neither a VOC folder nor a COCO JSON file")
        return path
    folder = _annotation_folder(path)
    if _xml_files(folder):
        return folder
    coco = sorted([*path.glob("*.json"), *path.glob("annotations/*.json")])
    if len(coco) > 1:
        raise InputError(f"{path} has several JSON files. Name one, such as {coco[0]}")
    return coco[0] if coco else folder


def _annotation_folder(root: Path) -> Path:
    return next((root / name for name in ("Annotations", "annotations") if (root / name).is_dir()), root)


def _xml_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in folder.glob("*.[xX][mM][lL]") if not file.name.startswith("._")}


def _read_voc(root: Path, source: Path, images: Path | None, problems: list[str]) -> Iterator[_Entry]:
    annotations = _annotation_folder(root)
    files = _xml_files(annotations)
    if source.is_file():
        lines = source.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        stems = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    else:
        stems = sorted(files)
    images = images or next((root / n for n in ("JPEGImages", "images") if (root / n).is_dir()), root)
    by_stem = {file.stem: file for file in sorted(images.glob("*")) if file.suffix.lower() in _SUFFIXES}
    for stem in stems:
        file = files.get(stem, annotations / f"{stem}.xml")
        try:
            tree = ElementTree.parse(file).getroot()
            if tree.tag != "annotation":
                raise ValueError(f"it holds <{tree.tag}>, not <annotation>")
            stated = PureWindowsPath(tree.findtext("filename", "").strip() or f"{stem}.jpg").name
            width, height = (float(tree.findtext(f"size/{side}") or 0) for side in ("width", "height"))
            objects = [_voc_object(element) for element in tree.findall("object")]
            yield _Entry(by_stem.get(stem, images / stated), (width, height), objects)
        except OSError as error:
            problems.append(f"{file}: {error.strerror}")
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            problems.append(f"{file} is not a VOC annotation: {error}")


def _voc_object(element: ElementTree.Element) -> tuple[str, list[float], bool]:
    def field(tag: str) -> str:
        if not (text := element.findtext(tag, "").strip()):
            raise ValueError(f"an object has no {tag}")
        return text

    x1, y1, x2, y2 = (float(field(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax"))
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return field("name"), [x1 - 1, y1 - 1, x2, y2], difficult  # VOC counts from 1, edges included


def _read_coco(file: Path, images: Path | None) -> list[_Entry]:
    beside, above, subset = file.parent, file.resolve().parent.parent, file.stem.rpartition("_")[2]
    usual = [beside, beside / "images", beside / "data", beside / subset, above / subset]
    folders = [images] if images else [*usual, above / "images" / subset, above / "images", above]
    try:
        coco = json.loads(file.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        if unnamed := [key for key, name in names.items() if name is None or not str(name).strip()]:
            raise ValueError(f"category {unnamed[0]!r} has no name")
        names = {key: str(name).strip() for key, name in names.items()}
        ids = Counter(image["id"] for image in coco["images"])
        if twice := [key for key, count in ids.items() if count > 1]:
            raise ValueError(f"two images have the id {twice[0]!r}")
        objects = defaultdict(list)
        for each in coco["annotations"]:
            for key, known in (("image_id", ids), ("category_id", names)):
                if each[key] not in known:
                    raise ValueError(f"annotation {each.get('id')!r} has the unknown {key} {each[key]!r}")
            x, y, width, height = map(float, each["bbox"])
            ignored = bool(int(each.get("iscrowd") or each.get("ignore") or 0))
            objects[each["image_id"]].append((names[each["category_id"]], [x, y, x + width, y + height], ignored))
        entries = []
        for image in coco["images"]:
            places = [folder / image["file_name"].replace("\\", "/") for folder in folders]
            found = next((place for place in places if place.is_file()), places[0])
            size = (float(image.get("width") or 0), float(image.get("height") or 0))
            entries.append(_Entry(found, size, objects[image["id"]]))
    except KeyError as error:
        raise InputError(f"{file} is not a COCO annotation file: {error} is missing") from None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file} is not a COCO annotation file: {error}") from None
    return entries


def _check(entry: _Entry, problems: list[str]) -> Photo | None:
    try:
        with Image.open(entry.image) as header:
            stored = header.size
            # Pillow decodes a whole PNG to look for EXIF data that was not in its header.
            has_exif = header.format != "PNG" or "exif" in header.info
            turned = has_exif and header.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    except FileNotFoundError:
        problems.append(f"{entry.image} is missing")
        return None
    except (OSError, Image.DecompressionBombError) as error:
        problems.append(f"{entry.image} cannot be read as an image: {error}")
        return None
    # Labelling tools differ on EXIF rotation, and the size that they state tells which view they showed.
    upright = not (turned and entry.size == stored and stored[0] != stored[1])
    width, height = stored[::-1] if turned and upright else stored
    if width * height > MAX_FRAME_PIXELS:
        problems.append(f"{entry.image} has more than {MAX_FRAME_PIXELS:,} pixels")
    if all(entry.size) and entry.size != (width, height):
        stated = "×".join(f"{side:g}" for side in entry.size)
        problems.append(f"{entry.image} is {width}×{height}, but was annotated at {stated}")
        return None
    boxes = np.array([box for _, box, _ in entry.objects], np.float32).reshape(-1, 4)
    clipped = boxes.clip(0, np.array([width, height] * 2, np.float32))
    for (name, box, _), raw, inside in zip(entry.objects, boxes, clipped, strict=True):
        # Tools that count from 0, or round outwards, are off by a pixel.
        outside = not (np.abs(raw - inside) <= 1).all()
        if outside or not (inside[2:] > inside[:2]).all():
            fault = f"lies outside the image, which is {width}×{height}" if outside else "is empty"
            problems.append(f"{entry.image}: the {name} box ({', '.join(f'{v:g}' for v in box)}) {fault}")
    names = np.array([name for name, _, _ in entry.objects], np.str_)
    difficult = np.array([flag for _, _, flag in entry.objects], np.bool_)
    return Photo(entry.image, width, height, clipped, names, difficult, upright)
