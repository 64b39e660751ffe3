from importlib import import_module
from pathlib import Path

import mne
import pytest

FOLDER = Path(__file__).parents[2] / "examples" / "benchmarks"


@pytest.fixture(scope="module")
def script():
    """A function that imports a benchmark by name, with MNE as quiet as their commands make it."""
    with pytest.MonkeyPatch.context() as patch, mne.use_log_level("error"):
        patch.syspath_prepend(FOLDER)
        yield import_module
