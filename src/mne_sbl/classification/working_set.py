"""Reweighted L1 on a few weights: one projected Newton step, then new L1 weights, and so on.

Each weight keeps its sign while it is in the set, so that the L1 penalty is linear in its
magnitude u and the step is the core's bounded quadratic programme.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from ..core.blas import add_to_diagonal, cholesky, lower_gram, matmul, solve_lower
from ..core.hyperpriors import Hyperprior
from ..core.objective import power_ratio, violation
from ..core.solvers.quadratic import bounded_step
from .loss import loss

#: Steps on one working set before all the features are looked at again.
MAX_STEPS = 20
#: Added to the Hessian's unit diagonal, which near-copies and the softmax make singular. If the
#: quadratic programme fails, it is tried with the next value.
RIDGES = (1e-8, 1e-4, 1e-2, 1.0)
#: A step that has not lowered the cost after this many halvings is lost in rounding error.
MAX_HALVINGS = 30
#: Stands in for the distance to a bound, for the intercepts, which have none.
UNBOUNDED = 1e100


class Prior(NamedTuple):
    """The variances γ, log|I + ΦΓΦᵀ/λ| + Σ f(γᵢ) and its gradient z, the squared L1 weights."""

    gamma: np.ndarray
    cost: float
    weight: np.ndarray
    sensitivity: np.ndarray


class WorkingSet:
    """The cost as a function of the chosen weights and the intercepts.

    Parameters
    ----------
    columns : array of shape (n_samples, n_members)
        Each member's centred feature, times the sign of its weight.
    owners : array of int, shape (n_members,)
        The logit that each member adds to.
    targets : array of shape (n_logits, n_samples)
    noise_var : float
    hyperprior : Hyperprior
        Restricted to the members.
    """

    def __init__(
        self,
        columns: np.ndarray,
        owners: np.ndarray,
        targets: np.ndarray,
        noise_var: float,
        hyperprior: Hyperprior,
    ) -> None:
        n_logits, n_samples = targets.shape
        self.size, self.targets, self.hyperprior = len(owners), targets, hyperprior
        self.rows = np.vstack([columns.T, np.ones((n_logits, n_samples))])
        self.owners = np.concatenate([owners, np.arange(n_logits)])
        self.membership = (self.owners == np.arange(n_logits)[:, None]).astype(np.float64)
        self.same = np.asfortranarray(self.owners[:, None] == self.owners)
        self.gram = matmul(columns.T, columns)
        self.gram *= self.same[: self.size, : self.size] / noise_var
        self.power = self.gram.diagonal().copy()

    def prior(self, gamma: np.ndarray) -> Prior:
        """Evaluate the concave part of the cost, which is a sum over the logits."""
        scale = np.sqrt(gamma)
        cross = self.gram * scale[:, None]
        root = cholesky(add_to_diagonal(cross * scale, 1.0))
        half = solve_lower(root, cross)
        sensitivity = np.maximum(self.power - np.einsum("ij,ij->j", half, half), 1e-14 * self.power)
        cost = 2 * np.log(root.diagonal()).sum() + self.hyperprior.value(gamma).sum()
        return Prior(gamma, cost, sensitivity + self.hyperprior.slope(gamma), sensitivity)

    def loss(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss and the probabilities at the magnitudes followed by the intercepts."""
        return loss(matmul(self.rows.T, (self.membership * point).T).T, self.targets)

    def minimize(
        self, point: np.ndarray, gamma: np.ndarray, tol: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
        """Descend until stationary. Return the point, γ, the residual, the cost and violation."""
        size, prior = self.size, self.prior(gamma)
        value, fitted = self.loss(point)
        for n_steps in range(MAX_STEPS + 1):
            residual = self.targets - fitted
            gradient = -np.einsum("ij,ij->i", self.rows, residual[self.owners])
            penalty = np.sqrt(prior.weight)
            worst = self._violation(point[:size], gradient, prior) if n_steps else np.inf
            if worst <= tol or n_steps == MAX_STEPS:
                break
            gradient[:size] += penalty
            step = self._newton(point, gradient, fitted)
            for _ in range(MAX_HALVINGS):
                trial = self.loss(point + step)
                if trial[0] + penalty @ step[:size] <= value * (1 + 1e-13):
                    point, (value, fitted) = point + step, trial
                    break
                step /= 2
            prior = self._reweight(point[:size], prior)
        return point, prior.gamma, residual, 2 * value + _penalty(point[:size], prior), worst

    def _violation(self, magnitude: np.ndarray, gradient: np.ndarray, prior: Prior) -> float:
        """Return the largest relative error in (φᵀr)² = z = u²/γ², or of an intercept's mean."""
        pull = np.maximum(-gradient[: self.size], 0)
        active = magnitude > 0
        implied = (magnitude[active] / prior.gamma[active]) ** 2 / prior.weight[active]
        return max(
            violation(magnitude, power_ratio(pull**2, prior.weight)),
            float(np.abs(implied - 1).max(initial=0)),
            float(np.abs(gradient[self.size :]).max()),
        )

    def _newton(self, point: np.ndarray, gradient: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Return the Newton step of the weighted L1 problem that keeps magnitudes non-negative."""
        if len(fitted) == 1:
            hessian = lower_gram((self.rows * np.sqrt(fitted * (1 - fitted))).T)
        else:
            root = np.sqrt(fitted)[self.owners]
            weighted = self.rows * root
            hessian = lower_gram(weighted.T)
            hessian *= self.same
            weighted *= root
            hessian = blas.dsyrk(-1.0, weighted.T, 1.0, hessian, trans=1, lower=1, overwrite_c=1)
        unit = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-100))
        hessian *= unit
        hessian *= unit[:, None]
        position = point / unit
        position[self.size :] = UNBOUNDED
        for ridge in RIDGES:
            with suppress(np.linalg.LinAlgError):
                step = bounded_step(add_to_diagonal(hessian, ridge), gradient * unit, position)
                break
        else:
            step = -gradient * unit
        return np.where(position + step > 0, step * unit, -point)

    def _reweight(self, magnitude: np.ndarray, prior: Prior) -> Prior:
        """Move γ to u/√z, which always descends, or further if that descends too."""
        plain = magnitude / np.sqrt(prior.weight)
        # z falls as γ rises, so the plain update covers as little as half the way in log γ.
        give = np.minimum(prior.gamma * prior.sensitivity**2 / prior.weight, 1)
        change = np.divide(plain, prior.gamma, out=np.ones_like(plain), where=prior.gamma > 0)
        bound = prior.cost + prior.weight @ (2 * plain - prior.gamma)
        trial = self.prior(plain * change ** (give / (2 - give)))
        return trial if _penalty(magnitude, trial) <= bound else self.prior(plain)


def _penalty(magnitude: np.ndarray, prior: Prior) -> float:
    active = magnitude > 0
    return float(prior.cost + (magnitude[active] ** 2 / prior.gamma[active]).sum())
