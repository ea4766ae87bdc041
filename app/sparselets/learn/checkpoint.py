"""A folder of training state, from which a killed run goes on."""

import json
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparselets.errors import InputError
from sparselets.output import staged

FORMAT_VERSION = 1


class Checkpoint:
    """progress.json names the one stage that is complete. It changes last, so a kill leaves a whole stage."""

    def __init__(self, folder: Path, run: str) -> None:
        """`run` is a digest of all that decides the result."""
        self._folder, self._run, self._marker = folder, run, folder / "progress.json"
        self.stage: int | None = None
        if not self._marker.is_file():
            if folder.exists() and (folder.is_file() or any(not p.name.startswith(".") for p in folder.iterdir())):
                raise InputError(f"{folder} is in the way, and is not a training checkpoint. Choose another name")
            folder.mkdir(exist_ok=True)
            self._mark(None)
        try:
            saved = json.loads(self._marker.read_bytes())
            same, self.stage = (saved["version"], saved["run"]) == (FORMAT_VERSION, run), saved["stage"]
        except (ValueError, LookupError, TypeError) as error:
            raise self._damaged(error) from error
        if self.stage is not None and not same:
            raise InputError(
                f"{folder} holds an unfinished run with other images, classes or options. "
                "Repeat that command to finish it, or delete the folder to start afresh"
            )

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"The checkpoint {self._folder} is damaged ({error}). Delete it to start afresh")

    def _mark(self, stage: int | None) -> None:
        with staged(self._marker) as temporary:
            temporary.write_text(json.dumps({"version": FORMAT_VERSION, "run": self._run, "stage": stage}), "utf-8")
        self.stage = stage

    def path(self, name: str) -> Path:
        """Where to keep a file for the rest of the run."""
        return self._folder / name

    def save(self, stage: int, states: Iterable[dict[str, Any]]) -> None:
        for number, state in enumerate(states):
            np.savez(self.path(f"stage-{stage}-{number}.npz"), **state)
        self._mark(stage)
        for file in self._folder.glob("stage-*.npz"):
            if not file.name.startswith(f"stage-{stage}-"):
                file.unlink()

    def load(self, number: int) -> dict[str, NDArray]:
        """One of the states that were last saved."""
        try:
            with self.path(f"stage-{self.stage}-{number}.npz").open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                return dict(saved)
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError) as error:
            raise self._damaged(error) from error

    def remove(self) -> None:
        shutil.rmtree(self._folder)
