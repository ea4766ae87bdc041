"""Whether this system can show a window, and what to install or run if not. It does not import Qt."""

import ctypes
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

DEBIAN_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 "
    "libxcb-keysyms1 libxcb-shape0 libxcb-xkb1 libpulse0 libxrandr2 libgssapi-krb5-2"
)


def missing_library(error: str) -> str:
    """Advice for the loader's complaint about one of Qt's libraries."""
    if found := re.search(r"(lib[\w+.-]+\.so[\d.]*): ", error):
        return f"Qt needs the system library {found[1]}. On Debian or Ubuntu, run: sudo apt install {DEBIAN_PACKAGES}"
    return f"Qt cannot be loaded ({error}). Run: pip install --force-reinstall PyQt6 PyQt6-Qt6"


def display_problem() -> str | None:
    """Asked first, because Qt aborts the process where it cannot show a window."""
    package = find_spec("PyQt6")
    if package is None or package.origin is None:
        return "PyQt6 is not installed. Run: pip install PyQt6"
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    if sys.platform != "linux" or platform not in ("", "xcb", "wayland"):
        return None
    wayland = platform != "xcb" and bool(os.environ.get("WAYLAND_DISPLAY"))
    if not wayland and not os.environ.get("DISPLAY"):
        return "There is no display. Run this on a desktop, over 'ssh -X', or under 'xvfb-run'."
    plugin = Path(package.origin).parent / "Qt6/plugins/platforms" / ("libqwayland.so" if wayland else "libqxcb.so")
    try:
        if plugin.exists():  # a distribution's own Qt lies elsewhere, and brings its libraries
            ctypes.CDLL(str(plugin))
        if not wayland and not _x_server_answers():
            return f"The display {os.environ['DISPLAY']} does not answer. Check DISPLAY, or run this under 'xvfb-run'."
    except OSError as error:
        return missing_library(str(error))
    return None


def _x_server_answers() -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    failed = xcb.xcb_connection_has_error(connection)
    if failed:
        xcb.xcb_disconnect(connection)
    # A working connection stays open: an X server resets when its last client leaves, and would refuse Qt.
    return not failed
