"""What the two windows that study one frame have in common."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QHideEvent
from PyQt6.QtWidgets import QDialog, QWidget

from sparselets.ui.widgets import Relay, label
from sparselets.video.play.player import Player, Result
from sparselets.video.play.threads import Worker

Outcome = TypeVar("Outcome")


class Study(QDialog):
    """Follows the player's frame whenever that is at rest, and does its work on another thread."""

    def __init__(self, title: str, player: Player, relay: Relay, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle(title)
        self.player, self._relay = player, relay
        self.status = label(role="muted", wrap=True)
        self.worker = Worker("study", lambda text: relay.post(partial(self.fail, text)))
        self.studied: Result | None = None
        self._request: object = None

    def begin(self) -> None:
        self.player.play(False)
        self.show()
        self.raise_()
        self.activateWindow()
        self.follow()

    def follow(self) -> None:
        player = self.player
        ready = player.result and player.result.timings and not player.playing and not player.engine.preparing
        if self.isVisible() and ready and player.result is not self.studied:
            self.studied = player.result
            self.study()

    def study(self) -> None:
        raise NotImplementedError

    def fail(self, text: str) -> None:
        self.status.setText(text)

    def compute(self, work: Callable[[], Outcome], show: Callable[[Outcome], None]) -> None:
        """Only the newest request's outcome is shown."""
        request = self._request = object()

        def job() -> None:
            with self.player.undisturbed():
                outcome = work()
            self._relay.post(lambda: show(outcome) if request is self._request else None)

        self.worker.submit(job)

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.studied = None
