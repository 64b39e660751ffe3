"""The evidence of a few selected sources.

The data are r temporal components Y with unit noise. A source is a component L, a factor V and
unit-variance time courses, so that Σ = I + Σⱼ (LⱼVⱼ)(LⱼVⱼ)ᵀ. The log evidence over that of no
source is ½ tr(Yᵀ(I − Σ⁻¹)Y) − (r/2) log|Σ|, plus each source's log prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Pick:
    """One selected source.

    Attributes
    ----------
    family, index : int
        Which component it is.
    factor : ndarray, shape (n_axes, n_waveforms)
        V: the component's columns mix into the source's fields by it.
    fields : ndarray, shape (n, n_waveforms)
        LV.
    log_prior : float
        The log prior mass of this component and of the factors that fit about as well.
    """

    family: int
    index: int
    factor: np.ndarray
    fields: np.ndarray
    log_prior: float


class Rest:
    """What a set of fields F leaves unexplained: Σ⁻¹ = I − UUᵀ and the residual Σ⁻¹Y.

    With ``sign=-1`` the fields are taken out of the noise instead: Σ = I − FFᵀ and Σ⁻¹ = I + UUᵀ.

    Attributes
    ----------
    probe : ndarray, shape (n, n_fields + r)
        U and the residual side by side, in single precision, for scanning.
    log_likelihood : float
        Over that of no source.
    """

    def __init__(self, data: np.ndarray, fields: Sequence[np.ndarray], sign: int = 1) -> None:
        stacked = np.concatenate([data[:, :0], *fields], axis=1)
        self.n_fields, self.n_samples, self.sign = stacked.shape[1], data.shape[1], sign
        root = np.linalg.cholesky(np.eye(self.n_fields) + sign * (stacked.T @ stacked))
        basis = stacked @ np.linalg.inv(root).T
        explained = basis.T @ data
        residual = data - sign * (basis @ explained)
        self.probe = np.concatenate([basis, residual], axis=1, dtype=np.float32)
        self.log_likelihood = float(
            sign * np.vdot(explained, explained) / 2
            - self.n_samples * np.log(root.diagonal()).sum()
        )


def log_evidence(data: np.ndarray, picks: Sequence[Pick]) -> float:
    """Return the log evidence of these sources over that of none."""
    likelihood = Rest(data, [pick.fields for pick in picks]).log_likelihood
    return likelihood + sum(pick.log_prior for pick in picks)


def log_bayes_factors(data: np.ndarray, picks: Sequence[Pick]) -> np.ndarray:
    """Return what the log evidence loses without each source."""
    fields = np.concatenate([data[:, :0], *(pick.fields for pick in picks)], axis=1)
    covariance = np.linalg.inv(fields.T @ fields + np.eye(fields.shape[1]))
    means = covariance @ (fields.T @ data)
    factors, start = np.empty(len(picks)), 0
    for index, pick in enumerate(picks):
        part = slice(start, start := start + pick.fields.shape[1])
        loss = removal_loss(covariance[part, part], means[part], data.shape[1])
        factors[index] = loss + pick.log_prior
    return factors


def removal_loss(covariance: np.ndarray, means: np.ndarray, n_samples: float) -> float:
    """Return the log likelihood that is lost with a source, by the Savage-Dickey ratio.

    It needs only the posterior of the source's waveforms, whose prior is N(0, I): their
    ``covariance`` and their ``means``, shape (n_waveforms, r).
    """
    if len(means) == 1:
        return (
            float(np.vdot(means, means) / covariance[0, 0] + n_samples * np.log(covariance[0, 0]))
            / 2
        )
    pull = np.vdot(means, np.linalg.solve(covariance, means))
    return float(pull + n_samples * np.linalg.slogdet(covariance)[1]) / 2


def without(picks: Sequence[Pick], index: int) -> list[Pick]:
    """Return all the sources but one."""
    return [*picks[:index], *picks[index + 1 :]]
