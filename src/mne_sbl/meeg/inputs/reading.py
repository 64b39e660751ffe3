"""Read Epochs and Raw piece by piece, without loading or changing them."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import TypeVar

import mne
import numpy as np

from ..verbosity import log_level

#: Raw data are read this many samples at a time: 12 MB for 366 channels.
SAMPLES_A_READ = 4096

T = TypeVar("T")


def each_epoch(epochs: mne.BaseEpochs, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a copy of these channels for each epoch that is not rejected."""
    for trial in copy(epochs):  # Epochs are their own iterator: the caller's keeps its place
        yield trial[rows]


def surviving(epochs: mne.BaseEpochs) -> np.ndarray:
    """Tell for each of ``epochs.events`` whether :func:`each_epoch` yields it."""
    if epochs.preload:
        return np.ones(len(epochs.events), bool)
    with log_level("error"):
        return np.isin(epochs.selection, epochs.copy().drop_bad().selection)


def each_piece(
    raw: mne.io.BaseRaw, rows: np.ndarray, span: range, size: int = SAMPLES_A_READ
) -> Iterator[np.ndarray]:
    """Yield copies of consecutive pieces that cover ``span``, each of ``size`` samples or fewer."""
    for start in span[::size]:
        with log_level("error"):
            piece = raw.get_data(rows, start, min(start + size, span.stop))
        yield piece


def good_spans(raw: mne.io.BaseRaw, window: slice) -> list[range]:
    """Return the unbroken stretches of ``window`` that no bad annotation covers.

    An annotation with no duration, such as the boundary of two joined runs, ends a stretch.
    """
    notes = raw.annotations
    bad = np.array([text.lower().startswith("bad") for text in notes.description], dtype=bool)
    onsets = notes.onset[bad] - raw.first_time
    edges = np.column_stack([onsets, onsets + notes.duration[bad]]) * raw.info["sfreq"]
    spans, start = [], window.start
    for first, last in sorted(np.round(edges).astype(int).tolist()):
        spans.append(range(start, min(first, window.stop)))
        start = max(start, last)
    return [span for span in [*spans, range(start, window.stop)] if span]


def usable_spans(raw: mne.io.BaseRaw, samples: slice, what: str) -> list[range]:
    """Return :func:`good_spans`, or refuse ``what`` if there are none."""
    spans = good_spans(raw, samples)
    if not spans:
        raise ValueError(
            f"Bad annotations cover every sample of the chosen times ({what}). Choose other "
            "times, or check raw.annotations."
        )
    return spans


def equal_pieces(spans: list[range], longest: int) -> list[range]:
    """Cut spans into pieces of one length, none of which crosses a gap."""
    lengths = np.sort([len(span) for span in spans])
    # At least half of the samples lie in spans of this length or more.
    typical = int(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])
    length = typical // -(-typical // longest)
    starts = (at for span in spans for at in range(span.start, span.stop - length + 1, length))
    return [range(at, at + length) for at in starts]


def evenly(items: Sequence[T], most: int) -> list[T]:
    """Choose at most this many items, and at least one, spread over them all."""
    return [
        items[i] for i in np.linspace(0, len(items) - 1, min(max(most, 1), len(items))).astype(int)
    ]
