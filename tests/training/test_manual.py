"""The examples of the manual, on small stand-ins for the files that they name."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from drawings import write_drawings

from sparselets.cli.main import app, main

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")], key=lambda page: (page.stem != "training", page))
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S))
    if language == "python" or re.search(r"^sparselets ", code, re.M)
]
COMMANDS = {each.name for each in app.registered_commands} - {"window", None}  # tests/ui opens the window
XML = "<annotation><object><name>car</name><bndbox>{}</bndbox></object></annotation>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Kept from one example to the next, as a reader's would be."""
    folder = tmp_path_factory.mktemp("manual")
    (photos := folder / "images").mkdir()
    coco = json.loads(write_drawings(photos, 22, seed=0).read_text("utf-8"))
    coco["categories"] = [{"id": 0, "name": "forklift"}, {"id": 1, "name": "car"}]
    (folder / "labels.json").write_text(json.dumps(coco))
    voc = shutil.copytree(photos, folder / "VOC2007", ignore=lambda *_: ["coco.json"])
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        box = f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + width}</xmax><ymax>{y + height}</ymax>"
        (voc / f"{each['image_id']}.xml").write_text(XML.format(box) if each["category_id"] else "<annotation/>")
    (voc / "ImageSets/Main").mkdir(parents=True)
    for split in ("trainval", "test"):
        (voc / f"ImageSets/Main/{split}.txt").write_text("\n".join(map(str, range(22))))
    shutil.copytree(voc, folder / "VOCdevkit/VOC2007")
    shutil.copytree(photos, folder / "photos")
    return folder


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, folder, monkeypatch, request):
    monkeypatch.chdir(folder)
    if "voc-dpm" in code:
        Path("voc-dpm/VOC2007").mkdir(parents=True)
        shutil.copy(request.getfixturevalue("shared_data") / "voc-release5/VOC2007/car_final.mat", "voc-dpm/VOC2007")
    if language == "python":
        exec(code, {})
        return
    for words in (shlex.split(line, comments=True) for line in code.splitlines()):
        if words[:1] == ["sparselets"] and set(words[1:2]) & COMMANDS:
            outputs = [Path(words[at + 1]) for at, word in enumerate(words) if word in ("-o", "--results", "--save")]
            for earlier in filter(Path.is_file, outputs):
                earlier.unlink()
            with pytest.raises(SystemExit) as stop:
                main(words[1:])
            assert not stop.value.code and all(path.exists() for path in outputs), words
