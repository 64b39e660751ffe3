"""Sparse linear regression with an intercept and error bars, on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.blas import column_power
from ..core.checks import MAX_ENTRIES, check_scale, non_negative_number, positive_integer
from ..core.gram.centring import centre
from ..core.threads import one_thread
from .ridge import fit_ridge
from .support import MAX_SHARE, select_support
from .system import Posterior, System

#: The ridge replaces a sparse model only on strong evidence, in −2 log probability: about 150 to 1.
DENSE_MARGIN = 10.0
#: The ridge's posterior covariance is formed in full: 200 MB at this many weights.
MAX_DENSE = 5000


@dataclass(frozen=True, eq=False)
class LinearFit:
    """The posterior of one linear model for each task, all on the same features.

    Attributes
    ----------
    coef : array of shape (n_tasks, n_features)
    intercept, noise_var : array of shape (n_tasks,)
    gamma : array of shape (n_features,)
    support : array of int, shape (n_active,)
    covariance : array of shape (n_tasks, n_active, n_active), or None for the Lasso
    centres : array of shape (n_tasks, n_active)
        Where the prediction is independent of the weights.
    centre_var : array of shape (n_tasks,)
        The variance of the prediction there.
    """

    coef: np.ndarray
    intercept: np.ndarray
    noise_var: np.ndarray
    gamma: np.ndarray
    support: np.ndarray
    covariance: np.ndarray | None
    centres: np.ndarray
    centre_var: np.ndarray
    n_iter: int

    def mean(self, active: np.ndarray, task: int) -> np.ndarray:
        """Return the prediction from the values of the features in ``support``."""
        return active @ self.coef[task, self.support] + self.intercept[task]

    def std(self, active: np.ndarray, task: int) -> np.ndarray:
        """Return the standard deviation of a new observation, noise included."""
        if self.covariance is None:
            raise ValueError(
                "The Lasso limit is a point estimate and has no error bars. For return_std, use "
                'hyperprior="auto" or "sbl".'
            )
        active = active - self.centres[task]
        spread = np.einsum("ij,ij->i", active @ self.covariance[task], active)
        return np.sqrt(np.maximum(spread, 0) + self.centre_var[task] + self.noise_var[task])


@one_thread()
def fit_linear(
    designs: Sequence[np.ndarray],
    targets: Sequence[np.ndarray],
    *,
    fit_intercept: bool,
    hyperprior: Any,
    noise_var: Any,
    solver: Any,
    tol: float,
    max_iter: int | None,
    overwrite: bool,
) -> LinearFit:
    """Fit one design to targets of shape (n_samples, n_tasks), or each design to its one column.

    Under a hyperprior without a scale and a learned noise, each task is divided by its own size.
    With ``overwrite``, the designs may be centred in place.
    """
    n_designs, n_features = len(designs), designs[0].shape[1]
    n_samples = np.array([len(design) for design in designs])
    if n_samples.sum() * n_designs * n_features > MAX_ENTRIES:
        raise ValueError(
            f"{n_designs} design matrices of {n_features} features and {n_samples.sum()} samples "
            f"in all are above the limit of {MAX_ENTRIES:,} entries. Use fewer."
        )
    if not non_negative_number("tol", tol):
        raise ValueError("tol must be above zero.")
    max_iter = None if max_iter is None else positive_integer("max_iter", max_iter)
    gains, offsets = zip(
        *(_without_mean(x, fit_intercept, overwrite) for x in designs), strict=True
    )
    data, means = zip(*(_without_mean(y, fit_intercept) for y in targets), strict=True)
    is_learned = isinstance(noise_var, str) and noise_var == "learn"
    scales = np.concatenate([np.sqrt(column_power(y) / len(y)) for y in data])
    check_scale("y", float(scales.max()))
    if not (is_learned and hyperprior in ("auto", "sbl")):
        scales[:] = 1
    divisors = np.where(scales > 0, scales, 1).reshape(n_designs, -1)
    scaled = [y / divisor for y, divisor in zip(data, divisors, strict=True)]
    system, chosen = System(gains, scaled, fit_intercept), np.arange(n_features)
    options = {"solver": solver, "tol": tol, "max_iter": max_iter}
    if hyperprior == "auto":
        chosen, posterior = _most_probable(system, noise_var, **options)
    else:
        posterior = system.solve(hyperprior, noise_var, **options)

    n_tasks, active = len(scales), np.flatnonzero(posterior.gamma)
    support, design_of = chosen[active], np.arange(n_tasks) % n_designs
    gamma, coef = np.zeros(n_features), np.zeros((n_tasks, n_features))
    gamma[chosen] = posterior.gamma * np.mean(scales**2)
    coef[:, support] = posterior.mean.T * scales[:, None]
    noise, covariance = posterior.noise_var * scales**2, posterior.covariances
    if covariance is not None:
        if is_learned and n_tasks > 1:
            determined = (1 - np.einsum("tii->ti", covariance) / posterior.gamma[active]).sum(
                axis=1
            )
            noise = _task_noise(gains, data, coef, determined + fit_intercept)
        covariance = covariance[design_of] * (noise / posterior.noise_var)[:, None, None]
    centres = np.array(offsets)[design_of]
    return LinearFit(
        coef=coef,
        intercept=np.concatenate(means) - np.einsum("ij,ij->i", coef, centres),
        noise_var=noise,
        gamma=gamma,
        support=support,
        covariance=covariance,
        centres=centres[:, support],
        centre_var=fit_intercept * noise / n_samples[design_of],
        n_iter=max(posterior.n_iter, 1),
    )


def _most_probable(system: System, noise_var: Any, **options: Any) -> tuple[np.ndarray, Posterior]:
    """Return the features to use and their posterior: SBL's on a few, or the ridge's on all."""
    chosen, score = select_support(system)
    if isinstance(noise_var, str) and noise_var == "learn" and _may_be_dense(system):
        ridge = fit_ridge(system)
        if ridge.score + DENSE_MARGIN < score:
            return np.arange(system.n_features), system.at(ridge.gamma, ridge.noise_var)
    if len(chosen):
        return chosen, system.take(chosen).solve("sbl", noise_var, **options)
    silent = [np.zeros((len(x), 1)) for x in system.designs]  # leaves only the noise to estimate
    empty = System(silent, system.targets, system.is_centred)
    return np.zeros(1, int), empty.solve("sbl", noise_var, **options)


def _may_be_dense(system: System) -> bool:
    """Whether there is a signal to explain, and too many features for the selection to keep all."""
    n_columns = system.n_features * system.width
    return MAX_SHARE * system.n_rows < n_columns <= MAX_DENSE and bool(system.data.any())


def _without_mean(
    matrix: np.ndarray, fit_intercept: bool, overwrite: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    if fit_intercept:
        return centre(matrix, overwrite=overwrite)
    return matrix, np.zeros(matrix.shape[1])


def _task_noise(
    gains: Sequence[np.ndarray],
    data: Sequence[np.ndarray],
    coef: np.ndarray,
    determined: np.ndarray,
) -> np.ndarray:
    """Return each task's squared residual over the degrees of freedom that its fit leaves."""
    parts = zip(gains, data, np.split(coef, len(gains)), determined, strict=True)
    return np.concatenate(
        [column_power(y - x @ w.T) / max(len(y) - used, 1) for x, y, w, used in parts]
    )
