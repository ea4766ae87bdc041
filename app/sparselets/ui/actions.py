"""Every command of the window, with its key, its icon and its place in the menus and bars."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtGui import QAction, QKeySequence

from sparselets.ui import theme
from sparselets.video.files import SAMPLE
from sparselets.video.play.player import SPEEDS

if TYPE_CHECKING:
    from sparselets.ui.window import Window

SKIP = 5.0  # seconds
PREFERENCES = ("parts", "mirror", "overlay", "loop", "mute", "scan", "controls", "profiler")  # one switch each
WHEN_ON = {"record": ("record-circle", theme.ALARM), "mute": ("volume-off", theme.ACCENT)}
SWITCHES = (*PREFERENCES, "region", "record", "full_screen")


def create_actions(window: "Window") -> dict[str, QAction]:
    player, dialogs = window.player, window.dialogs

    def change_speed(steps: int) -> None:
        player.set_speed(SPEEDS[min(max(SPEEDS.index(player.speed) + steps, 0), len(SPEEDS) - 1)])

    def change_confidence(change: float) -> None:
        confidence = round(min(max(player.settings.min_confidence + change, 0.05), 0.95), 2)
        player.configure(min_confidence=confidence)
        window.canvas.notify(f"Confidence {confidence:.0%}")

    def switch(name: str) -> Callable[[], None]:
        return lambda: player.prefer(**{name: not getattr(player.preferences, name)})

    table: dict[str, tuple[str, str, str, Callable[[], object]]] = {
        "open": ("Open…", "Ctrl+O", "folder-open-outline", dialogs.open_files),
        "open_folder": ("Open folder…", "Ctrl+Shift+O", "", dialogs.open_folder),
        "open_stream": ("Open stream…", "Ctrl+U", "", dialogs.open_stream),
        "sample": ("Built-in sample", "", "", partial(player.open, SAMPLE)),
        "snapshot": ("Snapshot", "S", "camera-outline", window.snapshot),
        "record": ("Record", "Ctrl+R", "record-circle-outline", window.toggle_recording),
        "folder": ("Folder for snapshots and recordings…", "", "", dialogs.choose_folder),
        "export": ("Export…", "Ctrl+E", "tray-arrow-down", window.open_export),
        "model": ("Open model…", "", "", dialogs.open_model),
        "built_in_model": ("Built-in model", "", "", partial(player.configure, model=None, classes=None)),
        "save_settings": ("Save settings as…", "", "", dialogs.save_settings),
        "quit": ("Quit", "Ctrl+Q", "", window.close),
        "play": ("Play, pause or freeze", "Space", "", lambda: player.play(not player.playing)),
        "step_back": ("Previous frame", ",", "step-backward", partial(player.step, -1)),
        "step": ("Next frame", ".", "step-forward", partial(player.step, 1)),
        "back": (f"Back {SKIP:g} seconds", "Left", "", partial(player.seek_by, -SKIP)),
        "forward": (f"Forward {SKIP:g} seconds", "Right", "", partial(player.seek_by, SKIP)),
        "restart": ("To the start", "Home", "", partial(player.seek, 0.0)),
        "previous_sighting": ("Previous sighting", "Shift+N", "arrow-collapse-left", partial(player.jump, -1)),
        "next_sighting": ("Next sighting", "N", "arrow-collapse-right", partial(player.jump, 1)),
        "scan": ("Scan files in the background", "", "", switch("scan")),
        "slower": ("Slower", "[", "", partial(change_speed, -1)),
        "faster": ("Faster", "]", "", partial(change_speed, 1)),
        "loop": ("Loop", "L", "repeat", switch("loop")),
        "mute": ("Mute", "M", "volume-high", switch("mute")),
        "previous_file": ("Previous file", "PgUp", "skip-previous", partial(player.skip, -1)),
        "next_file": ("Next file", "PgDown", "skip-next", partial(player.skip, 1)),
        "parts": ("Parts", "P", "view-grid-outline", switch("parts")),
        "mirror": ("Mirror", "H", "flip-horizontal", switch("mirror")),
        "region": ("Region", "R", "selection-drag", window.toggle_region),
        "overlay": ("Timings", "T", "speedometer", switch("overlay")),
        "stricter": ("Raise confidence", "+ =", "", partial(change_confidence, 0.05)),
        "laxer": ("Lower confidence", "-", "", partial(change_confidence, -0.05)),
        "controls": ("Detector", "D", "tune-variant", switch("controls")),
        "profiler": ("Profiler", "G", "chart-areaspline", switch("profiler")),
        "full_screen": ("Full screen", "F F11", "fullscreen", window.toggle_full_screen),
        "escape": ("Leave full screen", "Esc", "", window.escape),
        "compare": ("Compare…", "C", "", lambda: window.comparison.begin()),
        "inside": ("Look inside…", "I", "", lambda: window.inside.begin()),
        "trace": ("Save trace…", "Ctrl+T", "", dialogs.save_trace),
        "reset": ("Reset the figures", "", "", player.monitor.reset),
        "keys": ("Keyboard shortcuts", "F1", "", dialogs.show_keys),
    }
    actions = {}
    for name, (text, keys, icon, command) in table.items():
        action = actions[name] = QAction(text, window)
        action.setShortcuts([QKeySequence(key) for key in keys.split()])
        action.setToolTip(text.rstrip("…") + (f"  ({keys.split()[0]})" if keys else ""))
        action.setIconText(text.rstrip("…"))
        action.setCheckable(name in SWITCHES)
        action.setIconVisibleInMenu(False)
        if icon:
            action.setIcon(theme.icon(icon, *WHEN_ON.get(name, ())))
        action.triggered.connect(lambda _, command=command: command())
        action.triggered.connect(window.refresh)
        window.addAction(action)  # so that its key works in full screen, where the menus are hidden
    return actions
