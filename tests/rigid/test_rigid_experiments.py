"""Each experiment's quick setting."""

import runpy
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def table(monkeypatch, capsys):
    """Runs a script, and returns the rows that it prints."""

    def run(script, *arguments):
        monkeypatch.syspath_prepend(BENCHMARKS)
        monkeypatch.setattr(sys, "argv", [script, "--quick", *arguments])
        runpy.run_path(str(BENCHMARKS / script), run_name="__main__")
        rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        return {label: list(map(float, cells)) for label, *cells in rows[2:]}

    return run


def test_resolutions(table):
    rows = table("rcfl_resolutions.py")
    assert all(row[0] > 50 for row in rows.values())
    one, two, three = (row[-1] for row in rows.values())
    assert one == 1 and 2 < two < 4 and 8 < three < 14  # borders weigh much in such small pictures


def test_search(table):
    exact, cascade, recursive, cascade_saving, _, recursive_saving, _ = table("rcfl_search.py")["Mean"]
    assert min(exact, cascade, recursive) > 50
    assert cascade_saving > 1
    assert recursive_saving == pytest.approx(12.2, rel=0.15)


def test_pedestrians(table, tmp_path):
    rows = table("rcfl_pedestrians.py", "--plot", str(tmp_path / "curves.png"))
    assert len(rows) == 3
    assert all(row[2] < 50 for row in rows.values())
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
