"""The seek bar, with a coloured lane for each class that the scan has seen."""

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPixmap
from PyQt6.QtWidgets import QToolTip, QWidget

from sparselets.ui import theme
from sparselets.ui.widgets import class_colour, clock_text, tip
from sparselets.video.play.player import Player
from sparselets.video.play.scan import Span

MARGIN = 14
LANES = 5  # the classes seen longest get their own; the rest share the last
LANE, TRACK = 4, 29  # a lane's height, and the track's centre


class Timeline(QWidget):
    def __init__(self, player: Player) -> None:
        super().__init__()
        self.spans: dict[int, list[Span]] = {}
        self._player = player
        self._dragged: float | None = None
        self._handle = 0
        self._lanes = QPixmap()
        self._drawn_from: tuple[object, ...] = ()
        self.setFixedHeight(38)
        self.setMouseTracking(True)
        self.setAccessibleName("Position")
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    @property
    def _duration(self) -> float:
        return (self._player.source and self._player.source.duration) or 1.0

    def x_of(self, time: float) -> float:
        return MARGIN + (self.width() - 2 * MARGIN) * min(time / self._duration, 1)

    def _time_at(self, event: QMouseEvent) -> float:
        return min(max((event.position().x() - MARGIN) / (self.width() - 2 * MARGIN), 0), 1) * self._duration

    def refresh(self) -> None:
        scan, confidence = self._player.scan, self._player.settings.min_confidence
        if self._drawn_from != (wanted := (scan, scan and scan.reached, confidence, self.width())):
            self._drawn_from, self.spans = wanted, scan.spans(confidence) if scan else {}
            self._draw_lanes()
        self._handle = round(self.x_of(self._player.position))
        self.update()

    def follow(self) -> None:
        """Move the handle, repainting only what it has passed."""
        before, self._handle = self._handle, round(self.x_of(self._player.position))
        if before != self._handle:
            self.update(min(before, self._handle) - 8, TRACK - 8, abs(before - self._handle) + 16, 16)

    def _draw_lanes(self) -> None:
        self._lanes = QPixmap(self.size() * self.devicePixelRatioF())
        self._lanes.setDevicePixelRatio(self.devicePixelRatioF())
        self._lanes.fill(Qt.GlobalColor.transparent)
        ranked = sorted(self.spans, key=lambda each: -sum(end - start for start, end in self.spans[each]))
        with QPainter(self._lanes) as painter:
            for rank, class_id in enumerate(ranked):
                top, colour = TRACK - 5 - LANE * (min(rank, LANES - 1) + 1), class_colour(class_id)
                for start, end in self.spans[class_id]:
                    left = self.x_of(start)
                    painter.fillRect(QRectF(left, top, max(self.x_of(end) - left, 2), LANE - 1), colour)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        player = self._player
        position = player.position if self._dragged is None else self._dragged
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._lanes)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            scanned = player.scan.reached if player.scan else 0.0
            for time, colour in ((self._duration, theme.LINE), (scanned, "#566076"), (position, theme.ACCENT)):
                painter.setBrush(QColor(colour))
                painter.drawRoundedRect(QRectF(MARGIN, TRACK - 2, self.x_of(time) - MARGIN, 4), 2, 2)
            painter.setBrush(QColor(theme.TEXT))
            painter.drawEllipse(QPointF(self.x_of(position), TRACK), 6, 6)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._drag_to(self._time_at(event))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        time = self._time_at(event)
        if self._dragged is not None:
            self._drag_to(time)
        names = self._player.engine.class_names
        seen = [
            names[class_id]
            for class_id, spans in self.spans.items()
            if class_id < len(names) and any(start <= time < end for start, end in spans)
        ]
        text = f"{clock_text(time)}  {', '.join(seen)}".strip()
        QToolTip.showText(event.globalPosition().toPoint(), tip(text), self)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self._dragged = None

    def _drag_to(self, time: float) -> None:
        self._dragged = time
        self._player.seek(time)
        self.update()
