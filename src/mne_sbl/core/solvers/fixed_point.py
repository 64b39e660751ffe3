"""The search that EM, variational Bayes, MacKay's rule and the convex bound share.

Each of them multiplies every variance by a factor, so none reaches zero or leaves it. This search
drops a fading component once zero is its best value, and admits again any that would lower the
cost. It also extrapolates in log γ: by Newton steps on a few components, or on the strongest of
many, and otherwise by L-BFGS with the update as its preconditioner.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from ..blas import add_to_diagonal, matmul, submatrix
from ..checks import MAX_SCALE
from ..likelihood import regularized_root
from ..objective import Problem, statistics
from .driver import Iterate, Solver
from .moments import ActiveSet, Moments
from .quadratic import make_convex

#: A component may be dropped once the data determine less than this much of one weight.
FADED = 1e-2
#: Steps that L-BFGS remembers.
MEMORY = 12
#: The longest extrapolated step in log γ. The cost is far from quadratic beyond it.
MAX_LOG_STEP = 2.0
#: The longest plain step in log γ. It keeps a variance that an update sends to zero in range.
MAX_PLAIN_STEP = 30.0
#: The largest data over the smallest gain that are accepted, squared. Beyond it γ has diverged.
MAX_VARIANCE = MAX_SCALE**4
#: All components are looked at when the active ones' violation is this share of the last seen.
SCAN_SHARE = 0.3
#: The fewest components that a scan may admit. It may always double the active set.
MIN_ENTRANTS = 10
#: Entrants' variances are divided by four until the cost falls, at most this many times.
MAX_SHRINKS = 20
#: The strong components are solved to this share of the violation, in at most this many steps.
INNER_SHARE = 0.1
INNER_STEPS = 8
#: Added to the Hessian's unit diagonal, which duplicate columns make singular.
RIDGE = 1e-8
#: A diagonal entry of the Hessian below this share of the largest is rounding error.
FAINT = 1e-14
#: The shares of a Newton step to try.
NEWTON_LENGTHS = (1.0, 0.4, 0.1)

Memory = deque[tuple[np.ndarray, np.ndarray]]


class FixedPoint(Solver):
    """A solver defined by its update of all the active variances at once.

    Parameters
    ----------
    accelerate : bool
        Whether to extrapolate whenever that lowers the cost. Without it each
        iteration is the textbook update.
    """

    max_iter = 10_000

    def __init__(self, *, accelerate: bool = True) -> None:
        self.accelerate = accelerate

    @abstractmethod
    def update(self, point: Moments) -> np.ndarray:
        """Return the next γ."""

    def stretch(self, point: Moments, updated: np.ndarray) -> np.ndarray | float:
        """Return how many times longer than the update a step in log γ can probably be."""
        return 1.0

    def violation(self, problem: Problem, gamma: np.ndarray) -> float:
        terms = statistics(problem, gamma)
        active = np.flatnonzero(gamma)
        point = Moments(ActiveSet(problem, active), gamma[active])
        return max(point.violation, float(terms.ratio[gamma == 0].max(initial=0)) - 1)

    def iterate(self, problem: Problem, start: np.ndarray | None, tol: float) -> Iterator[Iterate]:
        zero = np.zeros(len(problem.dictionary))
        with np.errstate(all="ignore"):
            may_vanish = problem.hyperprior.slope(zero) >= 0
            at_zero = problem.hyperprior.value(zero)
        start = _checked_start(problem, start, may_vanish)
        active = np.flatnonzero(start)
        point = Moments(ActiveSet(problem, active), start[active])
        memory: Memory = deque(maxlen=MEMORY)
        outside, last_cost = 1.0, np.inf
        while True:
            gamma = zero.copy()
            gamma[point.members.indices] = point.gamma
            inactive = np.flatnonzero(gamma == 0)
            inside, entry = point.violation, None
            if len(inactive) and inside <= max(tol, SCAN_SHARE * outside):
                outside, entry = _scan(problem, gamma, inactive, tol)
            worst = max(inside, outside) if len(inactive) else inside
            yield Iterate(gamma, point.cost + float(at_zero[inactive].sum()), worst)
            if tol < inside <= point.resolution and point.cost >= last_cost - point.rounding:
                return
            last_cost = point.cost
            if entry is not None:
                if (larger := _admit(point, *entry, at_zero)) is not None:
                    point = larger
                    memory.clear()
                    continue
                if inside <= tol:
                    return
            if (swept := self._sweep(point)) is not None:
                memory.clear()
            point = swept or self._step(point, memory)
            point, kept = _prune(point, may_vanish, at_zero)
            if kept is not None:
                memory = deque(((move[kept], turn[kept]) for move, turn in memory), MEMORY)

    def _directions(self, point: Moments) -> tuple[np.ndarray, np.ndarray]:
        """Return the update as a step in log γ, plain and stretched."""
        updated = self.update(point)
        with np.errstate(divide="ignore"):
            plain = np.clip(np.log(updated / point.gamma), -MAX_PLAIN_STEP, MAX_PLAIN_STEP)
        return plain, np.clip(plain * self.stretch(point, updated), -MAX_LOG_STEP, MAX_LOG_STEP)

    def _sweep(self, point: Moments) -> Moments | None:
        """Update the many weak components once, and solve for the few strong ones beside them.

        Returns None if the set does not divide so, or if the cost would rise.
        """
        members = point.members
        if not self.accelerate or members.is_narrow:
            return None
        order = np.argsort(-point.determined * np.maximum(point.ratio, 1))
        strong = np.zeros(len(order), bool)
        strong[order[np.cumsum(members.blocks.sizes[order]) <= members.budget]] = True
        if members.blocks.sizes[strong].sum() < len(members.columns):
            return None
        gamma = point.gamma * np.exp(self._directions(point)[1] * ~strong)
        root = regularized_root(members.loadings(gamma * ~strong), 1.0)
        inner = Moments(members.beside(strong, root), gamma[strong])
        enough = INNER_SHARE * min(point.violation, 1)
        for _ in range(INNER_STEPS):
            inner = self._step(inner, deque())
            if (np.abs(inner.ratio - 1) * np.minimum(inner.determined / FADED, 1)).max() <= enough:
                break
        gamma[strong] = inner.gamma
        trial = Moments(members, gamma, matmul(root, inner.root))
        return trial if trial.cost <= point.cost + point.rounding else None

    def _step(self, point: Moments, memory: Memory) -> Moments:
        """Take the extrapolated step if it descends, and the update otherwise."""
        plain, direction = self._directions(point)
        if not self.accelerate:
            return _moved(point, plain)
        if point.members.is_narrow:
            # Near-copies trade variance along a line in γ, which is a curve in log γ.
            change, reach = _newton(point, direction), np.expm1([-MAX_LOG_STEP, MAX_LOG_STEP])
            leaps = [np.log1p(np.clip(change * length, *reach)) for length in NEWTON_LENGTHS]
        else:
            leap = np.clip(_quasi_newton(point, direction, memory), -MAX_LOG_STEP, MAX_LOG_STEP)
            leaps = [leap, leap / 4]
        for step in (*leaps, direction / 2, plain, plain / 2):
            trial = _moved(point, step)
            if trial.cost <= point.cost + point.rounding:
                break
        if not any(step is leap for leap in leaps):
            memory.clear()
        memory.append((step, trial.gradient - point.gradient))
        return trial


def _moved(point: Moments, step: np.ndarray) -> Moments:
    if point.gamma.max() > MAX_VARIANCE:
        raise ValueError(
            "A variance grows without end, so the cost has no minimum under this hyperprior. "
            "Use an f that does not fall as γ grows."
        )
    return Moments(point.members, point.gamma * np.exp(step))


def _newton(point: Moments, direction: np.ndarray) -> np.ndarray:
    """Return Newton's relative change in γ, damped by the gradient.

    Components too faint to show in the Hessian follow ``direction``, a step in log γ.
    """
    damping = np.abs(point.gradient)
    hessian = add_to_diagonal(point.curvature(), damping)
    add_to_diagonal(hessian, np.maximum(damping / MAX_LOG_STEP - hessian.diagonal(), 0))
    seen = np.flatnonzero(hessian.diagonal() > FAINT * hessian.diagonal().max(initial=0))
    change = np.expm1(direction)
    if len(seen):
        unit = 1 / np.sqrt(hessian.diagonal()[seen])
        hessian = submatrix(hessian, seen) * unit * unit[:, None]
        hessian = make_convex(add_to_diagonal(hessian, RIDGE))
        _, step, failed = lapack.dposv(hessian, -point.gradient[seen] * unit, lower=1)
        if not failed:
            change[seen] = step * unit
    return change


def _quasi_newton(point: Moments, direction: np.ndarray, memory: Memory) -> np.ndarray:
    """Return the L-BFGS step from the diagonal inverse Hessian that ``direction`` implies."""
    gradient = point.gradient
    diagonal = np.divide(-direction, gradient, out=np.zeros_like(gradient), where=gradient != 0)
    pairs = [(move, turn, bend) for move, turn in memory if (bend := move @ turn) > 0]
    if not pairs:
        return direction
    step, shares = -gradient, []
    for move, turn, bend in reversed(pairs):
        shares.append(move @ step / bend)
        step -= shares[-1] * turn
    step *= np.abs(diagonal)
    for (move, turn, bend), share in zip(pairs, reversed(shares), strict=True):
        step += (share - turn @ step / bend) * move
    return step


def _checked_start(
    problem: Problem, start: np.ndarray | None, may_vanish: np.ndarray
) -> np.ndarray:
    """Return the start. By default every component explains an equal share of the data's power."""
    if start is None:
        power = problem.dictionary.single.power
        seen = power > 0
        total = max(np.square(problem.data_factor).sum(), problem.noise_var)
        start = total / len(power) / np.where(seen, power, power.max() or 1.0)
        return np.where(seen | ~may_vanish, start, 0.0)
    if (start[~may_vanish] == 0).any():
        raise ValueError(
            "gamma_init holds zeros, where this hyperprior allows only positive variances. "
            "Make them positive, or leave gamma_init out."
        )
    return start


