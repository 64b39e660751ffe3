"""Grow a working set from no weights at all until every weight is stationary."""

import numpy as np

from ..core.blas import matmul
from ..core.gram.scan import Scanner
from ..core.hyperpriors import Hyperprior
from .working_set import WorkingSet

#: A working set is solved until its violation is this share of the one outside it, or below 1.
INNER_SHARE = 0.3


class Search:
    """The weights, their variances and the intercepts, which each run takes up where they are.

    Parameters
    ----------
    features : array of shape (n_samples, n_features), centred
    targets : array of shape (n_logits, n_samples)
    hyperprior : Hyperprior
    """

    def __init__(self, features: np.ndarray, targets: np.ndarray, hyperprior: Hyperprior) -> None:
        self.features, self.targets, self.hyperprior = features, targets, hyperprior
        self.weights, self.gamma = np.zeros((2, len(targets), features.shape[1]))
        share = targets.mean(axis=1)
        self.intercept = np.log(share / (1 - share) if len(targets) == 1 else share)
        self.residual = targets - share[:, None]
        zero = self.gamma[0]
        self._scanner = Scanner(features)
        self._at_zero, self._slope = hyperprior.value(zero), hyperprior.slope(zero)

    def curvature(self) -> float:
        """Return the mean curvature of the loss, p(1 − p), at the current weights."""
        error = np.abs(self.residual)
        return float(np.mean(error * (1 - error)))

    def run(self, noise_var: float, tol: float, max_iter: int) -> tuple[np.ndarray, float]:
        """Return the cost after each iteration, and the departure from stationarity at the end."""
        outside, entrants, pull = self._scan(noise_var, tol)
        costs = []
        for _ in range(max_iter):
            inner_tol = max(tol, min(INNER_SHARE * outside, 1))
            cost, inside = self._solve(entrants, pull, noise_var, inner_tol)
            costs.append(cost)
            outside, entrants, pull = self._scan(noise_var, tol)
            if max(inside, outside) <= tol:
                break
        return np.array(costs), max(inside, outside)

    def _scan(self, noise_var: float, tol: float) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the violation among zero weights, the entrants' flat indices, and every φᵢᵀr."""
        pull = matmul(self.features.T, self.residual.T).T
        worst, entrants = 0.0, []
        for logit, (gamma, row) in enumerate(zip(self.gamma, pull, strict=True)):
            excess, chosen = self._scanner.scan(
                gamma / noise_var, row**2 * noise_var, self._slope * noise_var, tol
            )
            worst = max(worst, excess)
            entrants.append(chosen + logit * len(row))
        return worst, np.concatenate(entrants), pull

    def _solve(
        self, entrants: np.ndarray, pull: np.ndarray, noise_var: float, tol: float
    ) -> tuple[float, float]:
        """Descend on the active weights and the entrants. Return the cost and their violation."""
        members = np.concatenate([np.flatnonzero(self.weights), entrants])
        owners, columns = np.divmod(members, self.features.shape[1])
        start = self.weights.flat[members]
        signs = np.sign(np.where(start != 0, start, pull.flat[members]))
        subset = WorkingSet(
            self.features[:, columns] * signs,
            owners,
            self.targets,
            noise_var,
            self.hyperprior.restrict(columns),
        )
        point, self.gamma.flat[members], self.residual, cost, worst = subset.minimize(
            np.concatenate([np.abs(start), self.intercept]), self.gamma.flat[members], tol
        )
        self.weights.flat[members] = signs * point[: len(members)]
        self.intercept = point[len(members) :]
        return cost + len(self.targets) * self._at_zero.sum() - self._at_zero[columns].sum(), worst
