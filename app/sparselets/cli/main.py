"""The `sparselets` command. Commands import their libraries when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from sparselets.cli.bench import bench
from sparselets.cli.detect import detect, write_sample
from sparselets.cli.doctor import doctor
from sparselets.cli.evaluate import evaluate
from sparselets.cli.find import find
from sparselets.cli.import_ import import_models
from sparselets.cli.index import index
from sparselets.cli.options import DetectorOptions, detector_options, messages
from sparselets.cli.train import train
from sparselets.errors import SparseletsError

START_UP = 1.5  # seconds

app = typer.Typer(
    help="Real-time object detection with deformable part models.\n\n"
    "Without a command, 'sparselets SOURCE' and 'sparselets' alone open the window.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _version(show: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if show:
        print(f"sparselets {version('sparselets')}")
        raise typer.Exit


@app.command()
@detector_options()
def window(
    options: DetectorOptions,
    source: Annotated[
        str | None,
        typer.Argument(help="A video, image, folder or stream URL. Default: the camera or the sample."),
    ] = None,
) -> None:
    """Open the window. This is the default command."""
    from sparselets.cli.window import display_problem, open_window

    if source is None and (problem := display_problem()):
        messages.print(f"{problem}\nWriting the annotated sample as a video instead.")
        write_sample(options)
        return
    raise typer.Exit(open_window(source, options.overrides, options.file))


app.command("detect")(detect)
app.command("bench")(bench)
app.command("evaluate")(evaluate)
app.command("train")(train)
app.command("import")(import_models)
app.command("index")(index)
app.command("find")(find)
app.command("doctor")(doctor)


def _spare_the_collector() -> None:
    """Numba loads many objects that live for ever. Searching them for garbage slows both start and exit."""

    def resume() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    timer = threading.Timer(START_UP, resume)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _spare_the_collector()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no error
    names = [each.name or getattr(each.callback, "__name__", "") for each in app.registered_commands]
    if not arguments or arguments[0] not in (*names, "-h", "--help", "--version"):
        arguments.insert(0, "window")
    try:
        app(arguments, prog_name="sparselets")
    except (SparseletsError, OSError) as error:
        named = isinstance(error, OSError) and error.filename is not None
        text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else str(error)
        messages.print(f"Error: {text}", style="red")
        sys.exit(1)
