"""The main window. It holds no state of the player's: it gives orders, and shows what the player reports."""

import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import TypeVar

from PyQt6.QtCore import QEvent, Qt, QTimer
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QResizeEvent
from PyQt6.QtWidgets import QDockWidget, QMainWindow, QVBoxLayout, QWidget

from sparselets.ui.actions import PREFERENCES, create_actions
from sparselets.ui.bars import Bars
from sparselets.ui.canvas import Canvas
from sparselets.ui.compare import Comparison
from sparselets.ui.controls import Controls
from sparselets.ui.dialogs import Dialogs
from sparselets.ui.export import ExportDialog
from sparselets.ui.inside import Inside
from sparselets.ui.profiler import Profiler
from sparselets.ui.sound import Sound
from sparselets.ui.study import Study
from sparselets.ui.timeline import Timeline
from sparselets.ui.widgets import Relay
from sparselets.video.files import SAMPLE, is_url
from sparselets.video.play.capture import Recorder, save_snapshot
from sparselets.video.play.player import CLOSING, Player
from sparselets.video.play.threads import explain

TICK = 250  # milliseconds between updates of the figures
POINTER_REST = 2.0  # seconds

AnyStudy = TypeVar("AnyStudy", bound=Study)


class Window(QMainWindow):
    def __init__(self, player: Player) -> None:
        super().__init__()
        self.player, self.relay, self.dialogs = player, Relay(), Dialogs(self, player)
        self.canvas, self.timeline = Canvas(player), Timeline(player)
        self.commands = create_actions(self)
        self.bars = Bars(self, player, self.commands)
        self.controls = Controls(player, self.canvas, self.dialogs.open_model)
        self.profiler = Profiler(player.monitor, [self.commands[name] for name in ("compare", "inside", "trace")])
        self.sound = Sound(player, player.complain, self)
        self.recorder: Recorder | None = None
        self.export: ExportDialog | None = None
        self._studies: list[Study] = []
        self._saver = ThreadPoolExecutor(1, "saver")
        self._ticks = 0
        self._settled = self._pointer_low = False
        self._pointer_moved = 0.0
        self._lay_out()

        self.canvas.double_clicked.connect(self.commands["full_screen"].trigger)
        self.canvas.pointer_moved.connect(self._follow_pointer)
        player.on_frame = partial(self.relay.post, self._show_frame)
        player.on_change = partial(self.relay.post, self.refresh)
        player.on_notice = lambda *notice: self.relay.post(partial(self.canvas.notify, *notice))
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(TICK)
        self.refresh()

    def _lay_out(self) -> None:
        centre = QWidget()
        column = QVBoxLayout(centre)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.canvas, 1)
        column.addWidget(self.timeline)
        column.addWidget(self.bars.transport)
        self.setCentralWidget(centre)
        self.setMenuBar(self.bars.menu_bar)
        self.addToolBar(self.bars.tools)
        self.docks = {"controls": QDockWidget("Detector"), "profiler": QDockWidget("Profiler")}
        for (name, dock), side in zip(self.docks.items(), ("Left", "Right"), strict=True):
            dock.setWidget(getattr(self, name))
            dock.setFeatures(dock.DockWidgetFeature.DockWidgetMovable | dock.DockWidgetFeature.DockWidgetFloatable)
            self.addDockWidget(Qt.DockWidgetArea[f"{side}DockWidgetArea"], dock)
        self.resizeDocks(list(self.docks.values()), [220, 350], Qt.Orientation.Horizontal)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setAcceptDrops(True)
        self.canvas.setFocus()
        self.resize(1280, 780)
        if screen := self.screen():
            self.resize(self.size().boundedTo(screen.availableSize() * 0.95))

    def refresh(self) -> None:
        """Show the player's state."""
        player, preferences, bare = self.player, self.player.preferences, self.isFullScreen()
        if player.result is None:
            self.canvas.result = None
        for name in PREFERENCES:
            self.commands[name].setChecked(getattr(preferences, name))
        self.commands["region"].setChecked(bool(player.region) or self.canvas.choosing_region)
        self.commands["record"].setChecked(bool(self.recorder and self.recorder.active))
        self.commands["full_screen"].setChecked(bare)
        for name, dock in self.docks.items():
            dock.setVisible(getattr(preferences, name) and (dock.isFloating() or not bare))
        self.bars.menu_bar.setVisible(not bare)
        self.bars.tools.setVisible(not bare)
        self.bars.transport.setVisible(not bare or self._pointer_low)
        self.timeline.setVisible(player.seekable and (not bare or self._pointer_low))
        self.setWindowTitle(self._title())
        for part in (self.bars, self.controls, self.timeline, self.canvas):
            part.refresh()
        self.sound.follow()
        for study in self._studies:
            study.follow()
        if player.engine.detector and not self._settled:
            self._settled = True
            gc.freeze()  # a full collection would walk all of Numba's objects, and stop the picture meanwhile

    def _follow_pointer(self, low: bool) -> None:
        """In full screen, a resting pointer is hidden, and one near the bottom brings up the transport bar."""
        self._pointer_moved = perf_counter()
        self.canvas.show_pointer(True)
        if self.isFullScreen() and low != self._pointer_low:
            self._pointer_low = low
            self.refresh()

    def _title(self) -> str:
        source, result = self.player.source, self.canvas.result
        if source is None:
            return "Sparselets"
        name = result.captured.frame.source if result else source.name
        name = "Built-in sample" if name == SAMPLE else name if source.live else Path(name).name
        return f"{name.replace('[*]', '[*][*]')} – Sparselets"

    def _show_frame(self) -> None:
        if (result := self.player.take_result()) is None:
            return
        before, began = self.canvas.result, perf_counter()
        self.canvas.present(result)
        self.player.presented(result, perf_counter() - began)
        if self.recorder:
            moment = result.captured.moment if result.captured.flowing else began
            self.recorder.add(result, self.player.preferences, moment)
        steady = before and before.captured.flowing and result.captured.flowing and result.captured.frame.duration
        if not steady or not self.player.playing:
            self.refresh()
        else:
            self.timeline.follow()
            self.sound.follow()

    def _tick(self) -> None:
        self._ticks += 1
        self.canvas.show_pointer(not self.isFullScreen() or perf_counter() - self._pointer_moved < POINTER_REST)
        self.canvas.refresh()
        self.timeline.refresh()
        self.bars.show_position()
        self.sound.follow()
        if self.profiler.isVisible() and self._ticks % 2:
            self.profiler.refresh()

    def save(self, write: Callable[[Path], None], path: Path) -> None:
        def job() -> Path:
            write(path)
            return path

        self._saver.submit(self._announce, job)

    def snapshot(self) -> None:
        if self.canvas.result:
            self._saver.submit(self._announce, partial(save_snapshot, self.canvas.result, self.player.preferences))

    def _announce(self, job: Callable[[], Path]) -> None:
        try:
            self.player.on_notice(f"Saved {job()}", False)
        except Exception as error:
            self.player.complain(f"Nothing was saved. {explain(error)}")

    def toggle_recording(self) -> None:
        def ended(text: str, is_problem: bool) -> None:
            self.player.on_notice(text, is_problem)
            self.player.on_change()

        if self.recorder and self.recorder.active:
            self.recorder.stop()
        elif self.recorder and self.recorder.thread.is_alive():
            self.canvas.notify("The last recording is still being saved")
        else:
            self.recorder = Recorder(self.player.preferences, ended)
            self.canvas.notify("Recording")
            if self.canvas.result and not self.player.playing:
                self.recorder.add(self.canvas.result, self.player.preferences, perf_counter())

    def toggle_region(self) -> None:
        if self.player.region:
            self.player.set_region(None)
        else:
            self.canvas.choose_region(not self.canvas.choosing_region)

    def toggle_full_screen(self) -> None:
        self._pointer_low = False
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)
        if self.isFullScreen():
            self.canvas.setFocus()
            self.canvas.notify("Esc leaves full screen")

    def escape(self) -> None:
        if self.canvas.choosing_region:
            self.canvas.choose_region(False)
        elif self.isFullScreen():
            self.toggle_full_screen()

    @cached_property
    def comparison(self) -> Comparison:
        return self._adopt(Comparison(self.player, self.relay, self))

    @cached_property
    def inside(self) -> Inside:
        return self._adopt(Inside(self.player, self.relay, self))

    def _adopt(self, study: AnyStudy) -> AnyStudy:
        study.addActions([self.commands[name] for name in ("step", "step_back", "next_sighting", "previous_sighting")])
        self._studies.append(study)
        return study

    def open_export(self) -> None:
        if self.export and not self.export.running and self.export.source is not self.player.source:
            self.export.deleteLater()
            self.export = None
        self.export = self.export or ExportDialog(self.player, self.relay, self)
        self.export.show()
        self.export.activateWindow()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.bars.fit(self.width())

    def changeEvent(self, event: QEvent | None) -> None:
        super().changeEvent(event)
        if event and event.type() == QEvent.Type.WindowStateChange:
            self.relay.post(self.refresh)

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and _dropped(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (locations := _dropped(event)):
            self.player.open(*locations)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        """Files that are being written are finished, however long that takes."""
        self.relay.open = False
        self._timer.stop()
        self.hide()
        self.sound.close()
        if self.export:
            self.export.cancel()
            self.export.hide()
            self.export.worker.close()
        if self.recorder:
            self.recorder.stop()
            self.recorder.thread.join()
        for study in self._studies:
            study.hide()
            study.worker.close(CLOSING)
        self._saver.shutdown()
        self.player.close()
        if event:
            event.accept()


def _dropped(event: QDropEvent) -> list[str]:
    urls = data.urls() if (data := event.mimeData()) else []
    return [url.toLocalFile() or url.toString() for url in urls if url.isLocalFile() or is_url(url.toString())]
