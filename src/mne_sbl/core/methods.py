"""The four approximations to a sparse prior's posterior, each as the hyperprior that it implies.

Pass one as ``hyperprior``: ``gamma_map(gain, data, hyperprior=ConvexBound(StudentT(1, 0.1)))``.
"""

import numpy as np
from numpy.typing import ArrayLike

from .checks import real_array
from .components import ComponentsLike
from .gamma_map import pose, with_hyperprior
from .hyperpriors import Hyperprior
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
        self.scalar = self.prepare(np.array(1), 1)
        self.concave = self.scalar.concave
        self.linear = self.scalar.linear and not self.point_estimate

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

    Parameters
    ----------
    prior : Prior
        The prior on the weights, such as ``Laplace(scale)``.

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> hyperprior = mne_sbl.WeightMAP(mne_sbl.Laplace(1.0))
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).mean.round(2)
    array([2., 0.])
    """

    point_estimate = True

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        return self.prior.conjugate(sizes, n_times)


class GammaMAP(Method):
    """γ-MAP: f(γ) = −(2/t) log p(γ), the mode of the variances' posterior.

    Every component's variance has the mixing density of one weight, whatever its size.

    Parameters
    ----------
    prior : Prior
        The prior on the weights, such as ``Laplace(scale)``.

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> hyperprior = mne_sbl.GammaMAP(mne_sbl.Laplace(1.0))
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([1.54, 0.  ])
    """

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        return self.prior.mixing_penalty(n_times)


class ConvexBound(Method):
    """Convex bounding: f(γ) = −(2/t) log φ(γ), the tightest Gaussian bound on the evidence.

    Parameters
    ----------
    prior : Prior
        The prior on the weights, such as ``Laplace(scale)``.

    References
    ----------
    Palmer, Wipf, Kreutz-Delgado and Rao (2006). Variational EM algorithms for non-Gaussian latent
    variable models. NIPS 18.

    Examples
    --------
    >>> method = mne_sbl.ConvexBound(mne_sbl.Laplace(1.0))
    >>> gamma = mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=method).gamma
    >>> round(method.log_evidence_bound(np.eye(2), [3.0, 0.5], gamma), 1)
    -4.9
    """

    variational = True

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        return self.prior.bound_penalty(sizes, n_times)

    def log_evidence_bound(
        self,
        gain: ArrayLike,
        data: ArrayLike,
        gamma: ArrayLike,
        noise_var: float = 1.0,
        *,
        group_size: int = 1,
        components: ComponentsLike = None,
    ) -> float:
        """Return the lower bound on log p(T) under the sparse prior, in nats.

        Parameters
        ----------
        gain, data, noise_var, group_size, components
            As for :func:`~mne_sbl.gamma_map`.
        gamma : array of shape (n_components,)
            The bound holds at any positive variances, and is highest at those of a fit.

        Returns
        -------
        float
        """
        if not self.prior.normalized:
            raise ValueError(
                f"{self.prior!r} has no known normaliser, so it has no evidence to bound. "
                "Compare the fits' cost instead, which is the bound up to a constant."
            )
        problem, data = pose(gain, data, noise_var, group_size=group_size, components=components)
        gamma = real_array("gamma", gamma, (1,)).astype(np.float64)
        if len(gamma) != len(problem.dictionary) or not (np.isfinite(gamma) & (gamma > 0)).all():
            raise ValueError(f"gamma must hold {len(problem.dictionary)} positive variances.")
        cost = statistics(with_hyperprior(problem, self), gamma, slice(0)).cost
        return float(-problem.n_times / 2 * (cost + len(data) * np.log(2 * np.pi)))


class VariationalBayes(ConvexBound):
    """Variational Bayes: the factorised q(W)q(γ) nearest the scale mixture's posterior.

    The best q(γ) has E[1/γ] = 2g′(E w²), and the result's γ is 1/E[1/γ]. The free energy there is
    that of :class:`ConvexBound`, so the two imply the same f and the same bound on the evidence.

    Parameters
    ----------
    prior : Prior
        The prior on the weights, such as ``Laplace(scale)``.

    Examples
    --------
    >>> hyperprior = mne_sbl.VariationalBayes(mne_sbl.StudentT(df=1, scale=0.1))
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([2.83, 0.01])
    """
