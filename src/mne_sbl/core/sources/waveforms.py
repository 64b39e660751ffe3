"""How well the waveforms of fitted sources are known, and how much the data need each source."""

import numpy as np

from ..likelihood import DataCovariance
from .scan import shared_variance

#: A place whose log likelihood is this far below the best one's has no probability to speak of.
NEGLIGIBLE = 12.0


class WaveformPosterior:
    """The posterior of X in data = fields @ X + white noise, where the prior of X is N(0, I).

    Parameters
    ----------
    fields : array of shape (n_rows, n_waveforms)
    parts : list of slice
        Each source's waveforms.
    data : array of shape (n_rows, n_samples)
    noise_var : float
    count : float
        How many independent samples the data are worth.

    Attributes
    ----------
    kernel : array of shape (n_waveforms, n_rows)
        The filter that gives the posterior mean.
    spreads : list of array
        The posterior covariance of each source's waveforms.
    power : float
        The data's mean squared norm.
    """

    def __init__(
        self,
        fields: np.ndarray,
        parts: list[slice],
        data: np.ndarray,
        noise_var: float,
        count: float,
    ) -> None:
        self.fields, self.parts, self.count = fields, parts, count
        self.covariance = DataCovariance(fields, noise_var)
        self.kernel = self.covariance.filter()
        self.spreads = [np.eye(p.stop - p.start) - self.kernel[p] @ fields[:, p] for p in parts]
        self._data = data / np.sqrt(data.shape[1])
        self.power = float(np.sum(self._data**2))

    def log_evidence(self) -> float:
        """Return the log likelihood of the fit, less that of unit noise alone."""
        cost = np.sum(self.covariance.whiten(self._data) ** 2) + self.covariance.log_det
        return self.count / 2 * (self.power - cost)

    def log_bayes_factors(self) -> np.ndarray:
        """Return the log likelihood lost with each source, by the Savage-Dickey density ratio."""
        means = self.kernel @ self._data
        losses, sizes = np.empty(len(self.parts)), np.array([len(each) for each in self.spreads])
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            spreads = np.array([self.spreads[number] for number in alike])
            own = np.array([means[self.parts[number]] for number in alike])
            fits = np.sum(own * np.linalg.solve(spreads, own), axis=(1, 2))
            losses[alike] = fits + np.linalg.slogdet(spreads)[1]
        return self.count / 2 * losses

    def relocated(self, index: int, gains: list[np.ndarray]) -> list[np.ndarray]:
        """Return the probability of each candidate in the place of one source, the others held.

        Each of ``gains`` has shape (n_candidates, n_axes, n_rows), whitened by ``covariance``. The
        source is taken out of that covariance by Woodbury's identity.
        """
        own, count = self.covariance.whiten(self.fields[:, self.parts[index]]), max(self.count, 1)
        precision = np.eye(len(own)) + own @ np.linalg.solve(self.spreads[index], own.T)
        pulls = precision @ self.covariance.whiten(self._data) * np.sqrt(count)
        scores = [shared_variance(gain, precision, pulls @ pulls.T, count)[2] for gain in gains]
        top = max(map(np.max, scores))
        weights = [np.exp(score - top) * (score > top - NEGLIGIBLE) for score in scores]
        return [weight / sum(map(np.sum, weights)) for weight in weights]


def leakage(row: np.ndarray, fitted: np.ndarray, others: np.ndarray, error: float) -> float:
    """Return the mean square of what a filter ``row`` lets through from a misplaced unit source.

    Its field is one of the rows of ``others`` in place of ``fitted``, up to a sign, and is also
    wrong in no particular direction by the relative variance ``error``.
    """
    misses = (others * np.sign(others @ fitted)[:, None] - fitted) @ row
    return error * (fitted @ fitted) * (row @ row) + misses @ misses / max(len(others), 1)
