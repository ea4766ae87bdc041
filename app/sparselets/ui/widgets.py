"""Small pieces that several panels use."""

from collections.abc import Callable, Iterable, Sequence
from html import escape

from PyQt6.QtCore import QObject, QRectF, QSize, QSizeF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QPainter, QPaintEvent
from PyQt6.QtWidgets import (
    QComboBox,
    QHeaderView,
    QLabel,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from sparselets.ui import theme
from sparselets.video import draw
from sparselets.video.source import Image


class Relay(QObject):
    """Carries a call from any thread to the GUI thread."""

    _posted = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.open = True
        self._waiting: set[Callable[[], object]] = set()
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def post(self, call: Callable[[], object]) -> None:
        """A call that is already waiting is not queued again."""
        if self.open and call not in self._waiting:
            self._waiting.add(call)
            self._posted.emit(call)

    def _call(self, call: Callable[[], object]) -> None:
        self._waiting.discard(call)
        if self.open:
            call()


class Picture(QWidget):
    """An image, as large as fits."""

    def __init__(self, smooth: bool = True) -> None:
        super().__init__()
        self.image = QImage()
        self._smooth = smooth
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(120, 90)

    def set(self, image: Image | None) -> None:
        self.image = QImage() if image is None else theme.to_qimage(image)
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.STAGE))
            if not self.image.isNull():
                target = fitted(self.image.size(), self)
                size = (target.size() * self.devicePixelRatioF()).toSize()
                mode = Qt.TransformationMode.SmoothTransformation
                painter.drawImage(target, self.image.scaled(size, transformMode=mode) if self._smooth else self.image)


class Table(QTableWidget):
    """Read-only rows: a name, then figures."""

    def __init__(self, headings: Sequence[str]) -> None:
        super().__init__(0, len(headings))
        self.setHorizontalHeaderLabels(headings)
        self.setShowGrid(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        across, down = self.horizontalHeader(), self.verticalHeader()
        assert across is not None and down is not None
        down.hide()
        down.setMinimumSectionSize(1)
        down.setDefaultSectionSize(self.fontMetrics().height() + 4)
        across.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, text in enumerate(headings):
            self.setColumnWidth(column, max(map(self.fontMetrics().horizontalAdvance, (text, "0000.0"))) + 20)
            if heading := self.horizontalHeaderItem(column):
                heading.setTextAlignment(_alignment(column))

    def fill(self, rows: Sequence[Sequence[str]], colours: Sequence[QColor] = ()) -> None:
        self.setRowCount(len(rows))
        for row, texts in enumerate(rows):
            for column, text in enumerate(texts):
                if (item := self.item(row, column)) is None:
                    item = QTableWidgetItem()
                    item.setTextAlignment(_alignment(column))
                    self.setItem(row, column, item)
                item.setText(text)
                if column == 0:
                    item.setData(Qt.ItemDataRole.DecorationRole, colours[row] if row < len(colours) else None)
        self.setIconSize(QSize(10, 10))


def _alignment(column: int) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


def fitted(size: QSize, widget: QWidget) -> QRectF:
    """The largest rectangle of these proportions, in the middle of the widget."""
    result = QRectF()
    result.setSize(QSizeF(size).scaled(QSizeF(widget.size()), Qt.AspectRatioMode.KeepAspectRatio))
    result.moveCenter(QRectF(widget.rect()).center())
    return result


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Always plain text, since file and class names may look like markup."""
    result = QLabel(text)
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setProperty("role", role)
    result.setWordWrap(wrap)
    return result


def tip(text: str) -> str:
    """A tool tip that shows `text` as it is."""
    return f"<p style='white-space: pre'>{escape(text)}</p>"


def menu_text(text: str) -> str:
    return text.replace("&", "&&").replace("\t", " ")


def choice(names: Iterable[str], on_choice: Callable[[], object]) -> QComboBox:
    """`on_choice` is called for the user's choices, and not for the program's."""
    box = QComboBox()
    box.addItems(names)
    box.activated.connect(lambda _: on_choice())
    return box


def button(text: str, on_click: Callable[[], object]) -> QPushButton:
    result = QPushButton(text)
    result.setAutoDefault(False)
    result.clicked.connect(lambda: on_click())
    return result


def clock_text(seconds: float, exact: bool = True) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours, minutes = divmod(minutes, 60)
    text = (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{hundredths / 100:05.2f}"
    return text if exact else text[:-3]


def class_colour(class_id: int) -> QColor:
    return QColor(*draw.class_colour(class_id)[::-1])
