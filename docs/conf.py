"""Sphinx settings. The manual builds with no network."""

import re

import mne_sbl

project = "mne-sbl"
release = mne_sbl.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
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


def escape_bars(app, what, name, obj, options, lines):
    """Keep |w| an absolute value: reStructuredText would read it as a substitution."""
    lines[:] = [re.sub(r"(?<=\S)\||\|(?=\S)", r"\\|", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_bars)
