"""A file's sound, which follows the picture."""

from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from PyQt6.QtCore import QObject, QUrl

from sparselets.ui.display import missing_library
from sparselets.video.files import is_url
from sparselets.video.play.player import Player

if TYPE_CHECKING:
    from PyQt6.QtMultimedia import QMediaPlayer

DRIFT = 0.15  # seconds between sound and picture at which the sound is moved
SETTLE = 1.0  # seconds that the sound gets to start, before it is moved for drifting


class Sound(QObject):
    """Plays while a file plays at normal speed. Qt's media module is loaded by the first file with sound."""

    def __init__(self, player: Player, complain: Callable[[str], None], parent: QObject) -> None:
        super().__init__(parent)
        self.media: QMediaPlayer | None = None
        self._player, self._complain = player, complain
        self._unavailable = False
        self._location: str | None = None
        self._clock: object = None
        self._moved = 0.0

    def follow(self) -> None:
        """Call it after each frame and each change of state."""
        player, source = self._player, self._player.source
        location = str(source.location) if source and source.has_sound and not player.preferences.mute else None
        if location != self._location:
            self._load(location)
        media = self.media
        if not media or not source or not location:
            return
        clock, now = source.clock, perf_counter()
        if not clock or not player.playing or player.speed != 1:
            if media.isPlaying():
                media.pause()
            return
        position = clock[0] + now - clock[1]
        if not media.isSeekable() or position * 1000 >= media.duration():
            return
        drifted = now - self._moved > SETTLE and abs(media.position() / 1000 - position) > DRIFT
        if not media.isPlaying() or drifted or clock is not self._clock:
            self._clock, self._moved = clock, now
            media.setPosition(max(round(position * 1000), 0))
            media.play()

    def close(self) -> None:
        self._load(None)

    def _load(self, location: str | None) -> None:
        self._location = location
        if location and not self.media and not self._unavailable:
            self._create()
        if self.media:
            self.media.setSource(QUrl(location) if is_url(location or "") else QUrl.fromLocalFile(location or ""))

    def _create(self) -> None:
        self._unavailable = True
        try:
            from PyQt6.QtMultimedia import QAudioOutput, QMediaDevices, QMediaPlayer
        except ImportError as error:
            self._complain(f"There is no sound. {missing_library(str(error))}")
            return
        if not QMediaDevices.audioOutputs():
            return
        self.media = QMediaPlayer(self)
        self.media.setAudioOutput(QAudioOutput(self))
        self.media.errorOccurred.connect(lambda _, text: self._complain(f"There is no sound: {text}"))
