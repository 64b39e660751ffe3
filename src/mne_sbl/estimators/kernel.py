"""Kernel features, for the relevance vector machines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import Tags

from ..core.checks import non_negative_number

#: A fit holds the kernel matrix about four times over, which is 13 GB at this many samples.
MAX_SAMPLES = 20_000
KERNELS = ("rbf", "laplacian", "linear", "poly", "sigmoid", "cosine", "precomputed")


@dataclass(kw_only=True, repr=False, eq=False)
class KernelModel(BaseEstimator):
    """An estimator whose features are the kernel's values at the training samples."""

    kernel: str | Callable[[np.ndarray, np.ndarray], np.ndarray] = "rbf"
    gamma: str | float = "scale"
    degree: int = 3
    coef0: float = 0.0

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

    def _relevant_kernel(self, X: np.ndarray) -> np.ndarray:
        if self.kernel == "precomputed" or not len(self.relevance_):
            return X[:, self.relevance_]
        return self._evaluate(X, self.relevance_vectors_)

    def _evaluate(self, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
        if self.kernel == "rbf":  # squared distances lose digits far from the origin
            X, centres = X - centres.mean(axis=0), centres - centres.mean(axis=0)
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
