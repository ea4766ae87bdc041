"""Puts the test driver in the place of NVIDIA's, where there is no GPU."""

import ctypes
import subprocess
import sys
from functools import cache

import toolchain

# A laptop GPU of the oldest kind that is supported.
DEFAULTS = {"visible": 1, "capability": 75, "shared_limit": 64 << 10, "memory_limit": 4 << 30, "multiprocessors": 2}


class Controls(ctypes.Structure):
    """See driver/driver.h."""

    _fields_ = (
        *(
            (name, ctypes.c_int64)
            for names in (
                ("visible", "reverse", "capability", "shared_limit", "memory_limit", "multiprocessors"),
                ("failing_launch", "corrupt_downloads"),
                ("launches", "waits", "contended", "refusals", "uploaded", "downloaded"),
                ("memory", "peak_memory", "objects", "contexts"),
            )
            for name in names
        ),
        ("message", ctypes.c_char * 512),
    )

    def reset(self):
        for name, _ in self._fields_[:-1]:
            if name not in ("memory", "objects", "contexts"):
                setattr(self, name, DEFAULTS.get(name, 0))


@cache
def has_gpu():
    """Asked in another process, since a driver that is loaded cannot be replaced."""
    probe = "import ctypes, sys; sys.exit(getattr(ctypes, 'WinDLL', ctypes.CDLL)(sys.argv[1]).cuInit(0))"
    name = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    return subprocess.run([sys.executable, "-c", probe, name], capture_output=True).returncode == 0


@cache
def install():
    """Make PyCUDA work. Returns the test driver's controls, or None if a real GPU is used."""
    toolchain.provide_pycuda()
    if has_gpu():
        return None
    # The loader takes this for the libcuda.so.1 that PyCUDA asks for.
    controls = Controls.in_dll(ctypes.CDLL(str(toolchain.build_driver())), "controls")
    controls.reset()
    return controls
