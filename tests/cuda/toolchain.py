"""Builds, once, what the `cuda` tests need on a machine that has nvcc: PyCUDA and the test driver.

Run as a script, it fills the cache ahead of the tests.
"""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

PYCUDA = "pycuda==2026.1"
DRIVER = Path(__file__).resolve().parent / "driver"
KERNELS = DRIVER.parents[2] / "gpu"
CACHE = user_cache_path("sparselets-tests")


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")
    return done.stdout


@cache
def toolkit():
    """The CUDA toolkit's folder. nvcc is asked, since the one on PATH may be a link or a wrapper."""
    return Path(re.search(r"^#\$ TOP=(.*)$", run("nvcc", "--dryrun", "-cubin", "any.cu"), re.M)[1]).resolve()


def cached(name, inputs, build):
    """The folder that `build` fills for these inputs. It appears whole or not at all."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            built = Path(scratch, "built")
            built.mkdir()
            build(built)
            if not folder.is_dir():
                built.rename(folder)
    return folder


def provide_pycuda(offline=None):
    """Make PyCUDA importable. `offline` is a folder that holds its source archive, in place of pip's index."""

    def build(folder):
        # The linker only has to record the driver's name, so an empty library serves where there is none.
        stub = folder.parent / "libcuda.so"
        run("g++", "-shared", "-xc++", os.devnull, "-Wl,-soname,libcuda.so.1", "-o", stub)
        settings = {
            "CUDA_ROOT": str(toolkit()),
            "CUDA_ENABLE_CURAND": False,
            "CXXFLAGS": ["-O1", "-g0", "-w"],
            "LDFLAGS": [f"-L{stub.parent}", "-Wl,--no-as-needed", "-lcuda"],
        }
        source = ["--no-index", "--no-build-isolation", f"--find-links={offline}"] if offline else []
        options = [f"--config-settings=--global-option=--conf:{key}={value!r}" for key, value in settings.items()]
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", f"--target={folder}"]
        run(*pip, *source, *options, PYCUDA)

    if importlib.util.find_spec("pycuda") is None:
        inputs = (PYCUDA, sysconfig.get_config_var("SOABI"), np.__version__[0], run("nvcc", "--version"))
        sys.path.append(str(cached("pycuda", inputs, build)))
        importlib.invalidate_caches()


def build_driver():
    """The test driver, with the product's kernels and those of faults.cu in it. PyCUDA must be importable."""
    pycuda = next(Path(importlib.util.find_spec("pycuda").origin).parent.glob("_driver*.so"))
    imported = re.findall(r"\bcu[A-Z]\w+", run("nm", "--dynamic", "--undefined-only", pycuda))
    kernels = [*sorted(KERNELS.glob("*.cu*")), DRIVER / "faults.cu"]

    def build(folder):
        bounds = r"__global__ void __launch_bounds__\((.*)\)\s+(\w+)\("
        entries = re.findall(bounds, "".join(path.read_text() for path in kernels))
        (folder / "kernels.cpp").write_text(
            "".join(f'#include "{name}"\n' for name in ("device.h", "kernels.cu", "faults.cu"))
            + "".join(f"KERNEL({name}, {limits})\n" for limits, name in entries)
        )
        (folder / "unsupported.cpp").write_text(
            "".join(f'extern "C" __attribute__((weak)) int {name}() {{ return 801; }}\n' for name in imported)
        )
        common = ["g++", "-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", f"-I{DRIVER}"]
        checks = "-fsanitize=alignment,bounds,integer-divide-by-zero"
        arithmetic = ["-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
        run(*common, *arithmetic, checks, "-fno-extern-tls-init", f"-I{KERNELS}", "-c", "kernels.cpp", cwd=folder)
        sources = ["kernels.o", "unsupported.cpp", DRIVER / "threads.cpp", DRIVER / "calls.cpp"]
        link = ["-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic", "-o", "libcuda.so.1"]
        run(*common, "-O1", f"-I{toolkit() / 'include'}", *sources, *link, cwd=folder)

    sources = [path.read_bytes() for path in (*kernels, *sorted(DRIVER.iterdir()), Path(__file__))]
    processor = run("g++", "-march=native", "-Q", "--help=target")
    return cached("driver", (sources, imported, processor), build) / "libcuda.so.1"


if __name__ == "__main__" and shutil.which("nvcc"):
    provide_pycuda()
    build_driver()
