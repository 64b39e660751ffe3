"""The pieces of an HTML report. All the text that they are given stays text."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import matplotlib.pyplot as plt
import mne
from matplotlib.figure import Figure

from .style import DPI

_WIDTH = "max-width: 960px"


class Section:
    """Adds blocks under one heading. MNE escapes the titles, but not the parts."""

    def __init__(self, report: mne.Report, name: str) -> None:
        self.report, self.name = report, name

    def __call__(self, title: str, *parts: str) -> None:
        self.report.add_html("\n".join(parts), title, section=self.name, tags="sources")


def png(figure: Figure) -> bytes:
    """Render a figure and close it."""
    buffer = io.BytesIO()
    try:
        figure.savefig(buffer, format="png", dpi=DPI)
    finally:
        plt.close(figure)
    return buffer.getvalue()


def paragraph(text: str, classes: str = "") -> str:
    """Return a paragraph with these CSS classes."""
    return f'<p class="{classes}">{escape(text)}</p>'


def image(picture: Figure | bytes, description: str) -> str:
    """Embed a PNG file, or a figure, which is then closed."""
    data = picture if isinstance(picture, bytes) else png(picture)
    source = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    style = f"display: block; width: 100%; margin-bottom: 1em; {_WIDTH}"
    return f'<img src="{source}" alt="{escape(description)}" style="{style}">'


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """Return a table headed by the keys of the first row."""
    head = "".join(f"<th>{escape(name)}</th>" for name in rows[0])
    body = "".join(
        f"<tr>{''.join(f'<td>{escape(text)}</td>' for text in row.values())}</tr>" for row in rows
    )
    return (
        '<div class="table-responsive"><table class="table table-sm table-striped" '
        f'style="{_WIDTH}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )
