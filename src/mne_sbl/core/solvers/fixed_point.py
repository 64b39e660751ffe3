"""The search that EM, variational Bayes, MacKay's rule and the convex bound share.

Each of them multiplies every variance by a factor, so none reaches zero or leaves it. This search
drops a fading component once zero is its best value, and admits again any that would lower the
cost.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..checks import MAX_SCALE
from ..hyperpriors.penalties import PowerPenalty
from ..objective import Problem, power_ratio, statistics, violation
from .driver import Iterate, Solver
from .newton import gaussian_fit_change
from .violators import Scan
from .working_set import WorkingPoint, WorkingSet, on_support

#: A component may be dropped once the data determine less than this much of one weight.
FADED = 1e-2
#: The longest extrapolated step in log γ. The cost is far from quadratic beyond it.
MAX_LOG_STEP = 2.0
#: The longest plain step in log γ. It keeps a variance that an update sends to zero in range.
MAX_PLAIN_STEP = 30.0
#: The largest data over the smallest gain that are accepted, squared. Beyond it γ has diverged.
MAX_VARIANCE = MAX_SCALE**4
#: All components are looked at when the active ones' violation is this share of the last seen.
SCAN_SHARE = 0.3
#: The shares of their best lone variances at which entrants are tried, until the cost falls.
ENTRY_SHARES = 0.25 ** np.arange(20)
#: The relative change in a variance from which a response to it is measured.
PROBE = 1e-4
#: The most steps toward the minimum of a surrogate that has no closed form.
ROOT_STEPS = 30
#: The relative rounding error in a cost.
ROUNDING = 1e-14


class Gradient:
    """The terms of the cost's gradient on a working set, each with one value a member.

    Attributes
    ----------
    power : array
        qᵢ.
    sensitivity : array
        The derivative of log|Σ|, or zero where the cost leaves that term out.
    determined : array
        γᵢ tr(LᵢᵀΣ⁻¹Lᵢ): how many of a component's weights the data determine.
    ratio : array
        qᵢ/zᵢ, with a negative slope moved to the numerator so that nothing cancels.
    violation, rounding : float
        The departure from stationarity, and the rounding error in it, which it is never below.
    """

    def __init__(self, point: WorkingPoint) -> None:
        self.point, self.gamma, self.hyperprior = point, point.gamma, point.members.hyperprior
        self.power, slope, trace = point.overlap(point), point.slope(), point.sensitivity()
        self.sensitivity, self.determined = trace * (not point.convex), trace * self.gamma
        # A silent component rests where f′ is zero. The bend on both sides makes its ratio 1 there.
        bend = np.maximum(self.hyperprior.slope(self.gamma * (1 + PROBE)) - slope, 0)
        weight = self.sensitivity + np.maximum(slope, 0) + bend
        self.ratio = power_ratio(self.power + np.maximum(-slope, 0) + bend, weight)
        self.rounding = point.rounding(self.sensitivity + np.abs(slope) + bend)
        self.violation = max(violation(self.gamma, self.ratio), self.rounding)
        self.cost = point.cost()
        if np.isnan(slope).any() or np.isnan(self.cost):
            raise ValueError(
                "The hyperprior's value or slope is NaN at a variance between "
                f"{self.gamma.min():.3g} and {self.gamma.max():.3g}. Define it for every γ > 0."
            )
        if self.gamma.max(initial=0) > MAX_VARIANCE:
            raise ValueError(
                "A variance grows without end, so the cost has no minimum under this hyperprior. "
                "Use an f that does not fall as γ grows."
            )

    def minimize_surrogate(
        self, inverse: np.ndarray, linear: np.ndarray | float = 0.0, log: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Descend from this γ on inverse/γ + linear × γ + log × log γ + f(γ), for each component.

        A concave f that has no closed form here is replaced by its tangent, which bounds it.
        """
        f, gamma = self.hyperprior, self.gamma
        if isinstance(f, PowerPenalty) and f.r == 1:
            inverse, log, linear = inverse + f.b, log + f.a, linear + f.c / f.unit
        elif f.concave:
            linear = linear + f.slope(gamma)
        else:
            for _ in range(ROOT_STEPS):  # damped secant steps in log γ
                pair = gamma, gamma * (1 + PROBE)
                here, beside = (log + g * (linear + f.slope(g)) - inverse / g for g in pair)
                step = here / (np.abs(beside - here) / PROBE + np.abs(here) + np.finfo(float).tiny)
                gamma = gamma * np.exp(-step)
                if np.abs(step).max(initial=0) < PROBE**2:
                    break
            return gamma
        root = np.sqrt(log**2 + 4 * linear * inverse)
        with np.errstate(divide="ignore", invalid="ignore"):
            best = np.where(log >= 0, 2 * inverse / (log + root), (root - log) / (2 * linear))
        return np.where(np.isnan(best), 0.0, best)


