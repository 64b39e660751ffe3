"""Experimental design: choose the measurements that most lower the posterior's entropy.

A new row φ of the design matrix, measured with noise variance λ, lowers the entropy by
½ log(1 + φᵀΣφ/λ). A sparse posterior is certain of its zeros and would never look at them again, so
design needs a hyperprior that keeps every variance above zero: ``InverseGamma(a, b)``.

References
----------
Ji, Xue and Carin (2008). Bayesian compressive sensing. IEEE Transactions on Signal Processing
56(6).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from .core import checks
from .core.gamma_map import gamma_map
from .core.gaussian_posterior import GammaMapResult
from .core.hyperpriors import Hyperprior
from .core.hyperpriors.penalties import InverseGamma

if TYPE_CHECKING:
    from .meeg.tools.sensor_design import select_sensors

__all__ = [
    "NextRow",
    "SensingResult",
    "adaptive_sensing",
    "entropy",
    "entropy_drop",
    "next_row",
    "select_sensors",
]

#: The posterior covariance is formed in full. At this many columns it takes 0.8 GB.
MAX_COLUMNS = 10_000
#: The default a of a log γ + b/γ: weak, so that the data decide every variance that they can.
DEFAULT_SHAPE = 0.01
#: The fits that only steer the next row stop at this violation.
STEERING_TOL = 0.05
#: Rows are random up to this many, since a fit to fewer has nothing to steer by.
DEFAULT_INITIAL = 10


def __getattr__(name: str) -> object:
    """Load ``select_sensors``, and MNE with it, on first use."""
    if name != "select_sensors":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .meeg.tools.sensor_design import select_sensors

    return select_sensors


class NextRow(NamedTuple):
    """The row to measure, its index among the candidates if any, and the entropy it removes."""

    row: np.ndarray
    candidate: int | None
    entropy_drop: float


@dataclass(frozen=True, eq=False)
class SensingResult:
    """The measurements of :func:`adaptive_sensing`, in the order taken.

    Attributes
    ----------
    rows : array of shape (n_rows, n_columns)
    data : array of shape (n_rows,) or (n_rows, n_times)
    indices : array of int, shape (n_rows,), or None
        The candidates chosen.
    noise_var : float
    """

    rows: np.ndarray
    data: np.ndarray
    indices: np.ndarray | None
    noise_var: float

    @cached_property
    def fit(self) -> GammaMapResult:
        """The sparse estimate from all the rows, by SBL from an even start."""
        start = _mean_square(self.rows, self.data, self.noise_var)
        return gamma_map(self.rows, self.data, self.noise_var, gamma_init=start)


def entropy(result: GammaMapResult) -> float:
    """Return the posterior's differential entropy at one sample, ½ log|2πeΣ|, in nats.

    It is −∞ when any weight has no variance, as under every sparse hyperprior.

    Parameters
    ----------
    result : GammaMapResult
        The fit to the rows so far, under a hyperprior such as ``InverseGamma(a, b)``.

    Examples
    --------
    >>> dense = mne_sbl.InverseGamma(1.0, 1.0)
    >>> result = mne_sbl.gamma_map([[1.0, 0.0]], [1.0], 0.01, hyperprior=dense)
    >>> round(mne_sbl.design.entropy(result), 1)
    0.5
    """
    if len(result.support) < result.components.n_columns:
        return -np.inf
    sign, log_det = np.linalg.slogdet(2 * np.pi * np.exp(1) * _covariance(result))
    return float(log_det / 2) if sign > 0 else -np.inf


def entropy_drop(result: GammaMapResult, rows: ArrayLike) -> np.ndarray:
    """Return ½ log(1 + φᵀΣφ/λ), in nats, for each row φ of shape (n_rows, n_columns) alone.

    Parameters
    ----------
    result : GammaMapResult
        The fit to the rows so far, under a hyperprior such as ``InverseGamma(a, b)``.
    rows : array of shape (n_rows, n_columns)
        The rows that could be measured.

    Examples
    --------
    >>> dense = mne_sbl.InverseGamma(1.0, 1.0)
    >>> result = mne_sbl.gamma_map([[1.0, 0.0]], [1.0], 0.01, hyperprior=dense)
    >>> mne_sbl.design.entropy_drop(result, np.eye(2)).round(1)
    array([0.3, 2.3])
    """
    rows = _read_rows(rows, result.components.n_columns)
    variance = np.einsum("ij,ij->i", rows @ _covariance(result), rows)
    return np.log1p(np.maximum(variance, 0) / result.noise_var) / 2


def next_row(result: GammaMapResult, candidates: ArrayLike | None = None) -> NextRow:
    """Return the :class:`NextRow` that most lowers the entropy: a unit vector, or a candidate.

    Parameters
    ----------
    result : GammaMapResult
        The fit to the rows so far, under a hyperprior such as ``InverseGamma(a, b)``.
    candidates : array of shape (n_candidates, n_columns)
        The rows that can be measured, each with the fit's noise variance. By default any row of
        unit length can, and the best is the leading eigenvector of Σ.

    Examples
    --------
    >>> dense = mne_sbl.InverseGamma(1.0, 1.0)
    >>> result = mne_sbl.gamma_map([[1.0, 0.0]], [1.0], 0.01, hyperprior=dense)
    >>> mne_sbl.design.next_row(result).row.round(2)  # the weight not yet measured
    array([0., 1.])
    """
    if not result.gamma.all():
        raise ValueError(
            f"{np.count_nonzero(result.gamma == 0)} variances of this fit are zero, so its entropy "
            "is already −∞. Fit with hyperprior=InverseGamma(a, b), with b above zero."
        )
    if candidates is not None:
        drops = entropy_drop(result, candidates)
        best = int(drops.argmax())
        return NextRow(np.array(np.asarray(candidates)[best], float), best, float(drops[best]))
    last = result.components.n_columns - 1
    values, vectors = linalg.eigh(_covariance(result), subset_by_index=(last, last))
    row = vectors[:, 0] * np.sign(vectors[np.abs(vectors).argmax(), 0])
    return NextRow(row, None, float(np.log1p(values[0] / result.noise_var) / 2))


def adaptive_sensing(
    measure: Callable[[np.ndarray], ArrayLike],
    n_columns: int,
    n_rows: int,
    noise_var: float,
    *,
    candidates: ArrayLike | None = None,
    n_initial: int | None = None,
    hyperprior: Hyperprior | None = None,
    seed: int | np.random.Generator | None = None,
) -> SensingResult:
    """Measure a sparse vector row by row, each chosen to lower the entropy most.

    It returns a :class:`SensingResult`.

    Parameters
    ----------
    measure : callable
        Takes a row φ of shape (n_columns,) and returns φᵀw plus noise: one number, or one a sample.
    n_columns, n_rows : int
        The length of w, and the number of measurements to take.
    noise_var : float
        The variance of a measurement's noise.
    candidates : array of shape (n_candidates, n_columns)
        The rows that can be measured, each more than once if that is best. By default, any row of
        unit length.
    n_initial : int
        How many of the rows are random. By default 10, or all if there are fewer.
    hyperprior : Hyperprior
        For the fits that steer. The default is an ``InverseGamma`` scaled to the random rows' data.
    seed : int or numpy.random.Generator

    Examples
    --------
    >>> weights = np.eye(20)[7]
    >>> taken = mne_sbl.design.adaptive_sensing(lambda row: row @ weights, 20, 12, 1e-4, seed=0)
    >>> taken.fit.support
    array([7])
    """
    _check_size(n_columns := checks.positive_integer("n_columns", n_columns))
    n_rows = checks.positive_integer("n_rows", n_rows)
    noise_var, rng = checks.non_negative_number("noise_var", noise_var), np.random.default_rng(seed)
    n_initial = min(DEFAULT_INITIAL, n_rows) if n_initial is None else n_initial
    if checks.positive_integer("n_initial", n_initial) > n_rows:
        raise ValueError(f"n_initial={n_initial} is above n_rows={n_rows}, which includes them.")
    if hyperprior is not None and getattr(hyperprior, "concave", True):
        raise ValueError(
            f"hyperprior={hyperprior!r} lets variances reach zero, where no row would look again. "
            "Use InverseGamma(a, b), with b above zero."
        )
    indices: list[int | None] = []
    if candidates is None:
        rows = [row / np.linalg.norm(row) for row in rng.standard_normal((n_initial, n_columns))]
    else:
        candidates = _read_rows(candidates, n_columns)
        indices = rng.choice(len(candidates), n_initial, n_initial > len(candidates)).tolist()
        rows = list(candidates[indices])
    data = [measure(row.copy()) for row in rows]
    mean_square = _mean_square(rows, data, noise_var)
    hyperprior = hyperprior or InverseGamma(DEFAULT_SHAPE, DEFAULT_SHAPE * mean_square)
    steer = partial(gamma_map, noise_var=noise_var, hyperprior=hyperprior, tol=STEERING_TOL)
    gamma = None
    while len(rows) < n_rows:
        result = steer(rows, np.array(data), gamma_init=gamma)
        gamma, best = result.gamma, next_row(result, candidates)
        rows.append(best.row)
        indices.append(best.candidate)
        data.append(measure(best.row.copy()))
        checks.check_unmasked("What measure returned", data[-1])
    chosen = None if candidates is None else np.array(indices)
    return SensingResult(np.array(rows), np.array(data), chosen, noise_var)


def _mean_square(rows: ArrayLike, data: object, noise_var: float) -> float:
    """Return the mean square of the weights that the data imply, kept above zero."""
    power = float(np.mean(checks.finite_array("What measure returned", data, (1, 2)) ** 2))
    return (max(power, noise_var) or 1.0) / (np.square(rows).sum(axis=1).mean() or 1.0)


def _covariance(result: GammaMapResult) -> np.ndarray:
    _check_size(result.components.n_columns)
    return result.covariance(np.arange(result.components.n_columns))


def _check_size(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{n_columns} columns are above design's limit of {MAX_COLUMNS:,}. Use fewer or, for "
            "MEG and EEG, select_sensors."
        )


def _read_rows(rows: ArrayLike, n_columns: int) -> np.ndarray:
    rows = checks.finite_array("The candidate rows", rows, (2,))
    if rows.shape[1] != n_columns:
        raise ValueError(f"The candidate rows have shape {rows.shape}. Give (n, {n_columns}).")
    return np.asarray(rows, dtype=np.float64)
