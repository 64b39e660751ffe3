"""The four approximations to a sparse prior's posterior, each as the hyperprior that it implies.

Pass one as ``hyperprior``: ``gamma_map(gain, data, hyperprior=ConvexBound(StudentT(1, 0.1)))``.
"""

from functools import cached_property
from typing import Any

import numpy as np

from .checks import real_array
from .hyperpriors import Exponential, Flat, Hyperprior
from .hyperpriors.penalties import PowerPenalty
from .objective import statistics
from .priors import Prior


class Method(Hyperprior):
    """The hyperprior that a prior implies under one method.

    f depends on the size of each component and on the number of samples, which a fit supplies.
    Called directly, ``value`` and ``slope`` are those of one weight and one sample.

    Parameters
    ----------
    prior : Prior
    """

    def __init__(self, prior: Prior) -> None:
        if not isinstance(prior, Prior):
            raise TypeError(
                f"{type(self).__name__} takes a prior on the weights, such as Laplace(scale) or "
                f"CustomPrior(g_slope), not {prior!r}."
            )
        self.prior = prior
        self.concave = self.scalar.concave

    @cached_property
    def scalar(self) -> Hyperprior:
        """The penalty for one weight and one sample."""
        return self.prepare(np.array(1), 1)

    def value(self, gamma: np.ndarray) -> np.ndarray:
        return self.scalar.value(gamma)

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        return self.scalar.slope(gamma)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.prior!r})"


class WeightMAP(Method):
    """w-MAP: minimise ‖T − Σ LᵢXᵢ‖² + 2λ Σ g(‖Xᵢ‖²), the posterior's mode.

    Like the Lasso, which is its Laplace case, it is the limit of γ-MAP in which log|Σ| drops out.
    The result's ``cost`` is the objective above, its γᵢ is 1/(2g′), and it has no variance.
    """

    point_estimate = True

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        return self.prior.conjugate(sizes, n_times)


class GammaMAP(Method):
    """γ-MAP: f(γ) = −(2/t) log p(γ), the mode of the variances' posterior.

    Every component's variance has the mixing density of one weight, whatever its size.
    """

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        return self.prior.mixing_penalty(n_times)


class ConvexBound(Method):
    """Convex bounding: f(γ) = −(2/t) log φ(γ), the tightest Gaussian bound on the evidence."""

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        return self.prior.bound_penalty(sizes, n_times)

    def log_evidence_bound(
        self, gain: Any, data: Any, gamma: Any, noise_var: float = 1.0, **structure: Any
    ) -> float:
        """Return the lower bound on log p(T) under the sparse prior, in nats.

        It holds at any positive ``gamma``, and is highest at that of a fit. The other arguments,
        ``group_size`` and ``components`` among them, are those of ``gamma_map``.
        """
        from .gamma_map import pose, with_hyperprior  # the solvers import this module

        if not self.prior.normalized:
            raise ValueError(
                f"{self.prior!r} has no known normaliser, so it has no evidence to bound. "
                "Compare the fits' cost instead, which is the bound up to a constant."
            )
        problem, data = pose(gain, data, noise_var, **structure)
        gamma = real_array("gamma", gamma, (1,)).astype(np.float64)
        if len(gamma) != len(problem.dictionary) or not (np.isfinite(gamma) & (gamma > 0)).all():
            raise ValueError(
                f"gamma must hold {len(problem.dictionary)} positive variances, one a component."
            )
        cost = statistics(with_hyperprior(problem, self), gamma, np.arange(0)).cost
        return float(-problem.n_times / 2 * (cost + len(data) * np.log(2 * np.pi)))


class VariationalBayes(ConvexBound):
    """Variational Bayes: the factorised q(W)q(γ) nearest the scale mixture's posterior.

    The best q(γ) has E[1/γ] = 2g′(E w²), and the result's γ is 1/E[1/γ]. The free energy there is
    the convex bound, so the two methods imply the same f and the same bound on the evidence.
    """


def is_linear(hyperprior: Hyperprior) -> bool:
    """Return whether the cost is that of γ-MAP with f(γ) = αγ + constant."""
    if hyperprior.point_estimate:
        return False
    form = hyperprior.scalar if isinstance(hyperprior, Method) else hyperprior
    if isinstance(form, PowerPenalty):
        return form.r == 1 and not form.b and not np.any(form.a)
    return isinstance(form, Flat | Exponential)
