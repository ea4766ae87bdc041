import csv
import json
import threading
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from clips import boxes, number_of, numbered, write_clip

from sparselets import SparseletsError, read_frames
from sparselets.errors import InputError
from sparselets.video.export import Export
from sparselets.video.reader import open_source


def nothing(frames):
    return ((frame, boxes()) for frame in frames)


def beep(path):
    """When the sound is loud, from the video's first frame."""
    with av.open(str(path)) as container:
        origin = float(container.streams.video[0].start_time * container.streams.video[0].time_base)
        loud = [
            frame.time + np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.3) / frame.sample_rate
            for frame in container.decode(audio=0)
        ]
    return np.concatenate(loud)[[0, -1]] - origin


def test_every_frame_keeps_its_time_in_h264_that_browsers_play(tmp_path):
    times = [0, 0.04, 0.05, 1.5, 1.51, 2, 2.04, 2.5]
    Export([write_clip(tmp_path / "in.mkv", times=times)], tmp_path / "out.mp4").run(nothing)
    frames = list(read_frames(tmp_path / "out.mp4"))
    assert [number_of(frame.image) for frame in frames] == list(range(8))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-5)
    with av.open(str(tmp_path / "out.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.colorspace, codec.color_range) == ("h264", "yuv420p", 1, 1)
        assert container.duration / 1e6 == pytest.approx(2.54, abs=0.002)
    data = (tmp_path / "out.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


@pytest.mark.parametrize("name", ["slow-motion.mp4", "phone-hdr-portrait.MOV", "odd-size.webm"])
def test_odd_videos_keep_their_times_and_length(shared_data, tmp_path, name):
    Export([shared_data / "odd-videos" / name], tmp_path / "out.mp4").run(nothing)
    with open_source(shared_data / "odd-videos" / name, 32) as before, open_source(tmp_path / "out.mp4", 32) as after:
        assert [frame.time for frame in after] == pytest.approx([frame.time for frame in before], abs=1e-5)
        assert after.duration == pytest.approx(before.duration, abs=1e-3)


def test_colours_are_true_and_odd_or_changing_sizes_fit(tmp_path):
    colours = [(30, 40, 220), (40, 200, 30), (220, 60, 20), (128, 128, 128)]
    for number, (colour, shape) in enumerate(zip(colours, [(121, 161), (121, 161), (300, 50), (9, 9)], strict=True)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((*shape, 3), colour, np.uint8))
    Export([tmp_path], tmp_path / "out.mp4").run(nothing)
    frames = list(read_frames(tmp_path / "out.mp4"))
    assert [(frame.size, frame.time) for frame in frames] == [((162, 122), second) for second in range(4)]
    assert np.abs(np.array([frame.image[60, 80] for frame in frames]) - colours).max() <= 4


@pytest.mark.parametrize("start", [0, 0.8])
@pytest.mark.parametrize(
    ("name", "codec", "late"),
    [("a.mp4", "aac", 0), ("a.mov", "pcm_mulaw", 0), ("a.mkv", "libopus", 0), ("a.ts", "aac", 50)],
)
def test_sound_stays_in_step(tmp_path, name, codec, late, start):
    source = write_clip(tmp_path / name, times=[late + number / 25 for number in range(50)], sound=codec)
    report = Export([source], tmp_path / "out.mp4", start=start, end=1.6).run(nothing)
    assert report.frames == round(25 * (1.6 - start))
    assert number_of(next(read_frames(tmp_path / "out.mp4")).image) == 25 * start
    assert beep(tmp_path / "out.mp4") == pytest.approx([1 - start, 1.2 - start], abs=0.02)
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert container.duration / 1e6 == pytest.approx(1.6 - start, abs=0.07)


def test_several_videos_follow_one_another(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [numbered(number) for number in range(3)])
    Export([clip, clip], tmp_path / "out.mkv").run(nothing)
    assert [frame.time for frame in read_frames(tmp_path / "out.mkv")] == pytest.approx(np.arange(6) / 25)


def test_each_format_has_its_own_coordinates(tmp_path):
    clip = write_clip(tmp_path / "é.mp4", [numbered(0)] * 3)
    found = replace(boxes([10, 20, 40, 60, 0.75, 1], names=("a", '=犬,"x"')), tracker_id=np.array([7]))
    text = {}
    for suffix in ("jsonl", "csv", "json", "txt"):
        Export([clip], results=tmp_path / f"r.{suffix}").run(lambda frames: ((f, found[: f.index % 2]) for f in frames))
        text[suffix] = (tmp_path / f"r.{suffix}").read_text(encoding="utf-8")

    lines = [json.loads(line) for line in text["jsonl"].splitlines()]
    box = {
        "class_name": '=犬,"x"',
        "class_id": 1,
        "confidence": 0.75,
        "score": -0.25,
        "xyxy": [10, 20, 40, 60],
    }
    place = {"source": str(clip), "frame": 1, "time": 0.04, "width": 96, "height": 64}
    assert lines[1] == {**place, "detections": [{**box, "tracker_id": 7}]}
    assert [len(line["detections"]) for line in lines] == [0, 1, 0]

    [row] = csv.DictReader(text["csv"].splitlines())
    assert (row["class_name"], row["frame"], row["x1"], row["y2"]) == ('\'=犬,"x"', "1", "10.0", "60.0")

    coco = json.loads(text["json"])
    [annotation] = coco["annotations"]
    assert (annotation["bbox"], annotation["image_id"], annotation["category_id"]) == ([10, 20, 30, 40], 2, 2)
    assert [image["id"] for image in coco["images"]] == [1, 2, 3]
    assert coco["categories"] == [{"id": 2, "name": '=犬,"x"'}]

    assert text["txt"] == "2,7,11.0,21.0,30.0,40.0,0.75,-1,-1,-1\n"


def test_nothing_is_overwritten_unasked_and_never_the_input(tmp_path):
    clip, old = write_clip(tmp_path / "in.mp4"), tmp_path / "old.mp4"
    old.write_text("precious")
    (tmp_path / "link.mp4").hardlink_to(clip)
    with pytest.raises(InputError, match="exists"):
        Export([clip], old)
    for source, output in ((clip, clip), (clip, tmp_path / "link.mp4"), (tmp_path, clip)):
        with pytest.raises(InputError, match="is an input"):
            Export([source], output, overwrite=True)
    with pytest.raises(InputError, match="no frames from 60"):
        Export([clip], old, start=60, overwrite=True).run(nothing)
    assert old.read_text() == "precious"
    assert Export([clip], old, overwrite=True).run(nothing).written == [old]
    assert len(list(read_frames(old))) == 50


def test_a_cancel_leaves_playable_files(tmp_path):
    clip, cancel, totals = write_clip(tmp_path / "in.mp4", sound="aac"), threading.Event(), set()

    def progress(done, total):
        totals.add(total)
        if done == 20:
            cancel.set()

    report = Export([clip], tmp_path / "out.mp4", tmp_path / "out.json").run(nothing, progress, cancel)
    assert report.cancelled and totals == {50}
    assert len(list(read_frames(tmp_path / "out.mp4"))) == 20
    assert len(json.loads((tmp_path / "out.json").read_text())["images"]) == 20


@pytest.mark.parametrize("room", [100, 3000, 40_000])
def test_a_full_disk_leaves_nothing(tmp_path, room):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(0, 255, (50, 64, 96, 3), np.uint8)
    clip = write_clip(tmp_path / "in.mp4", list(noise))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SparseletsError, match=r"out\.mp4 and .*out\.jsonl could not be written"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            Export([clip], tmp_path / "out.mp4", tmp_path / "out.jsonl").run(nothing)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [clip]


def test_a_damaged_source_is_reported_and_its_good_frames_are_kept(tmp_path):
    clip = write_clip(tmp_path / "in.mkv")
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    report = Export([clip], tmp_path / "out.mp4").run(nothing)
    assert "cut short" in str(report.errors[0])
    assert len(list(read_frames(tmp_path / "out.mp4"))) == report.frames > 10
