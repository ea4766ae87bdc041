"""The profiler dock: rates, a rolling chart of the stages, and their spread."""

from collections.abc import Sequence

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QAction, QColor, QImage, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QGridLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from sparselets.ui import theme
from sparselets.ui.widgets import Table, label
from sparselets.video.play.monitor import Monitor, Sample

FIGURES = {
    "captured /s": "Frames a second that the source delivers",
    "detected /s": "Frames a second that the detector finishes",
    "latency ms": "The median time from capture to display",
    "dropped": "Frames that were captured and never shown",
}


class Chart(QWidget):
    """A column for each frame, with its stages stacked. It is one small image, which is cheap to stretch."""

    ROWS, COLUMNS = 200, 150

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self._empty = True
        self._top = 40.0  # milliseconds
        self._period: float | None = None
        self.setMinimumHeight(110)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Milliseconds by stage, for recent frames")
        self.setToolTip("Milliseconds by stage. The dashed line is the time between two frames of the source.")

    def plot(self, samples: Sequence[Sample], stages: Sequence[str], rate: float | None) -> None:
        times = np.zeros((self.COLUMNS, len(stages)))
        self._empty = not samples
        if samples:
            times[-len(samples) :] = [[each.timings.get(stage, 0.0) for stage in stages] for each in samples]
            self._period = 1000 / rate if rate else self._period
            wanted = 1.2 * float(np.percentile(times[-len(samples) :].sum(axis=1), 98))
            self._top = next(top for top in (s * 10.0**p for p in range(9) for s in (1, 2, 4, 6)) if top >= wanted)
        edges = (times.cumsum(axis=1) * self.ROWS / self._top).round().clip(0, self.ROWS).astype(int)
        heights = np.diff(edges, prepend=0, append=self.ROWS)
        colours = [theme.stage_colour(each).rgb() for each in range(len(stages))] + [QColor(theme.STAGE).rgb()]
        columns = np.repeat(np.tile(np.array(colours, np.uint32), self.COLUMNS), heights.ravel()).reshape(
            self.COLUMNS, self.ROWS
        )
        self.image = QImage(np.rot90(columns).tobytes(), self.COLUMNS, self.ROWS, QImage.Format.Format_RGB32).copy()
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        margin = self.fontMetrics().horizontalAdvance(f"{self._top:.0f} ms") + 6
        area = QRectF(self.rect()).adjusted(margin, 8, 0, -8)

        def level(milliseconds: float, pen: QPen) -> float:
            y = round(area.bottom() - area.height() * milliseconds / self._top)
            painter.setPen(pen)
            painter.drawLine(QPointF(area.left(), y), QPointF(area.right(), y))
            return y

        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.PANEL))
            painter.drawImage(area, self.image)
            for value, text in ((0, "0"), (self._top / 2, f"{self._top / 2:g}"), (self._top, f"{self._top:.0f} ms")):
                y = level(value, QPen(QColor(255, 255, 255, 36)))
                painter.setPen(QColor(theme.MUTED))
                right = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                painter.drawText(QRectF(0, y - 10, margin - 6, 20), right, text)
            if self._empty:
                painter.drawText(
                    area.adjusted(0, 0, 0, -area.height() / 2), Qt.AlignmentFlag.AlignCenter, "Play to measure"
                )
            elif self._period and self._period <= self._top:
                level(self._period, QPen(QColor(theme.TEXT), 1, Qt.PenStyle.DashLine))


class Profiler(QWidget):
    def __init__(self, monitor: Monitor, tools: Sequence[QAction]) -> None:
        super().__init__()
        self._monitor = monitor
        self.figures = {name: label("–", "figure") for name in FIGURES}
        self.chart, self.table = Chart(), Table(("milliseconds", "median", "p95", "p99"))
        tiles, buttons = QGridLayout(), QHBoxLayout()
        tiles.setVerticalSpacing(0)
        for column, (name, figure) in enumerate(self.figures.items()):
            figure.setToolTip(FIGURES[name])
            figure.setFixedSize(76, 30)  # or each new figure would lay out the whole window again
            tiles.addWidget(figure, 0, column, Qt.AlignmentFlag.AlignLeft)
            tiles.addWidget(label(name, "muted"), 1, column)
        for action in tools:
            button = QPushButton(action.iconText())
            button.setToolTip(action.toolTip())
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.clicked.connect(action.trigger)
            buttons.addWidget(button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 2, 12, 10)
        layout.addLayout(tiles)
        layout.addWidget(self.chart, 2)
        layout.addWidget(self.table, 3)
        layout.addLayout(buttons)

    def refresh(self) -> None:
        monitor = self._monitor
        summary = monitor.summary()
        latency = summary["latency"].median if summary else None
        values = monitor.capture_rate, monitor.detection_rate, latency
        texts = ["–" if value is None else f"{value:.1f}" for value in values] + [f"{monitor.frames_dropped:,}"]
        for figure, text in zip(self.figures.values(), texts, strict=True):
            figure.setText(text)
        stages = [name for name in summary if name not in ("total", "latency")]
        self.chart.plot(monitor.samples(Chart.COLUMNS), stages, monitor.capture_rate)
        names = [*stages, "total", "latency"] if summary else []
        rows = [[name, *(f"{value:.1f}" for value in summary[name])] for name in names]
        self.table.fill(rows, [theme.stage_colour(position) for position in range(len(stages))])
