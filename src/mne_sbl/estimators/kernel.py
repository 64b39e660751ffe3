"""Kernel features, for the relevance vector machines."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import Tags

from ..core.blas import column_power, matmul
from ..core.checks import non_negative_number

#: A fit holds the kernel matrix about four times over, which is 13 GB at this many samples.
MAX_SAMPLES = 20_000
KERNELS = ("rbf", "laplacian", "linear", "poly", "sigmoid", "cosine", "precomputed")


class KernelModel(BaseEstimator):
    """An estimator whose features are the kernel's values at the training samples."""

    kernel: Any
    gamma: Any
    degree: int
    coef0: float

    def _training_kernel(self, X: np.ndarray) -> np.ndarray:
        if not (callable(self.kernel) or self.kernel in KERNELS):
            raise ValueError(f"kernel must be a function or one of {KERNELS}, not {self.kernel!r}.")
        if len(X) > MAX_SAMPLES:
            raise ValueError(
                f"{len(X)} samples are above the kernel's limit of {MAX_SAMPLES:,}. Use a linear "
                "estimator on the features of sklearn.kernel_approximation.Nystroem."
            )
        if self.kernel == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed kernel must be square, not of shape {X.shape}.")
            return X
        if self.gamma in ("scale", "auto"):
            spread = X.var() if self.gamma == "scale" else 1.0
            self._gamma = 1 / (X.shape[1] * (spread or 1.0))
        else:
            self._gamma = non_negative_number('gamma, unless "scale" or "auto",', self.gamma)
        return self._evaluate(X, X)

    def _keep(self, X: np.ndarray, relevance: np.ndarray) -> None:
        self.relevance_ = relevance
        self.relevance_vectors_ = X[relevance]

    def _relevant_kernel(self, X: np.ndarray) -> np.ndarray:
        if self.kernel == "precomputed" or not len(self.relevance_):
            return X[:, self.relevance_]
        return self._evaluate(X, self.relevance_vectors_)

    def _evaluate(self, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
        if self.kernel == "rbf":
            return _gaussian(X, centres, self._gamma)
        if not callable(self.kernel):
            options = {"gamma": self._gamma, "degree": self.degree, "coef0": self.coef0}
            return pairwise_kernels(X, centres, self.kernel, filter_params=True, **options)
        matrix = np.asarray(self.kernel(X, centres), dtype=np.float64)
        if matrix.shape != (len(X), len(centres)):
            raise ValueError(
                f"kernel returned shape {matrix.shape} for {len(X)} and {len(centres)} samples. "
                "It must return one value for each pair."
            )
        return matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _gaussian(X: np.ndarray, centres: np.ndarray, gamma: float) -> np.ndarray:
    """Return exp(−γ‖x − c‖²) in Fortran order, with one product and one pass."""
    origin = centres.mean(axis=0)
    left, right = (np.sqrt(2 * gamma) * (points - origin) for points in (X, centres))
    left = np.column_stack([left, -column_power(left.T) / 2, np.ones(len(left))])
    right = np.column_stack([right, np.ones(len(right)), -column_power(right.T) / 2])
    exponent = matmul(left, right.T)
    return np.exp(exponent, out=exponent)
