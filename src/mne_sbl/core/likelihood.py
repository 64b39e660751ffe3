"""The Gaussian likelihood of the data: their covariance Σ = λI + FFᵀ, in factored form."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .blas import QR_BLOCK, add_to_diagonal, cholesky, column_power, solve_lower

#: Forming FFᵀ loses digits in proportion to ‖F‖²/λ. Up to this ratio eight digits are left.
#: Beyond it QR is used, which loses half as many.
MAX_GRAM_CONDITION = 1e8


def is_mild(loadings: np.ndarray, noise_var: float) -> bool:
    """Return whether FFᵀ can be formed without losing λ in its rounding error."""
    return bool(column_power(loadings).sum() <= MAX_GRAM_CONDITION * noise_var)


def regularized_root(loadings: np.ndarray, noise_var: float) -> np.ndarray:
    """Return a lower triangle C with CCᵀ = λI + FFᵀ, accurate however small λ is."""
    if is_mild(loadings, noise_var):
        return cholesky(add_to_diagonal(loadings @ loadings.T, noise_var))
    n_rows = len(loadings)
    diagonal = np.sqrt(noise_var) * np.eye(n_rows, order="F")
    upper = lapack.dtpqrt(0, min(QR_BLOCK, n_rows), diagonal, loadings.T, overwrite_a=1)[0]
    return np.asfortranarray(upper.T)


class DataCovariance:
    """Σ = λI + FFᵀ, where the loadings F are the active √γᵢ Lᵢ side by side.

    With few columns it is factored on their span, so a tall gain needs no rows × rows matrix.

    Attributes
    ----------
    log_det : float
        log|Σ|.
    """

    def __init__(self, loadings: np.ndarray, noise_var: float) -> None:
        n_rows, n_active = loadings.shape
        self.noise_var = noise_var
        self._basis: np.ndarray | None = None
        if not n_active:
            self._basis, loadings = loadings, np.zeros((0, 0))
        elif n_active < n_rows and (3 * n_active < n_rows or not is_mild(loadings, noise_var)):
            self._basis, loadings = linalg.qr(loadings, mode="economic", check_finite=False)
        self._loadings, self._n_outside = loadings, n_rows - len(loadings)
        self._root = regularized_root(loadings, noise_var)
        inside = 2 * np.log(np.abs(self._root.diagonal())).sum()
        self.log_det = float(inside + self._n_outside * np.log(noise_var))

    def whiten(self, matrix: np.ndarray, *, transpose: bool = False) -> np.ndarray:
        """Return WM, or WᵀM, for a square W with WᵀW = Σ⁻¹."""
        if self._basis is None:
            return solve_lower(self._root, matrix, transpose=transpose)
        inside, scale = self._basis.T @ matrix, np.sqrt(self.noise_var)
        change = solve_lower(self._root, inside, transpose=transpose) * scale - inside
        return (matrix + self._basis @ change) / scale

    def solve(self, matrix: np.ndarray) -> np.ndarray:
        """Return Σ⁻¹M."""
        return self.whiten(self.whiten(matrix), transpose=True)

    def inverse_trace(self) -> float:
        """Return tr Σ⁻¹."""
        inside = column_power(solve_lower(self._root, np.eye(len(self._root)))).sum()
        return float(inside + self._n_outside / self.noise_var)

    def filter(self) -> np.ndarray:
        """Return FᵀΣ⁻¹, of shape (n_active, n_rows)."""
        solved = solve_lower(self._root, solve_lower(self._root, self._loadings), transpose=True)
        return (solved if self._basis is None else self._basis @ solved).T
