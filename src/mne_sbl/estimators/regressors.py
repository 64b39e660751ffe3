"""Sparse Bayesian regressors: linear, multitask and kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..core.hyperpriors import Hyperprior
from .kernel import KernelModel
from .linear_fit import Arrays, LinearModel, Sparse
from .validation import original_rows, validated

#: A predictive mean, or that and its standard deviation.
Prediction = np.ndarray | tuple[np.ndarray, np.ndarray]
#: One array for all tasks, or a list with one for each.
PerTask = np.ndarray | list[np.ndarray]


class _Regressor(RegressorMixin, LinearModel, BaseEstimator):
    """The steps that the regressors share."""

    def _training_data(self, X: ArrayLike, y: ArrayLike, **checks: bool) -> list[np.ndarray]:
        X, y = validated(self, X, y, y_numeric=True, ensure_min_samples=2, **checks)
        return [X, np.asarray(y, dtype=np.float64).reshape(len(y), -1)]

    def _test_data(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validated(self, X, reset=False)

    def _solve(self, designs: Arrays, targets: Arrays, X: Arrays, task: int | slice) -> Sparse:
        """Fit the samples that are not copies of others. ``X`` is what the user gave."""
        n_given = sum(map(len, targets))
        if self._is_scale_free:
            rows = list(map(original_rows, X, targets))
            designs = [each[kept] for each, kept in zip(designs, rows, strict=True)]
            targets = [each[kept] for each, kept in zip(targets, rows, strict=True)]
        self.n_copies_ = n_given - sum(map(len, targets))
        return self._fit_linear(designs, targets, task)

    def _predict(self, active: np.ndarray, return_std: bool) -> Prediction:
        return (self._mean(active), self._std(active)) if return_std else self._mean(active)


class SBLRegressor(_Regressor):
    """Linear regression with one learned prior variance a feature, most of them exactly zero.

    It minimises yᵀΣ⁻¹y + log|Σ| + Σ f(γᵢ), with Σ = λI + XΓXᵀ and a free intercept.

    Parameters
    ----------
    hyperprior : "auto", "sbl", "lasso" or Hyperprior
        ``"auto"`` is SBL on the features whose evidence pays for the search among them, or
        ridge regression on all of them if the evidence is strongly for that. ``"sbl"`` is the model
        of ``ARDRegression``, which overfits when features outnumber samples. Neither depends on
        the units of the features.
    noise_var : "learn" or float
        λ, in the squared units of y. ``"lasso"`` needs a number.
    fit_intercept : bool
    solver, tol, max_iter
        As in :func:`~mne_sbl.gamma_map`.

    Attributes
    ----------
    coef_, gamma_ : array of shape (n_features,)
        The posterior mean and the prior variance of each weight.
    support_ : array of int, shape (n_active,)
        The features in use.
    sigma_ : array of shape (n_active, n_active)
        The posterior covariance of their weights. None for the Lasso.
    intercept_, noise_var_ : float
    n_copies_ : int
        The samples that were left out as exact copies of others.
    n_iter_, n_features_in_ : int

    References
    ----------
    Tipping (2001). Sparse Bayesian learning and the relevance vector machine. JMLR 1.

    Scott and Berger (2010). Bayes and empirical-Bayes multiplicity adjustment in the
    variable-selection problem. Annals of Statistics 38(5).

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((50, 200))
    >>> y = 2 * X[:, 7] + 0.1 * rng.standard_normal(50)
    >>> model = mne_sbl.estimators.SBLRegressor().fit(X, y)
    >>> model.support_, model.coef_[model.support_].round(1)
    (array([7]), array([2.]))
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, y = self._training_data(X, y)
        self.coef_, self.gamma_, self.support_ = self._solve([X], [y], [X], 0)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Prediction:
        """Return the predictive mean and, if asked, its standard deviation, noise included."""
        return self._predict(self._test_data(X)[:, self.support_], return_std)


