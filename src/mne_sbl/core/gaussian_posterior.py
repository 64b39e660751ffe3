"""The result of a fit: the variances γ and the Gaussian posterior of the weights that they give."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .blas import column_power, matmul, solve_lower
from .likelihood import DataCovariance, regularized_root
from .objective import Problem


class GammaMapResult:
    """The learned variances and the posterior of the weights, in the caller's units.

    The posterior is computed on first use. No columns × columns matrix is formed.

    Attributes
    ----------
    gamma : array of shape (n_components,)
        The variance of each component, exactly zero where it is inactive.
    cost : float
        tr(SΣ⁻¹) + log|Σ| + Σ f(γᵢ) at ``gamma``, or the Lasso objective for ``LassoLimit``.
    history : array of shape (n_iterations + 1,)
        The cost at the start and after each iteration.
    converged : bool
        Whether ``violation`` is within the tolerance.
    violation : float
        The largest relative departure from stationarity, over all components.
    noise_var : float
        The noise variance of the fit.
    components : Components
    """

    def __init__(
        self,
        problem: Problem,
        data: np.ndarray,
        gamma: np.ndarray,
        *,
        history: np.ndarray,
        violation: float,
        converged: bool,
    ) -> None:
        self.gamma = gamma
        self.history = history
        self.cost = float(history[-1])
        self.violation = violation
        self.converged = converged
        self.noise_var = problem.noise_var
        self.components = problem.dictionary.components
        self._data = data
        self._convex = problem.convex
        self._loadings = problem.loadings(gamma)

    @cached_property
    def _prior_root(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The support, and on it the active √γᵢ Aᵢ side by side."""
        active = np.flatnonzero(self.gamma)
        support, factor = self.components.restricted_factor(active)
        scale = self.components.blocks.take(active).spread(np.sqrt(self.gamma[active]))
        factor.data *= np.repeat(scale, np.diff(factor.indptr))
        return support, factor.tocsr()

    @cached_property
    def _covariance(self) -> DataCovariance:
        return DataCovariance(self._loadings, self.noise_var)

    @property
    def support(self) -> np.ndarray:
        """The sorted indices of the columns whose prior variance is not zero."""
        return self._prior_root[0]

    @cached_property
    def kernel(self) -> np.ndarray:
        """The filter of shape (len(support), n_rows) with ``mean[support] == kernel @ data``."""
        return self._prior_root[1] @ self._covariance.filter()

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean, of shape (n_columns, n_times), or (n_columns,) for 1-D data."""
        data = self._data.reshape(len(self._data), -1)
        mean = np.zeros((self.components.n_columns, data.shape[1]))
        mean[self.support] = matmul(self.kernel, data)
        return mean if self._data.ndim == 2 else mean[:, 0]

    @cached_property
    def variance(self) -> np.ndarray:
        """The posterior variance of each weight, of shape (n_columns,), at every sample."""
        support, root = self._prior_root
        spread, is_reduction = self._spread(root)
        variance = np.zeros(self.components.n_columns)
        variance[support] = column_power(spread)
        if is_reduction:
            variance[support] = np.maximum((root * root).sum(axis=1) - variance[support], 0)
        return variance

    def covariance(self, indices: Any) -> np.ndarray:
        """Return the posterior covariance among the weights of the chosen columns."""
        support, root = self._prior_root
        position = np.full(self.components.n_columns, -1)
        position[support] = np.arange(len(support))
        position = np.ravel(position[indices])
        inside = np.flatnonzero(position >= 0)
        root = root[position[inside]]
        spread, is_reduction = self._spread(root)
        block = matmul(spread.T, spread)
        covariance = np.zeros((len(position), len(position)))
        covariance[np.ix_(inside, inside)] = (
            (root @ root.T).toarray() - block if is_reduction else block
        )
        return covariance

    def _spread(self, root: sparse.csr_array) -> tuple[np.ndarray, bool]:
        """Return V, and whether VᵀV is the reduction from the prior rather than the posterior."""
        if self._convex:
            raise ValueError(
                "The Lasso limit is a point estimate and has no posterior variance. "
                'Use hyperprior="sbl" or Exponential(alpha) for error bars.'
            )
        n_rows, n_active = self._loadings.shape
        if n_active > n_rows:
            return self._covariance.whiten((root @ self._loadings.T).T), True
        triangle = regularized_root(self._loadings.T, self.noise_var)
        return np.sqrt(self.noise_var) * solve_lower(triangle, root.toarray().T), False

    def __repr__(self) -> str:
        return (
            f"<GammaMapResult | {np.count_nonzero(self.gamma)} of {len(self.gamma)} components "
            f"active, cost {self.cost:.6g}, {'' if self.converged else 'not '}converged>"
        )
