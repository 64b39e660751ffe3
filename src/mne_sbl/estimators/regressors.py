"""Sparse Bayesian regressors: linear, multitask and kernel."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .kernel import KernelModel
from .linear_fit import LinearFit, fit_linear
from .validation import original_rows, validated


class _Regressor(RegressorMixin, BaseEstimator):
    """The options and the steps that the regressors share."""

    def __init__(
        self,
        *,
        hyperprior: Any = "auto",
        noise_var: Any = "learn",
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 1e-2,
        max_iter: int | None = None,
    ) -> None:
        self.hyperprior = hyperprior
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[np.ndarray, np.ndarray]:
        X, y = validated(self, X, y, y_numeric=True, ensure_min_samples=2, **checks)
        return X, np.asarray(y, dtype=np.float64).reshape(len(y), -1)

    def _test_data(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validated(self, X, reset=False)

    def _solve(
        self,
        designs: Any,
        targets: Any,
        task: int | slice,
        overwrite: bool = False,
        samples: Any = None,
    ) -> LinearFit:
        """Fit, and set the attributes of one task or of all. ``samples`` are a kernel's inputs."""
        n_given = sum(map(len, targets))
        is_learned = isinstance(self.noise_var, str) and self.noise_var == "learn"
        if is_learned and self.hyperprior in ("auto", "sbl"):
            rows = list(map(original_rows, samples or designs, targets))
            designs = [each[kept] for each, kept in zip(designs, rows, strict=True)]
            targets = [each[kept] for each, kept in zip(targets, rows, strict=True)]
        self.n_copies_ = n_given - sum(map(len, targets))
        self._fit = fit = fit_linear(
            designs,
            targets,
            fit_intercept=self.fit_intercept,
            hyperprior=self.hyperprior,
            noise_var=self.noise_var,
            solver=self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
            overwrite=overwrite,
        )
        self.intercept_, self.noise_var_ = fit.intercept[task], fit.noise_var[task]
        self.sigma_ = None if fit.covariance is None else fit.covariance[task]
        self.n_iter_ = fit.n_iter
        return fit

    def _predict(self, active: np.ndarray, return_std: bool) -> Any:
        mean = self._fit.mean(active, 0)
        return (mean, self._fit.std(active, 0)) if return_std else mean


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
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, y = self._training_data(X, y)
        fit = self._solve([X], [y], 0)
        self.coef_, self.gamma_, self.support_ = fit.coef[0], fit.gamma, fit.support
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean and, if asked, its standard deviation, noise included."""
        return self._predict(self._test_data(X)[:, self.support_], return_std)


class MultiTaskSBLRegressor(_Regressor):
    """Several linear regressions that use the same features: one prior variance for all tasks.

    The tasks share one design matrix, or each has its own: pass lists of matrices and of targets,
    which may differ in their numbers of samples. The parameters are those of
    :class:`SBLRegressor`. With the defaults, the units of each task do not matter.

    Attributes
    ----------
    coef_ : array of shape (n_tasks, n_features)
    gamma_ : array of shape (n_features,)
        The prior variance of each feature's weights, averaged over the tasks.
    support_ : array of int, shape (n_active,)
    sigma_ : array of shape (n_tasks, n_active, n_active)
    intercept_, noise_var_ : array of shape (n_tasks,)
    n_copies_ : int
        The samples that were left out as exact copies of others.
    n_iter_, n_features_in_ : int
    """

    def fit(self, X: Any, y: Any) -> Self:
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
        fit = self._solve(designs, targets, slice(None))
        self.coef_, self.gamma_, self.support_ = fit.coef, fit.gamma, fit.support
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the mean (n_samples, n_tasks), or a list for a list, and if asked its std."""
        check_is_fitted(self)
        n_tasks, is_list = len(self.coef_), _is_per_task(X)
        designs = [self._test_data(each)[:, self.support_] for each in (X if is_list else [X])]
        if is_list and len(designs) != n_tasks:
            raise ValueError(f"X holds {len(designs)} design matrices. Give {n_tasks}, one a task.")

        def gather(statistic: Any) -> Any:
            values = [statistic(designs[task * is_list], task) for task in range(n_tasks)]
            return values if is_list else np.column_stack(values)

        mean = gather(self._fit.mean)
        return (mean, gather(self._fit.std)) if return_std else mean

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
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
    intercept_, noise_var_ : float
    n_copies_ : int
        The samples that were left out as exact copies of others.
    n_iter_, n_features_in_ : int
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        gamma: Any = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        hyperprior: Any = "sbl",
        noise_var: Any = "learn",
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 0.1,
        max_iter: int | None = None,
    ) -> None:
        super().__init__(
            hyperprior=hyperprior,
            noise_var=noise_var,
            fit_intercept=fit_intercept,
            solver=solver,
            tol=tol,
            max_iter=max_iter,
        )
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,)."""
        X, y = self._training_data(X, y)
        fit = self._solve([self._training_kernel(X)], [y], 0, self.kernel == "rbf", samples=[X])
        self._keep(X, fit.support)
        self.dual_coef_ = fit.coef[0, fit.support]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predictive mean and, if asked, its standard deviation, noise included."""
        return self._predict(self._relevant_kernel(self._test_data(X)), return_std)


def _is_per_task(X: Any) -> bool:
    """Tell a sequence of design matrices from one matrix."""
    return isinstance(X, list | tuple | np.ndarray) and len(X) > 0 and np.ndim(X[0]) == 2
