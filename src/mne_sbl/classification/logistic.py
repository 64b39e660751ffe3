"""Fit a sparse logistic or softmax model to arrays."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.blas import centre
from ..core.checks import check_unmasked, finite_array, positive_integer, positive_number
from ..core.gamma_map import pose, with_hyperprior
from ..core.hyperpriors import Hyperprior, as_hyperprior
from ..core.objective import Problem
from ..core.solvers.driver import run
from .reweighting import LogisticDescent, log_probabilities

#: The inverse of the largest curvature of the logistic loss.
LOGISTIC_NOISE_VAR = 4.0
#: The largest λ that "auto" takes: the inverse curvature at a probability of 0.99. Separable
#: classes would otherwise raise it without bound.
MAX_NOISE_VAR = 100.0
#: The fit that only measures the curvature stops at this violation.
PILOT_TOL = 0.3


@dataclass(frozen=True, eq=False)
class ClassificationResult:
    """A fitted classifier. Two classes have one logit, for the second; more have one each.

    Attributes
    ----------
    classes : array of shape (n_classes,)
        The sorted labels.
    weights, gamma : array of shape (n_logits, n_features)
        The weights and their prior variances, exactly zero where a feature is not used.
    intercept : array of shape (n_logits,)
    history : array of shape (n_iterations + 1,)
        The cost at the start and after each iteration. It never rises.
    converged : bool
    noise_var : float
        The λ of the fit.
    """

    classes: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    gamma: np.ndarray
    history: np.ndarray
    converged: bool
    noise_var: float

    def predict_proba(self, features: ArrayLike) -> np.ndarray:
        """Return the probability of each class, of shape (n_samples, n_classes)."""
        features = finite_array("features", features, (2,))
        if features.shape[1] != self.weights.shape[1]:
            raise ValueError(f"features must have the {self.weights.shape[1]} columns of the fit.")
        return np.exp(log_probabilities(self.weights @ features.T + self.intercept[:, None])).T

    def predict(self, features: ArrayLike) -> np.ndarray:
        """Return the most probable label of each sample."""
        return self.classes[self.predict_proba(features).argmax(axis=1)]


def fit_classifier(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    hyperprior: str | Hyperprior = "sbl",
    noise_var: float | Literal["auto"] = LOGISTIC_NOISE_VAR,
    tol: float = 1e-3,
    max_iter: int = 500,
) -> ClassificationResult:
    """Minimise 2 × logistic loss + g(w), with a free intercept, by reweighted L1.

    g(w) = min over γ ≥ 0 of Σ wᵢ²/γᵢ + log|I + ΦΓΦᵀ/λ| + Σ f(γᵢ) is the penalty that γ-MAP puts
    on the weights in regression, with Φ the centred features. Each step descends on
    loss + Σ √zᵢ |wᵢ|, where zᵢ = φᵢᵀ(λI + ΦΓΦᵀ)⁻¹φᵢ + f′(γᵢ). With more than two classes the loss
    is the softmax's, and each class has its own weights and g. The answer is a local minimum,
    as a :class:`~mne_sbl.classification.ClassificationResult`.

    Parameters
    ----------
    features : array of shape (n_samples, n_features)
        With the default hyperprior, the units of each feature do not matter.
    labels : array of shape (n_samples,)
        Integers or strings, of two classes or more.
    hyperprior : "sbl" or Hyperprior
        f, which must be concave with a finite slope at zero, such as ``Exponential(alpha)``.
    noise_var : float or "auto"
        λ. A larger one keeps more features. The default is the bound on the loss's curvature.
        ``"auto"`` fits with that, then again with the mean curvature of the first fit.
    tol : float
        The largest relative departure from stationarity to accept, over all weights.
    max_iter : int
        The most times to scan the features for new ones.

    Warns
    -----
    ConvergenceWarning
        If the search stops short of ``tol``.

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> features = np.random.default_rng(0).standard_normal((100, 5))
    >>> result = mne_sbl.fit_classifier(features, features[:, 2] > 0)
    >>> int(np.abs(result.weights).argmax()), result.predict([[0, 0, 1, 0, 0]])
    (2, array([ True]))
    """
    features = finite_array("features", features, (2,))
    classes, targets = _read_labels(labels, len(features))
    is_auto = isinstance(noise_var, str) and noise_var == "auto"
    level = LOGISTIC_NOISE_VAR if is_auto else positive_number("noise_var", noise_var)
    tol, max_iter = positive_number("tol", tol), positive_integer("max_iter", max_iter)
    features, offset = centre(features)
    problem = with_hyperprior(pose(features, targets[0], level)[0], as_hyperprior(hyperprior))
    _check_hyperprior(problem, hyperprior)
    search = LogisticDescent(targets, features.shape[1])
    if is_auto:
        search.settle(problem, None, max(tol, PILOT_TOL))
        level = 1 / max(float(np.mean(search.fitted * (1 - search.fitted))), 1 / MAX_NOISE_VAR)
    problem = replace(problem, noise_var=level)
    last, history = run(search, problem, None, tol, max_iter, depth=1)
    intercept = search.intercept - search.weights @ offset
    intercept -= intercept.mean() * (len(classes) > 2)
    weights, converged = search.weights, last.violation <= tol
    return ClassificationResult(classes, weights, intercept, last.gamma, history, converged, level)


def _read_labels(labels: ArrayLike, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and a row of zeros and ones for each of them."""
    check_unmasked("labels", labels)
    labels = np.asarray(labels)
    if labels.shape != (n_samples,):
        raise ValueError(f"Give one label for each of {n_samples} samples, not {labels.shape}.")
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError("labels holds NaN or continuous values. Give integers or strings.")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"labels holds only one class, {classes[0]}. Give two or more.")
    return classes, np.eye(len(classes))[:, codes]


def _check_hyperprior(problem: Problem, given: str | Hyperprior) -> None:
    if problem.convex:
        raise ValueError(
            "The Lasso limit is L1 logistic regression, which has no reweighting. Use "
            "scikit-learn's LogisticRegression, or Exponential(alpha) for a step toward it."
        )
    slope = problem.slope(np.zeros(len(problem.dictionary)))
    if not (problem.hyperprior.concave and np.isfinite(slope).all()):
        raise ValueError(
            f"Reweighted L1 cannot take {given!r}: its tangent must bound f, and a weight must be "
            'able to leave zero. Use a concave f with a finite slope at zero: "sbl" or Exponential.'
        )
