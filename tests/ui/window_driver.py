"""Works the real window as a user does, by keys and mouse, and reads its pixels."""

import numpy as np
from PyQt6.QtCore import QPoint, Qt, QTimer
from PyQt6.QtGui import QImage, QKeySequence
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QLineEdit
from stand_ins import number_of, until

from sparselets.ui.window import Window
from sparselets.video.draw import class_colour

LEFT = Qt.MouseButton.LeftButton


def wait(condition, seconds=20.0):
    until(condition, seconds, lambda pause: QTest.qWait(round(1000 * pause)))


def pixels(widget):
    """BGR."""
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    data = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
    return data.reshape(image.height(), image.width(), 4)[..., :3]


def click(widget, point=None):
    QTest.mouseClick(widget, LEFT, pos=point or QPoint())


def choose(box, text):
    box.setCurrentText(text)
    box.activated.emit(box.currentIndex())


def answer(reply):
    """Call `reply` with the modal dialog that is about to open. One that then stays open is cancelled."""

    def respond():
        if not (dialog := QApplication.activeModalWidget()):
            return answer(reply)
        giving_up = QTimer(dialog, interval=3000, timeout=lambda: (QApplication.activeModalWidget() or dialog).close())
        giving_up.start()
        dialog.finished.connect(giving_up.stop)
        reply(dialog)

    QTimer.singleShot(20, respond)


def answer_with_file(path):
    def reply(dialog):
        field = dialog.findChild(QLineEdit, "fileNameEdit")
        field.setText(str(path))
        QTest.keyClick(field, Qt.Key.Key_Return)

    answer(reply)


class Driver:
    def __init__(self, player, sources):
        self.player, self.window = player, Window(player)
        self.canvas = self.window.canvas
        self.window.show()
        QTest.qWaitForWindowExposed(self.window)
        player.start()
        player.open(*sources)

    def press(self, *keys):
        self.window.activateWindow()
        assert QTest.qWaitForWindowActive(self.window)
        for key in keys:
            QTest.keySequence(self.window, QKeySequence(key))

    def ready(self):
        wait(lambda: self.canvas.result and self.canvas.result.timings and not self.player.engine.preparing, 300)
        return self

    def rest_at(self, number, rate=25):
        self.player.play(False)
        self.player.seek(number / rate)
        self.wait_for_frame(number)

    def wait_for_frame(self, number):
        wait(lambda: (captured := self.canvas.result.captured).frame.index == number and not captured.flowing)

    def picture(self):
        area = self.canvas.picture_rect().toRect()
        return pixels(self.canvas)[area.top() : area.bottom(), area.left() : area.right()]

    def number(self):
        """Of the frame on the screen."""
        return number_of(self.picture())

    def box(self, class_id):
        """Left, right and bottom of what is drawn in a class's colour, in pixels of a 320×240 frame."""
        picture = self.picture()
        rows, columns = np.nonzero((picture == class_colour(class_id)).all(axis=2))
        if not len(rows):
            return None
        lowest = columns[rows > rows.max() - 3]
        return [value * 320 / picture.shape[1] for value in (lowest.min(), lowest.max(), rows.max())]

    def point(self, x, y):
        """On the canvas, for shares of the picture."""
        area = self.canvas.picture_rect()
        return QPoint(round(area.left() + x * area.width()), round(area.top() + y * area.height()))

    def drag(self, start, end):
        QTest.mousePress(self.canvas, LEFT, pos=self.point(*start))
        QTest.mouseMove(self.canvas, self.point(*end))
        QTest.mouseRelease(self.canvas, LEFT, pos=self.point(*end))

    def menu(self, name):
        return {action.text(): action for action in self.window.bars.menus[name].actions()}
