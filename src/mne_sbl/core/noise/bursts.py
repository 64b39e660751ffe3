"""Find the weak components that stand above the noise only in part of the window.

A response is brief and slow. In a stretch of the window, or the lower part of the band, there is
less noise to compete with it, and the edge that noise cannot pass is lower.
"""

from collections.abc import Iterator

import numpy as np
from scipy.fft import dct, idct

from .temporal import strength

#: The shares of the band that are tried, from its low end.
BANDS = (1.0, 0.5)
#: Stretches are halved down to this many independent samples, at most this many times.
SHORTEST = 3
HALVINGS = 8
#: A singular value must pass the edge by this much, to pay for the search over stretches.
CLEARANCE = 0.4
MOST_BURSTS = 3
#: More segments than this are trials, not conditions.
MOST_CONDITIONS = 8


def find_bursts(
    weighted: np.ndarray, courses: np.ndarray, n_band: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return further time courses, orthogonal to ``courses``, and their strengths.

    ``weighted``, shape (n, n_segments, n_frequencies), holds cosine coefficients whose first
    ``n_band`` have unit noise. A strength is the signal's power over the noise's in its stretch.
    """
    (n, n_segments, _), found, strengths = weighted.shape, courses, []
    groups = [slice(None)]
    groups += [slice(i, i + 1) for i in range(n_segments) if 1 < n_segments <= MOST_CONDITIONS]
    flat = weighted.reshape(n, -1)
    for _ in range(MOST_BURSTS):
        residual = (flat - flat @ found @ found.T).reshape(weighted.shape)
        # A source may be active in only one condition, so each is also searched alone.
        best = max(
            ((*each, group) for group in groups for each in _stretches(residual[:, group], n_band)),
            key=lambda each: each[0],
            default=None,
        )
        if best is None or best[0] < CLEARANCE:
            break
        _, series, start, stop, group = best
        part = series[:, :, start:stop].reshape(n, -1)
        _, values, right = np.linalg.svd(part, full_matrices=False)
        course = np.zeros((n_segments, series.shape[2]))
        course[group, start:stop] = right[0].reshape(series.shape[1], -1)
        padded = np.zeros(weighted.shape[1:])
        padded[:, : series.shape[2]] = dct(course, norm="ortho")
        course = padded.ravel() - found @ (found.T @ padded.ravel())
        found = np.column_stack([found, course / np.linalg.norm(course)])
        strengths.append(strength(values[0] ** 2, *part.shape))
    return found[:, courses.shape[1] :], np.array(strengths)


def _stretches(residual: np.ndarray, n_band: int) -> Iterator[tuple[float, np.ndarray, int, int]]:
    """Yield, for each band and length, the best stretch: (clearance, series, start, stop)."""
    n = len(residual)
    for band in BANDS:
        size = int(n_band * band)
        if size < SHORTEST:
            continue
        series = idct(residual[:, :, :size], norm="ortho")
        for length in size >> np.arange(HALVINGS):
            if length < SHORTEST:
                break
            starts = np.unique(np.linspace(0, size - length, 3 * (size // length) - 2).astype(int))
            parts = series[:, :, starts[:, None] + np.arange(length)].transpose(2, 0, 1, 3)
            parts = parts.reshape(len(starts), n, -1)
            if parts.shape[2] < n:
                parts = parts.transpose(0, 2, 1)
            tops = np.linalg.eigvalsh(parts @ parts.transpose(0, 2, 1))[:, -1]
            edge = np.sqrt(parts.shape[1:]).sum()
            start = int(starts[tops.argmax()])
            yield float(np.sqrt(max(tops.max(), 0)) - edge), series, start, start + int(length)
