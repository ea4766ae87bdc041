"""Everything to run on a GPU machine, in under 10 minutes: measurements, the `cuda` tests and the sanitizer.

It uses this checkout, installed or not. Without a GPU it rehearses on the test driver, with small frames.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DEADLINE = time.monotonic() + 570
PIP = (sys.executable, "-m", "pip")
# What a machine for GPU work with PyTorch tends to lack. The rest: NumPy, Numba, OpenCV, scikit-image, pytest
# and Hypothesis.
WHEELS = ("platformdirs",)
sys.path.append(str(ROOT / "tests" / "cuda"))


def pack(folder: Path) -> None:
    import toolchain

    subprocess.run([*PIP, "download", "--no-deps", f"--dest={folder}", toolchain.PYCUDA, *WHEELS], check=True)


def assemble(site: Path, offline: Path | None) -> None:
    """Put the package together in `site` as an install would, and add the packed wheels."""
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
    shutil.rmtree(site, ignore_errors=True)
    for package, folder in sorted(folders.items()):
        shutil.copytree(ROOT / folder, site.joinpath(*package.split(".")))
    if offline:
        options = ["--quiet", "--no-index", "--no-deps", f"--find-links={offline}", f"--target={site}"]
        subprocess.run([*PIP, "install", *options, *WHEELS], check=True)
    sys.path.insert(0, str(site))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))


def step(title: str, *command: str | Path) -> tuple[str, str]:
    """Run a command within the deadline, print its output in one piece, and return its verdict."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            limit = max(DEADLINE - time.monotonic(), 1)
            code = subprocess.run(command, cwd=ROOT, stdout=log, stderr=log, timeout=limit).returncode
            verdict = "FAILED" if code else "passed"
        except subprocess.TimeoutExpired:
            verdict = "FAILED: out of time"
        log.seek(0)
        print(f"\n== {title}\n{log.read()[-8000:]}", flush=True)
    return title, verdict


def sanitize(tool: str, command: list[str], real: bool) -> tuple[str, str]:
    import toolchain

    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolchain.toolkit() / "bin")
    if not real:
        return tool, step(tool, *command)[1] + ", but without the sanitizer, which needs a GPU"
    if not sanitizer:
        return tool, "FAILED: compute-sanitizer was not found"
    return step(tool, sanitizer, f"--tool={tool}", "--error-exitcode=1", *command)


def run_everything(offline: Path | None, model: Path | None) -> list[tuple[str, str]]:
    import emulation
    import toolchain

    real, python = emulation.has_gpu(), [sys.executable, "-u"]
    if not real:
        print("REHEARSAL on the test driver. There is no GPU, so the times below say nothing about one.", flush=True)
    measure = [*python, str(ROOT / "benchmarks" / "gpu_measure.py"), *([f"--model={model}"] if model else [])]
    warm = "from sparselets import Detector; Detector(device='cpu', method='{}').prepare()"
    with ThreadPoolExecutor() as pool:
        # The CPU engine, which every check compares with, compiles while PyCUDA builds.
        warming = [subprocess.Popen([*python, "-c", warm.format(each)]) for each in ("sparselets", "coarse-to-fine")]
        try:
            toolchain.provide_pycuda(offline)
        finally:
            for process in warming:
                process.wait()
        verdicts = [step("measurements", *measure)]  # with the GPU to itself
        pytest = [*python, "-m", "pytest", "-q", "--tb=short", "-p", "no:pytest-qt", "-m", "cuda", "tests/cuda"]
        others = [pool.submit(step, "cuda tests", *pytest)]
        others += [pool.submit(sanitize, tool, [*measure, "--once"], real) for tool in ("memcheck", "racecheck")]
        return verdicts + [each.result() for each in others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pack", type=Path, metavar="FOLDER", help="only download what --offline needs")
    parser.add_argument("--offline", type=Path, metavar="FOLDER", help="take PyCUDA's source from a packed folder")
    parser.add_argument("--model", type=Path, help="the model to measure, instead of the one that ships")
    options = parser.parse_args()
    if options.pack:
        return pack(options.pack)
    if not shutil.which("nvcc"):
        sys.exit("nvcc must be on PATH.")
    offline, model = (path and path.resolve() for path in (options.offline, options.model))
    assemble(ROOT / "build" / "gpu-benchmark", offline)
    verdicts = run_everything(offline, model)
    print("\n== Summary", *(f"{title:14}{verdict}" for title, verdict in verdicts), sep="\n")
    sys.exit(any(verdict.startswith("FAILED") for _, verdict in verdicts))


if __name__ == "__main__":
    main()
