"""The quick setting of each experiment of the sparselets paper."""

import subprocess
import sys
from pathlib import Path

import cv2


def table(script, folder):
    path = Path(__file__).parents[2] / "benchmarks" / f"sparselets_{script}.py"
    output = subprocess.check_output(
        [sys.executable, "-X", "utf8", path, "--quick", "--output", folder], encoding="utf-8"
    )
    return {cells[0]: cells[1:] for cells in (line.strip("| ").split(" | ") for line in output.splitlines())}


def test_smaller_sparselets_lose_less_at_equal_activations_a_tile(tmp_path):
    rows = table("size", tmp_path)
    errors = [float(rows[size][-1]) for size in ("6×6", "3×3", "2×2", "1×1")]
    assert errors == sorted(errors, reverse=True) and 0 < errors[-1] < errors[0] < 100


def test_held_out_classes(tmp_path):
    rows = table("held_out", tmp_path)
    assert float(rows["original"][0]) > 90 and {"SVD", "nearest part", "sparselets, on responses"} < set(rows)
    assert cv2.imread(str(tmp_path / "held-out.png")).std() > 10


def test_speed_and_accuracy(tmp_path):
    rows = table("speed", tmp_path)
    assert float(rows["coarse-to-fine"][0]) > 90 and len(rows["(32, 2), no rescoring"]) == 3
    assert cv2.imread(str(tmp_path / "speed.png")).std() > 10
