from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sparselets.errors import InputError
from sparselets.settings import Settings
from sparselets.settings_file import load_settings, load_window, save_settings


@dataclass(frozen=True)
class Window:
    mirror: bool = False
    recent: tuple[str, ...] = ()


@given(st.lists(st.text() | st.sampled_from(["no", "1", "null"]), min_size=1), st.floats(0, 1))
def test_settings_survive_a_round_trip(tmp_path_factory, names, confidence):
    path = tmp_path_factory.mktemp("settings") / "new" / "s.yaml"
    settings = Settings(classes=names, min_confidence=confidence, max_side=None)
    save_settings(path, settings, Window(True, tuple(names)))
    assert load_settings(path) == settings
    assert load_window(path, Window) == Window(True, tuple(names))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "s.yaml").write_text("# mine\r\nmodel: é.npz\r\nclasses: dog\r\n", encoding=encoding)
    assert load_settings(tmp_path / "s.yaml") == Settings(model=str(tmp_path / "é.npz"), classes=["dog"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_confidance: 0.4", "'min_confidance'. Did you mean min_confidence"),
        ("min_confidence: 40", "min_confidence must be a number from 0 to 1, not 40"),
        ("method: fast", "method must be one of"),
        ("version: 2", "version 2"),
        ("- a list", "must hold lines"),
        ("classes: [dog", "not valid YAML.*line 1"),
        ("window: {mirorr: true}", "under window.*'mirorr'"),
        ("window: 3", "under window.*not 3"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=f"s.yaml.*{message}"):
        load_settings(tmp_path / "s.yaml")
        load_window(tmp_path / "s.yaml", Window)


def test_the_template_lists_every_setting_at_its_default():
    template = Path(str(files("sparselets.assets") / "settings.yaml"))
    assert yaml.safe_load(template.read_bytes()) == {"version": 1, **vars(Settings())}
