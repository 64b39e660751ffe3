import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["code-tour.md", "contributing.md"])
def test_the_source_files_that_a_page_names_exist(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    paths = set(re.findall(r"`((?:core|meeg|viz|cli|study|head)/[\w/.]*)`", text))
    assert len(paths) > 10
    assert not {path for path in paths if not (ROOT / "src" / "mne_sbl" / path).exists()}


def test_the_index_lists_every_page():
    listed = set((ROOT / "docs" / "index.md").read_text(encoding="utf-8").split("\n"))
    assert {page.stem for page in (ROOT / "docs").glob("*.md")} - listed == {"index"}
