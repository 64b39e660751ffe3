"""Sparse linear regression with an intercept and error bars, on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy import linalg

from ..core.blas import centre, column_power
from ..core.checks import MAX_ENTRIES, check_scale, positive_number
from ..core.gamma_map import gamma_map, pose
from ..core.gaussian_posterior import GammaMapResult
from ..core.hyperpriors import Hyperprior, as_hyperprior
from ..core.solvers.driver import Solver
from ..core.threads import one_thread
from .support import MAX_SHARE, fit_ridge, select_support

#: The ridge replaces a sparse model only on strong evidence, in −2 log probability: about 150 to 1.
DENSE_MARGIN = 10.0
#: The ridge's posterior covariance is formed in full: 200 MB at this many weights.
MAX_DENSE = 5000

Arrays = Sequence[np.ndarray]
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(kw_only=True, repr=False, eq=False)
class LinearModel:
    """The regressors' options, as :class:`SBLRegressor` describes them, and the fit they give.

    The fit is the posterior of one linear model for each task, all on the same features.
    """

    hyperprior: str | Hyperprior = "auto"
    noise_var: float | Literal["learn"] = "learn"
    fit_intercept: bool = True
    solver: str | Solver = "auto"
    tol: float = 1e-2
    max_iter: int | None = None

    @property
    def _is_learned(self) -> bool:
        return isinstance(self.noise_var, str) and self.noise_var == "learn"

    @property
    def _is_scale_free(self) -> bool:
        """Whether neither the noise nor the hyperprior refers to the units of the targets."""
        return self._is_learned and self.hyperprior in ("auto", "sbl")

    @one_thread()
    def _fit_linear(self, designs: Arrays, targets: Arrays, task: int | slice) -> Sparse:
        """Fit one design to targets of shape (n_samples, n_tasks), or each design to its own.

        Set the attributes of one task or of all, and return their weights, γ and the support.
        """
        width, n_features = len(designs), designs[0].shape[1]
        n_samples = np.array([len(design) for design in designs])
        if n_samples.sum() * width * n_features > MAX_ENTRIES:
            raise ValueError(
                f"{width} design matrices of {n_features} features and {n_samples.sum()} samples "
                f"in all are above the limit of {MAX_ENTRIES:,} entries. Use fewer."
            )
        positive_number("tol", self.tol)
        gains, offsets = zip(*map(self._without_mean, designs), strict=True)
        data, means = zip(*map(self._without_mean, targets), strict=True)
        scales = np.concatenate([np.sqrt(column_power(y) / len(y)) for y in data])
        check_scale("y", scales)
        scales = scales if self._is_scale_free else np.ones(len(scales))
        divisors = np.where(scales > 0, scales, 1).reshape(width, -1)
        scaled = np.vstack([y / divisor for y, divisor in zip(data, divisors, strict=True)])
        chosen, result = self._most_probable(gains, scaled)

        active, design_of = np.flatnonzero(result.gamma), np.arange(len(scales)) % width
        gamma, coef = np.zeros(n_features), np.zeros((len(scales), n_features))
        gamma[chosen] = result.gamma * np.mean(scales**2)
        coef[:, chosen] = result.mean.reshape(len(chosen), -1).T * scales[:, None]
        noise, covariance = result.noise_var * scales**2, None
        if self.hyperprior == "auto" or not as_hyperprior(self.hyperprior).point_estimate:
            covariance = np.array([result.covariance(active * width + i) for i in range(width)])
            if self._is_learned and len(scales) > 1:  # each task's noise, from its own residual
                used = np.sum(1 - np.einsum("tii->ti", covariance) / result.gamma[active], axis=1)
                parts = zip(gains, data, np.split(coef, width), used, strict=True)
                left = [column_power(y - x @ w.T) / max(len(y) - n, 1) for x, y, w, n in parts]
                noise = np.concatenate(left)
            covariance = covariance[design_of] * (noise / result.noise_var)[:, None, None]
        support, centres = chosen[active], np.array(offsets)[design_of]
        # At the features' means, the prediction is independent of the weights.
        self._coef, self._centres = coef[:, support], centres[:, support]
        self._means, self._covariance = np.concatenate(means), covariance
        self._least_var = noise * (1 + self.fit_intercept / n_samples[design_of])
        self.intercept_ = (self._means - np.sum(coef * centres, axis=1))[task]
        self.sigma_ = None if covariance is None else covariance[task]
        self.noise_var_, self.n_iter_ = noise[task], max(len(result.history) - 1, 1)
        return coef[task], gamma, support

    def _mean(self, active: np.ndarray, task: int = 0) -> np.ndarray:
        """Return the prediction from the values of the features in the support."""
        return (active - self._centres[task]) @ self._coef[task] + self._means[task]

    def _std(self, active: np.ndarray, task: int = 0) -> np.ndarray:
        """Return the standard deviation of a new observation, noise included."""
        if self._covariance is None:
            raise ValueError(
                "The Lasso limit is a point estimate and has no error bars. For return_std, use "
                'hyperprior="auto" or "sbl".'
            )
        active = active - self._centres[task]
        spread = np.einsum("ij,ij->i", active @ self._covariance[task], active)
        return np.sqrt(np.maximum(spread, 0) + self._least_var[task])

    def _most_probable(self, gains: Arrays, data: np.ndarray) -> tuple[np.ndarray, GammaMapResult]:
        """Return the features to use and the fit on them. ``"auto"`` takes a few, or the ridge."""
        gain, width = _interleave(gains), len(gains)
        chosen, hyperprior = np.arange(gains[0].shape[1]), self.hyperprior
        if hyperprior == "auto":
            problem = pose(gain, data, 0.0, group_size=width)[0]
            selected, score = select_support(problem)
            may_be_dense = MAX_SHARE * len(gain) < gain.shape[1] <= MAX_DENSE
            if self._is_learned and may_be_dense and data.any():
                gamma, noise_var, ridge_score = fit_ridge(problem)
                if ridge_score + DENSE_MARGIN < score:
                    problem = replace(problem, noise_var=noise_var)
                    return chosen, GammaMapResult(problem, data, gamma, np.array([np.nan]))
            # With no feature, a silent one leaves only the noise to estimate.
            chosen, hyperprior = selected if len(selected) else chosen[:1], "sbl"
            gain = problem.dictionary.columns(chosen) * bool(len(selected))
        solve = partial(gamma_map, solver=self.solver, tol=self.tol, max_iter=self.max_iter)
        return chosen, solve(gain, data, self.noise_var, group_size=width, hyperprior=hyperprior)

    def _without_mean(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns in an orthonormal basis of the contrasts, and their means.

        One row goes, so that the evidence counts the intercept's degree of freedom. The basis is
        that of the Householder reflection that takes the constant vector to the first axis.
        """
        if not self.fit_intercept:
            return matrix, np.zeros(matrix.shape[1])
        centred, means = centre(matrix)
        centred[1:] -= centred[0] / (np.sqrt(len(centred)) + 1)
        return centred[1:], means


def _interleave(designs: Arrays) -> np.ndarray:
    """Return the block-diagonal gain, with each feature's columns side by side."""
    if len(designs) == 1:
        return designs[0]
    joined = linalg.block_diag(*designs)
    return joined.reshape(len(joined), len(designs), -1).transpose(0, 2, 1).reshape(len(joined), -1)
