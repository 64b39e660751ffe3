"""Centred designs and targets as one linear system, and the quickest way to solve it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ..core.gamma_map import gamma_map, pose
from ..core.gaussian_posterior import GammaMapResult
from ..core.gram.centring import contrasts
from ..core.gram.evidence import EvidenceSearch
from ..core.hyperpriors import as_hyperprior

#: The default limit on the scans of the Gram search. It seldom needs fifty.
MAX_SCANS = 500


class Posterior(NamedTuple):
    """γ, and on its support the mean (n_active, n_tasks) and a covariance for each design."""

    gamma: np.ndarray
    mean: np.ndarray
    covariances: np.ndarray | None
    noise_var: float
    n_iter: int


class System:
    """One design with a column of data for each task, or several designs block by block.

    Attributes
    ----------
    gain : array of shape (n_samples, n_features * width)
        Each feature's columns lie side by side.
    data : array of shape (n_samples, n_targets)
    width : int
        The number of designs.
    n_rows : int
        The degrees of freedom in a column of ``data``.
    """

    def __init__(
        self, designs: Sequence[np.ndarray], targets: Sequence[np.ndarray], is_centred: bool
    ) -> None:
        self.designs, self.targets, self.is_centred = designs, targets, is_centred
        self.width, self.n_features = len(designs), designs[0].shape[1]
        self.gain, self.data = _interleave(designs), np.vstack(targets)
        self.n_rows = len(self.data) - is_centred * self.width
        self._search: EvidenceSearch | None = None
        if self.width == 1 and self.data.any():
            self._search = EvidenceSearch(self.gain, self.data, self.n_rows)
        self._start: np.ndarray | None = None

    def take(self, features: np.ndarray) -> "System":
        """Return the system on the chosen features."""
        return System([x[:, features] for x in self.designs], self.targets, self.is_centred)

    def columns(self, features: np.ndarray) -> np.ndarray:
        """Return a copy of the chosen features' columns of the gain."""
        return self.gain[:, (features[:, None] * self.width + np.arange(self.width)).ravel()]

    def variances(self, noise_var: float, tol: float) -> np.ndarray:
        """Return SBL's γ at this noise variance, starting from the last call's."""
        if self._search is not None and self._search.run(noise_var, tol, MAX_SCANS):
            self._start = self._search.relative * noise_var
        else:
            self._search = None
            self._start = self._general(noise_var, tol=tol, gamma_init=self._start).gamma
        return self._start

    def solve(
        self, hyperprior: Any, noise_var: Any, *, solver: Any, tol: float, max_iter: int | None
    ) -> Posterior:
        """Solve by the Gram search where that applies and succeeds, and by γ-MAP otherwise."""
        search = self._search
        is_plain = (hyperprior, noise_var, solver) == ("sbl", "learn", "auto")
        if is_plain and search is not None and search.run(None, tol, max_iter or MAX_SCANS):
            mean, covariance = search.posterior()
            gamma = search.relative * search.noise_var
            return Posterior(gamma, mean, covariance[None], search.noise_var, search.n_iter)
        result = self._general(
            noise_var, hyperprior=hyperprior, solver=solver, tol=tol, max_iter=max_iter
        )
        return self._posterior(result, as_hyperprior(hyperprior).point_estimate)

    def at(self, gamma: np.ndarray, noise_var: float) -> Posterior:
        """Return the posterior at given variances."""
        problem, data = pose(*self._independent_rows, noise_var, group_size=self.width)
        history = np.array([np.nan])
        return self._posterior(
            GammaMapResult(problem, data, gamma, history=history, violation=0.0, converged=True)
        )

    def _posterior(self, result: GammaMapResult, point_estimate: bool = False) -> Posterior:
        active, covariances = np.flatnonzero(result.gamma), None
        if not point_estimate:
            blocks = [result.covariance(active * self.width + i) for i in range(self.width)]
            covariances = np.array(blocks)
        mean = result.mean.reshape(self.n_features, -1)[active]
        return Posterior(result.gamma, mean, covariances, result.noise_var, len(result.history) - 1)

    def _general(self, noise_var: Any, **options: Any) -> Any:
        return gamma_map(*self._independent_rows, noise_var, group_size=self.width, **options)

    @cached_property
    def _independent_rows(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.is_centred:
            return self.gain, self.data
        gain = _interleave([contrasts(design) for design in self.designs])
        return gain, np.vstack([contrasts(target) for target in self.targets])


def _interleave(designs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the block-diagonal gain, with each feature's columns side by side."""
    if len(designs) == 1:
        return designs[0]
    joined = linalg.block_diag(*designs)
    return joined.reshape(len(joined), len(designs), -1).transpose(0, 2, 1).reshape(len(joined), -1)
