"""The search of many components for those that would lower the cost, where qᵢ > zᵢ.

The pass is in float32, with bounds on its rounding error. Components that the bounds leave
undecided are evaluated again in float64. Where the first rows hold nearly all of the gain, the
sensitivity is measured on those alone: that can only lower it, so no violator is missed.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ..blas import column_power
from ..dictionary import SingleColumns
from ..likelihood import regularized_root
from ..objective import Problem, power_ratio, statistics
from ..threads import one_thread
from .working_set import GramPoint, WorkingPoint

#: The error allowed for in a float32 product, as a share of the product of the norms: about ten
#: times what is seen, since the errors of a long sum mostly cancel.
SINGLE_ERROR = 2e-6
#: The weakest directions of the residual, up to this share of its power, are bounded instead of
#: scanned. Filtered data have many.
TAIL = 1e-6
#: The share of a typical sensitivity that the last rows may hold and be left out of a scan.
LEFT_OUT = 0.04
#: A round admits this share of the number active, so that rounds grow as its logarithm.
GROWTH = 0.8
#: And at least this many: smaller Newton steps cost no less.
MIN_PLACES = 12
#: The share of the number active that may join without being violators yet.
RESERVE = 0.2
#: Candidates ranked for each place in the working set. Most are near-copies of a better one.
CANDIDATES_PER_PLACE = 16
#: A candidate waits for a later round if its cosine with a better one is above this.
NEAR_COPY = 0.8
#: Candidates compared in one product.
_BATCH = 128

Bounds = tuple[np.ndarray, np.ndarray]


class Scan:
    """The conditions of stationarity at one point, on some components.

    Attributes
    ----------
    ratio : array of shape (n_components,)
        About qᵢ/zᵢ for the inactive components, and zero for the active ones. The largest is
        above 1 + tol just if the true largest is, and otherwise exact if above 1.
    violation : float
        The largest less 1.
    """

    def __init__(self, point: WorkingPoint, columns: SingleColumns, tol: float) -> None:
        problem, gamma = point.members.problem, point.everywhere()
        self._point, self._columns, self._tol = point, columns, tol
        self._residual = point.residual()
        self._slope = problem.slope(gamma)[columns.indices] * problem.noise_var
        n_rows, n_active = len(self._residual), point.members.blocks.sizes @ (point.gamma > 0)
        n_seen = n_rows if point.convex else _leading_rows(point)
        # Confirming the false violators costs about half a product with the residual.
        is_rough = n_seen**2 + self._residual.size < min(n_rows, 2 * n_active) * n_rows
        self._seen = replace(columns, matrix=columns.matrix[:n_seen]) if is_rough else columns
        low = high = np.zeros(len(columns.indices))
        if is_rough:
            low = high = _whitened_bounds(self._seen, point.loadings[:n_seen])[0]
        elif not point.convex:
            low, high = _sensitivity_bounds(columns, point)
        power_low, power_high = _power_bounds(columns, self._residual)
        inactive = gamma[columns.indices] == 0
        self.ratio = np.where(inactive, power_ratio(power_low, self._slope + high), 0.0)
        if is_rough or self.ratio.max() <= 1 + tol:
            self._confirm(np.flatnonzero(inactive & (power_high > self._slope + low)))
        self.violation = float(self.ratio.max()) - 1

    def _confirm(self, undecided: np.ndarray) -> None:
        """Evaluate these in float64, worst first, until the worst of all is known."""
        point, dictionary = self._point, self._point.members.problem.dictionary
        undecided, count, excess = undecided[np.argsort(-self.ratio[undecided])], 4, 0.0
        while len(undecided) and (excess <= self._tol or excess < self.ratio.max() - 1):
            chosen = dictionary.chunks(self._columns.indices[undecided[:count]])[0]
            columns, blocks = dictionary.columns(chosen), dictionary.blocks.take(chosen)
            done, undecided = np.split(undecided, [len(chosen)])
            sensitivity = 0 if point.convex else blocks.sum(point.sensitivities(columns))
            power = blocks.sum(column_power(self._residual.T @ columns))
            self.ratio[done] = power_ratio(power, sensitivity + self._slope[done])
            excess, count = max(excess, self.ratio[done].max() - 1), min(4 * count, len(undecided))

    def next_members(self) -> np.ndarray:
        """Return the next working set: the active components, and the worst violators.

        Near the end there are few violators. Those about to become one then come too, which saves
        a round for each.
        """
        active = self._point.members.indices[self._point.gamma > 0]
        n_places = max(MIN_PLACES, int(GROWTH * len(active)))
        entrants = self._distinct_violators(n_places)
        if len(entrants) < n_places:
            near = largest(self.ratio, int(RESERVE * len(active)))
            entrants = np.union1d(entrants, near[self.ratio[near] > max(1 - self.violation, 0)])
        return np.concatenate([active, self._columns.indices[entrants]])

    def _distinct_violators(self, n_places: int) -> np.ndarray:
        """Return up to ``n_places`` of the worst violators, leaving out near-copies."""
        ranked = largest(self.ratio, CANDIDATES_PER_PLACE * n_places)
        ranked = ranked[self.ratio[ranked] > 1 + self._tol]
        if len(ranked) < 2:
            return ranked
        fields = _unit_fields(self._seen.take(ranked), self._residual[: len(self._seen.matrix)])
        chosen: list[int] = []
        for start in range(0, len(ranked), _BATCH):
            is_copy = np.abs(fields[start : start + _BATCH] @ fields[chosen].T) >= NEAR_COPY
            batch = start + np.flatnonzero(~is_copy.any(axis=1))
            is_apart = np.abs(fields[batch] @ fields[batch].T) < NEAR_COPY
            waiting = np.ones(len(batch), bool)
            for number, candidate in enumerate(batch.tolist()):
                if waiting[number]:
                    chosen.append(candidate)
                    waiting &= is_apart[number]
            if len(chosen) >= n_places:
                break
        return ranked[chosen[:n_places]]


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the ``count`` largest values, or of all, the largest first."""
    chosen = np.argpartition(-values, min(count, len(values) - 1))[:count]
    return chosen[np.argsort(-values[chosen])]


