from pathlib import Path

import pytest
from hypothesis import settings

from sparselets.model.file import default_model_path

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The reference data that is kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def model_path():
    """The 20-class model that ships."""
    return default_model_path()
