import os
from pathlib import Path

import matplotlib
import mne
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
mne.set_log_level("warning")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The tests run in parallel processes, which extra threads only slow."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep standard heads out of the user's cache, and on a mesh that is quick to solve."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MNE_SBL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr("mne_sbl.head.template.MESH_SIZES", (400, 400, 400))
        yield


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings and their forward models."""
    folder = os.environ.get("MNE_SBL_DATA")
    if not folder:
        pytest.skip("MNE_SBL_DATA does not name a folder of recordings")
    return Path(folder)
