"""Fit a sparse logistic or softmax model to arrays."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..core.checks import (
    check_scale,
    check_unmasked,
    non_negative_number,
    positive_integer,
    real_array,
)
from ..core.gram.centring import centre
from ..core.hyperpriors import Hyperprior, as_hyperprior
from ..core.solvers.driver import ConvergenceWarning
from .loss import probabilities
from .search import Search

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
    history : array of shape (n_iterations,)
        The cost after each iteration. It never rises.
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

    def predict_proba(self, features: Any) -> np.ndarray:
        """Return the probability of each class, of shape (n_samples, n_classes)."""
        features = real_array("features", features, (2,))
        if features.shape[1] != self.weights.shape[1]:
            raise ValueError(
                f"features has {features.shape[1]} columns, but the classifier was fitted to "
                f"{self.weights.shape[1]}."
            )
        check_scale("features", float(np.abs(features).max()))
        return probabilities(self.weights @ features.T + self.intercept[:, None]).T

    def predict(self, features: Any) -> np.ndarray:
        """Return the most probable label of each sample."""
        return self.classes[self.predict_proba(features).argmax(axis=1)]


def fit_classifier(
    features: Any,
    labels: Any,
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
    is the softmax's, and each class has its own weights and g. The answer is a local minimum.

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

    Returns
    -------
    ClassificationResult

    Warns
    -----
    ConvergenceWarning
        If the search stops short of ``tol``.
    """
    features = real_array("features", features, (2,))
    check_scale("features", float(np.maximum(features.max(), -features.min())))
    classes, targets = _read_labels(labels, len(features))
    is_auto = isinstance(noise_var, str) and noise_var == "auto"
    level = LOGISTIC_NOISE_VAR if is_auto else non_negative_number("noise_var", noise_var)
    if not (level and non_negative_number("tol", tol)):
        raise ValueError(f"noise_var and tol must be above zero. Got {noise_var!r} and {tol!r}.")
    max_iter = positive_integer("max_iter", max_iter)
    features, offset = centre(features)
    search = Search(features, targets, _read_hyperprior(hyperprior, features.shape[1]))
    if is_auto:
        search.run(level, max(tol, PILOT_TOL), max_iter)
        level = 1 / max(search.curvature(), 1 / MAX_NOISE_VAR)
    history, worst = search.run(level, tol, max_iter)
    if not worst <= tol:
        warnings.warn(
            f"The classifier stopped after {max_iter} iterations, {worst:.3g} away from "
            f"stationarity, above tol={tol:g}. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    intercept = search.intercept - search.weights @ offset
    if len(targets) > 1:
        intercept -= intercept.mean()
    return ClassificationResult(
        classes, search.weights, intercept, search.gamma, history, worst <= tol, level
    )


def _read_labels(labels: Any, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and a row of zeros and ones for each logit."""
    check_unmasked("labels", labels)
    labels = np.asarray(labels)
    if labels.shape != (n_samples,):
        raise ValueError(
            f"labels has shape {labels.shape}. Give one label for each of the {n_samples} samples."
        )
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError("labels holds NaN or continuous values. Give integers or strings.")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"labels holds only one class, {classes[0]}. Give two or more.")
    logits = np.arange(len(classes) == 2, len(classes))
    return classes, (codes == logits[:, None]).astype(np.float64)


def _read_hyperprior(hyperprior: str | Hyperprior, n_features: int) -> Hyperprior:
    hyperprior = as_hyperprior(hyperprior)
    if hyperprior.point_estimate:
        raise ValueError(
            "The Lasso limit is L1 logistic regression, which has no reweighting. Use "
            "scikit-learn's LogisticRegression, or Exponential(alpha) for a step toward it."
        )
    hyperprior = hyperprior.prepare(np.ones(n_features, int), 1)
    with np.errstate(divide="ignore", over="ignore"):
        if hyperprior.concave and np.isfinite(hyperprior.slope(np.zeros(n_features))).all():
            return hyperprior
    raise ValueError(
        f"Reweighted L1 cannot take {hyperprior!r}: its tangent must bound f, and a weight must be "
        'able to leave zero. Use a concave f with a finite slope at zero: "sbl" or Exponential.'
    )
