"""Sparse Bayesian classifiers: linear and kernel."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from ..classification import ClassificationResult, fit_classifier
from ..classification.logistic import LOGISTIC_NOISE_VAR
from ..classification.loss import probabilities
from .kernel import KernelModel
from .validation import validated


class _Classifier(ClassifierMixin, BaseEstimator):
    """The options and the steps that the classifiers share."""

    def __init__(
        self,
        *,
        hyperprior: Any = "sbl",
        noise_var: Any = LOGISTIC_NOISE_VAR,
        tol: float = 1e-2,
        max_iter: int = 500,
    ) -> None:
        self.hyperprior = hyperprior
        self.noise_var = noise_var
        self.tol = tol
        self.max_iter = max_iter

    def _training_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        X, y = validated(self, X, y)
        check_classification_targets(y)
        return X, y

    def _solve(self, features: np.ndarray, y: np.ndarray) -> ClassificationResult:
        result = fit_classifier(
            features,
            y,
            hyperprior=self.hyperprior,
            noise_var=self.noise_var,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        self.classes_, self.intercept_ = result.classes, result.intercept
        self.noise_var_, self.n_iter_ = result.noise_var, len(result.history)
        return result

    def _weighted_sum(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validated(self, X, reset=False)
        return self._weighted_sum(X) + self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log odds of the second of two classes, or else one logit a class."""
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, of shape (n_samples, n_classes)."""
        return probabilities(self._logits(X).T).T

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each sample."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class SBLClassifier(_Classifier):
    """Logistic or softmax regression under the penalty of sparse Bayesian learning.

    It minimises 2 × logistic loss + g(w) by reweighted L1, and has no penalty to tune.

    Parameters
    ----------
    hyperprior, noise_var, tol, max_iter
        As in :func:`~mne_sbl.fit_classifier`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_, gamma_ : array of shape (1, n_features) for two classes, else (n_classes, n_features)
        The weights and their prior variances.
    intercept_ : array of shape (1,) or (n_classes,)
    support_ : array of int, shape (n_active,)
        The features that any class uses.
    noise_var_ : float
    n_iter_, n_features_in_ : int
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (n_samples, n_features) and labels of shape (n_samples,)."""
        result = self._solve(*self._training_data(X, y))
        self.coef_, self.gamma_ = result.weights, result.gamma
        self.support_ = np.flatnonzero(result.weights.any(axis=0))
        return self

    def _weighted_sum(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T


class RVMClassifier(_Classifier, KernelModel):
    """The relevance vector machine: :class:`SBLClassifier` on the kernel's values.

    Parameters
    ----------
    kernel, gamma, degree, coef0
        As in :class:`RVMRegressor`.
    hyperprior, noise_var, tol, max_iter
        As in :func:`~mne_sbl.fit_classifier`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    relevance_ : array of int, shape (n_relevant,)
        The training samples that any class keeps.
    relevance_vectors_ : array of shape (n_relevant, n_features)
    dual_coef_ : array of shape (1, n_relevant) for two classes, else (n_classes, n_relevant)
    intercept_ : array of shape (1,) or (n_classes,)
    noise_var_ : float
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
        noise_var: Any = "auto",
        tol: float = 0.05,
        max_iter: int = 500,
    ) -> None:
        super().__init__(hyperprior=hyperprior, noise_var=noise_var, tol=tol, max_iter=max_iter)
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (n_samples, n_features) and labels of shape (n_samples,)."""
        X, y = self._training_data(X, y)
        result = self._solve(self._training_kernel(X), y)
        self._keep(X, np.flatnonzero(result.weights.any(axis=0)))
        self.dual_coef_ = result.weights[:, self.relevance_]
        return self

    def _weighted_sum(self, X: np.ndarray) -> np.ndarray:
        return self._relevant_kernel(X) @ self.dual_coef_.T
