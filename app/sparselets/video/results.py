"""Detections as JSON Lines, CSV, COCO JSON and MOT text, each in its own coordinate convention."""

import csv
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

from sparselets.errors import InputError
from sparselets.output import staged
from sparselets.pipeline.detections import Detections
from sparselets.video.source import Size

VERSION = 1
Record = dict[str, Any]  # one frame, as a line of the JSON Lines format
Write = Callable[[Record], None]

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def record(source: str, frame: int, time: float, size: Size, found: Detections) -> Record:
    numbers = [None] * len(found) if found.tracker_id is None else found.tracker_id.tolist()
    columns = found.class_name, found.class_id, found.confidence, found.score, found.xyxy
    detections = [
        {
            "class_name": name,
            "class_id": class_id,
            "confidence": round(confidence, 4),
            "score": round(score, 4),
            "xyxy": [round(edge, 2) for edge in box],
            "tracker_id": number,
        }
        for name, class_id, confidence, score, box, number in zip(
            *(column.tolist() for column in columns), numbers, strict=True
        )
    ]
    place = {"source": source, "frame": frame, "time": round(time, 6), "width": size[0], "height": size[1]}
    return {**place, "detections": detections}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot write {path}: results must end in .jsonl, .csv, .json (COCO) or .txt (MOT)")


@contextmanager
def open_results(path: Path) -> Iterator[Write]:
    """A function that takes one `record` after another. The file appears when the block ends well."""
    check_format(path)
    with (
        staged(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        FORMATS[path.suffix.lower()](file) as write,
    ):
        yield write


@contextmanager
def _json_lines(file: TextIO) -> Iterator[Write]:
    def write(frame: Record) -> None:
        file.write(_encode(frame) + "\n")

    yield write


@contextmanager
def _csv(file: TextIO) -> Iterator[Write]:
    def text(name: str) -> str:
        """Spreadsheets run a cell that starts like a formula."""
        return "'" + name if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name

    def write(frame: Record) -> None:
        place = [text(frame["source"]), *(frame[key] for key in ("frame", "time", "width", "height"))]
        for each in frame["detections"]:
            values = (
                text(each["class_name"]),
                each["confidence"],
                each["score"],
                *each["xyxy"],
                each["tracker_id"],
            )
            rows.writerow([*place, *values])

    rows = csv.writer(file)
    file.write("source,frame,time,width,height,class_name,confidence,score,x1,y1,x2,y2,tracker_id\r\n")
    yield write


def _corner_and_size(box: list[float], origin: int) -> list[float]:
    return [round(value, 2) for value in (box[0] + origin, box[1] + origin, box[2] - box[0], box[3] - box[1])]


@contextmanager
def _mot(file: TextIO) -> Iterator[Write]:
    """MOTChallenge counts frames and pixels from 1. Several files make one sequence."""
    number = 0

    def write(frame: Record) -> None:
        nonlocal number
        number = max(number, frame["frame"]) + 1
        for each in frame["detections"]:
            box = _corner_and_size(each["xyxy"], 1)
            print(number, each["tracker_id"] or -1, *box, each["confidence"], -1, -1, -1, sep=",", file=file)

    yield write


@contextmanager
def _coco(file: TextIO) -> Iterator[Write]:
    """The images wait in a second file while the annotations are written, so that memory stays flat."""
    categories: dict[int, str] = {}
    image_id = annotation_id = 0

    def write(frame: Record) -> None:
        nonlocal image_id, annotation_id
        image_id += 1
        image = {key: frame[key] for key in ("width", "height", "frame", "time")}
        images.write("," * (image_id > 1) + "\n" + _encode({"id": image_id, "file_name": frame["source"], **image}))
        for each in frame["detections"]:
            annotation_id += 1
            categories[each["class_id"] + 1] = each["class_name"]
            box = _corner_and_size(each["xyxy"], 0)
            annotation = {"id": annotation_id, "image_id": image_id, "category_id": each["class_id"] + 1}
            annotation |= {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0}
            annotation |= {"score": each["confidence"], "track_id": each["tracker_id"]}
            file.write("," * (annotation_id > 1) + "\n" + _encode(annotation))

    info = {"description": "Sparselets detections", "version": str(VERSION)}
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace") as images:
        file.write(f'{{"info": {_encode(info)},\n"annotations": [')
        yield write
        file.write('],\n"images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
    listed = [{"id": number, "name": name} for number, name in sorted(categories.items())]
    file.write(f'],\n"categories": {_encode(listed)}}}\n')


FORMATS: dict[str, Callable[[TextIO], AbstractContextManager[Write]]] = {
    ".jsonl": _json_lines,
    ".csv": _csv,
    ".json": _coco,
    ".txt": _mot,
}
