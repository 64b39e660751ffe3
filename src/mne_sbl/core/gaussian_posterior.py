"""The result of a fit: the variances γ and the Gaussian posterior of the weights that they give."""

from functools import cached_property

import numpy as np
from scipy import sparse

from .blas import column_power, solve_lower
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

    Examples
    --------
    >>> result = mne_sbl.gamma_map(np.eye(2), [3.0, 0.5])
    >>> result.support, result.mean.round(2), result.variance.round(2)
    (array([0]), array([2.67, 0.  ]), array([0.89, 0.  ]))
    """

    def __init__(
        self,
        problem: Problem,
        data: np.ndarray,
        gamma: np.ndarray,
        history: np.ndarray,
        violation: float = 0.0,
        tol: float = 0.0,
    ) -> None:
        self.gamma, self.history, self.cost = gamma, history, float(history[-1])
        self.violation, self.converged = violation, bool(violation <= tol)
        self.noise_var, self.components = problem.noise_var, problem.dictionary.components
        self._data, self._convex, self._loadings = data, problem.convex, problem.loadings(gamma)

    @cached_property
    def _prior_root(self) -> sparse.csr_array:
        """The active √γᵢ Aᵢ side by side."""
        blocks, active = self.components.blocks, np.flatnonzero(self.gamma)
        factor = self.components.factor[:, blocks.columns(active)]
        return sparse.csr_array(factor * blocks.take(active).spread(np.sqrt(self.gamma[active])))

    @cached_property
    def _covariance(self) -> DataCovariance:
        return DataCovariance(self._loadings, self.noise_var)

    @cached_property
    def support(self) -> np.ndarray:
        """The sorted indices of the columns whose prior variance is not zero."""
        return np.flatnonzero(np.diff(self._prior_root.indptr))

    @cached_property
    def kernel(self) -> np.ndarray:
        """The filter of shape (len(support), n_rows) with ``mean[support] == kernel @ data``."""
        return self._prior_root[self.support] @ self._covariance.filter()

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean, of shape (n_columns, n_times), or (n_columns,) for 1-D data."""
        mean = np.zeros((self.components.n_columns, *self._data.shape[1:]))
        mean[self.support] = self.kernel @ self._data
        return mean

    @cached_property
    def variance(self) -> np.ndarray:
        """The posterior variance of each weight, of shape (n_columns,), at every sample."""
        root, variance = self._prior_root[self.support], np.zeros(self.components.n_columns)
        spread, is_reduction = self._spread(root)
        part = column_power(spread)
        variance[self.support] = (root * root).sum(axis=1) - part if is_reduction else part
        return np.maximum(variance, 0)

    def covariance(self, indices: np.ndarray | list[int] | slice) -> np.ndarray:
        """Return the posterior covariance among the weights of the chosen columns.

        Parameters
        ----------
        indices : array of int, shape (n_chosen,)

        Returns
        -------
        array of shape (n_chosen, n_chosen)
        """
        root = self._prior_root[np.arange(self.components.n_columns)[indices].ravel()]
        spread, is_reduction = self._spread(root)
        return (root @ root.T).toarray() - spread.T @ spread if is_reduction else spread.T @ spread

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
