"""Two methods on one frame: their detections and their times, side by side."""

from collections.abc import Sequence
from dataclasses import replace

from PyQt6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from sparselets.settings import METHODS
from sparselets.ui.study import Study
from sparselets.ui.widgets import Picture, Relay, Table, choice, class_colour, label
from sparselets.video.play.capture import annotated
from sparselets.video.play.compare import Trial, trial
from sparselets.video.play.player import Player, Result
from sparselets.video.profiling import agreement
from sparselets.video.source import shrunk


class Side(QVBoxLayout):
    def __init__(self, comparison: "Comparison") -> None:
        super().__init__()
        self.method = choice((name for name in METHODS if name != "auto"), comparison.study)
        self.total, self.picture = label(role="figure"), Picture()
        self.stages = Table(("stage", "median ms"))
        self.detections = Table(("detection", "confidence", "score"))
        head, tables = QHBoxLayout(), QHBoxLayout()
        head.addWidget(self.method)
        head.addStretch()
        head.addWidget(self.total)
        tables.addWidget(self.stages, 4)
        tables.addSpacing(12)
        tables.addWidget(self.detections, 5)
        self.addLayout(head)
        self.addWidget(self.picture, 2)
        self.addLayout(tables, 1)

    def show(self, outcome: Trial) -> None:
        stages, found = dict(outcome.stages), outcome.found
        self.total.setText(f"{stages.pop('total').median:.1f} ms on {outcome.device.upper()}")
        self.stages.fill([(name, f"{spread.median:.1f}") for name, spread in stages.items()])
        columns = zip(found.class_name, found.confidence, found.score, strict=True)
        rows = [(str(name), f"{confidence:.0%}", f"{score:.2f}") for name, confidence, score in columns]
        self.detections.fill(rows, [class_colour(each) for each in found.class_id.tolist()])

    def clear(self) -> None:
        self.total.clear()
        self.picture.set(None)
        self.stages.fill([])
        self.detections.fill([])


class Comparison(Study):
    def __init__(self, player: Player, relay: Relay, parent: QWidget) -> None:
        super().__init__("Compare methods", player, relay, parent)
        self.sides = Side(self), Side(self)
        self.sides[0].method.setCurrentText(player.engine.detector.method if player.engine.detector else "sparselets")
        self.sides[1].method.setCurrentText("sparselets" if self.sides[0].method.currentText() == "exact" else "exact")
        both, layout = QHBoxLayout(), QVBoxLayout(self)
        both.setSpacing(16)
        for side in self.sides:
            side.setSpacing(8)
            both.addLayout(side, 1)
        layout.addLayout(both, 1)
        layout.addWidget(self.status)
        self.resize(1080, 700)

    def study(self) -> None:
        if (result := self.studied) is None:
            return
        player, image = self.player, result.captured.frame.image
        both = [replace(player.settings, method=side.method.currentText()) for side in self.sides]
        self.status.setText("Timing both methods. The first use of a method compiles it, which takes longer.")
        self.compute(
            lambda: [trial(player.engine.make, settings, player.region, image) for settings in both],
            lambda trials: self._show(result, trials),
        )

    def fail(self, text: str) -> None:
        super().fail(text)
        for side in self.sides:
            side.clear()

    def _show(self, result: Result, trials: Sequence[Trial]) -> None:
        frame = result.captured.frame
        preferences = replace(self.player.preferences, labels="large")
        for side, outcome in zip(self.sides, trials, strict=True):
            side.show(outcome)
            side.picture.set(annotated(replace(result, found=outcome.found), preferences, shrunk(frame.size, 960)))
        fast, slow = sorted(trials, key=lambda each: each.stages["total"].median)
        ratio = slow.stages["total"].median / fast.stages["total"].median
        shared = agreement([fast.found], [slow.found])
        verdict = "Neither finds anything" if shared is None else f"{shared:.0%} of their boxes agree"
        self.status.setText(f"Frame {frame.index}: {fast.method} is {ratio:.1f}× as fast as {slow.method}. {verdict}.")
