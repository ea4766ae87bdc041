"""`sparselets doctor`: what was found on this machine, and how to mend what was not."""

import platform
from collections.abc import Callable
from importlib.metadata import version

import typer
from rich.table import Column, Table
from rich.text import Text

from sparselets.cli.options import console, messages
from sparselets.errors import SparseletsError

Finding = tuple[bool, str]  # whether it is there, and what to say


def _system() -> Finding:
    from sparselets.cpu.pool import usable_cores

    system = f"{platform.system()} {platform.machine()}, {usable_cores()} cores"
    return True, f"Sparselets {version('sparselets')}, Python {platform.python_version()}, {system}"


def _vectors() -> Finding:
    from sparselets.cpu.target import PATH

    if PATH == "portable":
        return False, "Neither AVX2 nor Arm's dot product, so detection is slower. Try --max-side 320."
    return True, PATH


def _model() -> Finding:
    from sparselets.model.file import load_model

    names = load_model().class_names
    return True, f"{len(names)} classes: {', '.join(names)}"


def _video() -> Finding:
    import av

    if "libx264" not in av.codecs_available:
        return False, "PyAV has no H.264 encoder. Install its wheel: pip install --force-reinstall --only-binary av av"
    return True, f"PyAV {av.__version__}, with an H.264 encoder"


def _gpu() -> Finding:
    from sparselets.cuda.device import Gpu, load_driver
    from sparselets.detector import Detector

    name = Gpu(load_driver()).name
    with Detector(device="cuda") as detector:
        detector.prepare()
    return True, name


def _cameras() -> Finding:
    from sparselets.video.play.cameras import list_cameras

    names = [camera.name for camera in list_cameras()]
    return bool(names), ", ".join(names) or "None. Plug one in and allow access to it; files and the sample need none."


def _display() -> Finding:
    from sparselets.cli.window import display_problem

    problem = display_problem()
    return problem is None, problem or "The window can open."


# The name, the check, and whether Sparselets is of no use without it.
CHECKS: list[tuple[str, Callable[[], Finding], bool]] = [
    ("System", _system, True),
    ("Vector instructions", _vectors, False),
    ("Model", _model, True),
    ("Video", _video, True),
    ("GPU", _gpu, False),
    ("Cameras", _cameras, False),
    ("Display", _display, False),
]


def doctor() -> None:
    """Say what this machine offers, and how to mend what it lacks."""
    table, usable = Table(Column(no_wrap=True), Column(no_wrap=True), "", box=None, show_header=False), True
    for name, check, needed in CHECKS:
        with messages.status(f"Checking: {name}"):
            try:
                found, text = check()
            except (SparseletsError, ImportError, OSError) as error:
                found, text = False, str(error)
        usable &= found or not needed
        table.add_row(name, Text("yes", "green") if found else Text("no", "red" if needed else "yellow"), Text(text))
    console.print(table, soft_wrap=False)
    if not usable:
        raise typer.Exit(1)
