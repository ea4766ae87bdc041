import functools
import http.server
import random
import socket
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from clips import number_of, numbered, write_clip

from sparselets import read_frames
from sparselets.errors import InputError
from sparselets.video.files import SAMPLE
from sparselets.video.reader import open_source, read_ahead

UNEVEN = [round(0.04 * number + 0.5 * (number // 17) + 0.011 * (number % 3), 3) for number in range(50)]
CORNERS = np.kron(np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [0, 0, 0]]]), np.ones((32, 48, 1))).astype("u1")


def close_to(image, expected):
    return image.shape == expected.shape and np.abs(image.astype(int) - expected).mean() < 4


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [
        ("phone-hdr-portrait.MOV", 4, (720, 1280)),
        ("upside-down.mp4", 149, (1280, 720)),
        ("wide-pixels.mp4", 150, (1280, 360)),
        ("odd-size.webm", 30, (161, 121)),
        ("variable-rate-screen.mp4", 63, (3026, 1386)),
        ("slow-motion.mp4", 7, (1280, 720)),
        ("av1.mkv", 125, (640, 360)),
    ],
)
def test_odd_videos(shared_data, name, count, size):
    with open_source(shared_data / "odd-videos" / name, max_side=64) as source:
        frames = list(source)
    assert [frame.size for frame in frames] == [size] * count
    assert max(frames[0].image.shape) == 64


@pytest.mark.parametrize(
    ("name", "times", "codec"),
    [
        ("even.mp4", None, "libx264"),
        ("uneven.mp4", UNEVEN, "libx264"),
        ("uneven.mkv", UNEVEN, "libx264"),
        ("late.mkv", [100 + time for time in UNEVEN], "libx264"),
        ("late.mp4", [100 + time for time in UNEVEN], "libx264"),
        ("late.ts", [100 + time for time in UNEVEN], "libx264"),
        ("bare.h264", None, "libx264"),
        ("old.avi", None, "mpeg4"),
        ("h264.avi", None, "libx264"),
        ("flash.flv", None, "libx264"),
        ("видео 12 100%d.webm", None, "libvpx"),
    ],
)
def test_times_and_exact_seeking(tmp_path, name, times, codec):
    path = write_clip(tmp_path / name, times=times, codec=codec)
    times = [time - times[0] for time in times] if times else [number / 25 for number in range(50)]
    frames = list(read_frames(path))
    assert [(frame.index, number_of(frame.image)) for frame in frames] == [(n, n) for n in range(50)]
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-4)
    with open_source(path) as source:
        for number in [49, 0, 21, 20, 19, 19, 22, *random.Random(1).choices(range(50), k=20)]:
            source.seek(times[number] + 0.01 * (number % 2))
            frame = source.read()
            assert (frame.index, number_of(frame.image)) == (number, number)
            assert frame.time == pytest.approx(times[number], abs=1e-4)
        source.seek(1e6)
        assert [frame.index for frame in source] == [49]
    assert [frame.index for frame in read_frames(path, times[12] - 0.001, times[15])] == [12, 13, 14]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotations_and_reflections(tmp_path, turns, mirrored):
    path = write_clip(
        tmp_path / "a.mp4",
        [CORNERS] * 2,
        prepare=lambda video: video.set_display_rotation(90 * turns, hflip=mirrored),
    )
    expected = np.rot90(CORNERS, turns)[:, :: -1 if mirrored else 1]
    frames = list(read_frames(path))
    assert close_to(frames[1].image, expected)
    assert frames[1].size == expected.shape[1::-1]


def test_wide_pixels(tmp_path):
    def stretch(video):
        video.codec_context.sample_aspect_ratio = Fraction(2)

    assert next(read_frames(write_clip(tmp_path / "a.mp4", prepare=stretch))).image.shape == (64, 192, 3)


def test_hdr_keeps_colour_and_brightness(tmp_path):
    """Paper white and BT.709 red, coded as PQ in BT.2020."""
    light = np.array([[1, 1, 1], [0.6274, 0.0691, 0.0164]]) * [[203], [100]] / 10000
    power = light**0.1593017578125
    signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    image = np.kron(signal[None, :, ::-1] * 255, np.ones((64, 48, 1))).round().astype(np.uint8)

    def tag(video):
        video.pix_fmt, video.codec_context.color_trc, video.codec_context.color_primaries = (
            "yuv420p10le",
            16,
            9,
        )

    shown = next(read_frames(write_clip(tmp_path / "a.mp4", [image], prepare=tag))).image
    assert shown[32, 20].min() > 210
    assert shown[32, 70, 2] > 170 and shown[32, 70, :2].max() < 45


