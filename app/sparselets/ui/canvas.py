"""The picture with its boxes, and what is laid over it."""

from time import perf_counter

from PyQt6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen, QPixmap
from PyQt6.QtWidgets import QWidget

from sparselets.ui import theme
from sparselets.ui.overlay import overlay_picture
from sparselets.ui.widgets import fitted
from sparselets.video.play.capture import annotated
from sparselets.video.play.player import Player, Result

CENTRED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
SMALLEST_DRAG = 12  # pixels; less is a click


class Canvas(QWidget):
    double_clicked = pyqtSignal()
    pointer_moved = pyqtSignal(bool)  # whether it is near the bottom

    def __init__(self, player: Player) -> None:
        super().__init__()
        self.result: Result | None = None  # on show
        self.choosing_region = False
        self.size_preview: float | None = None  # while its slider is held
        self.notice = ""
        self._player = player
        self._picture = QImage()
        self._drawn_from: tuple[object, ...] = ()
        self._overlay: QPixmap | None = None
        self._drag: tuple[QPointF, QPointF] | None = None
        self._notice_colour = theme.TEXT
        self._notice_timer = QTimer(self)
        self._notice_timer.setSingleShot(True)
        self._notice_timer.timeout.connect(lambda: self.notify(""))
        self._spinner = QTimer(self)
        self._spinner.setSingleShot(True)
        self._spinner.setInterval(80)
        self._spinner.timeout.connect(self.update)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setAccessibleName("Picture")
        self.setMinimumSize(320, 200)

    def present(self, result: Result | None) -> None:
        self.result = result
        self.repaint()

    def refresh(self) -> None:
        """Bring the figures up to date. Flowing frames repaint by themselves."""
        player = self._player
        self._overlay = None
        if player.preferences.overlay and self.result and self.result.timings:
            self._overlay = overlay_picture(player, self.result, self.font(), self.devicePixelRatioF())
        if not player.playing or (player.monitor.detection_rate or 0) < 8 or self.message():
            self.update()

    def notify(self, text: str, is_problem: bool = False) -> None:
        self.notice, self._notice_colour = text, theme.WARNING if is_problem else theme.TEXT
        if text:
            self._notice_timer.start(9000 if is_problem else 1500 + 40 * len(text))
        self.update()

    def choose_region(self, choosing: bool) -> None:
        self.choosing_region, self._drag = choosing, None
        self.show_pointer(True)
        self.notify("Drag over the part of the picture to search" if choosing else "")

    def show_pointer(self, shown: bool) -> None:
        resting = Qt.CursorShape.ArrowCursor if shown else Qt.CursorShape.BlankCursor
        self.setCursor(Qt.CursorShape.CrossCursor if self.choosing_region else resting)

    def message(self) -> tuple[str, str, bool] | None:
        """A title, a detail, and whether something is under way: why there is no picture or no boxes."""
        player, source = self._player, self._player.source
        if source and source.failed:
            return "Cannot play this", source.problem or "", False
        if source and source.live and (source.problem or source.stalled):
            return "Reconnecting", source.problem or f"{source.name} has stopped sending pictures", True
        if player.engine.preparing and player.engine.detector is None:
            return "Preparing the detector", "The first start compiles it, which can take a minute.", True
        if player.problem:
            return "Cannot detect", player.problem, False
        if source is None:
            return "Nothing is open", "Drop a video, a photo or a folder here.", False
        return None if self.result else ("Opening", source.name, True)

    def picture_rect(self) -> QRectF:
        return fitted(QSize(*self.result.captured.frame.size), self) if self.result else QRectF(self.rect())

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.STAGE))
            if self.result:
                area = self.picture_rect()
                self._paint_picture(painter, self.result, area)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self._paint_region(painter, area)
                if size := self.size_preview or self._player.settings.min_size:
                    self._paint_size(painter, area, size, area.width() / self.result.captured.frame.size[0])
                if self._overlay:
                    width = round(self._overlay.deviceIndependentSize().width())
                    # Beside the picture where there is room, and otherwise wholly on it.
                    right = self.width() if area.left() > width + 20 else round(area.right())
                    painter.drawPixmap(right - width - 10, round(area.top()) + 10, self._overlay)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if message := self.message():
                self._paint_message(painter, *message)
            if self.notice:
                self._paint_notice(painter)

    def _paint_picture(self, painter: QPainter, result: Result, area: QRectF) -> None:
        """Drawn at the screen's own pixels, so that lines and labels are sharp at any size and density."""
        ratio, preferences = self.devicePixelRatioF(), self._player.preferences
        size = max(round(area.width() * ratio), 1), max(round(area.height() * ratio), 1)
        if self._drawn_from != (wanted := (result, size, preferences)):
            image = annotated(result, preferences, size, ratio)
            self._picture, self._drawn_from = theme.to_qimage(image), wanted
            self._picture.setDevicePixelRatio(ratio)
        painter.drawImage(QPointF(round(area.left() * ratio), round(area.top() * ratio)) / ratio, self._picture)

    def _paint_region(self, painter: QPainter, area: QRectF) -> None:
        if self._drag:
            inside = QRectF(*self._drag).normalized() & area
        elif region := self._player.region:
            left, top, right, bottom = region
            left, right = (1 - right, 1 - left) if self._player.preferences.mirror else (left, right)
            width, height = area.width(), area.height()
            inside = QRectF(left * width, top * height, (right - left) * width, (bottom - top) * height)
            inside.translate(area.topLeft())
        else:
            return
        outside = QPainterPath()
        outside.addRect(area)
        outside.addRect(inside)
        painter.fillPath(outside, QColor(0, 0, 0, 130))
        self._paint_dashes(painter, inside)

    def _paint_size(self, painter: QPainter, area: QRectF, size: float, scale: float) -> None:
        square = QRectF(0, 0, size * scale, size * scale)
        square.moveBottomLeft(area.bottomLeft() + QPointF(10, -10))
        self._paint_dashes(painter, square)
        text = f"smallest: {size:.0f} px"
        plate = QRectF(QPointF(), QSizeF(self.fontMetrics().size(0, text)) + QSizeF(12, 4))
        plate.moveBottomLeft(square.topLeft() - QPointF(0, 3))
        self._paint_plate(painter, plate, 4)
        painter.drawText(plate, CENTRED, text)

    def _paint_dashes(self, painter: QPainter, rect: QRectF) -> None:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for pen in (QPen(QColor(0, 0, 0, 160), 3), QPen(QColor("white"), 1.5, Qt.PenStyle.DashLine)):
            painter.setPen(pen)
            painter.drawRect(rect)

    def _paint_plate(self, painter: QPainter, rect: QRectF, radius: float) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(23, 26, 33, 232))
        painter.drawRoundedRect(rect, radius, radius)
        painter.setPen(QColor(theme.TEXT))

    def _paint_message(self, painter: QPainter, title: str, detail: str, waiting: bool) -> None:
        width = min(440, self.width() - 30)
        text = painter.boundingRect(QRectF(0, 0, width - 40, 0), CENTRED, detail)
        plate = QRectF(0, 0, width, text.height() + (118 if waiting else 74))
        plate.moveCenter(QRectF(self.rect()).center())
        self._paint_plate(painter, plate, 12)
        text.moveCenter(QPointF(plate.center().x(), plate.bottom() - 20 - text.height() / 2))
        painter.save()
        font = painter.font()
        font.setBold(True)
        font.setPointSizeF(font.pointSizeF() * 1.3)
        painter.setFont(font)
        painter.drawText(QRectF(plate.left(), text.top() - 36, width, 30), CENTRED, title)
        painter.restore()
        painter.setPen(QColor(theme.MUTED))
        painter.drawText(text, CENTRED, detail)
        if waiting:
            painter.setPen(QPen(QColor(theme.ACCENT), 3, cap=Qt.PenCapStyle.RoundCap))
            ring = QRectF(plate.center().x() - 15, plate.top() + 20, 30, 30)
            painter.drawArc(ring, -round(perf_counter() % 1.5 * 240 * 16), 270 * 16)
            self._spinner.start()

    def _paint_notice(self, painter: QPainter) -> None:
        text = painter.boundingRect(QRectF(0, 0, self.width() - 70, 0), CENTRED, self.notice)
        text.moveCenter(QPointF(self.width() / 2, self.height() - 30 - text.height() / 2))
        self._paint_plate(painter, text.adjusted(-14, -8, 14, 8), 8)
        painter.setPen(QColor(self._notice_colour))
        painter.drawText(text, CENTRED, self.notice)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and self.choosing_region and self.result:
            self._drag = event.position(), event.position()

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self._drag:
            self._drag = self._drag[0], event.position()
            self.update()
        elif event:
            self.pointer_moved.emit(event.position().y() > 0.85 * self.height())

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if not event or not self._drag:
            return
        area = self.picture_rect()
        inside = (QRectF(self._drag[0], event.position()).normalized() & area).translated(-area.topLeft())
        self._drag = None
        if min(inside.width(), inside.height()) >= SMALLEST_DRAG:
            left, right = inside.left() / area.width(), inside.right() / area.width()
            left, right = (1 - right, 1 - left) if self._player.preferences.mirror else (left, right)
            top, bottom = inside.top() / area.height(), inside.bottom() / area.height()
            self.choose_region(False)
            self._player.set_region((max(left, 0), top, min(right, 1), min(bottom, 1)))

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        self.double_clicked.emit()
