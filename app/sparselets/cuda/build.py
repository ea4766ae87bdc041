"""Compiles the kernels with nvcc, and remembers what was compiled and checked."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from sparselets.errors import DeviceError

SOURCES = Path(str(files("sparselets.gpu")))
# A fused multiply-add rounds once where the CPU engine rounds twice.
FLAGS = ("-cubin", "-std=c++17", "-fmad=false")
TIMEOUT = 300


def cache_file(suffix: str, *inputs: object) -> Path:
    """Where the cache keeps what follows from the kernels' source and these inputs."""
    sources = [path.read_bytes() for path in sorted(SOURCES.glob("*.cu*"))]
    digest = hashlib.sha256(repr((sources, FLAGS, inputs)).encode()).hexdigest()
    return user_cache_path("sparselets") / "cuda" / f"{digest[:32]}{suffix}"


def remember(path: Path, content: bytes) -> None:
    """Write a file of the cache. A cache that cannot be written only costs time."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(content).digest() + content)


def recall(path: Path) -> bytes | None:
    """What was remembered, if it is whole: the driver would crash on half a module."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    return None


def find_nvcc() -> str | None:
    """The compiler on PATH, or else the one in the toolkit that CUDA_PATH or CUDA_HOME names."""
    toolkits = [Path(os.environ[name], "bin") for name in ("CUDA_PATH", "CUDA_HOME") if name in os.environ]
    return shutil.which("nvcc", path=os.pathsep.join([*os.get_exec_path(), *map(str, toolkits)]))


def compile_kernels(capability: int, *extra_flags: str) -> tuple[bytes, str]:
    """The module for a compute capability such as 89, and what nvcc printed."""
    if (nvcc := find_nvcc()) is None:
        raise DeviceError("nvcc was not found. Install the CUDA toolkit, and put its bin folder on PATH.")
    try:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "kernels.cubin")
            command = [nvcc, *FLAGS, *extra_flags, f"-arch=sm_{capability}", str(SOURCES / "kernels.cu")]
            done = subprocess.run(
                [*command, "-o", str(output)], capture_output=True, text=True, errors="replace", timeout=TIMEOUT
            )
            log = (done.stdout + done.stderr).strip()
            if done.returncode:
                raise DeviceError(f"nvcc could not build the kernels for sm_{capability}: {log[:1000]}")
            return output.read_bytes(), log
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeviceError(f"nvcc could not build the kernels: {error}") from error


def cached_kernels(capability: int, driver_version: int) -> bytes:
    path = cache_file(".cubin", capability, driver_version)
    if (module := recall(path)) is None:
        module, _ = compile_kernels(capability)
        remember(path, module)
    return module
