"""Tests over sites and time, by permutation of the largest statistic (Nichols and Holmes, 2002).

Each person's contrast is averaged in windows of every length. A window's statistic is a weighted
sum over people, divided by its moderated standard error. Nothing but the design is permuted, since
the weights and the variances are the same under every permutation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

#: Each length of window is this many times the last,
_GROWTH = 1.6
#: the longest is at most this many times the shortest,
_RANGE = 64
#: and windows of one length start this share of it apart.
_STEP = 0.25
#: The share of a window's variance that is taken from all windows of its length at the site. With
#: ten people its own is too uncertain (Nichols and Holmes's pseudo-t).
MODERATION = 0.8
#: People's true effects are taken to vary by this share of the typical noise variance. It keeps
#: the quietest person from deciding alone.
BETWEEN = 0.25
#: The error rate that is spread evenly over the windows, relative to what follows the response.
EVEN_SHARE = 0.2
#: Beside each site's best window, the others are reported up to this p-value.
ALPHA = 0.05
#: Statistics that are held at once.
_VALUES = 2_000_000
_TINY = 1e-100


@dataclass(frozen=True)
class Window:
    """Samples at a site, with the p-value that is corrected over all sites and windows."""

    site: int
    samples: slice
    p_value: float


def effect_size(values: np.ndarray, regressor: np.ndarray | None) -> tuple[float, float, float]:
    """Return the mean or the slope, half of Student's 95% interval, and the residuals' spread."""
    column, dof = np.ones(len(values)), len(values) - 1
    if regressor is not None:
        column, values, dof = regressor - regressor.mean(), values - values.mean(), dof - 1
    effect = float(column @ values / (column @ column))
    spread = float(np.linalg.norm(values - effect * column) / np.sqrt(dof))
    return effect, float(spread / np.linalg.norm(column) * stats.t.ppf(0.975, dof)), spread


def scan_windows(
    contrasts: np.ndarray,
    responses: np.ndarray,
    regressor: np.ndarray | None,
    n_permutations: int,
    seed: int,
) -> list[Window]:
    """Find the windows in which a contrast differs from zero, or follows a regressor.

    ``contrasts`` and ``responses`` have the shape (n_people, n_sites, n_times). Windows in which
    the responses are strong get a larger share of the error rate, so their size must say nothing of
    the contrast's sign or of the regressor.
    """
    if not contrasts.size:
        return []
    starts, stops = _windows(contrasts.shape[2])
    values, shown = (_means(each, starts, stops) for each in (contrasts, responses))
    weights = _weights(contrasts)[:, :, None]
    if regressor is not None:
        values = values - np.sum(weights * values, axis=0)
    values = weights * values
    variances, energy = values**2, np.sum((weights * shown) ** 2, axis=0)
    for length in np.unique(stops - starts):
        here = stops - starts == length
        usual = variances[..., here].mean(axis=2, keepdims=True)
        variances[..., here] += MODERATION * (usual.mean(axis=0) - variances[..., here])
        energy[:, here] *= length / (usual.sum(axis=0) + _TINY)
    bonus = np.log(energy / (energy.mean() + _TINY) + EVEN_SHARE).ravel()
    values, variances = (each.reshape(len(each), -1) for each in (values, variances))

    def scores(design: np.ndarray) -> np.ndarray:
        return (design @ values) ** 2 / (2 * design**2 @ variances + _TINY) + bonus

    design = np.ones(len(values)) if regressor is None else stats.zscore(regressor)
    null = stats.permutation_test(
        (design,),
        lambda designs, axis: scores(designs).max(axis=-1),
        permutation_type="samples" if regressor is None else "pairings",
        vectorized=True,
        n_resamples=n_permutations,
        batch=max(_VALUES // len(bonus), 1),
        random_state=seed,
    ).null_distribution
    extra = int(len(null) == n_permutations)  # random permutations may lack the observed one
    found = []
    for site, left in enumerate(scores(design).reshape(-1, len(starts))):
        while np.isfinite(left[best := left.argmax()]):
            p_value = (np.sum(null >= left[best] - 1e-9) + extra) / (len(null) + extra)
            if p_value > ALPHA and np.isinf(left).any():
                break
            found.append(Window(site, slice(starts[best], stops[best]), float(p_value)))
            margin = (stops[best] - starts[best]) / 2
            left[(starts < stops[best] + margin) & (stops > starts[best] - margin)] = -np.inf
    return sorted(found, key=lambda window: window.p_value)


def _weights(contrasts: np.ndarray) -> np.ndarray:
    """Return one over each person's noise at each site, scaled to a sum of 1.

    In real EEG, noise and responses differ tenfold between people. The noise is taken from the
    median deviation over time, which a brief effect hardly changes, and which has no sign.
    """
    noise = np.median((contrasts - np.median(contrasts, axis=2, keepdims=True)) ** 2, axis=2)
    typical = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in noise.T])
    weights = (np.where(noise > 0, noise, typical) + BETWEEN * typical) ** -0.5
    return weights / weights.sum(axis=0)


def _windows(n_times: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and stops of the windows, the shortest first."""
    lengths = n_times / _GROWTH ** np.arange(np.log(_RANGE) / np.log(_GROWTH))
    spans = [
        (start, start + length)
        for length in np.unique(np.ceil(lengths).astype(int))
        for start in np.unique(
            np.linspace(0, n_times - length, int((n_times / length - 1) / _STEP) + 1).astype(int)
        )
    ]
    starts, stops = np.array(spans).T
    return starts, stops


def _means(courses: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Average in each window."""
    sums = np.cumsum(np.pad(courses, [(0, 0), (0, 0), (1, 0)]), axis=2)
    return (sums[..., stops] - sums[..., starts]) / (stops - starts)
