"""The menus, the tool bar above the picture and the transport bar below it."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMainWindow, QMenu, QMenuBar, QSizePolicy, QToolBar, QToolButton, QWidget

from sparselets.ui import theme
from sparselets.ui.widgets import clock_text, label, menu_text
from sparselets.video.play.player import SPEEDS, Player
from sparselets.video.play.preferences import LABEL_SIZES

# "|" is a separator and ">" a stretch. A name with a capital is a menu or a widget, and the rest are actions.
MENUS = {
    "&File": "open open_folder open_stream Camera Recent sample | snapshot record folder export | model "
    "built_in_model save_settings | quit",
    "&Play": "play step_back step back forward restart | previous_sighting next_sighting scan | slower faster loop "
    "mute | previous_file next_file",
    "&View": "parts mirror region overlay Labels | stricter laxer | controls profiler full_screen",
    "P&rofile": "compare inside trace reset",
    "&Help": "keys",
}
TOOLS = "open Camera | parts mirror region overlay | snapshot record export > controls profiler"
TRANSPORT = (
    "play step_back step previous_sighting next_sighting Clock previous_file next_file Speed loop mute full_screen"
)
FOR_FILES = "step_back step back forward restart previous_sighting next_sighting slower faster loop mute"

Entry = tuple[str, bool | None, Callable[[], object] | None]  # text, whether checked, command


class Bars:
    def __init__(self, window: QMainWindow, player: Player, actions: Mapping[str, QAction]) -> None:
        self._player, self._actions = player, actions
        self._icons = {True: theme.icon("pause"), False: theme.icon("play")}
        self._listed: object = None
        self.menus = {name: QMenu(name, window) for name in ("Camera", "Recent", "Labels", "Speed")}
        self.menus["Camera"].setIcon(theme.icon("webcam"))
        self.menus["Camera"].aboutToShow.connect(player.find_cameras)
        self.menu_bar = QMenuBar()
        for title, names in MENUS.items():
            menu = QMenu(title, self.menu_bar)
            self.menu_bar.addMenu(menu)
            for name in names.split():
                if name == "|":
                    menu.addSeparator()
                else:
                    menu.addAction(self.menus[name].menuAction() if name in self.menus else actions[name])
        self.clock = label()
        self.clock.setIndent(10)
        self._buttons: dict[str, QToolButton] = {}
        self.tools = self._bar(TOOLS, 18, Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.tools.ensurePolished()
        self._tools_width = self.tools.sizeHint().width()
        self.transport = self._bar(TRANSPORT, 22, Qt.ToolButtonStyle.ToolButtonIconOnly)

    def _bar(self, names: str, icon_size: int, style: Qt.ToolButtonStyle) -> QToolBar:
        bar = QToolBar()
        bar.setMovable(False)
        bar.setIconSize(QSize(icon_size, icon_size))
        bar.setToolButtonStyle(style)
        for name in names.split():
            if name == "|":
                bar.addSeparator()
            elif name in (">", "Clock"):
                stretch = self.clock if name == "Clock" else QWidget()
                stretch.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
                bar.addWidget(stretch)
            elif name in self.menus:
                button = self._buttons[name] = QToolButton()
                button.setText(name)
                button.setToolTip(name)
                button.setIcon(self.menus[name].icon())
                button.setMenu(self.menus[name])
                button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
                button.setToolButtonStyle(style)
                bar.addWidget(button)
            else:
                bar.addAction(self._actions[name])
        return bar

    def fit(self, width: int) -> None:
        """The tool bar gives up its words rather than its buttons."""
        style = Qt.ToolButtonStyle
        chosen = style.ToolButtonTextBesideIcon if width >= self._tools_width else style.ToolButtonIconOnly
        self.tools.setToolButtonStyle(chosen)
        self._buttons["Camera"].setToolButtonStyle(chosen)

    def refresh(self) -> None:
        player, actions, source = self._player, self._actions, self._player.source
        for name in FOR_FILES.split():
            actions[name].setEnabled(player.seekable)
        for name in ("previous_file", "next_file"):
            actions[name].setVisible(len(player.playlist) > 1)
        for name in ("snapshot", "region", "compare", "inside"):
            actions[name].setEnabled(player.result is not None)
        actions["play"].setEnabled(player.seekable or bool(source and source.live))
        actions["export"].setEnabled(bool(source and not source.live and player.result))
        if actions["play"].data() != player.playing:
            actions["play"].setData(player.playing)
            actions["play"].setIcon(self._icons[player.playing])
        self._buttons["Speed"].setText(f"{player.speed:g}×")
        self._buttons["Speed"].setEnabled(player.seekable)
        self.show_position()
        if self._listed != (state := (player.cameras, player.preferences, player.speed, source)):
            self._listed = state
            self._fill_menus()

    def show_position(self) -> None:
        player, source, result = self._player, self._player.source, self._player.result
        if not source or not result:
            self.clock.clear()
        elif source.live:
            state = "Reconnecting" if source.problem or source.stalled else "Live" if player.playing else "Frozen"
            self.clock.setText("{}    {}×{}".format(state, *result.captured.frame.size))
        elif not (frame := result.captured.frame).duration:
            place = f"{frame.index + 1} / {source.frame_count}    " if player.seekable else ""
            self.clock.setText("{}{}×{}".format(place, *frame.size))
        else:
            exact = "" if player.playing else f"    frame {frame.index}"
            now, end = (clock_text(time, not player.playing) for time in (frame.time, source.duration))
            self.clock.setText(f"{now} / {end}{exact}")

    def _fill_menus(self) -> None:
        player, preferences = self._player, self._player.preferences
        location = player.source.name if player.source else None
        entries: dict[str, list[Entry]] = {
            "Camera": [(each.name, each.name == location, partial(player.open, each)) for each in player.cameras]
            or [("No camera was found", None, None)],
            "Recent": [(Path(each).name, None, partial(player.open, each)) for each in preferences.recent]
            or [("Nothing yet", None, None)],
            "Labels": [
                (each.title(), each == preferences.labels, partial(player.prefer, labels=each)) for each in LABEL_SIZES
            ],
            "Speed": [(f"{each:g}×", each == player.speed, partial(player.set_speed, each)) for each in SPEEDS],
        }
        for name, menu in self.menus.items():
            menu.clear()
            for text, checked, command in entries[name]:
                action = QAction(menu_text(text), menu)
                action.setCheckable(checked is not None)
                action.setChecked(bool(checked))
                action.setEnabled(command is not None)
                action.triggered.connect(lambda _, command=command: command())
                menu.addAction(action)
        self.menus["Camera"].addSeparator()
        self.menus["Camera"].addAction(self._actions["open_stream"])
