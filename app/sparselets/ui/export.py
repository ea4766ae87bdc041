"""The export dialog: an annotated video and results, of a whole file or a range."""

import math
import threading
from functools import partial
from pathlib import Path

from platformdirs import user_videos_path
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDoubleSpinBox,
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLineEdit,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from sparselets.errors import InputError
from sparselets.output import unused_name
from sparselets.ui.widgets import Relay, button, choice, label
from sparselets.video.export import Export, Report
from sparselets.video.files import SAMPLE, is_image, is_url, media_files
from sparselets.video.play.engine import focused
from sparselets.video.play.player import Player
from sparselets.video.play.threads import Worker
from sparselets.video.tracking import Tracker

RESULTS = {"JSON Lines": ".jsonl", "CSV": ".csv", "COCO JSON": ".json", "MOT": ".txt"}


class ExportDialog(QDialog):
    """For the source that was open when it was made. The player stays usable, to find the range."""

    def __init__(self, player: Player, relay: Relay, parent: QWidget) -> None:
        super().__init__(parent)
        assert player.source is not None
        self._player, self._relay, self.source = player, relay, player.source
        self._location = str(self.source.location)
        self._cancel = threading.Event()
        self.worker = Worker("export", lambda text: relay.post(partial(self._finish, text, "problem")))
        self.running = False
        self.setWindowTitle("Export")

        path = self._suggested_path()
        self.want_video, self.video = QCheckBox("Photo" if is_image(path) else "Video"), QLineEdit(str(path))
        self.want_results, self.results = QCheckBox("Results"), QLineEdit(str(unused_name(path.with_suffix(".jsonl"))))
        self.want_video.setChecked(True)
        self.format = choice(RESULTS, self._format_chosen)
        self.first, self.last = (self._time_box(time) for time in (0.0, self.source.duration))
        self.now = {box: button("Now", partial(self._take_position, box)) for box in (self.first, self.last)}
        self.progress, self.status = QProgressBar(), label(role="muted", wrap=True)
        self.start, self.stop = QPushButton("Export"), button("Close", self.reject)
        self.start.setDefault(True)
        self.start.clicked.connect(self._start)
        self.status.setText("Every frame is searched with the present settings, and the sound is kept.")
        self.status.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._lay_out()

    def _lay_out(self) -> None:
        self._form, times = QWidget(), QWidget()
        grid, span, buttons, layout = QGridLayout(self._form), QHBoxLayout(times), QHBoxLayout(), QVBoxLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for row, (want, field) in enumerate(((self.want_video, self.video), (self.want_results, self.results))):
            field.setEnabled(want.isChecked())
            want.toggled.connect(field.setEnabled)
            grid.addWidget(want, row, 0)
            grid.addWidget(field, row, 1, 1, 2 - row)
            grid.addWidget(button("Browse…", partial(self._browse, want, field)), row, 3)
        grid.addWidget(self.format, 1, 2)
        for box, before in ((self.first, "From"), (self.last, "   to")):
            self.now[box].setToolTip("The player's present position")
            for widget in (label(before, "muted"), box, self.now[box]):
                span.addWidget(widget)
        span.addStretch()
        span.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(times, 2, 1, 1, 3)
        times.setVisible(self._player.seekable and not Path(self._location).is_dir())
        buttons.addWidget(self.progress, 1)
        buttons.addWidget(self.stop)
        buttons.addWidget(self.start)
        layout.setContentsMargins(16, 16, 16, 16)
        layout.setSpacing(12)
        layout.addWidget(self._form)
        layout.addWidget(self.status, 1)
        layout.addLayout(buttons)
        self.resize(680, 230)

    def _suggested_path(self) -> Path:
        source = Path(self._location)
        if self._location == SAMPLE or is_url(self._location):
            source = (user_videos_path() if user_videos_path().is_dir() else Path.home()) / "sparselets"
        return unused_name(source.parent / f"{source.stem}-detected{'.png' if is_image(source) else '.mp4'}")

    def _time_box(self, time: float) -> QDoubleSpinBox:
        box = QDoubleSpinBox()
        box.setDecimals(3)
        box.setRange(0, self.source.duration)
        box.setSuffix(" s")
        box.setValue(time)
        return box

    def _take_position(self, box: QDoubleSpinBox) -> None:
        """The frame on show is inside the range, at either end."""
        box.setValue(math.floor(self._player.position * 1000) / 1000 + (0.002 if box is self.last else 0))

    def _format_chosen(self) -> None:
        self.want_results.setChecked(True)
        if (path := Path(self.results.text())).name:
            self.results.setText(str(path.with_suffix(RESULTS[self.format.currentText()])))

    def _browse(self, want: QCheckBox, field: QLineEdit) -> None:
        asked_later = QFileDialog.Option.DontConfirmOverwrite
        if name := QFileDialog.getSaveFileName(self, "Export", field.text(), options=asked_later)[0]:
            field.setText(name)
            want.setChecked(True)

    def _start(self) -> None:
        pairs = (self.want_video, self.video), (self.want_results, self.results)
        video, results = (Path(field.text()).expanduser() if want.isChecked() else None for want, field in pairs)
        if not video and not results:
            self._finish("Choose a video, results, or both.", "problem")
            return
        source = Path(self._location)
        sources = [str(each) for each in media_files(source) if is_image(each)] if source.is_dir() else [self._location]
        end = math.inf if self.last.value() == self.last.maximum() else self.last.value()
        parts = self._player.preferences.parts
        try:
            export = Export(sources, video, results, start=self.first.value(), end=end, parts=parts, overwrite=True)
        except InputError as error:
            self._finish(str(error), "problem")
            return
        if all(self._may_replace(path) for path in (video, results) if path and path.exists()):
            self._player.play(False)
            self._cancel.clear()
            self._set_running(True, "Exporting…", "muted")
            self.progress.setRange(0, 0)
            self.worker.submit(partial(self._export, export))

    def _may_replace(self, path: Path) -> bool:
        answer = QMessageBox.StandardButton
        box = QMessageBox(QMessageBox.Icon.Question, "Export", f"{path} exists. Replace it?", parent=self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setStandardButtons(answer.Yes | answer.No)
        box.setDefaultButton(answer.No)
        return box.exec() == answer.Yes

    def _export(self, export: Export) -> None:
        """On the worker's thread."""
        player = self._player
        with player.undisturbed(), player.engine.make(player.settings) as detector:
            detect = partial(
                Tracker().follow, focused(detector, player.region if player.source is self.source else None)
            )
            report = export.run(detect, lambda *counts: self._relay.post(partial(self._advance, *counts)), self._cancel)
        self._relay.post(partial(self._finish, _describe(report), "problem" if report.errors else "muted"))

    def _advance(self, done: int, total: int | None) -> None:
        self.progress.setRange(0, max(total, done) if total else 0)
        self.progress.setValue(done)

    def _finish(self, text: str, role: str) -> None:
        self._set_running(False, text, role)
        if self.progress.maximum() == 0:
            self.progress.setRange(0, 1)
            self.progress.reset()

    def _set_running(self, running: bool, text: str, role: str) -> None:
        self.running = running
        self._form.setEnabled(not running)
        self.start.setEnabled(not running)
        self.stop.setText("Cancel" if running else "Close")
        self.status.setText(text)
        self.status.setProperty("role", role)
        self.status.setStyleSheet("")  # applies the new role

    def cancel(self) -> None:
        self._cancel.set()

    def reject(self) -> None:
        if self.running:
            self.cancel()
        else:
            super().reject()


def _describe(report: Report) -> str:
    if not report.written:
        return "Cancelled. Nothing was written."
    files = " and ".join(str(path) for path in report.written)
    frames = f"{report.frames:,} frame{'s' * (report.frames != 1)}"
    done = f"Cancelled. The first {frames} are kept in {files}." if report.cancelled else f"Saved {frames} to {files}."
    return "\n".join([done, *map(str, report.errors[:3])])
