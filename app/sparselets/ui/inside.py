"""Look inside: what the detector sees in one frame, and how well sparselets stand in for a part."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QHBoxLayout, QSlider, QSpinBox, QVBoxLayout, QWidget

from sparselets.model.types import CELL, Model
from sparselets.settings import Settings
from sparselets.ui.pictures import heat_picture, hog_picture, over_photo, parts_picture
from sparselets.ui.study import Study
from sparselets.ui.widgets import Picture, Relay, choice, label
from sparselets.video.play.engine import crop
from sparselets.video.play.player import Player
from sparselets.video.source import Image

if TYPE_CHECKING:
    from sparselets.inspection import Inspection

VIEWS = ("HOG features", "Root filter", "True response", "Score map", "Part filters", "Sparselet reconstruction")
LOW_SCORE = -1.3  # and below is black


@dataclass(frozen=True)
class Choice:
    class_name: str
    component: int
    part: int
    level: int | None  # among the root levels; None is where the class scores best


@dataclass(frozen=True)
class Outcome:
    views: dict[str, tuple[Image | None, str]]  # a picture and a note
    level: int
    levels: int


class Inside(Study):
    def __init__(self, player: Player, relay: Relay, parent: QWidget) -> None:
        super().__init__("Look inside", player, relay, parent)
        self.class_name = choice((), self._class_changed)
        self.component, self.part = QSpinBox(), QSpinBox()
        self.level = QSlider(Qt.Orientation.Horizontal)
        self._controls = {"Class": self.class_name, "Component": self.component, "Part": self.part, "Level": self.level}
        self._subject: tuple[Model, Image, Settings] | None = None
        self._inspected: tuple[object, Inspection] | None = None  # the worker's own
        self.pictures = {name: Picture(smooth="response" not in name and "recon" not in name) for name in VIEWS}
        self.notes = {name: label(role="muted") for name in VIEWS}

        row, grid, layout = QHBoxLayout(), QGridLayout(), QVBoxLayout(self)
        for name, control in self._controls.items():
            control.setAccessibleName(name)
            row.addWidget(label(name, "muted"))
            row.addWidget(control)
            row.addSpacing(14)
        self.class_name.setSizeAdjustPolicy(self.class_name.SizeAdjustPolicy.AdjustToContents)
        for number in (self.component, self.part, self.level):
            number.valueChanged.connect(lambda _: self._redraw(self.level.value()))
        for position, name in enumerate(VIEWS):
            down, across = divmod(position, 3)
            self.notes[name].setMinimumWidth(1)
            for offset, widget in enumerate((label(name, "heading"), self.pictures[name], self.notes[name])):
                grid.addWidget(widget, 3 * down + offset, across)
            grid.setColumnStretch(across, (3, 2, 3)[across])
        layout.addLayout(row)
        layout.addLayout(grid, 1)
        layout.addWidget(self.status)
        self.resize(1120, 780)

    def study(self) -> None:
        player, detector = self.player, self.player.engine.detector
        if not self.studied or not detector:
            return
        self._subject = detector.model, crop(self.studied.captured.frame.image, player.region)[0], detector.settings
        names, found = detector.model.class_names, self.studied.found
        if names == tuple(map(self.class_name.itemText, range(self.class_name.count()))):
            self._redraw(self.level.value())
            return
        self.class_name.clear()
        self.class_name.addItems(names)
        self.class_name.setCurrentText(str(found.class_name[0]) if len(found) else detector.class_names[0])
        self._class_changed()

    def _class_changed(self) -> None:
        if self._subject:
            components = self._subject[0].select([self.class_name.currentText()]).components
            for box, count in ((self.component, len(components)), (self.part, len(components[0].parts))):
                box.blockSignals(True)
                box.setRange(1, max(count, 1))
                box.blockSignals(False)
            self._redraw(None)

    def _redraw(self, level: int | None) -> None:
        if subject := self._subject:
            chosen = Choice(self.class_name.currentText(), self.component.value() - 1, self.part.value() - 1, level)
            self.status.setText("Working…")
            self.compute(lambda: _views(self._inspection(subject), *subject[:2], chosen), self._show)

    def _inspection(self, subject: tuple[Model, Image, Settings]) -> "Inspection":
        from sparselets.inspection import Inspection

        if not self._inspected or self._inspected[0] is not subject:
            self._inspected = subject, Inspection(*subject)
        return self._inspected[1]

    def _show(self, outcome: Outcome) -> None:
        self.level.blockSignals(True)
        self.level.setRange(0, outcome.levels - 1)
        self.level.setValue(outcome.level)
        self.level.blockSignals(False)
        for name in VIEWS:
            picture, note = outcome.views.get(name, (None, "This model has none"))
            self.pictures[name].set(picture)
            self.notes[name].setText(note)
        self.status.setText("This follows the player. Step with , and .")


def _views(inspection: "Inspection", model: Model, image: Image, chosen: Choice) -> Outcome:
    name, levels = chosen.class_name, inspection.root_levels
    if chosen.level is None:
        level = max(levels, key=lambda each: inspection.score_map(name, each).max())
    else:
        level = levels[min(chosen.level, len(levels) - 1)]
    component = model.select([name]).components[chosen.component]
    features, scores = inspection.features(level), inspection.score_map(name, level)
    cell = CELL / inspection.scales[level]
    side = int(np.clip(900 // max(features.shape[:2]), 5, 31))
    rows, columns = component.root.shape[:2]
    heat = heat_picture(scores, LOW_SCORE, max(float(scores.max()), 0.0))
    views: dict[str, tuple[Image | None, str]] = {
        "HOG features": (hog_picture(features[1:-1, 1:-1], side), f"A cell is {cell:.0f} pixels wide"),
        "Score map": (over_photo(heat, image), f"The best window scores {scores.max():.2f}"),
        "Root filter": (hog_picture(component.root, 30), f"A window of {columns * cell:.0f}×{rows * cell:.0f} pixels"),
    }
    if len(component.parts):
        views["Part filters"] = parts_picture(component, chosen.part), "At twice the root's resolution"
    if len(component.parts) and component.activations and model.dictionary is not None:
        true, rebuilt = inspection.part_responses(name, chosen.component, chosen.part, level)
        low, high = float(np.percentile(true, 2)), float(true.max())
        with np.errstate(invalid="ignore", divide="ignore"):
            correlation = np.nan_to_num(np.corrcoef(true.ravel(), rebuilt.ravel())[0, 1])
        active = f"{component.activations.atoms.shape[-1]} of {len(model.dictionary)} sparselets a tile"
        views["True response"] = heat_picture(true, low, high), "The outlined part, convolved with the features"
        views["Sparselet reconstruction"] = heat_picture(rebuilt, low, high), f"{active}; correlation {correlation:.2f}"
    return Outcome(views, level - levels[0], len(levels))
