"""A camera, a stream and clips whose frames show their own number, and a detector that reads it."""

import socket
import threading
import time
from contextlib import suppress
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np

from sparselets import Detections
from sparselets.errors import InputError

RATE = 25
NAMES = ("person", "dog", "<b>cat</b>")


def numbered(number, size=(320, 240)):
    """Dark, with eight stripes along the bottom that spell `number` in binary."""
    image = np.full((size[1], size[0], 3), 60, np.uint8)
    bits = (number >> np.arange(8) & 1) * 200 + 25
    image[size[1] * 7 // 8 :] = bits[np.arange(size[0]) * 8 // size[0], None]
    return image


def number_of(image):
    row = image[-3, :, 1]
    return sum(int(row[(2 * bit + 1) * len(row) // 16] > 128) << bit for bit in range(8))


def write_clip(path, times=tuple(number / RATE for number in range(100)), sound=False):
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", RATE, {"g": "10", "qp": "10", "preset": "ultrafast"})
        video.width, video.height = 320, 240
        video.codec_context.time_base = Fraction(1, 1000)
        audio = sound and container.add_stream("aac", 16000, layout="mono")
        for number, moment in enumerate(times):
            frame = av.VideoFrame.from_ndarray(numbered(number), format="bgr24")
            frame.pts, frame.time_base = round(1000 * moment), Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        if audio:
            wave = np.sin(np.arange(round(16000 * times[-1])) / 6).astype(np.float32) / 4
            frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            frame.sample_rate = 16000
            container.mux(audio.encode(frame) + audio.encode(None))
    return str(path)


class Reader:
    """Finds a person whose score is the frame's number, and from frame 50 to 74 a dog of confidence 0.6."""

    delay = 0.0
    device, notice = "cpu", None

    def __init__(self, settings):
        if settings.device == "cuda":
            raise InputError("There is no GPU")
        self.settings, self.method, self.closed = settings, settings.method, False
        self.model = SimpleNamespace(class_names=NAMES)

    def __call__(self, image, min_confidence=None):
        assert not self.closed
        time.sleep(self.delay)
        number = number_of(image)
        rows = np.float32([[20, 40, 100, 180, 0.9, 0]] + [[200, 100, 300, 180, 0.6, 1]] * (50 <= number < 75))
        ids = rows[:, 5].astype(np.int32)
        scores, names = np.float32([number, -1][: len(rows)]), np.array(NAMES)[ids]
        parts = rows[:, None, :4] + np.float32([20, 20, -20, -20])
        found = Detections(rows[:, :4], scores, rows[:, 4], ids, names, parts, timings={"HOG": 1000 * self.delay})
        threshold = self.settings.min_confidence if min_confidence is None else min_confidence
        return found[(found.confidence >= threshold) & np.isin(names, self.settings.classes or NAMES)]

    def stream(self, images, min_confidence=None):
        return (self(image, min_confidence) for image in images)

    def close(self):
        self.closed = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Webcam:
    """Stands in for the driver, below the project's own camera code."""

    def __init__(self):
        self.plugged = {0: "Front & side"}
        self.sending, self.opening = threading.Event(), threading.Event()
        self.sending.set()
        self.opening.set()
        self.asked, self.opened, self.holders, self.count = {}, [], 0, 0

    def enumerate(self, backend):
        return [SimpleNamespace(index=index, name=name) for index, name in self.plugged.items()]

    def capture(self, index, backend):
        def read():
            self.sending.wait(20)
            time.sleep(1 / 50)
            self.count += 1
            return (True, numbered(self.count % 256)) if index in self.plugged else (False, None)

        def release():
            self.holders -= 1

        self.opening.wait(20)
        self.opened.append(index)
        self.holders += 1
        return SimpleNamespace(isOpened=lambda: True, set=self.asked.__setitem__, read=read, release=release)


class Stream:
    """Endless MPEG-TS over HTTP on loopback. `hang_up` ends the present connection."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/live.ts"
        self.hang_up, self._closed, self.connections = threading.Event(), False, 0
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while not self._closed:
            with suppress(OSError, av.FFmpegError), self._listener.accept()[0] as connection:
                self.connections += 1
                self.hang_up.clear()
                connection.recv(4096)
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                self._send(connection)

    def _send(self, connection):
        def write(data):
            with suppress(OSError):
                return connection.sendall(data) or len(data)
            self.hang_up.set()
            return len(data)

        with av.open(SimpleNamespace(write=write), "w", "mpegts", container_options={"flush_packets": "1"}) as output:
            video = output.add_stream("libx264", RATE, {"g": "5", "tune": "zerolatency", "preset": "ultrafast"})
            video.width, video.height, number = 320, 240, 0
            while not self._closed and not self.hang_up.wait(0.01):
                output.mux(video.encode(av.VideoFrame.from_ndarray(numbered(number % 256), format="bgr24")))
                number += 1

    def close(self):
        self._closed = True
        self._thread.join()
        self._listener.close()


def until(condition, seconds=20.0, pause=time.sleep):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        pause(0.005)
