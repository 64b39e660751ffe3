"""Hyperpriors beyond αγ: powers and logarithms of γ, and any f that the user writes."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..checks import non_negative_number
from . import Hyperprior

#: The relative step of a central difference that balances truncation against rounding.
DIFFERENCE_STEP = 1e-5

Function = Callable[[np.ndarray], ArrayLike]


@dataclass(kw_only=True, eq=False, repr=False)
class LogPenalty(Hyperprior):
    """An f that includes a log γ + constant, each of them one number or one a component."""

    a: np.ndarray | float = 0.0
    constant: np.ndarray | float = 0.0

    def restrict(self, indices: np.ndarray) -> Self:
        part, terms = copy(self), map(np.asarray, (self.a, self.constant))
        part.a, part.constant = (term[indices] if term.ndim else term for term in terms)
        return part


@dataclass(kw_only=True, eq=False)
class PowerPenalty(LogPenalty):
    """f(γ) = a log γ + b/γ + c (γ/unit)ʳ + constant, the form that most sparse priors imply."""

    b: float = 0.0
    c: float = 0.0
    r: float = 1.0
    unit: float = 1.0

    def __post_init__(self) -> None:
        self.concave = bool(self.b == 0 and np.all(self.a >= 0) and self.r <= 1)
        self.linear = self.r == 1 and not self.b and not np.any(self.a)

    def value(self, gamma: np.ndarray) -> np.ndarray:
        value = self.c * (gamma / self.unit) ** self.r + self.constant
        with np.errstate(divide="ignore", invalid="ignore"):
            if np.any(self.a):
                value = value + self.a * np.log(gamma)
            return np.where(gamma > 0, value + self.b / gamma, np.inf) if self.b else value

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        slope = np.zeros_like(gamma)
        with np.errstate(divide="ignore"):
            if self.c:
                slope += self.c * self.r / self.unit * (gamma / self.unit) ** (self.r - 1)
            if self.b or np.any(self.a):
                slope += (self.a - self.b / gamma if self.b else self.a) / gamma
        return slope


class InverseGamma(PowerPenalty):
    """f(γ) = a log γ + b/γ, which keeps every variance above zero when b is.

    With b = 0 it is the concave a log γ, whose global minimum is γ = 0.

    Parameters
    ----------
    a : float
        Zero or more, without units.
    b : float
        Zero or more, in the units of γ. A variance that the data say nothing about is b/a.

    References
    ----------
    Tipping (2001). Sparse Bayesian learning and the relevance vector machine. JMLR 1.

    Examples
    --------
    >>> hyperprior = mne_sbl.InverseGamma(1.0, 0.1)
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([2.92, 0.09])
    """

    variational = True

    def __init__(self, a: float, b: float) -> None:
        super().__init__(a=non_negative_number("a", a), b=non_negative_number("b", b))

    def __repr__(self) -> str:
        return f"InverseGamma({self.a!r}, {self.b!r})"


class CustomHyperprior(Hyperprior):
    """Any f(γ), given as a function.

    Parameters
    ----------
    value : callable
        f, which maps an array of variances to an array of the same shape.
    slope : callable
        f′. By default it is found by central differences.
    concave : bool
        Whether f is concave and non-decreasing, which admits the faster solvers. The claim is
        checked on a grid.

    Examples
    --------
    >>> hyperprior = mne_sbl.CustomHyperprior(np.log1p, lambda g: 1 / (1 + g), concave=True)
    >>> mne_sbl.gamma_map(np.eye(2), [3.0, 0.5], hyperprior=hyperprior).gamma.round(2)
    array([3.5, 0. ])
    """

    def __init__(
        self, value: Function, slope: Function | None = None, *, concave: bool = False
    ) -> None:
        self._value, self._slope, self.concave = value, slope, concave
        if concave and slope is None:
            raise ValueError(
                "concave=True needs slope as well: sparse solutions depend on f′(0), which "
                "differences cannot find. Pass f′, or leave concave=False."
            )
        slopes = self.slope(np.geomspace(1e-30, 1e30, 121))
        if concave and not is_decreasing(slopes):
            raise ValueError(
                "concave=True needs a slope that is never negative and never rises, and this one "
                "is not so. Correct it, or leave concave=False."
            )

    def value(self, gamma: np.ndarray) -> np.ndarray:
        return evaluate("value", self._value, gamma)

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        if self._slope is not None:
            return evaluate("slope", self._slope, gamma)
        step = DIFFERENCE_STEP * gamma
        with np.errstate(all="ignore"):
            slope = (self.value(gamma + step) - self.value(gamma - step)) / (2 * step)
        # At zero only the sign is known: whether f forbids it.
        at_zero = -np.inf if self.value(np.zeros(1))[0] == np.inf else 0.0
        return np.where(gamma > 0, slope, at_zero)

    def __repr__(self) -> str:
        return f"CustomHyperprior(concave={self.concave})"


def evaluate(name: str, function: Function, points: np.ndarray) -> np.ndarray:
    """Call the user's function, and refuse an answer that is not one number a point."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of an array, not {function!r}.")
    with np.errstate(all="ignore"):
        values = np.asarray(function(points), dtype=np.float64)
    if values.shape not in ((), points.shape):
        raise ValueError(f"{name} must act on each entry, but returned shape {values.shape}.")
    return values + np.zeros(points.shape)


def is_decreasing(values: np.ndarray) -> bool:
    """Return whether the values are zero or more and never rise, to rounding error."""
    return bool((values >= 0).all() and (values[1:] <= values[:-1] * (1 + 1e-9)).all())
