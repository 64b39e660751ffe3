"""The continuous part of the state: every γ, the noise's levels and the EEG's gain."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..solvers.newton import minimize
from .model import BURST_DOF, DIFFUSE, EEG_GAIN_ERROR, Model, State
from .posterior import Posterior


def solve_gammas(posterior: Posterior, tol: float) -> Posterior:
    """Make the γ stationary by the reweighted second-order cone steps of :func:`gamma_map`.

    Tiles whose γ reaches zero are dropped, and terms that have none left.
    """
    if not posterior.terms:
        return posterior
    posterior = minimize(_Point(posterior), tol)[0].posterior
    if all(term.gamma.all() for term in posterior.terms):
        return posterior
    return posterior.with_terms(
        *(
            replace(term, tiles=tuple(np.array(term.tiles)[used].tolist()), gamma=term.gamma[used])
            for term in posterior.terms
            if (used := term.gamma > 0).any()
        )
    )


def update_noise(posterior: Posterior) -> Posterior:
    """Take one fixed-point step on the noise's levels, and one Gauss-Newton step on the gain."""
    model, state, columns = posterior.model, posterior.state, posterior.model.columns
    power = posterior.pull**2 * posterior.noise
    dims = columns.count[:, None] * posterior.precisions * posterior.noise
    bursts = (power.sum(axis=1) * state.bursts + BURST_DOF) / (dims.sum(axis=1) + BURST_DOF)
    bursts[~model.is_fast] = 1
    power, dims = (
        columns.band_sums(power * (state.bursts / bursts)[:, None]),
        columns.band_sums(dims),
    )
    levels = list(state.levels)
    starts = [np.searchsorted(groups, np.arange(groups[-1] + 1)) for groups in model.groups]
    counts = [np.add.reduceat(dims, s, 1) + dof for s, dof in zip(starts, model.dofs, strict=True)]
    for number in 3 * list(range(len(levels))):
        dof, old = model.dofs[number], levels[number]
        levels[number] = (np.add.reduceat(power, starts[number], 1) * old + dof) / counts[number]
        power *= (old / levels[number])[:, model.groups[number]]
    factor = _traded(model, levels[0][:, 0], bursts)
    levels[0], bursts = levels[0] * factor[:, None], bursts / factor[columns.band]
    gain = state.eeg_gain
    if posterior.turned_eeg is not None and posterior.turned_eeg.size:
        turned = gain * posterior.turned_eeg[columns.band]
        change = posterior.means[:, None] @ turned
        slope = np.vdot(change, posterior.pull) - np.log(gain) / EEG_GAIN_ERROR**2
        slope -= columns.count @ np.einsum("mjn,mjn->m", turned, posterior.filters)
        gain *= np.exp(slope / (np.vdot(change, posterior.solve(change)) + EEG_GAIN_ERROR**-2))
    return Posterior(model, State(state.terms, tuple(levels), bursts, gain), posterior)


def _traded(model: Model, levels: np.ndarray, bursts: np.ndarray) -> np.ndarray:
    """Return the factor that each band's level should take over from the bursts of its columns.

    The likelihood sees only their product, so steps on one at a time would crawl along this ridge.
    """
    sums, dof = model.columns.band_sums, model.dofs[0]
    a, b = BURST_DOF * sums(1 / bursts), (BURST_DOF * np.bincount(model.columns.band) - dof) / 2
    factor = (b + np.sqrt(b**2 + a * dof / levels)) / a
    return np.where(sums(~model.is_fast), 1, factor)


class _Point:
    """A posterior as the Newton solver sees it, with one component for each tile of each term."""

    convex = False

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.log_det = posterior, posterior.log_det
        terms = posterior.terms
        self.gamma = np.concatenate([term.gamma for term in terms])
        self._profiles = np.concatenate(posterior.profiles)
        self._owner = np.repeat(np.arange(len(terms)), [len(term.tiles) for term in terms])
        self._is_diffuse = np.array([term.family == DIFFUSE for term in terms])
        self._members = np.zeros((posterior.means.shape[1], len(terms)))
        for number, part in enumerate(posterior.parts):
            self._members[part, number] = 1

    def at(self, gamma: np.ndarray) -> "_Point":
        terms = enumerate(self.posterior.terms)
        return _Point(
            self.posterior.with_terms(
                *(replace(t, gamma=gamma[self._owner == j]) for j, t in terms)
            )
        )

    def slope(self) -> np.ndarray:
        model, terms = self.posterior.model, self.posterior.terms
        return np.concatenate(list(map(model.slopes, terms, model.shared(terms))))

    def curvature(self) -> np.ndarray:
        return np.zeros(len(self.gamma))

    def rounding(self, weight: np.ndarray) -> float:
        return 1e-9

    def overlap(self, other: "_Point") -> np.ndarray:
        return self._summed((self._spread @ other.posterior.pull[:, :, None])[:, :, 0])

    def sensitivity(self) -> np.ndarray:
        posterior = self.posterior
        traces = np.einsum("mjj->mj", self._coupling) @ self._members
        if self._is_diffuse.any():
            diffuse = np.einsum("mn,mn->m", posterior.precisions, posterior.model.diffuse)
            traces[:, self._is_diffuse] = diffuse[:, None]
        return self._summed(traces * posterior.model.columns.count[:, None])

    def fit_curvature(self) -> np.ndarray:
        return self._paired(self._spread @ self.posterior.solve(self._spread).transpose(0, 2, 1))

    def log_det_curvature(self) -> np.ndarray:
        """The diffuse term's own entry leaves out the off-diagonal part of Σ⁻¹: it only aims."""
        posterior, diffuse = self.posterior, self.posterior.model.diffuse
        traces = self._members.T @ self._coupling**2 @ self._members
        for number in np.flatnonzero(self._is_diffuse):
            cross = (posterior.solve(posterior.turned) ** 2 @ diffuse[:, :, None])[:, :, 0]
            traces[:, number] = traces[:, :, number] = cross @ self._members
            traces[:, number, number] = np.sum((posterior.precisions * diffuse) ** 2, axis=1)
        return self._paired(traces * posterior.model.columns.count[:, None, None])

    @cached_property
    def _spread(self) -> np.ndarray:
        """CⱼΣ⁻¹y, shape (n_columns, n_terms, n)."""
        posterior = self.posterior
        matches = posterior.turned @ posterior.pull[:, :, None]
        spread = self._members.T @ (posterior.turned * matches)
        spread[:, self._is_diffuse] = (posterior.model.diffuse * posterior.pull)[:, None]
        return spread

    @cached_property
    def _coupling(self) -> np.ndarray:
        gram = self.posterior.gram
        return gram - gram @ self.posterior.covariances @ gram

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("cm,mc->c", self._profiles, values[:, self._owner])

    def _paired(self, values: np.ndarray) -> np.ndarray:
        spread = values[:, self._owner][:, :, self._owner]
        return np.asfortranarray(
            np.tril(np.einsum("cm,dm,mcd->cd", self._profiles, self._profiles, spread))
        )
