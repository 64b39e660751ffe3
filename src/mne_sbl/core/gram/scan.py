"""The search of all columns for those that would lower the cost: qᵢ > zᵢ."""

import numpy as np
from scipy.linalg import blas

from ..blas import add_to_diagonal, cholesky, column_power, lower_gram, matmul
from ..checks import check_scale

#: The fewest columns that one scan may admit. It may always add half to the active ones.
MIN_ENTRANTS = 20
#: Candidates ranked beyond the places to fill. In a kernel matrix most are near-copies of others.
SPARE_CANDIDATES = 40
#: A candidate waits if its cosine with a better one, given the active columns, is above this.
NEAR_COPY = 0.9
#: What subtraction leaves of a column's power is rounding error below this share.
ROUNDING = 1e-13


class Scanner:
    """Holds Φ, and the products ΦᵀΦⱼ of the columns that have been active.

    Attributes
    ----------
    power : array of shape (n_columns,)
        The squared norm of each column.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.power = column_power(matrix)
        check_scale("the features", float(np.sqrt(self.power.max() / len(matrix))))
        self._floor = ROUNDING * self.power + np.finfo(float).tiny
        self._products: dict[int, np.ndarray] = {}

    def products(self, indices: np.ndarray) -> np.ndarray:
        """Return the chosen columns of ΦᵀΦ, in Fortran order."""
        wanted = indices.tolist()
        if new := [index for index in wanted if index not in self._products]:
            products = matmul(self.matrix[:, new].T, self.matrix)
            self._products.update(zip(new, np.ascontiguousarray(products), strict=True))
        return np.array([self._products[i] for i in wanted]).reshape(-1, len(self.power)).T

    def scan(
        self, gamma: np.ndarray, power: np.ndarray, slope: np.ndarray | float, tol: float
    ) -> tuple[float, np.ndarray]:
        """Return the largest qᵢ/zᵢ − 1 among the inactive columns, and those to admit.

        ``power`` is q, and zᵢ = φᵢᵀ(I + ΦΓΦᵀ)⁻¹φᵢ + ``slope``.
        """
        active = gamma.nonzero()[0]
        explained = self.products(active)
        if len(active):
            root = cholesky(add_to_diagonal(explained[active], 1 / gamma[active]))
            explained = blas.dtrsm(1.0, root, explained, side=1, lower=1, trans_a=1, overwrite_b=1)
        ratio = power / (np.maximum(self.power - column_power(explained.T), self._floor) + slope)
        ratio[active] = 0
        n_places = max(MIN_ENTRANTS, len(active) // 2)
        ranked = (ratio > 1 + tol).nonzero()[0]
        ranked = ranked[(-ratio[ranked]).argsort()[: n_places + SPARE_CANDIDATES]]
        return max(float(ratio.max()) - 1, 0.0), self._distinct(ranked, explained, n_places)

    def _distinct(self, ranked: np.ndarray, explained: np.ndarray, n_places: int) -> np.ndarray:
        """Return the best of the ranked columns, leaving out near-copies of one another."""
        if len(ranked) < 2:
            return ranked
        coupling = lower_gram(self.matrix[:, ranked]) - lower_gram(explained[ranked].T)
        norms = np.sqrt(NEAR_COPY * np.abs(coupling.diagonal()))
        apart = np.abs(coupling.T) < norms * norms[:, None]
        chosen: list[int] = []
        waiting = np.ones(len(ranked), bool)
        while len(chosen) < n_places and waiting[best := int(waiting.argmax())]:
            chosen.append(best)
            waiting &= apart[best]
        return ranked[chosen]
