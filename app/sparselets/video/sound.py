"""Carrying a file's sound into an exported video."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.container import InputContainer, OutputContainer

COPIED = ("aac", "mp3")  # what both MP4 and browsers take as it is
SAMPLE_RATE = 48_000
LEAD_IN = 0.05  # seconds before the start that a decoder needs in order to be right at the start


class SoundTrack:
    """The sound of `source` from `origin`, in seconds on that file's clock, fed as the video advances."""

    def __init__(self, source: InputContainer, output: OutputContainer, origin: float) -> None:
        self._source, self._output, self._origin = source, output, origin
        self._input = source.streams.audio[0]
        if self._input.codec_context.codec.canonical_name in COPIED and self._input.sample_rate:
            self._stream, self._copy = output.add_stream_from_template(self._input), True
        else:
            layout = "mono" if self._input.channels == 1 else "stereo"
            self._stream, self._copy = output.add_stream("aac", SAMPLE_RATE, layout=layout), False
            self._resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE)
        self._packets = self._read()
        self._waiting = next(self._packets, None)

    def feed(self, until: float) -> None:
        """Write the sound that starts before `until` seconds of the output."""
        while self._waiting and self._waiting[0] < until:
            packet, self._waiting = self._waiting[1], next(self._packets, None)
            if self._copy:
                packet.stream = self._stream
                self._output.mux(packet)
                continue
            with suppress(av.InvalidDataError):  # a damaged packet is a gap in the sound
                for frame in self._input.decode(packet):
                    for converted in self._resampler.resample(frame):
                        self._output.mux(self._stream.encode(converted))

    def finish(self, until: float) -> None:
        self.feed(until)
        if not self._copy:
            self._output.mux(self._stream.encode(None))

    def _read(self) -> Iterator[tuple[float, av.Packet]]:
        """Packets with their times in the output, which rise even where the file's start again."""
        tick = self._input.time_base or Fraction(1, SAMPLE_RATE)
        shift, last = -round(self._origin / tick), -math.inf
        with suppress(av.FFmpegError):  # damage is reported once, by the video's reader
            if self._origin - (self._source.start_time or 0) / av.time_base > 5:
                self._source.seek(int((self._origin - 2) * av.time_base))
            for packet in self._source.demux(self._input):
                if packet.pts is None or not packet.size:
                    continue
                if packet.pts + shift <= last:
                    shift = int(last) + (packet.duration or 1) - packet.pts
                last = packet.pts = packet.dts = packet.pts + shift
                if (time := float(last * tick)) + (packet.duration or 0) * tick > -LEAD_IN:
                    yield time, packet
