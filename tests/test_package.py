import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt

import mne_sbl

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_importing_loads_no_scientific_library():
    script = "import sys, mne_sbl.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "scipy", "mne", "matplotlib"} & set(loaded)


def test_every_public_name_loads_and_is_in_the_reference():
    listed = re.findall(r"^\.\. auto\w+:: mne_sbl\.(\w+)$", read("docs/api.md"), re.MULTILINE)
    assert sorted(listed) == sorted(mne_sbl.__all__)
    assert all(getattr(mne_sbl, name).__doc__ for name in listed)


def test_the_readme_lists_every_page():
    pages = {page.name for page in (ROOT / "docs").glob("*.md")} - {"index.md"}
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", read("README.md"))) == pages


def test_the_first_fit_and_the_readme_s_usage_run(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *_, **__: None)
    names = {}
    for page in ("docs/getting-started.md", "README.md"):
        exec(re.search(r"```python\n(.*?)```", read(page), re.DOTALL)[1], names)
        assert len(names.pop("fit").sources) == len(names["simulated"].positions)
    plt.close("all")
