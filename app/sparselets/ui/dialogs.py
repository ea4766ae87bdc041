"""The small dialogs: choosing files, a stream or a model, and the list of keys."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtGui import QKeySequence
from PyQt6.QtWidgets import QDialog, QFileDialog, QGridLayout, QInputDialog

from sparselets.settings_file import save_settings
from sparselets.ui.widgets import label
from sparselets.video.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_url
from sparselets.video.play.player import Player
from sparselets.video.profiling import write_trace

if TYPE_CHECKING:
    from sparselets.ui.window import Window


class Dialogs:
    def __init__(self, window: "Window", player: Player) -> None:
        self._window, self._player = window, player

    def _last_folder(self) -> str:
        recent = self._player.preferences.recent
        return str(Path(recent[0]).parent) if recent else ""

    def open_files(self) -> None:
        suffixes = sorted(VIDEO_SUFFIXES | IMAGE_SUFFIXES)
        kinds = f"Videos and photos ({' '.join(f'*{each} *{each.upper()}' for each in suffixes)});;All files (*)"
        brief = QFileDialog.Option.HideNameFilterDetails
        if names := QFileDialog.getOpenFileNames(self._window, "Open", self._last_folder(), kinds, options=brief)[0]:
            self._player.open(*names)

    def open_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self._window, "Open folder", self._last_folder()):
            self._player.open(name)

    def open_stream(self) -> None:
        url, accepted = QInputDialog.getText(self._window, "Open stream", "Address (rtsp://…, http://…)" + " " * 60)
        if accepted and is_url(url.strip()):
            self._player.open(url.strip())
        elif accepted:
            self._player.complain("A stream's address starts with its protocol, such as rtsp:// or http://")

    def open_model(self) -> None:
        if name := QFileDialog.getOpenFileName(self._window, "Open model", "", "Models (*.npz);;All files (*)")[0]:
            self._player.configure(model=name, classes=None)

    def choose_folder(self) -> None:
        present = self._player.preferences.folder or ""
        if name := QFileDialog.getExistingDirectory(self._window, "Folder for snapshots and recordings", present):
            self._player.prefer(folder=name)

    def save_settings(self) -> None:
        if name := QFileDialog.getSaveFileName(self._window, "Save settings", "sparselets.yaml", "YAML (*.yaml)")[0]:
            self._window.save(partial(save_settings, settings=self._player.settings), Path(name))

    def save_trace(self) -> None:
        if not (spans := list(self._player.monitor.spans())):
            self._player.complain("There is nothing to trace yet. Play something first")
        elif name := QFileDialog.getSaveFileName(self._window, "Save trace", "trace.json", "Perfetto (*.json)")[0]:
            self._window.save(partial(write_trace, spans=spans), Path(name))

    def show_keys(self) -> None:
        dialog = QDialog(self._window)
        dialog.setWindowTitle("Keyboard shortcuts")
        dialog.finished.connect(dialog.deleteLater)
        grid = QGridLayout(dialog)
        grid.setContentsMargins(24, 18, 24, 18)
        grid.setHorizontalSpacing(24)
        keyed = [action for action in self._window.commands.values() if action.shortcuts()]
        for position, action in enumerate(keyed):
            column, row = divmod(position, (len(keyed) + 1) // 2)
            grid.addWidget(label(action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)), row, 2 * column)
            grid.addWidget(label(action.iconText(), "muted"), row, 2 * column + 1)
        dialog.show()
