"""scikit-learn estimators for sparse Bayesian regression and classification."""

from .classifiers import RVMClassifier, SBLClassifier
from .regressors import MultiTaskSBLRegressor, RVMRegressor, SBLRegressor

__all__ = [
    "MultiTaskSBLRegressor",
    "RVMClassifier",
    "RVMRegressor",
    "SBLClassifier",
    "SBLRegressor",
]