class MultiTaskSBLRegressor(_Regressor):
    """Several linear regressions that use the same features: one prior variance for all tasks.

    The tasks share one design matrix, or each has its own: pass lists of matrices and of targets,
    which may differ in their numbers of samples. With the defaults, the units of each task do not
    matter.

    Parameters
    ----------
    hyperprior, noise_var, fit_intercept, solver, tol, max_iter
        As in :class:`SBLRegressor`.

    Attributes
    ----------
    coef_ : array of shape (n_tasks, n_features)
    gamma_ : array of shape (n_features,)
        The prior variance of each feature's weights, averaged over the tasks.
    support_ : array of int, shape (n_active,)
    sigma_ : array of shape (n_tasks, n_active, n_active)
    intercept_, noise_var_ : array of shape (n_tasks,)
    n_copies_, n_iter_, n_features_in_ : int
        As in :class:`SBLRegressor`.

    References
    ----------
    Wipf and Rao (2007). An empirical Bayesian strategy for solving the simultaneous sparse
    approximation problem. IEEE Transactions on Signal Processing 55(7).

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((50, 200))
    >>> y = X[:, [7]] * [2, -1, 3] + 0.1 * rng.standard_normal((50, 3))
    >>> mne_sbl.estimators.MultiTaskSBLRegressor().fit(X, y).support_
    array([7])
    """

    def fit(self, X: PerTask, y: PerTask) -> Self:
        """Fit to X (n_samples, n_features) and y (n_samples, n_tasks), or to one of each a task."""
        if _is_per_task(X):
            if len(X) != len(y):
                raise ValueError(
                    f"X holds {len(X)} design matrices, but y has length {len(y)}. Give one vector "
                    "of targets for each matrix. For epochs, put mne.decoding.Vectorizer first."
                )
            pairs = [self._training_data(X[i], y[i], reset=not i) for i in range(len(X))]
        else:
            pairs = [self._training_data(X, y, multi_output=True)]
            if np.asarray(y).ndim == 1:
                raise ValueError("y must have one column a task. For one task, use SBLRegressor.")
        designs, targets = zip(*pairs, strict=True)
        self.coef_, self.gamma_, self.support_ = self._solve(designs, targets, designs, slice(None))
        return self

    def predict(self, X: PerTask, return_std: bool = False) -> PerTask | tuple[PerTask, PerTask]:
        """Return the mean (n_samples, n_tasks), or a list for a list, and if asked its std."""
        check_is_fitted(self)
        n_tasks, is_list = len(self.coef_), _is_per_task(X)
        designs = [self._test_data(each)[:, self.support_] for each in (X if is_list else [X])]
        if is_list and len(designs) != n_tasks:
            raise ValueError(f"X holds {len(designs)} design matrices. Give {n_tasks}, one a task.")

        def gather(statistic: Callable[[np.ndarray, int], np.ndarray]) -> PerTask:
            values = [statistic(designs[task * is_list], task) for task in range(n_tasks)]
            return values if is_list else np.column_stack(values)

        return (gather(self._mean), gather(self._std)) if return_std else gather(self._mean)

    def score(self, X: PerTask, y: PerTask, sample_weight: PerTask | None = None) -> float:
        """Return the mean R² of the tasks. With a list of matrices, weights are a list too."""
        if not _is_per_task(X):
            return super().score(X, y, sample_weight)
        weights = [None] * len(X) if sample_weight is None else sample_weight
        tasks = zip(y, self.predict(X), weights, strict=True)
        return float(np.mean([r2_score(true, mean, sample_weight=w) for true, mean, w in tasks]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class RVMRegressor(_Regressor, KernelModel):
    """The relevance vector machine: SBL on the kernel's values at the training samples.

    Parameters
    ----------
    kernel : str or callable
        ``"rbf"``, ``"laplacian"``, ``"linear"``, ``"poly"``, ``"sigmoid"``, ``"cosine"``,
        ``"precomputed"``, or a function of two sets of samples. It need not be positive definite.
    gamma : "scale", "auto" or float
    degree : int
    coef0 : float
        The kernel's parameters, as in ``sklearn.svm.SVR``.
    hyperprior, noise_var, fit_intercept, solver, tol, max_iter
        As in :class:`SBLRegressor`.

    Attributes
    ----------
    relevance_ : array of int, shape (n_relevant,)
        The training samples that the model keeps.
    relevance_vectors_ : array of shape (n_relevant, n_features)
    dual_coef_ : array of shape (n_relevant,)
    sigma_ : array of shape (n_relevant, n_relevant)
    intercept_, noise_var_, n_copies_, n_iter_, n_features_in_
        As in :class:`SBLRegressor`.

    References
    ----------
    Tipping (2001). Sparse Bayesian learning and the relevance vector machine. JMLR 1.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 100)[:, None]
    >>> y = np.sin(x[:, 0]) + 0.05 * np.random.default_rng(0).standard_normal(100)
    >>> model = mne_sbl.estimators.RVMRegressor().fit(x, y)
    >>> model.predict([[np.pi / 2]]).round(1), len(model.relevance_) < 10
    (array([1.]), True)
    """

    hyperprior: str | Hyperprior = "sbl"
    tol: float = 0.1

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, y = self._training_data(X, y)
        coef, _, self.relevance_ = self._solve([self._training_kernel(X)], [y], [X], 0)
        self.relevance_vectors_, self.dual_coef_ = X[self.relevance_], coef[self.relevance_]
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Prediction:
        """Return the predictive mean and, if asked, its standard deviation, noise included."""
        return self._predict(self._relevant_kernel(self._test_data(X)), return_std)


def _is_per_task(X: object) -> bool:
    """Tell a sequence of design matrices from one matrix."""
    return isinstance(X, list | tuple | np.ndarray) and len(X) > 0 and np.ndim(X[0]) == 2
