"""Colours, icons and the style sheet."""

from importlib.resources import files

import cv2
import numpy as np
import qtawesome
from numpy.typing import NDArray
from PyQt6.QtGui import QColor, QIcon, QImage, QPalette, QPixmap
from PyQt6.QtWidgets import QApplication

STAGE = "#0b0d11"  # behind the picture
PANEL = "#171a21"
FIELD = "#232833"
LINE = "#343b4a"
TEXT = "#e6e9ef"
MUTED = "#98a1b3"
ACCENT = "#4cc2ff"
WARNING = "#ffc857"
ALARM = "#ff6b6b"

# By position in the pipeline. Neighbours differ in hue and in lightness.
_STAGE_COLOURS = "#5b8def #4cd4c0 #ffc857 #f0787a #b58cf2 #8bd450 #f59e52 #6fd0f6 #ee8fd0 #c3cad9".split()  # noqa: SIM905

_STYLE = f"""
QMainWindow::separator {{ background: {STAGE}; width: 3px; height: 3px; }}
QMenuBar::item:selected {{ background: {LINE}; border-radius: 4px; }}
QToolBar {{ border: 0; padding: 3px 6px; spacing: 2px; background: {PANEL}; }}
QToolBar::separator {{ background: {LINE}; width: 1px; margin: 7px 6px; }}
QToolButton {{ border: 0; border-radius: 6px; padding: 5px; }}
QToolButton:hover {{ background: {FIELD}; }}
QToolButton:checked, QToolButton:pressed {{ background: {LINE}; }}
QToolButton::menu-indicator {{ image: none; }}
QPushButton {{ background: {FIELD}; border: 1px solid {LINE}; border-radius: 6px; padding: 5px 12px; }}
QPushButton:hover, QPushButton:focus, QPushButton:default {{ border-color: {ACCENT}; }}
QPushButton:checked {{ background: {LINE}; border-color: {ACCENT}; }}
QDockWidget::title {{ background: {PANEL}; padding: 8px 10px; }}
QTabWidget::pane {{ border: 0; border-top: 1px solid {LINE}; }}
QTabBar::tab {{ background: transparent; color: {MUTED}; padding: 7px 14px; }}
QTabBar::tab:selected {{ color: {TEXT}; border-bottom: 2px solid {ACCENT}; }}
QHeaderView::section {{ background: {PANEL}; color: {MUTED}; border: 0; padding: 2px 4px; }}
QTableView, QListView#classes, QScrollArea {{ background: {PANEL}; border: 0; }}
QSlider::groove:horizontal {{ background: {LINE}; height: 4px; border-radius: 2px; }}
QSlider::sub-page:horizontal {{ background: {ACCENT}; border-radius: 2px; }}
QSlider::handle:horizontal {{ background: {TEXT}; width: 14px; margin: -5px 0; border-radius: 7px; }}
QScrollBar {{ background: {PANEL}; width: 8px; height: 8px; }}
QScrollBar::handle {{ background: {LINE}; border-radius: 4px; }}
QScrollBar::add-line, QScrollBar::sub-line, QScrollBar::add-page, QScrollBar::sub-page {{
    background: none; width: 0; height: 0;
}}
QProgressBar {{ background: {FIELD}; border: 0; border-radius: 4px; text-align: center; }}
QProgressBar::chunk {{ background: #2b7fae; border-radius: 4px; }}
QLabel[role="muted"] {{ color: {MUTED}; }}
QLabel[role="heading"] {{ color: {MUTED}; font-weight: bold; padding-top: 6px; }}
QLabel[role="figure"] {{ font-size: 15pt; font-weight: bold; }}
QLabel[role="problem"] {{ color: {WARNING}; }}
"""


def apply_theme(application: QApplication) -> None:
    """A dark look that is the same on every system, so that the picture is the brightest thing shown."""
    role = QPalette.ColorRole
    palette = QPalette(QColor(FIELD), QColor(PANEL))
    for each in (role.WindowText, role.Text, role.ButtonText, role.ToolTipText):
        palette.setColor(each, QColor(TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor("#5d6678"))
    for each, colour in (
        (role.Base, FIELD),
        (role.AlternateBase, PANEL),
        (role.ToolTipBase, FIELD),
        (role.PlaceholderText, MUTED),
        (role.Highlight, "#2b7fae"),
        (role.HighlightedText, "white"),
        (role.Accent, ACCENT),
    ):
        palette.setColor(each, QColor(colour))
    application.setStyle("Fusion")
    application.setPalette(palette)
    application.setStyleSheet(_STYLE)
    application.setWindowIcon(QIcon(str(files("sparselets.assets") / "icon.svg")))


def icon(name: str, name_on: str = "", colour_on: str = ACCENT) -> QIcon:
    """One of the Material Design icons, with its shape and colour on a checked button."""
    return qtawesome.icon(
        f"mdi6.{name}", on=f"mdi6.{name_on or name}", color=TEXT, color_on=colour_on, color_disabled="#4a5264"
    )


def swatch(colour: QColor) -> QIcon:
    """A small square that keys a row to a colour."""
    pixmap = QPixmap(10, 10)
    pixmap.fill(colour)
    return QIcon(pixmap)


def stage_colour(position: int) -> QColor:
    return QColor(_STAGE_COLOURS[position % len(_STAGE_COLOURS)])


def to_qimage(image: NDArray[np.uint8]) -> QImage:
    """A copy of a BGR image, in the format that Qt paints without converting."""
    height, width = image.shape[:2]
    result = QImage(width, height, QImage.Format.Format_RGB32)
    pixels = result.bits()
    assert pixels is not None
    pixels.setsize(result.sizeInBytes())
    target = np.frombuffer(pixels, np.uint8).reshape(height, width, 4)  # type: ignore[call-overload]
    cv2.cvtColor(image, cv2.COLOR_BGR2BGRA, dst=target)
    return result