def test_size_and_clock_change_in_mid_stream(tmp_path):
    parts = [
        write_clip(tmp_path / f"{first}.ts", [numbered(first + number, size) for number in range(15)])
        for first, size in ((0, (96, 64)), (15, (160, 48)))
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = list(read_frames(tmp_path / "joined.ts"))
    assert [number_of(frame.image) for frame in frames] == list(range(30))
    assert [frame.size for frame in frames] == [(96, 64)] * 15 + [(160, 48)] * 15
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 25, abs=1e-3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_truncated_video_yields_its_good_frames_then_an_error(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 20, (50, 64, 96, 3), np.uint8)
    images = [numbered(number) + noise[number] for number in range(50)]
    path = write_clip(tmp_path / name, images, options={"movflags": "+faststart"} if name == "a.mp4" else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    numbers = []
    with pytest.raises(InputError, match="cut short"):
        numbers.extend(number_of(frame.image) for frame in read_frames(path))
    assert numbers[:20] == list(range(20))


def test_unusable_sources_are_named(tmp_path):
    with av.open(str(tmp_path / "sound.m4a"), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4000), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("words\n" * 500)
    (tmp_path / "words.jpg").write_text("words")
    (tmp_path / "half.jpg").write_bytes(cv2.imencode(".jpg", CORNERS)[1].tobytes()[:-100])
    (tmp_path / "nothing").mkdir()
    PIL.Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    reasons = {
        "sound.m4a": "has no video",
        "empty.mp4": "not a video",
        "notes.txt": "has no video",
        "words.jpg": "not an image",
        "half.jpg": "damaged",
        "nothing": "no images or videos",
        "huge.png": "over the limit",
        "missing.mp4": "does not exist",
    }
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=f"{name}.*{reason}"):
            list(read_frames(tmp_path / name))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(CORNERS[..., ::-1]).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    assert close_to(next(read_frames(tmp_path / "a.jpg")).image, cv2.imread(str(tmp_path / "a.jpg")))


def test_grey_deep_and_transparent_images(tmp_path):
    grey = numbered(5)
    clear = np.dstack([CORNERS, CORNERS.max(2)])
    cases = {
        "grey.png": (grey[..., 0], grey),
        "deep-grey.png": (grey[..., 0] * np.uint16(257), grey),
        "deep-grey.tif": (grey[..., 0] * np.uint16(257), grey),
        "deep.png": (CORNERS * np.uint16(257), CORNERS),
        "deep.tif": (CORNERS * np.uint16(257), CORNERS),
        "写真.png": (clear, np.where(clear[..., 3:], CORNERS, 255)),
    }
    for name, (stored, expected) in cases.items():
        (tmp_path / name).write_bytes(cv2.imencode(name[-4:], stored)[1].tobytes())
        assert np.array_equal(next(read_frames(tmp_path / name)).image, expected), name


def test_a_folder_gives_all_that_is_readable_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        cv2.imwrite(str(tmp_path / f"{number}.PNG"), numbered(number))
    for name in ("3.jpg", "._1.png", "notes.txt"):
        (tmp_path / name).write_text("no picture")
    (tmp_path / "more").mkdir()
    write_clip(tmp_path / "more" / "clip.mp4", [numbered(20), numbered(21)])
    numbers = []
    with pytest.raises(InputError, match=r"3\.jpg is not an image[^(]*$"):
        numbers.extend(number_of(frame.image) for frame in read_frames(tmp_path))
    assert numbers == [1, 2, 10, 20, 21]
    with open_source(tmp_path) as slides:
        slides.seek(3.5)
        assert number_of(slides.read().image) == 10


def test_a_url_is_read_and_its_secrets_stay_out_of_results(tmp_path):
    write_clip(tmp_path / "a.mkv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"127.0.0.1:{server.server_port}"
        try:
            frames = list(read_frames(f"http://me:secret@{address}/a.mkv?key=secret"))
            with pytest.raises(InputError, match="404") as error:
                list(read_frames(f"http://me:secret@{address}/b.mkv"))
        finally:
            server.shutdown()
    assert [number_of(frame.image) for frame in frames] == list(range(50))
    assert frames[0].source == f"http://{address}/a.mkv"
    assert "secret" not in str(error.value)


def test_a_silent_server_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(InputError, match="no answer"):
        open_source(f"tcp://127.0.0.1:{server.getsockname()[1]}", timeout=0.2)


def test_the_sample_pans_and_loops_without_a_cut():
    with open_source(SAMPLE) as sample:
        first, middle, last = (sample.frame(index).image for index in (0, 120, 239))
    assert first.shape == (480, 640, 3)
    assert close_to(last, first) and not close_to(middle, first)


def test_reading_ahead_keeps_order_passes_errors_and_leaves_no_thread():
    def items():
        yield from range(20)
        raise InputError("late")

    before, got = threading.active_count(), []
    with pytest.raises(InputError, match="late"):
        got.extend(read_ahead(items()))
    abandoned = read_ahead(items())
    next(abandoned)
    abandoned.close()
    assert got == list(range(20))
    assert threading.active_count() == before
