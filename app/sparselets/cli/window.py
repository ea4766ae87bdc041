"""`sparselets [SOURCE]`: the window."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparselets.errors import InputError, SparseletsError
from sparselets.ui.display import display_problem, missing_library

__all__ = ["display_problem", "open_window"]

WITHOUT_WINDOW = "'sparselets detect SOURCE -o OUT.mp4' does the same without a window."


def open_window(source: str | None, overrides: Mapping[str, Any], settings_file: Path | None) -> int:
    """Run until the window is closed, and return the exit status."""
    from sparselets.video.play.preferences import Kept
    from sparselets.video.reader import expand

    if source is not None:
        expand(source)  # a mistyped name is an error in the terminal, not a window
    kept = Kept(overrides, settings_file)
    if (model := overrides.get("model")) and not Path(model).is_file():
        raise InputError(f"There is no model file at {model}.")
    if problem := display_problem():
        raise SparseletsError(f"{problem}\n{WITHOUT_WINDOW}")
    try:
        from sparselets.ui.application import run
    except ImportError as error:
        raise SparseletsError(f"{missing_library(str(error))}\n{WITHOUT_WINDOW}") from None
    return run(source, kept)
