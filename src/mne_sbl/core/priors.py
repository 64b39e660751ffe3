"""Sparse priors on the weights, p(w) ∝ exp(−g(w²)) with g concave and rising.

Each has two latent forms:

    Gaussian scale mixture    p(w) = ∫ N(w; 0, γ) p(γ) dγ
    convex bound              p(w) = max over γ of N(w; 0, γ) φ(γ)

A component with several columns or samples has D weights, and w² is then their sum of squares.
A prior becomes a hyperprior under one of the methods of :mod:`mne_sbl.core.methods`.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from .checks import check_scale, positive_number
from .hyperpriors import Hyperprior
from .hyperpriors.penalties import Function, LogPenalty, PowerPenalty
from .hyperpriors.tabulated import CANCELLED, Conjugate, SlopeTable, StableMixing

#: The generalized Gaussian's exponents. Near 2 its hyperprior holds γ to the power p/(2 − p),
#: which soon overflows. Near 0 its normaliser does.
EXPONENTS = (0.05, 1.9)

Numbers = np.ndarray | float


class Prior(ABC):
    """A sparse prior on the weights of one component.

    Attributes
    ----------
    normalized : bool
        Whether the density is known to integrate to one, which a bound on the evidence needs.

    References
    ----------
    Palmer, Wipf, Kreutz-Delgado and Rao (2006). Variational EM algorithms for non-Gaussian latent
    variable models. NIPS 18.

    Examples
    --------
    >>> prior = mne_sbl.Laplace(1.0)
    >>> prior.density([0.0, 1.0]).round(2), prior.mixing_density([2.0]).round(2)
    (array([0.5 , 0.18]), array([0.18]))
    """

    normalized = True

    @abstractmethod
    def g(self, square: Numbers, size: Numbers = 1) -> Numbers:
        """Return g(x), where x is the sum of the squares of ``size`` weights."""

    @abstractmethod
    def g_slope(self, square: Numbers, size: Numbers = 1) -> Numbers:
        """Return g′(x)."""

    @abstractmethod
    def conjugate(self, sizes: np.ndarray, n_times: int) -> LogPenalty:
        """Return a new h, with (2/t) g(tm) the minimum over γ of m/γ + h(γ)."""

    @abstractmethod
    def mixing_penalty(self, n_times: int) -> Hyperprior:
        """Return −(2/t) log p(γ), for the p(γ) that mixes Gaussians into one weight's prior."""

    def log_normalizer(self, size: Numbers = 1) -> Numbers:
        """Return log ∫ exp(−g) over ``size`` weights, or zero if the prior is not normalized."""
        return 0.0

    def bound_penalty(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        """Return −(2/t) log φ(γ), for components of these numbers of columns."""
        penalty = self.conjugate(sizes, n_times)
        normalizer = 2 / n_times * self.log_normalizer(sizes * n_times)
        constant = penalty.constant + normalizer - sizes * np.log(2 * np.pi)
        return replace(penalty, a=penalty.a - sizes, constant=constant)

    def density(self, weight: ArrayLike) -> np.ndarray:
        """Return p(w) for one weight."""
        return np.exp(-self.g(np.square(weight, dtype=np.float64)) - self.log_normalizer())

    def mixing_density(self, gamma: ArrayLike) -> np.ndarray:
        """Return p(γ) of the Gaussian scale mixture for one weight."""
        return np.exp(-self.mixing_penalty(1).value(np.asarray(gamma, dtype=np.float64)) / 2)

    def bound_factor(self, gamma: ArrayLike) -> np.ndarray:
        """Return φ(γ) of the convex bound for one weight."""
        penalty = self.bound_penalty(np.array(1), 1)
        return np.exp(-penalty.value(np.asarray(gamma, dtype=np.float64)) / 2)


class GeneralizedGaussian(Prior):
    """p(w) ∝ exp(−|w/s|ᵖ).

    Parameters
    ----------
    exponent : float
        p, from 0.05 to 1.9. Lower is sparser, and 1 is the Laplace prior.
    scale : float
        s, in the units of the weights.

    Examples
    --------
    >>> mne_sbl.GeneralizedGaussian(0.5).density([0.0, 1.0]).round(2)
    array([0.25, 0.09])
    """

    def __init__(self, exponent: float, scale: float = 1.0) -> None:
        self.exponent, self.scale = _positive("exponent", exponent), _positive("scale", scale)
        if not EXPONENTS[0] <= self.exponent <= EXPONENTS[1]:
            raise ValueError(
                f"exponent must be from {EXPONENTS[0]} to {EXPONENTS[1]}, not {exponent!r}. "
                "The limit toward 0 is Jeffreys(), and at 2 the prior is Gaussian and not sparse."
            )

    def g(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return np.power(square / self.scale**2, self.exponent / 2)

    def g_slope(self, square: Numbers, size: Numbers = 1) -> Numbers:
        half = self.exponent / 2
        return half / self.scale**2 * np.power(square / self.scale**2, half - 1)

    def log_normalizer(self, size: Numbers = 1) -> Numbers:
        ball = size * np.log(self.scale * np.sqrt(np.pi)) - gammaln(size / 2 + 1)
        return ball + gammaln(size / self.exponent + 1)

    def conjugate(self, sizes: np.ndarray, n_times: int) -> PowerPenalty:
        p = self.exponent
        return PowerPenalty(c=(2 - p) / n_times, r=p / (2 - p), unit=self.scale**2 / p)

    def mixing_penalty(self, n_times: int) -> Hyperprior:
        if self.exponent != 1:
            return StableMixing(self.exponent, self.scale, n_times, float(self.log_normalizer()))
        mean = 2 * self.scale**2
        return PowerPenalty(c=2 / n_times, unit=mean, constant=2 / n_times * np.log(mean))

    def __repr__(self) -> str:
        return f"GeneralizedGaussian({self.exponent!r}, {self.scale!r})"


class Laplace(GeneralizedGaussian):
    """p(w) ∝ exp(−|w|/s). Its mixing density is exponential, with mean 2s².

    Parameters
    ----------
    scale : float
        s, in the units of the weights.

    References
    ----------
    Park and Casella (2008). The Bayesian Lasso. Journal of the American Statistical Association
    103.

    Examples
    --------
    >>> hyperprior = mne_sbl.WeightMAP(mne_sbl.Laplace(1.0))
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).mean.round(2)
    array([2., 0.])
    """

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__(1.0, scale)

    def __repr__(self) -> str:
        return f"Laplace({self.scale!r})"


class StudentT(Prior):
    """p(w) ∝ (1 + w²/νs²)^(−(ν + D)/2). Its mixing density is inverse gamma.

    Parameters
    ----------
    df : float
        ν, the degrees of freedom. Lower is sparser.
    scale : float
        s, in the units of the weights.

    References
    ----------
    Tipping (2001). Sparse Bayesian learning and the relevance vector machine. JMLR 1.

    Examples
    --------
    >>> mne_sbl.StudentT(df=1).density([0.0, 1.0]).round(2)
    array([0.32, 0.16])
    """

    def __init__(self, df: float, scale: float = 1.0) -> None:
        self.df, self.scale = _positive("df", df), _positive("scale", scale)
        self._spread = self.df * self.scale**2

    def g(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return (self.df + size) / 2 * np.log1p(square / self._spread)

    def g_slope(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return (self.df + size) / 2 / (self._spread + square)

    def log_normalizer(self, size: Numbers = 1) -> Numbers:
        tails = gammaln(self.df / 2) - gammaln((self.df + size) / 2)
        return tails + size / 2 * np.log(np.pi * self._spread)

    def conjugate(self, sizes: np.ndarray, n_times: int) -> PowerPenalty:
        a, b = self.df / n_times + sizes, self._spread / n_times
        return PowerPenalty(a=a, b=b, constant=-a * (1 + np.log(b / a)))

    def mixing_penalty(self, n_times: int) -> Hyperprior:
        constant = 2 * gammaln(self.df / 2) - self.df * np.log(self._spread / 2)
        a, b = (self.df + 2) / n_times, self._spread / n_times
        return PowerPenalty(a=a, b=b, constant=constant / n_times)

    def __repr__(self) -> str:
        return f"StudentT({self.df!r}, {self.scale!r})"


class Jeffreys(Prior):
    """The improper p(w) = 1/|w|ᴰ, which has no scale. Its mixing density is 1/γ.

    References
    ----------
    Figueiredo (2003). Adaptive sparseness for supervised learning. IEEE Transactions on Pattern
    Analysis and Machine Intelligence 25(9).

    Examples
    --------
    >>> hyperprior = mne_sbl.ConvexBound(mne_sbl.Jeffreys())  # the same as plain SBL
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([8., 0.])
    """

    normalized = False

    def g(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return size / 2 * np.log(square)

    def g_slope(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return size / 2 / square

    def conjugate(self, sizes: np.ndarray, n_times: int) -> PowerPenalty:
        return PowerPenalty(a=sizes, constant=sizes * (np.log(sizes * n_times) - 1))

    def mixing_penalty(self, n_times: int) -> Hyperprior:
        return PowerPenalty(a=2 / n_times)

    def __repr__(self) -> str:
        return "Jeffreys()"


class CustomPrior(Prior):
    """The prior exp(−g(w²)), given by g′ alone.

    Parameters
    ----------
    g_slope : callable
        g′(x), acting on each entry of an array. x is the sum of squares of a component's weights,
        over its columns and all samples. g′ must be positive and falling.

    Examples
    --------
    >>> laplace = mne_sbl.CustomPrior(lambda x: 0.5 / np.sqrt(x))
    >>> hyperprior = mne_sbl.WeightMAP(laplace)
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).mean.round(2)
    array([2., 0.])
    """

    normalized = False

    def __init__(self, g_slope: Function) -> None:
        self._table = SlopeTable(g_slope)

    def g(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return self._table.value(np.asarray(square))

    def g_slope(self, square: Numbers, size: Numbers = 1) -> Numbers:
        return self._table.slope(np.asarray(square))

    def conjugate(self, sizes: np.ndarray, n_times: int) -> Conjugate:
        return Conjugate(self._table, n_times)

    def bound_penalty(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        if self._table.tail < (size := int(sizes.max()) * n_times) * (1 - CANCELLED):
            raise ValueError(
                f"This prior falls only as |w|^−{self._table.tail:.3g}, too slowly for a component "
                f"of {size} weights (columns × samples): its variance would grow without end. "
                f"Write g_slope for that many, with 2x g′(x) at least {size} for large x."
            )
        return super().bound_penalty(sizes, n_times)

    def mixing_penalty(self, n_times: int) -> Hyperprior:
        raise ValueError(
            "γ-MAP needs the mixing density p(γ), which g′ does not give in a usable form. Use "
            "ConvexBound, VariationalBayes or WeightMAP, or give f itself to CustomHyperprior."
        )

    def __repr__(self) -> str:
        return "CustomPrior(...)"


def _positive(name: str, value: float) -> float:
    check_scale(name, number := positive_number(name, value))
    return number
