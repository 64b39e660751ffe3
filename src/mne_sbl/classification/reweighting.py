"""The classifier's cost as a function of γ, for the core's Newton steps and scans.

At each γ the weights minimise 2 × loss + Σ wᵢ²/γᵢ. That minimum is convex in γ and takes the place
of tr(SΣ⁻¹) in regression. Its gradient is −(φᵢᵀr)², with r the labels less their probabilities. The
other terms of the cost are those of regression, once for each logit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.blas import add_to_diagonal, cholesky, solve_lower
from ..core.objective import Problem
from ..core.solvers.descent import INNER_SHARE
from ..core.solvers.driver import Iterate, Solver
from ..core.solvers.newton import minimize
from ..core.solvers.violators import Scan
from ..core.solvers.working_set import WorkingSet, on_support

#: The weights at one γ are found to this share of the tolerance, in at most this many steps.
WEIGHT_SHARE = 0.03
MAX_STEPS = 50
#: A step that has not lowered the cost at any of these lengths is lost in rounding error.
LENGTHS = 0.5 ** np.arange(30)
#: The relative rounding error in the loss.
ROUNDING = 1e-13
#: Added to the intercepts' curvature, since the softmax ignores their sum.
RIDGE = 1e-8


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """Turn logits of shape (n_logits, n_samples) into log probabilities, one row a class.

    A single logit is the log odds of the second of two classes.
    """
    logits = np.vstack([0 * logits, logits]) if len(logits) == 1 else logits
    shifted = logits - logits.max(axis=0)  # SciPy's log_softmax takes several times as long
    return shifted - np.log(np.exp(shifted).sum(axis=0))


@dataclass
class LogisticPoint:
    """The working sets at one γ, as :class:`~mne_sbl.core.solvers.newton.Point` describes it."""

    sets: list[WorkingSet]  # one for each logit
    rows: np.ndarray  # (n_members + n_logits, n_samples): features, then ones for each intercept
    owners: np.ndarray  # the logit that each row adds to
    targets: np.ndarray
    gamma: np.ndarray
    weights: np.ndarray  # of the rows: given as a start, and replaced by the best ones
    tol: float
    convex: bool = False

    def __post_init__(self) -> None:
        """Find the weights by iteratively reweighted least squares."""
        size, n_logits = len(self.gamma), len(self.sets)
        self.parts = [s.at(self.gamma[self.owners[:size] == i]) for i, s in enumerate(self.sets)]
        self.log_det = sum(part.log_det for part in self.parts)
        self._used = used = np.append(self.gamma > 0, np.ones(n_logits, bool))
        self._precision = 1 / np.append(self.gamma, np.full(n_logits, np.inf))[used]
        weights = self.weights[used]
        self._move(weights)
        for _ in range(MAX_STEPS):
            ridge = np.where(self._precision > 0, self._precision, RIDGE)
            self._root = cholesky(add_to_diagonal(self._hessian(used), ridge))
            half = solve_lower(self._root, (self._pull[used] - self._precision * weights)[:, None])
            if np.linalg.norm(half) <= WEIGHT_SHARE * self.tol:
                break
            step, bar = solve_lower(self._root, half, transpose=True)[:, 0], self.fit
            for length in LENGTHS:
                if self._move(weights + length * step) <= bar * (1 + ROUNDING):
                    break
            weights = self.weights[used]

    def _move(self, weights: np.ndarray) -> float:
        """Adopt these weights for the rows in use, and return 2 × loss + Σ wᵢ²/γᵢ."""
        self.weights = np.zeros(len(self.rows))
        self.weights[self._used] = weights
        self.logits = np.eye(len(self.sets))[:, self.owners] * self.weights @ self.rows
        logs = log_probabilities(self.logits)
        self.fitted = np.exp(logs[-len(self.sets) :])
        self.residual = self.targets[-len(self.sets) :] - self.fitted
        self._pull = np.einsum("ij,ij->i", self.rows, self.residual[self.owners])
        self.fit = self._precision @ weights**2 - 2 * np.vdot(self.targets, logs)
        return self.fit

    def _hessian(self, chosen: np.ndarray | slice) -> np.ndarray:
        """Return the loss's Hessian in the weights of the chosen rows."""
        owners = self.owners[chosen]
        root = np.sqrt(self.fitted)[owners]
        once = self.rows[chosen] * root
        twice = once * root
        return once @ once.T * (owners[:, None] == owners) - twice @ twice.T

    def fit_change(self, trial: "LogisticPoint") -> float:
        """Return the change in ``fit``, less its rounding error."""
        return trial.fit - self.fit * (1 + ROUNDING)

    def at(self, gamma: np.ndarray) -> "LogisticPoint":
        return replace(self, gamma=gamma)

    def overlap(self, other: "LogisticPoint") -> np.ndarray:
        return (self._pull * other._pull)[: len(self.gamma)]

    def sensitivity(self) -> np.ndarray:
        return np.concatenate([part.sensitivity() for part in self.parts])

    def slope(self) -> np.ndarray:
        return np.concatenate([part.slope() for part in self.parts])

    def curvature(self) -> np.ndarray:
        return np.concatenate([part.curvature() for part in self.parts])

    def fit_curvature(self) -> np.ndarray:
        hessian, size = self._hessian(slice(None)), len(self.gamma)
        half, pull = solve_lower(self._root, hessian[self._used, :size]), self._pull[:size]
        return (hessian[:size, :size] - half.T @ half) * np.outer(pull, pull)

    def log_det_curvature(self) -> np.ndarray:
        owners = self.owners[: len(self.gamma)]
        blocks = np.zeros((len(owners), len(owners)))
        blocks[owners[:, None] == owners] = np.concatenate(
            [part.log_det_curvature().ravel() for part in self.parts]
        )
        return blocks

    def rounding(self, weight: np.ndarray) -> float:
        return ROUNDING


