"""SBL with one variance a column, by scoring, with the noise variance profiled out.

With g = γ/λ and C = I + Φ diag(g) Φᵀ, the best λ is tr(YᵀC⁻¹Y)/n, so learning it needs no search
of its own. Everything comes from ΦᵀΦ, which is fast but loses digits as the noise vanishes. The
search then stops, and says so.
"""

import numpy as np
from scipy.linalg import blas

from ..blas import add_to_diagonal, cholesky, column_power, matmul, solve_lower
from ..solvers.quadratic import bounded_step
from .scan import ROUNDING, Scanner

#: A working set is solved to this share of the violation outside it, which will change it again.
INNER_SHARE = 0.5
#: Steps on one working set before all the columns are looked at again.
MAX_STEPS = 10
#: Added to the unit diagonal of the information. A step that fails is tried with the next value.
RIDGES = (1e-6, 1e-2, 1.0, 1e2)
#: The lengths of step to try with each ridge.
LENGTHS = (1.0, 0.4, 0.1)
#: The expected information's share of the curvature. It keeps the curvature of full rank.
EXPECTED_SHARE = 0.3
#: With gᵢ‖φᵢ‖² above this, fewer than five digits of the gradient are left.
MAX_STRENGTH = 1e11


class EvidenceSearch:
    """The variances, which each run takes up where they are.

    Parameters
    ----------
    matrix : array of shape (n_samples, n_columns)
    data : array of shape (n_samples, n_targets), not all zero
    n_rows : int
        The degrees of freedom of each target: one fewer than the samples if they were centred.

    Attributes
    ----------
    relative : array of shape (n_columns,)
        γ/λ.
    noise_var : float
    n_iter : int
    """

    def __init__(self, matrix: np.ndarray, data: np.ndarray, n_rows: int) -> None:
        self.scanner, self.n_rows = Scanner(matrix), n_rows
        data = data / np.sqrt(data.shape[1])
        self.projection, self.total = matmul(matrix.T, data), float(column_power(data).sum())
        self.relative, self.noise_var = np.zeros(matrix.shape[1]), self.total / n_rows
        self.n_iter = 0
        self._weights = np.zeros((0, data.shape[1]))
        self._active = np.zeros(0, int)

    def run(self, noise_var: float | None, tol: float, max_iter: int) -> bool:
        """Descend at this noise variance, or learn it. Return whether the end is stationary."""
        inside = np.inf if len(self._active) else 0.0
        self.noise_var = noise_var or self.noise_var
        for _ in range(max_iter):
            pull = self.projection - matmul(self.scanner.products(self._active), self._weights)
            power = column_power(pull.T) / self.noise_var
            outside, entrants = self.scanner.scan(self.relative, power, 0.0, tol)
            if max(inside, outside) <= tol:
                return True
            self.n_iter += 1
            members = np.concatenate([self._active, entrants])
            first = point = _Point(_Set(self, members, noise_var), self.relative[members])
            enough = max(tol, INNER_SHARE * min(outside, 2))
            for _ in range(MAX_STEPS):
                if (better := point.step()) is None:
                    break
                point = better
                if point.violation() <= enough:
                    break
            inside = point.violation()
            if point is first and (len(entrants) or inside > tol):
                break
            self.relative[members], self.noise_var = point.relative, point.noise_var
            self._active, self._weights = members[point.active], point.weights
        return False

    def posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the active weights' mean (n_active, n_targets) and covariance, in column order."""
        order = self._active.argsort()
        active = self._active[order]
        precision = self.scanner.products(active)[active]
        root = cholesky(add_to_diagonal(precision, 1 / self.relative[active]))
        half = solve_lower(root, np.eye(len(active)))
        mean = self._weights[order] * np.sqrt(self._weights.shape[1])
        return mean, self.noise_var * matmul(half.T, half)


class _Set:
    """The products among a few columns and the data."""

    def __init__(self, search: EvidenceSearch, members: np.ndarray, noise_var: float | None):
        columns = search.scanner.matrix[:, members]
        self.gram, self.projection = matmul(columns.T, columns), search.projection[members]
        self.limit = MAX_STRENGTH / search.scanner.power[members]
        self.floor = ROUNDING * search.scanner.power[members]
        self.total, self.n_rows, self.noise_var = search.total, search.n_rows, noise_var


class _Point:
    """The cost on a working set at one g."""

    def __init__(self, members: _Set, relative: np.ndarray) -> None:
        self.members, self.relative = members, relative
        self.active = active = relative.nonzero()[0]
        self._cross, variances = members.gram[:, active], relative[active]
        self._root = cholesky(add_to_diagonal(self._cross[active], 1 / variances))
        self._half = solve_lower(self._root, members.projection[active])
        misfit = max(members.total - np.square(self._half).sum(), ROUNDING * members.total)
        self.noise_var = members.noise_var or misfit / members.n_rows
        self.cost = (
            misfit / self.noise_var
            + members.n_rows * np.log(self.noise_var)
            + np.log(self._root.diagonal() ** 2 * variances).sum()
        )
        self._ratio: np.ndarray | None = None

    def _differentiate(self) -> np.ndarray:
        """Find the weights and K = ΦᵀC⁻¹Φ, and return qᵢ/zᵢ − 1."""
        if self._ratio is None:
            self.weights = solve_lower(self._root, self._half, transpose=True)
            pull = self.members.projection - matmul(self._cross, self.weights)
            self._coupling = self.members.gram
            if len(self.active):
                half = blas.dtrsm(1.0, self._root, self._cross, side=1, lower=1, trans_a=1)
                self._coupling = blas.dsyrk(-1.0, half, 1.0, self._coupling, lower=1)
            self._weight = np.maximum(self._coupling.diagonal(), self.members.floor)
            self._ratio = column_power(pull.T) / (self.noise_var * self._weight) - 1
            self._pull = pull
        return self._ratio

    def violation(self) -> float:
        excess = self._differentiate()
        return max(excess.max(initial=0), -excess[self.active].min(initial=0))

    def step(self) -> "_Point | None":
        """Return a point of lower cost, or None.

        The curvature mixes the expected information, K ∘ K, with the average information, K ∘ BBᵀ,
        scaled to the same diagonal. A lone column's step is then exact.
        """
        excess = self._differentiate()
        unit = 1 / self._weight
        size = np.sqrt(column_power(self._pull.T) * self._weight) + np.finfo(float).tiny
        direction = self._pull / size[:, None]
        information = self._coupling * (EXPECTED_SHARE * unit) * unit[:, None]
        information += matmul(direction, (1 - EXPECTED_SHARE) * direction.T)
        information *= self._coupling
        position = self.relative * self._weight
        for ridge in RIDGES:
            try:
                step = bounded_step(add_to_diagonal(information, ridge), -excess, position)
                for length in LENGTHS:
                    relative = np.maximum(position + length * step, 0) * unit
                    if (relative > self.members.limit).any():
                        continue
                    if (trial := _Point(self.members, relative)).cost < self.cost:
                        return trial
            except np.linalg.LinAlgError:
                continue
        return None
