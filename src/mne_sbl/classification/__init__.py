"""Sparse classification by reweighted L1, with no Laplace approximation."""

from .fit import ClassificationResult, fit_classifier

__all__ = ["ClassificationResult", "fit_classifier"]
