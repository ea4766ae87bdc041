"""Starting and ending the Qt application."""

import ctypes
import os
import platform
import signal
import sys
from types import TracebackType

from PyQt6.QtCore import QLoggingCategory, QtMsgType, qInstallMessageHandler
from PyQt6.QtWidgets import QApplication

from sparselets.ui.theme import apply_theme
from sparselets.ui.window import Window
from sparselets.video.play.player import Player
from sparselets.video.play.preferences import Kept
from sparselets.video.play.threads import explain

M_ARENA_MAX = -8


def create_application() -> QApplication:
    def exit_instead_of_aborting(kind: QtMsgType, _: object, text: str | None) -> None:
        print(text, file=sys.stderr, flush=True)
        if kind == QtMsgType.QtFatalMsg:
            os._exit(1)

    previous = qInstallMessageHandler(exit_instead_of_aborting)
    application = QApplication(["sparselets"])
    qInstallMessageHandler(previous)
    QLoggingCategory.setFilterRules("qt.multimedia*=false")
    apply_theme(application)
    # The detector takes the GIL back after each kernel, and by default would wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    if platform.libc_ver()[0] == "glibc":  # it gives each thread a heap, and each would keep its freed frames
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    return application


def run(source: str | None, kept: Kept) -> int:
    application = create_application()
    player = Player(kept.settings, kept.preferences)
    window = Window(player)

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        """Without this, PyQt aborts on an error in a slot, and a recording would be lost."""
        player.complain(explain(error) if isinstance(error, Exception) else kind.__name__)

    sys.excepthook = report
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: window.relay.post(window.close))
    window.show()
    player.open(*([source] if source else []))
    window.relay.post(player.start)
    status = application.exec()
    kept.save(player.settings, player.preferences)
    return status
