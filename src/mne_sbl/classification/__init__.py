"""Sparse classification by reweighted L1, with no Laplace approximation."""

from .logistic import ClassificationResult, fit_classifier

__all__ = ["ClassificationResult", "fit_classifier"]
