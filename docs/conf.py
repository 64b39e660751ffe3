"""Sphinx settings. The manual builds with no network."""

import re
import sys
from pathlib import Path

import mne_sbl

project = "mne-sbl"
release = mne_sbl.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "py:obj"
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types, with their shapes
napoleon_google_docstring = False
napoleon_use_ivar = True

EXAMPLES = Path(__file__).parents[1] / "examples"
STAGED = Path(__file__).parent / "_build" / "examples"
sys.path.insert(0, str(EXAMPLES))  # they import example_data

sphinx_gallery_conf = {
    "examples_dirs": str(STAGED),
    "gallery_dirs": "gallery",
    "filename_pattern": r"\d\d_(?!phantom)\w+\.py$",  # these are run; the phantom needs a download
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
    "min_reported_time": float("inf"),
}


def stage_examples():
    """Copy the numbered examples, with the question that opens each marked as its title."""
    STAGED.mkdir(parents=True, exist_ok=True)
    for old in STAGED.glob("*.py"):
        old.unlink()
    (STAGED / "GALLERY_HEADER.rst").write_text(
        "Examples\n========\n\nEach script answers one question. They are in the ``examples`` "
        "folder of a checkout, and run from there. :doc:`/datasets` says which data they use.\n"
    )
    for script in EXAMPLES.glob("[0-9][0-9]_*.py"):
        title, rest = re.match(r'"""(.*?)((?:\n|""").*)', script.read_text("utf-8"), re.S).groups()
        (STAGED / script.name).write_text(f'"""\n{title}\n{"=" * len(title)}\n{rest}', "utf-8")


def escape_bars(app, what, name, obj, options, lines):
    """Keep |w| an absolute value: reStructuredText would read it as a substitution."""
    lines[:] = [re.sub(r"(?<=\S)\||\|(?=\S)", r"\\|", line) for line in lines]


def setup(app):
    stage_examples()
    app.connect("autodoc-process-docstring", escape_bars)
