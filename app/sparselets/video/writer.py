"""H.264 that browsers play, with true colours and each frame at its own time."""

import math
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self, cast

import av
import cv2
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from sparselets.errors import InputError
from sparselets.output import staged
from sparselets.video.decode import VideoReader, open_container
from sparselets.video.sound import SoundTrack
from sparselets.video.source import Image

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
TICKS = 360_000  # a second; a frame at every usual rate, 24000/1001 included, lasts a whole number of them
# x264's default preset costs more than detection. Without B-frames, uneven frame durations stay exact.
ENCODER = {"preset": "veryfast", "crf": "20", "bf": "0"}


def check_container(path: Path) -> None:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"Cannot write {path}: a video's name must end in {', '.join(CONTAINERS)}")


class VideoWriter:
    """The file appears, playable, on `close`. After an error, or with no frames, there is none.

    The first frame sets the size and time zero. Frames of other sizes are fitted into it. The sound
    is that of `reader`, which the frames come from.
    """

    def __init__(self, path: Path, rate: float = 30, reader: VideoReader | None = None) -> None:
        check_container(path)
        self.path, self._rate, self._reader = path, rate, reader
        self._cleanup = ExitStack()
        self._container: OutputContainer | None = None
        self._sound: SoundTrack | None = None
        self._scaler = VideoReformatter()
        self._tick, self._end = -1, 0.0

    def write(self, image: Image, time: float, duration: float | None = None) -> None:
        container = self._container or self._begin(image, time)
        stream = self._stream
        picture = av.VideoFrame.from_numpy_buffer(_fit(image, stream.width, stream.height), format="bgr24")
        frame = self._scaler.reformat(
            picture,
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        duration = duration or 1 / self._rate
        self._tick = frame.pts = max(round((time - self._origin) * TICKS), self._tick + 1)
        frame.time_base, frame.duration = Fraction(1, TICKS), max(1, round(duration * TICKS))
        self._end = time - self._origin + duration
        container.mux(stream.encode(frame))
        if self._sound:
            self._sound.feed(self._end)

    def close(self, whole: bool = False) -> None:
        """`whole` says that the reader ran to its end: the last frame and the sound then last as long as there."""
        with self._cleanup:
            if container := self._container:
                self._container = None
                packets = self._stream.encode(None)
                if whole and packets and self._reader and self._reader.duration:
                    rest = round((self._reader.duration - self._origin) * TICKS) - self._tick
                    packets[-1].duration = rest if rest > 0 else packets[-1].duration
                container.mux(packets)
                if self._sound:
                    self._sound.finish(math.inf if whole else self._end)
                container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: object) -> None:
        if error is None:
            self.close()
        else:
            self._container = None
            self._cleanup.__exit__(kind, error, error.__traceback__)

    def _begin(self, image: Image, time: float) -> OutputContainer:
        temporary = self._cleanup.enter_context(staged(self.path))
        kind = CONTAINERS[self.path.suffix.lower()]
        options = {} if kind == "matroska" else {"movflags": "+faststart"}
        self._container = container = av.open(str(temporary), "w", kind, container_options=options)
        self._cleanup.callback(_abandon, container)
        rate = Fraction(self._rate).limit_denominator(1001)
        self._stream = stream = container.add_stream("libx264", rate or 1, dict(ENCODER))
        stream.height, stream.width = (side + side % 2 for side in image.shape[:2])  # 4:2:0 needs even sides
        stream.pix_fmt, stream.thread_type = "yuv420p", "FRAME"
        codec = stream.codec_context
        codec.time_base = stream.time_base = Fraction(1, TICKS)
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._origin = time
        if (reader := self._reader) and reader.has_sound and not reader.live:
            source = self._cleanup.enter_context(open_container(reader.location))
            self._sound = SoundTrack(source, container, reader.start + time)
        return container


def _abandon(container: OutputContainer) -> None:
    with suppress(av.FFmpegError):  # it fails as the write before it did, and that error is on its way
        container.close()


def _fit(image: Image, width: int, height: int) -> Image:
    rows, columns = image.shape[:2]
    if (columns, rows) == (width, height) and image.flags.c_contiguous:
        return image
    if 0 <= width - columns <= 1 and 0 <= height - rows <= 1:
        return cast(Image, cv2.copyMakeBorder(image, 0, height - rows, 0, width - columns, cv2.BORDER_REPLICATE))
    scale = min(width / columns, height / rows)
    columns, rows = max(1, round(columns * scale)), max(1, round(rows * scale))
    fitted = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    top, left = (height - rows) // 2, (width - columns) // 2
    bars = top, height - rows - top, left, width - columns - left
    return cast(Image, cv2.copyMakeBorder(fitted, *bars, cv2.BORDER_CONSTANT))
