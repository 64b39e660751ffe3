"""The two implied hyperpriors that have no closed form, computed by quadrature."""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate, special

from . import Hyperprior
from .penalties import Function, LogPenalty, evaluate, is_decreasing

#: Stands in for γ = 0, where only a limit is defined. Its square is still a normal number.
NEARLY_ZERO = 1e-100
#: Where g′ is tabulated: wide enough for any units, in cells over which it is nearly a cubic.
SQUARES = np.geomspace(1e-250, 1e100, 3501)
#: Halvings of one cell that leave only rounding error.
BISECTIONS = 50
#: Terms that cancel to within this share of their size cancel exactly.
CANCELLED = 1e-12

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class SlopeTable:
    """A penalty g(x) on x = w², rebuilt from its derivative, with g = 0 at the least x."""

    def __init__(self, g_slope: Function) -> None:
        self._g_slope = g_slope
        self._slopes = self.slope(SQUARES)
        valid = np.isfinite(self._slopes).all() and is_decreasing(self._slopes)
        if not valid or self._slopes[0] == self._slopes[-1]:
            raise ValueError(
                "g_slope must be finite, never negative and falling for x from "
                f"{SQUARES[0]:g} to {SQUARES[-1]:g}: only then is exp(−g(w²)) a sparse prior. "
                "Check that it is the derivative with respect to x = w², not w."
            )
        self._values = np.append(0.0, np.cumsum(self._integral(SQUARES[:-1], SQUARES[1:])))
        #: The power of 1/|w| by which the prior falls at the largest weights.
        self.tail = float(2 * SQUARES[-1] * self._slopes[-1])

    def slope(self, square: np.ndarray) -> np.ndarray:
        """Return g′(x)."""
        return evaluate("g_slope", self._g_slope, np.maximum(square, SQUARES[0]))

    def value(self, square: np.ndarray) -> np.ndarray:
        """Return g(x)."""
        square = np.maximum(square, SQUARES[0])
        cell = np.searchsorted(SQUARES, square, side="right") - 1
        return self._values[cell] + self._integral(SQUARES[cell], square)

    def contact(self, gamma: np.ndarray) -> np.ndarray:
        """Return the x at which the Gaussian of variance γ touches the prior: 2g′(x) = 1/γ."""
        target = 0.5 / gamma
        cell = np.searchsorted(-self._slopes, -target)
        low, high = SQUARES[np.maximum(cell - 1, 0)], SQUARES[np.minimum(cell, len(SQUARES) - 1)]
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            beyond = np.greater(self._g_slope(middle), target)
            low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
        return high

    def _integral(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        half = np.log(high / low) / 2
        points = low[..., None] * np.exp(half[..., None] * (1 + _NODES))
        return half * (points * self.slope(points) * _WEIGHTS).sum(axis=-1)


@dataclass(eq=False)
class Conjugate(LogPenalty):
    """f(γ) = maxₓ [2g(x) − x/γ]/t + a log γ + constant, for a g known by its derivative."""

    table: SlopeTable
    n_times: int

    def value(self, gamma: np.ndarray) -> np.ndarray:
        gamma = np.maximum(gamma, NEARLY_ZERO)
        square = self.table.contact(gamma)
        conjugate = (2 * self.table.value(square) - square / gamma) / self.n_times
        return conjugate + self.a * np.log(gamma) + self.constant

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        gamma = np.maximum(gamma, NEARLY_ZERO)
        log_slope = self.table.contact(gamma) / (self.n_times * gamma) + self.a
        return np.where(np.abs(log_slope) > CANCELLED * np.abs(self.a), log_slope / gamma, 0.0)

    def best_variance(self, moment: np.ndarray) -> np.ndarray:
        """Return 1/(2g′(tm)), the M-step for the second moment m."""
        return 0.5 / self.table.slope(self.n_times * moment)


class StableMixing(Hyperprior):
    """f(γ) = −(2/t) log p(γ), for the p(γ) that mixes Gaussians into exp(−|w/s|ᵖ).

    With k = p/2, exp(−xᵏ) is the Laplace transform of a positive stable density S, so
    p(γ) ∝ γ^(−3/2) S(s²/2γ). Zolotarev's integral gives S(u) ∝ y^(1/k) ∫ A exp(−yA) dθ over
    0 < θ < π, with y = u^(−k/(1−k)) and A(θ) = (sin kθ/sin θ)^(1/(1−k)) sin((1−k)θ)/sin kθ.
    """

    def __init__(self, exponent: float, scale: float, n_times: int, log_normalizer: float) -> None:
        k = exponent / 2
        self._unit, self._power, self._weight = scale**2 / 2, k / (1 - k), 2 / n_times
        self._least = k**self._power * (1 - k)
        self._log_power = 1 / (1 - k) - 1.5
        self._constant = np.log(self._power / np.sqrt(np.pi) / self._unit * scale) - log_normalizer
        # The integral's logarithm, less its decay, is a straight line in log y beyond these ends.
        self._ends = (-20 / (1 - k), 16.0)
        log_y = np.sinh(np.linspace(np.arcsinh(self._ends[0]), np.arcsinh(self._ends[1]), 600))
        logit, step = np.linspace(-35, 35, int(350 / (1 - k)), retstep=True)
        angle, rest = np.pi * special.expit(logit), np.pi * special.expit(-logit)
        log_a = np.log(np.sin(k * angle) / np.sin(np.minimum(angle, rest))) / (1 - k)
        log_a += np.log(np.sin((1 - k) * angle) / np.sin(k * angle))
        log_terms = log_a + np.log(angle * rest * step / np.pi)
        with np.errstate(over="ignore"):
            decays = (np.exp(at + log_a) - np.exp(at) * self._least for at in log_y)
            table = [special.logsumexp(log_terms - decay) for decay in decays]
        self._spline = interpolate.CubicSpline(log_y, table, bc_type=((1, -k), (1, -0.5)))

    def value(self, gamma: np.ndarray) -> np.ndarray:
        log_gamma, log_y, inside = self._coordinates(gamma)
        integral = self._spline(inside) + self._spline(inside, 1) * (log_y - inside)
        decay = self._least * np.exp(log_y)
        value = -self._weight * (self._constant + self._log_power * log_gamma + integral - decay)
        return np.where(gamma > 0, value, np.copysign(np.inf, self._power - 1))

    def slope(self, gamma: np.ndarray) -> np.ndarray:
        _, log_y, inside = self._coordinates(gamma)
        decay = self._least * np.exp(log_y)
        rate = self._log_power + self._power * (self._spline(inside, 1) - decay)
        return -self._weight * rate / np.maximum(gamma, NEARLY_ZERO)

    def _coordinates(self, gamma: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_gamma = np.log(np.maximum(gamma, NEARLY_ZERO) / self._unit)
        log_y = self._power * log_gamma
        return log_gamma, log_y, np.clip(log_y, *self._ends)