@dataclass(kw_only=True, eq=False)
class FixedPoint(Solver):
    """A solver defined by its update of all the active variances at once.

    Parameters
    ----------
    accelerate : bool
        Whether to add momentum in log γ, which restarts whenever the cost would rise. Without it
        each iteration is the textbook update.

    References
    ----------
    O'Donoghue and Candès (2015). Adaptive restart for accelerated gradient schemes. Foundations
    of Computational Mathematics 15.
    """

    accelerate: bool = True
    max_iter = 10_000

    @abstractmethod
    def update(self, terms: Gradient) -> np.ndarray:
        """Return the next γ."""

    def stretch(self, terms: Gradient, updated: np.ndarray) -> np.ndarray | float:
        """Return how many times longer than the update a step in log γ can probably be."""
        return 1.0

    def violation(self, problem: Problem, last: Iterate) -> float:
        outside = statistics(problem, last.gamma, last.gamma == 0).ratio.max(initial=0) - 1
        return max(Gradient(on_support(problem, last.gamma)).violation, float(outside))

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        may_vanish = problem.slope(np.zeros(len(problem.dictionary))) >= 0
        terms = Gradient(on_support(problem, _checked_start(problem, start, may_vanish)))
        outside, last_cost, n_unbroken = 1.0, np.inf, 0
        last_target = np.ones(len(may_vanish))
        while True:
            gamma, inside, scan = terms.point.everywhere(), terms.violation, None
            if not gamma.all() and inside <= max(tol, SCAN_SHARE * outside):
                scan = Scan(terms.point, problem.dictionary.single, tol)
                outside = scan.violation
            yield Iterate(gamma, terms.cost, inside if gamma.all() else max(inside, outside))
            if scan and outside > tol and (larger := _admitted(problem, gamma, scan)):
                terms, n_unbroken = Gradient(on_support(problem, larger.everywhere())), 0
                continue
            if inside <= tol or (inside <= terms.rounding and terms.cost >= last_cost):
                return
            last_cost, members = terms.cost, terms.point.members.indices
            plain, step = self._steps(terms)
            target = terms.gamma * np.exp(step)
            momentum = n_unbroken / (n_unbroken + 3) * np.log(target / last_target[members])
            leap = np.clip(step + momentum, -MAX_LOG_STEP, MAX_LOG_STEP)
            gammas = [terms.gamma * np.exp(each) for each in (leap, step / 2, plain, plain / 2)]
            point = _lower(terms.point, gammas) if self.accelerate else terms.point.at(gammas[2])
            if point is None:
                return
            last_target[members], n_unbroken = target, (n_unbroken + 1) * (point.gamma is gammas[0])
            terms = _pruned(Gradient(point), may_vanish[members])

    def _steps(self, terms: Gradient) -> tuple[np.ndarray, np.ndarray]:
        """Return the update as a step in log γ, plain and stretched."""
        updated = self.update(terms)
        with np.errstate(divide="ignore"):
            plain = np.clip(np.log(updated / terms.gamma), -MAX_PLAIN_STEP, MAX_PLAIN_STEP)
        return plain, np.clip(plain * self.stretch(terms, updated), -MAX_LOG_STEP, MAX_LOG_STEP)


def _lower(point: WorkingPoint, gammas: Iterable[np.ndarray]) -> WorkingPoint | None:
    """Return the first of these points on the same working set whose cost is no higher."""
    f = point.members.hyperprior.value
    with np.errstate(divide="ignore"):
        penalty = f(point.gamma)
        rounding = ROUNDING * (np.abs(penalty).sum() + point.log_det + 1)
        for trial in map(point.at, gammas):
            fit, log_det = gaussian_fit_change(point, trial), trial.log_det - point.log_det
            if fit + log_det * (not point.convex) + np.sum(f(trial.gamma) - penalty) <= rounding:
                return trial
    return None


def _pruned(terms: Gradient, may_vanish: np.ndarray) -> Gradient:
    """Drop the faded components that would not enter again, if that lowers the cost."""
    determined = terms.determined
    dropped = may_vanish & (determined < FADED) & (terms.ratio < (1 - determined) ** 2)
    while dropped.any():
        if smaller := _lower(terms.point, [terms.gamma * ~dropped]):
            return Gradient(on_support(smaller.members.problem, smaller.everywhere()))
        dropped &= determined < determined[dropped].max() / 10
    return terms


def _admitted(problem: Problem, gamma: np.ndarray, scan: Scan) -> WorkingPoint | None:
    """Add the worst violators, at variances small enough to lower the cost."""
    members = scan.next_members()
    point = WorkingSet(problem, members).at(gamma[members])
    trace = point.sensitivity()
    ratio = power_ratio(point.overlap(point), trace * (not point.convex) + point.slope())
    excess = np.sqrt(np.clip(ratio, 1, 1 / np.finfo(float).eps)) - 1
    entry = power_ratio(excess * (point.gamma == 0), np.abs(trace))
    return _lower(point, (point.gamma + share * entry for share in ENTRY_SHARES))


def _checked_start(
    problem: Problem, start: np.ndarray | None, may_vanish: np.ndarray
) -> np.ndarray:
    """Return the start. By default every component explains an equal share of the data's power."""
    if start is None:
        power = problem.dictionary.single.power
        total = max(problem.mean_square * problem.dictionary.n_rows, problem.noise_var)
        start = total / len(power) / np.where(power > 0, power, power.max() or 1.0)
        return np.where((power > 0) | ~may_vanish, start, 0.0)
    if (start[~may_vanish] == 0).any():
        raise ValueError(
            "gamma_init holds zeros, where this hyperprior allows only positive variances. "
            "Make them positive, or leave gamma_init out."
        )
    return start
