"""A dipole that may move: a hidden Markov model whose states are places.

At each step the moment is free, so a dipole that only turns or waxes is a still one.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp, softmax

from .dipole_scan import explained_power

#: A source is active while it has this share of its peak amplitude,
ONSET_SHARE = 0.25
#: and explains this many times the noise's variance in a sample. Noise alone explains about 10.
ONSET_POWER = 30.0
#: The active samples are averaged in at most this many steps.
MOST_STEPS = 8
#: A moving source's random walk: how far it goes along each axis, in metres, if its steps are laid
#: end to end. These are equally probable.
TRAVELS = (0.015, 0.03, 0.06)
#: Log likelihoods are divided by this, since real noise is slow and resembles dipoles.
EXCESS = 1.5


def active_steps(gain: np.ndarray, data: np.ndarray, peak: int) -> tuple[list[np.ndarray], int]:
    """Split the deflection of whitened data around a sample into steps. Also give its peak's."""
    power = explained_power(gain, data)[0].max(axis=0)
    for _ in range(2):  # the second time, around its own peak
        least = min(max(ONSET_SHARE**2 * power[peak], ONSET_POWER), power[peak])
        quiet = np.array([-1, *np.flatnonzero(power < least), len(power)])
        start, stop = quiet[quiet < peak].max() + 1, quiet[quiet > peak].min()
        peak = start + power[start:stop].argmax()
    steps = np.array_split(np.arange(start, stop), min(stop - start, MOST_STEPS))
    return steps, next(number for number, step in enumerate(steps) if peak in step)


def track(gain: np.ndarray, places: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, float]:
    """Weigh a moving dipole against a still one, for whitened ``maps``, (n, n_steps).

    Return the probability of each place at each step, (n_steps, m), with even odds on moving, and
    the log Bayes factor for that. What no dipole explains counts as noise.
    """
    explained = explained_power(gain, maps)[0].T
    left = (np.sum(maps**2, axis=0) - explained.max(axis=1)) / max(len(maps) - 6, 1)
    logs = explained / (2 * EXCESS * np.maximum(left, 1)[:, None])
    logs -= logs.max(axis=1, keepdims=True)
    likelihoods, squares = np.exp(logs) + 1e-100, cdist(places, places, "sqeuclidean")
    walks = [_walk(likelihoods, squares, travel / len(logs)) for travel in TRAVELS]
    evidences, still = np.array([walk[1] for walk in walks]), np.log(likelihoods).sum(axis=0)
    moving = np.tensordot(softmax(evidences), [walk[0] for walk in walks], 1)
    factor = logsumexp(evidences, b=1 / len(walks)) - logsumexp(still, b=1 / len(still))
    return expit(factor) * moving + expit(-factor) * softmax(still), float(factor)


def _walk(likelihoods: np.ndarray, squares: np.ndarray, step: float) -> tuple[np.ndarray, float]:
    """Return each step's posterior and the log evidence, by the forward-backward algorithm."""
    moves = softmax(-squares / (2 * step**2), axis=1)
    posterior, prior, evidence = likelihoods.copy(), np.full(len(moves), 1 / len(moves)), 0.0
    for row in posterior:
        evidence += np.log(total := row @ prior)
        row *= prior / total
        prior = row @ moves
    later = np.ones(len(moves))
    for row, likelihood in zip(posterior[::-1], likelihoods[::-1], strict=True):
        row *= later / (row @ later)
        later = moves @ (likelihood * later)
        later /= later.max()
    return posterior, evidence
