"""`find` on an index against `detect` on the files, as whole commands, and how many of the top ten are right.

python benchmarks/archive.py VOC_FOLDER [--model FILE] [--store NAME]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from sparselets.evaluation.dataset import TEST_SPLITS, read_dataset
from sparselets.evaluation.metrics import MIN_OVERLAP, overlaps


def timed(*arguments: object) -> float:
    began = perf_counter()
    subprocess.run([sys.executable, "-m", "sparselets", *map(str, arguments)], check=True, capture_output=True)
    return perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--store", default="proposals")
    parser.add_argument("--classes", nargs="+", default=["car", "person", "bicycle"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    model = ["--model", arguments.model] if arguments.model else []
    photos = {photo.path.name: photo for photo in read_dataset(arguments.folder, TEST_SPLITS).photos}
    images = next(iter(photos.values())).path.parent
    with tempfile.TemporaryDirectory() as folder:
        index, results = Path(folder, "index"), Path(folder, "results.jsonl")
        seconds = timed("index", images, "-o", index, "--store", arguments.store, *model)
        size = sum(path.stat().st_size for path in index.rglob("*") if path.is_file())
        print(f"index: {seconds:.1f} s, {size / len(photos) / 1e6:.2f} MB an image")
        for name in arguments.classes:
            options = ["--classes", name, "--results", results, "--overwrite", *model]
            commands = ("detect", images, "--device", "cpu"), ("find", index, "--top", 10)
            rounds = [[timed(*command, *options) for command in commands] for _ in range(arguments.rounds)]
            (detect, find), right = np.median(rounds, axis=0), 0
            for hit in map(json.loads, results.read_text(encoding="utf-8").splitlines()):
                photo = photos[Path(hit["source"]).name]
                truth = photo.boxes[np.array(photo.names) == name]
                right += overlaps(np.array([hit["detections"][0]["xyxy"]]), truth).max(initial=0) >= MIN_OVERLAP
            print(f"{name}: detect {detect:.2f} s, find {find:.2f} s, {detect / find:.1f}x; {right} of 10 right")


if __name__ == "__main__":
    main()
