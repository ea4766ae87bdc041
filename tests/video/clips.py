"""Small media files whose every frame says which one it is."""

from fractions import Fraction

import av
import numpy as np

from sparselets import Detections


def numbered(number, size=(96, 64)):
    """Eight stripes that spell `number` in binary."""
    bits = (number >> np.arange(8) & 1) * 200 + 25
    return np.tile(bits[np.arange(size[0]) * 8 // size[0]].astype(np.uint8)[None, :, None], (size[1], 1, 3))


def number_of(image):
    row = image[image.shape[0] // 2, :, 1]
    return sum(int(row[(2 * bit + 1) * len(row) // 16] > 128) << bit for bit in range(8))


def write_clip(path, images=None, *, times=None, codec="libx264", sound=None, prepare=None, options=None):
    """25 frames a second unless `times` are given. `sound` names a codec for a beep from 1.0 to 1.2 s."""
    images = images or [numbered(number) for number in range(len(times) if times else 50)]
    times = times or [number / 25 for number in range(len(images))]
    with av.open(str(path), "w", container_options=options or {}) as container:
        video = container.add_stream(codec, 25, {"g": "10", "sc_threshold": "0", "qp": "10"})
        video.height, video.width = images[0].shape[:2]
        video.codec_context.time_base = tick = Fraction(1, 25 if path.suffix == ".avi" else 1000)
        if prepare:
            prepare(video)
        audio = sound and container.add_stream(sound, 16000, layout="mono")
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts, frame.time_base = round(time / tick), tick
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        if audio:
            clock = np.arange(round(16000 * (times[-1] - times[0] + 0.04))) / 16000
            wave = np.sin(2 * np.pi * 440 * clock) * 20000 * ((clock >= 1) & (clock < 1.2))
            for at in range(0, len(wave), 320):
                frame = av.AudioFrame.from_ndarray(wave[None, at : at + 320].astype(np.int16), "s16", "mono")
                frame.sample_rate, frame.time_base = 16000, Fraction(1, 16000)
                frame.pts = round(16000 * times[0]) + at
                container.mux(audio.encode(frame))
            container.mux(audio.encode(None))
    return path


def boxes(*rows, names=("person", "dog")):
    """Detections from rows of x1, y1, x2, y2, confidence, class_id."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    class_id = table[:, 5].astype(np.int32)
    parts = np.tile(table[:, None, :4] / 2 + 10, (1, 8, 1))
    return Detections(table[:, :4], table[:, 4] - 1, table[:, 4], class_id, np.array(names)[class_id], parts)
