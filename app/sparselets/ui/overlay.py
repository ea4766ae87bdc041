"""The figures over the picture: frame rate, latency, and the time of each stage."""

from statistics import median

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPixmap

from sparselets.ui import theme
from sparselets.video.play.player import Player, Result

FRAMES = 30  # whose medians are shown
MARGIN = 10
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def overlay_figures(player: Player, result: Result) -> tuple[str, str, dict[str, float]]:
    """A headline, a note beside it, and milliseconds by stage."""
    samples, rate = player.monitor.samples(FRAMES), player.monitor.detection_rate
    if not player.playing or not samples or rate is None:
        return f"{sum(result.timings.values()):.0f} ms", "this frame", result.timings
    stages = {name: median(each.timings.get(name, 0.0) for each in samples) for name in samples[-1].timings}
    return f"{rate:.1f} FPS", f"{median(each.latency for each in samples):.0f} ms lag", stages


def overlay_picture(player: Player, result: Result, font: QFont, density: float) -> QPixmap:
    """Drawn a few times a second, so that each frame only copies it."""
    headline, note, stages = overlay_figures(player, result)
    small, large = QFont(font), QFont(font)
    small.setPointSizeF(font.pointSizeF() * 0.92)
    large.setPointSizeF(font.pointSizeF() * 1.35)
    large.setBold(True)
    metrics = QFontMetrics(small)
    line, head = metrics.height(), QFontMetrics(large).height() + 4
    name_width = max(metrics.horizontalAdvance(name) for name in (*stages, "x" * 10)) + 8
    figure_width, bar_width = metrics.horizontalAdvance("000.0"), 3 * line
    width, height = name_width + bar_width + figure_width + 2 * MARGIN, head + line * len(stages) + 14

    picture = QPixmap(round(width * density), round(height * density))
    picture.setDevicePixelRatio(density)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(11, 13, 17, 205))
        painter.drawRoundedRect(QRectF(0, 0, width, height), 8, 8)
        row = QRectF(MARGIN, 6, width - 2 * MARGIN, head)
        painter.setPen(QColor(theme.TEXT))
        painter.setFont(large)
        painter.drawText(row, LEFT, headline)
        painter.setFont(small)
        painter.drawText(row, RIGHT, note)
        longest = max(*stages.values(), 1e-3)
        for position, (name, milliseconds) in enumerate(stages.items()):
            row = QRectF(MARGIN, 6 + head + position * line, width - 2 * MARGIN, line)
            painter.drawText(row, LEFT, name)
            painter.drawText(row, RIGHT, f"{milliseconds:.1f}")
            bar = QRectF(MARGIN + name_width, row.center().y() - 3, max(bar_width * milliseconds / longest, 1), 6)
            painter.fillRect(bar, theme.stage_colour(position))
    return picture