@one_thread()
def largest_power(problem: Problem) -> float:
    """Return the largest qᵢ at γ = 0, in float64."""
    low, high = _power_bounds(problem.dictionary.single, problem.data_factor)
    exact = statistics(replace(problem, convex=True), np.zeros(len(low)), high >= low.max())
    return float(exact.power.max())


def _leading_rows(point: WorkingPoint) -> int:
    """Count the first rows that hold nearly all of a typical sensitivity, were Σ diagonal."""
    shares = point.members.problem.dictionary.row_power / (1 + column_power(point.loadings.T))
    return int(np.searchsorted(np.cumsum(shares), (1 - LEFT_OUT) * shares.sum())) + 1


def _unit_fields(candidates: SingleColumns, residual: np.ndarray) -> np.ndarray:
    """Return one unit row a component: for a block, the field that it would fit to the residual."""
    blocks, fields = candidates.blocks, candidates.matrix.T
    if blocks.width != 1:
        correlation = fields @ (residual / np.abs(residual).max()).astype(np.float32)
        strongest = blocks.spread(blocks.sum(correlation**2).argmax(axis=1))
        moment = correlation[np.arange(len(strongest)), strongest]
        moment /= blocks.spread(blocks.sum(np.abs(moment))) + np.finfo(np.float32).tiny
        fields = blocks.sum(fields * moment[:, None])
    return fields / (np.sqrt(column_power(fields.T)) + np.finfo(np.float32).tiny)[:, None]


def _power_bounds(columns: SingleColumns, residual: np.ndarray) -> Bounds:
    """Bound ‖RᵀLᵢ‖², from the strong columns of R alone."""
    power = column_power(residual)
    order = np.argsort(power)
    weak, strong = np.split(order, [np.searchsorted(np.cumsum(power[order]), TAIL * power.sum())])
    low, high = _bounds(columns, residual[:, strong].T)
    return low, high + power[weak].sum() * columns.power


def _sensitivity_bounds(columns: SingleColumns, point: WorkingPoint) -> Bounds:
    """Bound λ tr(LᵢᵀΣ⁻¹Lᵢ) by the cheapest route."""
    dictionary, (n_rows, n_active) = point.members.problem.dictionary, point.loadings.shape
    if isinstance(point, GramPoint) and 2 * n_active < n_rows:
        rest = columns.power - columns.projected_power(point.explained())
        error = 2 * SINGLE_ERROR * columns.power
        return np.maximum(rest - error, 0), rest + error
    if n_rows > 2 * max(n_active, columns.matrix.shape[1]):  # tall, with little noise
        chunks = dictionary.chunks(columns.indices)
        exact = np.concatenate([point.sensitivities(dictionary.columns(each)) for each in chunks])
        return columns.blocks.sum(exact), columns.blocks.sum(exact)
    return _whitened_bounds(columns, point.loadings)


def _whitened_bounds(columns: SingleColumns, loadings: np.ndarray) -> Bounds:
    return _bounds(columns, lapack.dtrtri(regularized_root(loadings, 1.0), lower=1)[0], lower=True)


def _bounds(columns: SingleColumns, probes: np.ndarray, *, lower: bool = False) -> Bounds:
    """Bound ‖PLᵢ‖² from its value in float32."""
    norm = np.sqrt(columns.projected_power(probes, lower=lower))
    error = SINGLE_ERROR * np.sqrt(columns.power * column_power(probes).sum())
    return np.maximum(norm - error, 0) ** 2, (norm + error) ** 2
