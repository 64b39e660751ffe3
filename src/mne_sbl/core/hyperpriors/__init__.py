"""What being active costs: the penalty f(γ) in the cost tr(SΣ⁻¹) + log|Σ| + Σ f(γᵢ).

With t samples, a density p(γ) gives f = −(2/t) log p. γ is a variance of the weights, in their
squared units.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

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
    """

    concave: bool = False
    point_estimate: bool = False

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
    """f(γ) = 0: sparse Bayesian learning, which maximises the evidence."""

    concave = True

    def value(self, gamma: np.ndarray) -> np.ndarray:
        return np.zeros_like(gamma)

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        return np.zeros_like(gamma)

    def __repr__(self) -> str:
        return "Flat()"


class Exponential(Hyperprior):
    """f(γ) = αγ.

    Parameters
    ----------
    alpha : float or array of shape (n_components,)
        The rate, zero or more, in the inverse units of γ. Zero is sparse Bayesian learning.
    """

    concave = True

    def __init__(self, alpha: Any) -> None:
        rates = np.array(alpha, dtype=np.float64)
        if rates.ndim > 1 or not (np.isfinite(rates) & (rates >= 0)).all():
            raise ValueError(
                f"alpha must be one finite number, zero or more, or one a component. Got {alpha!r}."
            )
        self.alpha: Any = rates if rates.ndim else float(rates)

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
        shown = f"<{len(self.alpha)} values>" if np.ndim(self.alpha) else repr(self.alpha)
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
    """

    concave = True
    point_estimate = True

    def __init__(self, fraction: float = 0.3) -> None:
        self.fraction = non_negative_number("fraction", fraction)
        if not 0 < self.fraction <= 1:
            raise ValueError(f"fraction must be above 0 and at most 1, not {fraction!r}.")

    def value(self, gamma: np.ndarray) -> np.ndarray:
        raise TypeError("LassoLimit has no f of its own: its rate depends on the data.")

    slope = value

    def __repr__(self) -> str:
        return f"LassoLimit({self.fraction!r})"


NAMED: dict[str, Callable[[], Hyperprior]] = {
    "sbl": Flat,
    "lasso": LassoLimit,
}


def as_hyperprior(hyperprior: str | Hyperprior) -> Hyperprior:
    """Return the hyperprior that a name stands for, or the object itself."""
    if isinstance(hyperprior, Hyperprior):
        return hyperprior
    if isinstance(hyperprior, str) and hyperprior in NAMED:
        return NAMED[hyperprior]()
    raise ValueError(
        f"hyperprior must be one of {', '.join(map(repr, NAMED))} or a Hyperprior such as "
        f"Exponential(alpha), not {hyperprior!r}."
    )
