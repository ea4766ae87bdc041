"""What the commands share: the detector's options, and how they talk to the terminal."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sparselets.settings import DEVICES, METHODS, Settings

if TYPE_CHECKING:
    from sparselets.detector import Detector

# Without markup, so that brackets in file and class names stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]

# Each field of Settings: its type on the command line, how its value is shown in the help, and the help.
_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "model": (Path, "FILE", "A model file, instead of the one that ships."),
    "device": (str, "NAME", f"One of {', '.join(DEVICES)}."),
    "method": (str, "NAME", f"One of {', '.join(METHODS)}."),
    "classes": (list[str], "A,B", "Look only for these classes."),
    "min_confidence": (float, "0..1", f"Keep detections this confident. Default: {Settings.min_confidence}."),
    "min_score": (float, "SCORE", "Keep detections by raw SVM score instead."),
    "levels_per_octave": (int, "N", "Pyramid levels for each halving of size."),
    "budget": (int, "N", "Hypotheses that coarse-to-fine scores exactly."),
    "rescore": (bool, None, "Score the sparselets' candidates exactly. Default: on."),
    "min_size": (float, "PIXELS", "The smallest object wanted; frames are scaled to suit."),
    "max_side": (
        str,
        "PIXELS",
        f"Shrink larger frames first; 'none' keeps them. Default: {Settings.max_side}.",
    ),
    "threads": (int, "N", "CPU threads. Default: all cores."),
}


@dataclass(frozen=True)
class DetectorOptions:
    """What the user gave: the options typed, and the settings file."""

    overrides: dict[str, Any]
    file: Path | None = None

    def settings(self) -> Settings:
        from sparselets.settings_file import load_settings

        base = load_settings(self.file) if self.file else Settings()
        if "min_confidence" in self.overrides:  # or the file's min_score would silently win over it
            base = replace(base, min_score=None)
        return replace(base, **self.overrides)


def detector_options(*, without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the detector's options, which arrive as its parameter `options: DetectorOptions`."""
    table = {name: row for name, row in _OPTIONS.items() if name not in without}
    table["settings"] = (Path, "FILE", "Take the settings from a YAML file. Options override it.")

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            typed = {name: value for name in table if (value := arguments.pop(name)) is not None}
            file = typed.pop("settings", None)
            command(**arguments, options=DetectorOptions(_parse(typed), file))

        own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name != "options"]
        for name, (kind, shown, text) in table.items():
            flag = name.replace("_", "-")
            names = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
            option = typer.Option(names, metavar=shown, help=text, show_default=False, rich_help_panel="Detector")
            annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parse(typed: dict[str, Any]) -> dict[str, Any]:
    if "model" in typed:
        typed["model"] = str(typed["model"])
    if "classes" in typed:
        names = (name.strip() for name in ",".join(typed["classes"]).split(","))
        typed["classes"] = tuple(name for name in names if name)
    if (side := typed.get("max_side")) is not None:
        typed["max_side"] = None if side.lower() in ("none", "0") else int(side) if side.isdecimal() else side
    return typed


def open_detector(settings: Settings) -> "Detector":
    """A detector that is ready to run. Use it as a context manager."""
    from sparselets.detector import Detector

    with messages.status("Preparing (the first start compiles, and takes longer)"):
        detector = Detector(**vars(settings)).prepare()
    if detector.notice:
        messages.print(detector.notice, style="dim")
    return detector


def progress_bar() -> Progress:
    """On the error stream, and only in a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    return Progress(
        *columns,
        TimeRemainingColumn(),
        console=messages,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not messages.is_terminal,
    )
