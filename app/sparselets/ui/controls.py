"""The detector's settings, to change while it runs."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import QEvent, QSize, Qt
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem, QSlider, QToolButton, QVBoxLayout, QWidget

from sparselets.settings import DEVICES, METHODS
from sparselets.ui import theme
from sparselets.ui.canvas import Canvas
from sparselets.ui.widgets import choice, class_colour, label, tip
from sparselets.video.play.player import Player

SIZE_STEPS = 40
SMALLEST_SHARE = 1 / 24  # of the frame's longer side: the frame is then searched at about 2,000 pixels


class Controls(QWidget):
    def __init__(self, player: Player, canvas: Canvas, choose_model: Callable[[], object]) -> None:
        super().__init__()
        self._player, self._canvas = player, canvas
        self._names: tuple[str, ...] = ()
        self.confidence, self._confidence_text = _slider(1, 99, "Confidence"), label()
        self.confidence.valueChanged.connect(lambda value: player.configure(min_confidence=value / 100))
        self.smallest, self._smallest_text = _slider(0, SIZE_STEPS, "Smallest object"), label()
        self.smallest.setToolTip("Smaller objects cost more time. At the far left, it follows the frame.")
        self.smallest.setTracking(False)
        self.smallest.sliderMoved.connect(self._preview_size)
        self.smallest.sliderReleased.connect(lambda: self._preview_size(None))
        self.smallest.valueChanged.connect(lambda step: player.configure(min_size=self._size_at(step)))
        self.method = choice(METHODS, lambda: player.configure(method=self.method.currentText()))
        self.device = choice(DEVICES, lambda: player.configure(device=self.device.currentText()))
        self._model = label()
        self._model.setMinimumWidth(40)
        self._status = label(role="muted")
        self.classes = QListWidget()
        self.classes.setObjectName("classes")
        self.classes.setAccessibleName("Classes")
        self.classes.setIconSize(QSize(10, 10))
        self.classes.setToolTip("Fewer classes take less time. Double-click one to see only that.")
        self.classes.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.classes.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.classes.itemChanged.connect(self._classes_changed)
        self.classes.itemDoubleClicked.connect(lambda item: player.configure(classes=(item.text(),)))
        self.every_class = _button("All", lambda: player.configure(classes=None))

        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 2, 12, 8)
        layout.addLayout(_row(label("Confidence", "muted"), self._confidence_text))
        layout.addWidget(self.confidence)
        layout.addLayout(_row(label("Smallest object", "muted"), self._smallest_text))
        layout.addWidget(self.smallest)
        layout.addSpacing(4)
        layout.addLayout(_row(label("Method", "muted"), self.method))
        layout.addLayout(_row(label("Device", "muted"), self.device))
        layout.addLayout(_row(label("Model", "muted"), self._model, _button("…", choose_model)))
        layout.addLayout(_row(label("Classes", "muted"), self.every_class))
        layout.addWidget(self.classes, 1)
        layout.addWidget(self._status)
        self.device.setMinimumWidth(self.method.sizeHint().width())
        for each in (self.confidence, self.smallest, self.method, self.device, self.classes):
            each.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a click, the keys still belong to the player

    def event(self, event: QEvent | None) -> bool:
        own_keys = Qt.Key.Key_Space, Qt.Key.Key_Left, Qt.Key.Key_Right
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and event.key() in own_keys:
            event.accept()
            return True
        return super().event(event)

    def refresh(self) -> None:
        settings, engine = self._player.settings, self._player.engine
        for each in (self.confidence, self.smallest, self.classes):
            each.blockSignals(True)
        self.confidence.setValue(round(settings.min_confidence * 100))
        by_score = settings.min_score is not None
        self._confidence_text.setText(f"score {settings.min_score:g}" if by_score else f"{settings.min_confidence:.0%}")
        if not self.smallest.isSliderDown():
            size = settings.min_size
            steps = range(1, SIZE_STEPS + 1)
            self.smallest.setValue(min(steps, key=lambda step: abs((self._size_at(step) or 0) - size)) if size else 0)
            self._show_size(size)
        self.method.setCurrentText(settings.method)
        self.device.setCurrentText(settings.device)
        self._model.setText(Path(settings.model).stem[:18] if settings.model else "built in")
        self._model.setToolTip(tip(str(settings.model or "The model that ships with Sparselets")))
        if self._names != engine.class_names:
            self._names = engine.class_names
            self.classes.clear()
            for class_id, name in enumerate(self._names):
                QListWidgetItem(theme.swatch(class_colour(class_id)), name, self.classes)
        for item in self._items():
            chosen = settings.classes is None or item.text() in settings.classes
            item.setCheckState(Qt.CheckState.Checked if chosen else Qt.CheckState.Unchecked)
        self.every_class.setEnabled(settings.classes is not None)
        running = f"{engine.detector.method} on {engine.detector.device.upper()}" if engine.detector else ""
        self._status.setText("Preparing…" if engine.preparing else running)
        notice = engine.detector and engine.detector.notice
        self._status.setToolTip(tip(f"The GPU is not used: {notice}") if notice else "")
        for each in (self.confidence, self.smallest, self.classes):
            each.blockSignals(False)

    def _items(self) -> list[QListWidgetItem]:
        return [item for row in range(self.classes.count()) if (item := self.classes.item(row))]

    def _classes_changed(self) -> None:
        chosen = tuple(item.text() for item in self._items() if item.checkState() == Qt.CheckState.Checked)
        self._player.configure(classes=chosen if 0 < len(chosen) < len(self._names) else None)

    def _size_at(self, step: int) -> int | None:
        """Equal ratios, from a small share of the frame to most of its shorter side."""
        result = self._player.result
        size = result.captured.frame.size if result else (640, 480)
        low = max(max(size) * SMALLEST_SHARE, 20)
        high = max(min(size) * 0.8, 3 * low)
        return round(low * (high / low) ** ((step - 1) / (SIZE_STEPS - 1))) if step else None

    def _preview_size(self, step: int | None) -> None:
        self._canvas.size_preview = self._size_at(step or 0)
        self._canvas.update()
        if step is not None:
            self._show_size(self._canvas.size_preview)

    def _show_size(self, size: float | None) -> None:
        self._smallest_text.setText(f"{size:.0f} px" if size else "auto")


def _slider(low: int, high: int, name: str) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(low, high)
    slider.setAccessibleName(name)
    slider.setMinimumHeight(20)
    return slider


def _button(text: str, on_click: Callable[[], object]) -> QToolButton:
    button = QToolButton()
    button.setText(text)
    button.clicked.connect(lambda: on_click())
    return button


def _row(name: QWidget, *values: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    row.addWidget(name, 1)
    for value in values:
        row.addWidget(value)
    return row
