"""Sparse Bayesian classifiers: linear and kernel."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from ..classification import ClassificationResult, fit_classifier
from ..classification.logistic import LOGISTIC_NOISE_VAR
from ..classification.reweighting import log_probabilities
from ..core.hyperpriors import Hyperprior
from .kernel import KernelModel
from .validation import validated


@dataclass(kw_only=True, repr=False, eq=False)
class _Classifier(ClassifierMixin, BaseEstimator):
    """The options and the steps that the classifiers share."""

    hyperprior: str | Hyperprior = "sbl"
    noise_var: float | Literal["auto"] = LOGISTIC_NOISE_VAR
    tol: float = 1e-2
    max_iter: int = 500

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        X, y = validated(self, X, y)
        check_classification_targets(y)
        return X, y

    def _solve(self, features: np.ndarray, y: np.ndarray) -> ClassificationResult:
        options = {name: getattr(self, name) for name in _Classifier.__dataclass_fields__}
        result = fit_classifier(features, y, **options)
        self.classes_, self.intercept_ = result.classes, result.intercept
        self.noise_var_, self.n_iter_ = result.noise_var, len(result.history)
        return result

    def _logits(self, X: ArrayLike) -> np.ndarray:
        """Add the intercepts to the subclass's ``_weighted_sum`` of the features."""
        check_is_fitted(self)
        return self._weighted_sum(validated(self, X, reset=False)) + self.intercept_

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the log odds of the second of two classes, or else one logit a class."""
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, of shape (n_samples, n_classes)."""
        return np.exp(log_probabilities(self._logits(X).T)).T

    def predict(self, X: ArrayLike) -> np.ndarray:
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

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 5))
    >>> model = mne_sbl.estimators.SBLClassifier().fit(X, X[:, 2] > 0)
    >>> model.predict([[0, 0, 1, 0, 0], [0, 0, -1, 0, 0]])
    array([ True, False])
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and labels of shape (n_samples,)."""
        result = self._solve(*self._training_data(X, y))
        self.coef_, self.gamma_ = result.weights, result.gamma
        self.support_ = np.flatnonzero(result.weights.any(axis=0))
        return self

    def _weighted_sum(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T


@dataclass(kw_only=True, repr=False, eq=False)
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
    relevance_ : array of int, shape (n_relevant,)
        The training samples that any class keeps.
    relevance_vectors_ : array of shape (n_relevant, n_features)
    dual_coef_ : array of shape (1, n_relevant) for two classes, else (n_classes, n_relevant)
    classes_, intercept_, noise_var_, n_iter_, n_features_in_
        As in :class:`SBLClassifier`.

    References
    ----------
    Tipping (2001). Sparse Bayesian learning and the relevance vector machine. JMLR 1.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 2))
    >>> model = mne_sbl.estimators.RVMClassifier().fit(X, np.hypot(*X.T) < 1)
    >>> model.predict([[0, 0], [2, 0]])
    array([ True, False])
    """

    noise_var: float | Literal["auto"] = "auto"
    tol: float = 0.05

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X of shape (n_samples, n_features) and labels of shape (n_samples,)."""
        X, y = self._training_data(X, y)
        result = self._solve(self._training_kernel(X), y)
        self.relevance_ = kept = np.flatnonzero(result.weights.any(axis=0))
        self.relevance_vectors_, self.dual_coef_ = X[kept], result.weights[:, kept]
        return self

    def _weighted_sum(self, X: np.ndarray) -> np.ndarray:
        return self._relevant_kernel(X) @ self.dual_coef_.T