def _prune(
    point: Moments, may_vanish: np.ndarray, at_zero: np.ndarray
) -> tuple[Moments, np.ndarray | None]:
    """Drop the faded components that would not enter again, if that lowers the cost."""
    indices, determined = point.members.indices, point.determined
    dropped = may_vanish[indices] & (determined < FADED) & (point.ratio < (1 - determined) ** 2)
    while dropped.any():
        trial = Moments(point.members.subset(~dropped), point.gamma[~dropped])
        if trial.cost + at_zero[indices[dropped]].sum() <= point.cost + point.rounding:
            return trial, ~dropped
        dropped &= determined < determined[dropped].max() / 10
    return point, None


def _scan(
    problem: Problem, gamma: np.ndarray, inactive: np.ndarray, tol: float
) -> tuple[float, tuple[np.ndarray, np.ndarray] | None]:
    """Return the violation among inactive components, and the worst with a variance for each."""
    terms = statistics(problem, gamma, inactive)
    ratio = np.minimum(terms.ratio, 1 / np.finfo(float).eps)
    worst = np.argsort(-ratio)[: max(MIN_ENTRANTS, len(gamma) - len(inactive))]
    worst = worst[ratio[worst] > 1 + tol]
    if not len(worst):
        return max(float(ratio.max()) - 1, 0.0), None
    entrants = inactive[worst]
    sensitivity = terms.sensitivity[worst]
    if problem.convex:
        sensitivity = problem.dictionary.single.power[entrants] / problem.noise_var
    return float(ratio.max()) - 1, (entrants, (np.sqrt(ratio[worst]) - 1) / sensitivity)


def _admit(
    point: Moments, entrants: np.ndarray, variances: np.ndarray, at_zero: np.ndarray
) -> Moments | None:
    """Add the entrants at variances small enough to lower the cost."""
    members = ActiveSet(point.members.problem, np.concatenate([point.members.indices, entrants]))
    for shrinks in range(MAX_SHRINKS):
        trial = Moments(members, np.concatenate([point.gamma, variances / 4**shrinks]))
        if trial.cost <= point.cost + at_zero[entrants].sum() + point.rounding:
            return trial
    return None
