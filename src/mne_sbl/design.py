"""Experimental design: choose the measurements that most lower the posterior's entropy.

A new row φ of the design matrix, measured with noise variance λ, lowers the entropy by
½ log(1 + φᵀΣφ/λ). A sparse posterior is certain of its zeros and would never look at them again, so
design needs a hyperprior that keeps every variance above zero: ``InverseGamma(a, b)``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import linalg

from .core.checks import (
    check_scale,
    check_unmasked,
    non_negative_number,
    positive_integer,
    real_array,
)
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


def __getattr__(name: str) -> Any:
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
    """
    if len(result.support) < result.components.n_columns:
        return -np.inf
    sign, log_det = np.linalg.slogdet(2 * np.pi * np.exp(1) * _covariance(result))
    return float(log_det / 2) if sign > 0 else -np.inf


def entropy_drop(result: GammaMapResult, rows: Any) -> np.ndarray:
    """Return ½ log(1 + φᵀΣφ/λ), in nats, for each row φ of shape (n_rows, n_columns) alone."""
    rows = _read_rows(rows, result.components.n_columns)
    variance = np.einsum("ij,ij->i", rows @ _covariance(result), rows)
    return np.log1p(np.maximum(variance, 0) / result.noise_var) / 2


def next_row(result: GammaMapResult, candidates: Any = None) -> NextRow:
    """Return the row that most lowers the entropy: a unit vector, or the best of the candidates.

    Parameters
    ----------
    result : GammaMapResult
        The fit to the rows so far, under a hyperprior such as ``InverseGamma(a, b)``.
    candidates : array of shape (n_candidates, n_columns)
        The rows that can be measured, each with the fit's noise variance. By default any row of
        unit length can, and the best is the leading eigenvector of Σ.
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
    covariance = _covariance(result)
    last = len(covariance) - 1
    values, vectors = linalg.eigh(covariance, subset_by_index=(last, last))
    row = vectors[:, 0] * np.sign(vectors[np.abs(vectors).argmax(), 0])
    return NextRow(row, None, float(np.log1p(values[0] / result.noise_var) / 2))


def adaptive_sensing(
    measure: Callable[[np.ndarray], Any],
    n_columns: int,
    n_rows: int,
    noise_var: float,
    *,
    candidates: Any = None,
    n_initial: int | None = None,
    hyperprior: Hyperprior | None = None,
    seed: Any = None,
) -> SensingResult:
    """Measure a sparse vector row by row, each chosen to lower the entropy most.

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

    Returns
    -------
    SensingResult
    """
    n_columns, n_rows = positive_integer("n_columns", n_columns), positive_integer("n_rows", n_rows)
    _check_size(n_columns)
    noise_var, rng = non_negative_number("noise_var", noise_var), np.random.default_rng(seed)
    n_initial = min(DEFAULT_INITIAL, n_rows) if n_initial is None else n_initial
    if positive_integer("n_initial", n_initial) > n_rows:
        raise ValueError(
            f"n_initial={n_initial} is more than n_rows={n_rows}, which includes them."
        )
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
    check_unmasked("What measure returned", data)
    mean_square = _mean_square(np.array(rows), np.array(data), noise_var)
    hyperprior = hyperprior or InverseGamma(DEFAULT_SHAPE, DEFAULT_SHAPE * mean_square)
    gamma = None
    while len(rows) < n_rows:
        result = gamma_map(
            rows, data, noise_var, hyperprior=hyperprior, gamma_init=gamma, tol=STEERING_TOL
        )
        gamma, best = result.gamma, next_row(result, candidates)
        rows.append(best.row)
        indices.append(best.candidate)
        data.append(measure(best.row.copy()))
        check_unmasked("What measure returned", data[-1])
    chosen = None if candidates is None else np.array(indices)
    return SensingResult(np.array(rows), np.array(data), chosen, noise_var)


def _mean_square(rows: np.ndarray, data: np.ndarray, noise_var: float) -> float:
    """Return the mean square of the weights that the data imply, kept above zero."""
    power = float(np.mean(real_array("What measure returned", data, (1, 2)) ** 2))
    check_scale("what measure returned", np.sqrt(power))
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


def _read_rows(rows: Any, n_columns: int) -> np.ndarray:
    rows = real_array("The candidate rows", rows, (2,))
    if rows.shape[1] != n_columns:
        raise ValueError(f"The candidate rows have shape {rows.shape}. Give (n, {n_columns}).")
    check_scale("the candidate rows", float(np.abs(rows).max()))
    return np.asarray(rows, dtype=np.float64)
