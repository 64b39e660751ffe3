"""What being active costs: the penalty f(γ) in the cost tr(SΣ⁻¹) + log|Σ| + Σ f(γᵢ).

With t samples, a density p(γ) gives f = −(2/t) log p. γ is a variance of the weights, in their
squared units.
"""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from ..checks import non_negative_number


class Hyperprior(ABC):
    """A penalty f on each component's variance. Subclass it to supply your own.

    ``value``, ``slope`` and ``curvature`` map an array of variances to an array of the same shape.

    Attributes
    ----------
    concave : bool
        Whether f is concave and non-decreasing on γ ≥ 0. The slope at zero may be infinite.
    point_estimate : bool
        Whether log|Σ| drops out of the cost, as in the Lasso and w-MAP. The result then has no
        posterior variance and no evidence.
    linear : bool
        Whether the cost is that of γ-MAP with f(γ) = αγ + constant.
    variational : bool
        Whether f is known to be the free energy of a Gaussian scale mixture.

    Examples
    --------
    >>> class Logarithm(mne_sbl.Hyperprior):
    ...     concave = True
    ...
    ...     def value(self, gamma):
    ...         return np.log1p(gamma)
    ...
    ...     def slope(self, gamma):
    ...         return 1 / (1 + gamma)
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=Logarithm()).gamma.round(2)
    array([3.5, 0. ])
    """

    concave: bool = False
    point_estimate: bool = False
    linear: bool = False
    variational: bool = False

    @abstractmethod
    def value(self, gamma: np.ndarray) -> np.ndarray:
        """Return f(γ)."""

    @abstractmethod
    def slope(self, gamma: np.ndarray) -> np.ndarray:
        """Return f′(γ)."""

    def curvature(self, gamma: np.ndarray) -> np.ndarray:
        """Return f″(γ). It only speeds up the last steps, so the default of zero is safe."""
        return np.zeros_like(gamma)

    def prepare(self, sizes: np.ndarray, n_times: int) -> "Hyperprior":
        """Return the penalty for components of these sizes and this many samples, or refuse."""
        return self

    def restrict(self, indices: np.ndarray) -> "Hyperprior":
        """Return the penalty on the chosen components. Override it if f differs among them."""
        return self


class Flat(Hyperprior):
    """f(γ) = 0: sparse Bayesian learning, which maximises the evidence.

    References
    ----------
    Tipping (2001). Sparse Bayesian learning and the relevance vector machine. JMLR 1.

    Examples
    --------
    >>> hyperprior = mne_sbl.Flat()
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([8., 0.])
    """

    concave = linear = True

    def value(self, gamma: np.ndarray) -> np.ndarray:
        return np.zeros_like(gamma)

    slope = value

    def __repr__(self) -> str:
        return "Flat()"


class Exponential(Hyperprior):
    """f(γ) = αγ.

    Parameters
    ----------
    alpha : float or array of shape (n_components,)
        The rate, zero or more, in the inverse units of γ. Zero is sparse Bayesian learning.

    References
    ----------
    Wipf, Nagarajan, Palmer, Rao and Kreutz-Delgado (2007). Approximation and inference using
    latent variable sparse linear models. NIPS workshop.

    Examples
    --------
    >>> hyperprior = mne_sbl.Exponential(0.75)
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([1.86, 0.  ])
    """

    concave = linear = True

    def __init__(self, alpha: ArrayLike) -> None:
        rates = np.array(alpha, dtype=np.float64)
        if rates.ndim > 1 or not (np.isfinite(rates) & (rates >= 0)).all():
            raise ValueError(f"alpha must be finite and zero or more, in one axis, not {alpha!r}.")
        self.alpha = rates[()]

    def value(self, gamma: np.ndarray) -> np.ndarray:
        return self.alpha * gamma

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        return self.alpha + np.zeros_like(gamma)

    def prepare(self, sizes: np.ndarray, n_times: int) -> Hyperprior:
        if np.ndim(self.alpha) and len(self.alpha) != len(sizes):
            raise ValueError(
                f"alpha has {len(self.alpha)} values for {len(sizes)} components. "
                "Give one value, or one a component."
            )
        return self

    def restrict(self, indices: np.ndarray) -> Hyperprior:
        return Exponential(self.alpha[indices]) if np.ndim(self.alpha) else self

    def __repr__(self) -> str:
        shown = f"<{len(self.alpha)} values>" if np.ndim(self.alpha) else repr(float(self.alpha))
        return f"Exponential({shown})"


class LassoLimit(Hyperprior):
    """The group Lasso, min ‖T − Σ LᵢXᵢ‖² + 2μ Σ‖Xᵢ‖, with μ = fraction × maxᵢ ‖LᵢᵀT‖.

    It is the limit of ``Exponential(α)`` as α grows and the noise variance λ falls with
    μ = λ√(αt) fixed, where the log-determinant drops out of the cost. The result's ``cost`` is
    the objective above, its γᵢ is λ‖Xᵢ‖/μ, and it has no posterior variance.

    Parameters
    ----------
    fraction : float
        The penalty as a share of the smallest one that leaves nothing active: above 0, at most 1.

    References
    ----------
    Yuan and Lin (2006). Model selection and estimation in regression with grouped variables.
    Journal of the Royal Statistical Society B 68(1).

    Examples
    --------
    >>> hyperprior = mne_sbl.LassoLimit(0.5)
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).mean.round(2)
    array([1.5, 0. ])
    """

    concave = point_estimate = True

    def __init__(self, fraction: float = 0.3) -> None:
        self.fraction = non_negative_number("fraction", fraction)
        if not 0 < self.fraction <= 1:
            raise ValueError(f"fraction must be above 0 and at most 1, not {fraction!r}.")

    def value(self, gamma: np.ndarray) -> np.ndarray:
        raise TypeError("LassoLimit has no f of its own: its rate depends on the data.")

    slope = value

    def __repr__(self) -> str:
        return f"LassoLimit({self.fraction!r})"


def as_hyperprior(hyperprior: str | Hyperprior) -> Hyperprior:
    """Return the hyperprior that a name stands for, or the object itself."""
    if isinstance(hyperprior, Hyperprior):
        return hyperprior
    if isinstance(hyperprior, str) and hyperprior in ("sbl", "lasso"):
        return Flat() if hyperprior == "sbl" else LassoLimit()
    raise ValueError(
        "hyperprior must be one of 'sbl', 'lasso' or a Hyperprior such as Exponential(alpha), "
        f"not {hyperprior!r}."
    )
