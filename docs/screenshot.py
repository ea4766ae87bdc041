"""Retakes window.png:  xvfb-run -a -s "-screen 0 1400x900x24" python docs/screenshot.py"""

from pathlib import Path

from PIL import Image, ImageQt
from PyQt6.QtCore import QTimer

from sparselets.settings import Settings
from sparselets.ui.application import create_application
from sparselets.ui.window import Window
from sparselets.video.files import SAMPLE
from sparselets.video.play.player import Player
from sparselets.video.play.preferences import Preferences

MOMENT = 6.6  # seconds into the sample: both photos are in view, and the chart is full


def take() -> None:
    if player.position >= MOMENT:
        picture = ImageQt.fromqpixmap(window.grab()).convert("RGB")
        small = picture.quantize(palette=picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1))  # dithered
        small.save(Path(__file__).with_name("window.png"), optimize=True)
        window.close()


application = create_application()
player = Player(Settings(), Preferences(profiler=True))
window = Window(player)
window.show()
player.start()
player.open(SAMPLE)
timer = QTimer(interval=20, timeout=take)
timer.start()
application.exec()
