"""Small annotated data sets of drawn objects on cluttered backgrounds."""

import json

import cv2
import numpy as np

WIDTH, HEIGHT = 208, 160


def _flag(image, x, y, size, colour, random):
    pole, tip = (x, x + size) if random.random() < 0.5 else (x + size, x)
    cv2.line(image, (pole, y), (pole, y + size), colour, 5)
    cv2.fillPoly(image, [np.array([(pole, y), (tip, y + size // 4), (pole, y + size // 2)])], colour)


def _ring(image, x, y, size, colour, random):
    for radius in (size // 2, size // 4):
        cv2.circle(image, (x + size // 2, y + size // 2), radius, colour, 4)


PAINTERS = {"flag": _flag, "ring [µ]": _ring}


def write_drawings(folder, count, seed):
    """Writes photos with one object each, and returns their COCO file."""
    random, names = np.random.default_rng(seed), list(PAINTERS)
    coco = {"images": [], "annotations": [], "categories": [{"id": i, "name": n} for i, n in enumerate(names)]}
    for index in range(count):
        image = cv2.resize(random.integers(60, 200, (20, 26, 3), np.uint8), (WIDTH, HEIGHT))
        for ends in random.integers(0, WIDTH, (6, 2, 2)).tolist():
            cv2.line(image, *ends, random.integers(0, 255, 3).tolist(), 2)
        size = int(random.integers(64, 100))
        x, y = (int(random.integers(4, side - size - 4)) for side in (WIDTH, HEIGHT))
        PAINTERS[names[index % 2]](image, x, y, size, [int(random.choice([0, 255]))] * 3, random)
        cv2.imwrite(str(folder / f"{index}.png"), image)
        coco["images"].append({"id": index, "file_name": f"{index}.png", "width": WIDTH, "height": HEIGHT})
        coco["annotations"].append({"image_id": index, "category_id": index % 2, "bbox": [x, y, size, size]})
    (folder / "coco.json").write_text(json.dumps(coco), "utf-8")
    return folder / "coco.json"
