import socket
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """An empty folder in place of MNE's data, with the checkout importable and no network."""

    def offline(*arguments, **options):
        raise OSError("these tests have no network")

    monkeypatch.setattr(socket, "getaddrinfo", offline)
    for name in ("SAMPLE", "SOMATO", "BRAINSTORM"):
        monkeypatch.setenv(f"MNE_DATASETS_{name}_PATH", str(tmp_path))
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield tmp_path
    plt.close("all")