class LogisticDescent(Solver):
    """The working-set method, for zero-or-one ``targets`` of shape (n_classes, n_samples).

    Each run takes up the weights and the intercepts where the last one left them.
    """

    def __init__(self, targets: np.ndarray, n_features: int) -> None:
        self.targets, odds = targets, np.log(targets.mean(axis=1))
        self.intercept = np.diff(odds) if len(targets) == 2 else odds
        self.weights, self.gamma = np.zeros((2, len(self.intercept), n_features))

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        members, outside = list(map(np.flatnonzero, self.gamma)), 1.0
        logits, ones = np.arange(len(members)), np.ones((len(members), problem.dictionary.n_rows))
        while True:
            chosen = np.repeat(logits, list(map(len, members))), np.concatenate(members)
            first = LogisticPoint(
                sets=[WorkingSet(problem, indices) for indices in members],
                rows=np.vstack([problem.dictionary.columns(chosen[1]).T, ones]),
                owners=np.append(chosen[0], logits),
                targets=self.targets,
                gamma=self.gamma[chosen],
                weights=np.append(self.weights[chosen], self.intercept),
                tol=tol,
            )
            enough = max(tol / 2, INNER_SHARE * min(outside, 1))
            point, inside = minimize(first, enough, LogisticPoint.fit_change)
            self.gamma[chosen], self.fitted = point.gamma, point.fitted
            self.weights[chosen], self.intercept = np.split(point.weights, [len(point.gamma)])
            # Regression on these working responses has the classifier's residual, and so its qᵢ.
            responses = point.logits + problem.noise_var * point.residual
            problems = (replace(problem, data_factor=response[:, None]) for response in responses)
            points = map(on_support, problems, self.gamma)
            scans = [Scan(each, problem.dictionary.single, tol) for each in points]
            members = [scan.next_members() for scan in scans]
            outside = max(scan.violation for scan in scans)
            penalty = sum(problem.hyperprior.value(gamma).sum() for gamma in self.gamma)
            yield Iterate(self.gamma, point.fit + point.log_det + penalty, max(inside, outside))
