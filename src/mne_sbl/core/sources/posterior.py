"""The log posterior of a state. The search, the evidence and the regions all use it.

Column m of the data is Gaussian with the covariance

    Σₘ = Nₘ + Σⱼ Σₜ γⱼₜ Tₜ(m) Cⱼ,

where N is its band's noise, T a tile, and Cⱼ is fⱼfⱼᵀ for a focal term or ΦΦᵀ for the diffuse one.
In the band's basis, N and ΦΦᵀ are diagonal, and Woodbury's identity takes care of the rest.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from .model import DIFFUSE, Model, State, Term


class Background:
    """The noise and the EEG's gain of a state, which all states with other terms share.

    Attributes
    ----------
    noise : ndarray, shape (n_columns, n)
        The diagonal of each N.
    """

    def __init__(self, model: Model, state: State) -> None:
        self.model, self.eeg_gain, self.log_prior = model, state.eeg_gain, model.level_prior(state)
        band, group, each = (x[:, g] for x, g in zip(state.levels, model.groups, strict=True))
        self.noise = (band * group * each)[model.columns.band] * state.bursts[:, None]

    @cached_property
    def rows(self) -> np.ndarray:
        """What takes a candidate's field to each band's basis, (n_bands × n, n), in float32."""
        plain, eeg = self.model.rows
        return plain if eeg is None else plain + np.float32(self.eeg_gain - 1) * eeg


class _Share:
    """What one term puts into Σ. Parts of it may be ``known`` from other terms.

    ``turned``, shape (2, n_bands, n_waveforms, n), holds its fields and their EEG's part in each
    band's basis. Without MEG and EEG together it holds only the first.
    """

    def __init__(self, model: Model, term: Term, known: Iterable["_Share"]) -> None:
        self.model, self.term = model, term
        self.fields: np.ndarray
        self.turned: np.ndarray
        for other in known:
            if other.term.factor is term.factor and other.term.place == term.place:
                self.fields, self.turned = other.fields, other.turned
                break
        else:
            self.fields = np.empty((0, len(model.spread)))
            if term.family != DIFFUSE:
                self.fields = term.factor @ model.families[term.family].gain[term.index]
            parts = [self.fields] if model.eeg is None else [self.fields, self.fields @ model.eeg.T]
            self.turned = np.array(parts)[:, None] @ model.bases.transpose(0, 2, 1)
        self.profiles = np.array([model.tiles.profile(tile) for tile in term.tiles])
        self.variance = term.gamma @ self.profiles

    @cached_property
    def log_prior(self) -> float:
        return self.model.term_prior(self.term)


class Posterior:
    """A state, its log posterior, and the Gaussian posterior of the waveforms.

    ``like`` is another posterior of this model, whose work on the same terms or noise is reused.

    Attributes
    ----------
    parts : list of slice
        Each term's waveforms. The diffuse term has none.
    variances : ndarray, shape (n_terms, n_columns)
        Each term's prior variance.
    means : ndarray, shape (n_columns, n_waveforms)
    covariances : ndarray, shape (n_columns, n_waveforms, n_waveforms)
    pull : ndarray, shape (n_columns, n)
        Σ⁻¹y, in each band's basis.
    """

    def __init__(self, model: Model, state: State, like: "Posterior | None" = None) -> None:
        self.model, self.state, columns = model, state, model.columns
        is_same = like and like.state.levels is state.levels
        self.background: Background = (
            like.background if like and is_same else Background(model, state)
        )
        known = {share.term: share for share in like._shares} if like else {}
        self._shares: list[_Share] = [
            known.get(term) or _Share(model, term, known.values()) for term in state.terms
        ]
        self.profiles = [share.profiles for share in self._shares]
        self.variances = [share.variance for share in self._shares]
        self.noise = diagonal = self.background.noise
        priors: list[np.ndarray] = []
        self.parts = []
        for share in self._shares:
            self.parts.append(slice(len(priors), len(priors) + len(share.fields)))
            priors += [share.variance] * len(share.fields)
            if share.term.family == DIFFUSE:
                diagonal = diagonal + share.variance[:, None] * model.diffuse
        none = np.empty((1 + (model.eeg is not None), len(model.bases), 0, len(model.spread)))
        turned, *eeg = np.concatenate([none, *(share.turned for share in self._shares)], axis=2)
        #: The EEG's part of the fields in each band's basis, before its gain.
        self.turned_eeg = eeg[0] if eeg else None
        self.turned = (turned + (state.eeg_gain - 1) * eeg[0] if eeg else turned)[columns.band]
        self._diagonal, self.weights = diagonal, 1 / diagonal
        self.weighted = self.turned * self.weights[:, None]
        self.gram = self.weighted @ self.turned.transpose(0, 2, 1)

        scales = np.sqrt(np.reshape(priors, (len(priors), len(diagonal))).T)
        outer = scales[:, :, None] * scales[:, None]
        self._inner = self.gram * outer + np.eye(len(priors))
        self.covariances = np.linalg.inv(self._inner) * outer
        self.means = (self.covariances @ (self.weighted @ model.data[:, :, None]))[:, :, 0]
        self.pull = (model.data - (self.means[:, None] @ self.turned)[:, 0]) * self.weights

    @cached_property
    def log_det(self) -> float:
        """The sum of log|Σ| over the samples."""
        logs = np.log(self._diagonal).sum(axis=1) + np.linalg.slogdet(self._inner)[1]
        return float(self.model.columns.count @ logs)

    @cached_property
    def value(self) -> float:
        """The log posterior, up to a constant."""
        model, total = self.model, self.background.log_prior + self.model.count_prior(self.terms)
        for share, is_shared in zip(self._shares, model.shared(self.terms), strict=True):
            total += model.term_prior(share.term, True) if is_shared else share.log_prior
        return total - (float(np.vdot(model.data, self.pull)) + self.log_det) / 2

    @cached_property
    def plain_fields(self) -> np.ndarray:
        """Those of the focal terms, shape (n_waveforms, n), before the EEG's gain."""
        return np.vstack([self.pull[:0], *(share.fields for share in self._shares)])

    @cached_property
    def fields(self) -> np.ndarray:
        """The same after it."""
        return self.model.gained(self.plain_fields, self.state.eeg_gain)

    @property
    def terms(self) -> tuple[Term, ...]:
        """The state's terms."""
        return self.state.terms

    def with_terms(self, *terms: Term) -> "Posterior":
        """Return the posterior with these terms instead, and the same noise."""
        state = self.state
        return Posterior(self.model, State(terms, state.levels, state.bursts, state.eeg_gain), self)

    def without(self, number: int) -> "Posterior":
        """Return the posterior without one term."""
        return self.with_terms(*self.terms[:number], *self.terms[number + 1 :])

    @cached_property
    def filters(self) -> np.ndarray:
        """G, shape (n_columns, n_waveforms, n): Σ⁻¹ = diag(weights) − weightedᵀ G."""
        return self.covariances @ self.weighted

    @cached_property
    def precisions(self) -> np.ndarray:
        """The diagonal of each Σ⁻¹, shape (n_columns, n)."""
        return self.weights - np.einsum("mjn,mjn->mn", self.weighted, self.filters)

    def solve(self, vectors: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return Σ⁻¹v for vectors, shape (n_rows, k, n), in the bases of these columns."""
        taken = vectors @ self.filters[rows].transpose(0, 2, 1) @ self.weighted[rows]
        return vectors * self.weights[rows][:, None] - taken

    def common(self, vectors: np.ndarray) -> np.ndarray:
        """Turn (n_columns, k, n), such as ``pull``, so that they act on candidates' fields."""
        n, vectors = vectors.shape[-1], vectors.astype(np.float32)
        pairs = zip(self.model.columns.bands, self.background.rows.reshape(-1, n, n), strict=True)
        return np.concatenate([vectors[band].reshape(-1, n) @ rows for band, rows in pairs])

    @cached_property
    def _pull_and_loadings(self) -> np.ndarray:
        """``pull`` above U, (n_columns, 1 + n_waveforms, n). Focal terms take UᵀU from Σ⁻¹."""
        ridge = 1e-12 * np.einsum("mjj->mj", self.covariances) + 1e-30
        roots = np.linalg.cholesky(self.covariances + ridge[:, :, None] * np.eye(ridge.shape[1]))
        return np.concatenate([self.pull[:, None], roots.transpose(0, 2, 1) @ self.weighted], 1)

    def probe(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return fᵀΣ⁻¹y and fᵀΣ⁻¹f, each (n_columns, k), for candidates' fields, shape (k, n)."""
        turned = self.background.rows @ fields.astype(np.float32).T
        turned = turned.astype(fields.dtype).reshape(len(self.model.bases), -1, len(fields))
        return self.probe_turned(turned, turned**2)

    def probe_turned(
        self, turned: np.ndarray, squares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for fields in each band's basis, shape (n_bands, n, k), and their squares."""
        rows, weights = (
            each.astype(turned.dtype, copy=False)
            for each in (self._pull_and_loadings, self.weights)
        )
        seen = np.empty((*rows.shape[:2], turned.shape[2]), turned.dtype)
        total = np.empty_like(seen[:, 0])
        for band, own, squared in zip(self.model.columns.bands, turned, squares, strict=True):
            np.matmul(
                rows[band].reshape(-1, len(own)), own, out=seen[band].reshape(-1, own.shape[1])
            )
            np.matmul(weights[band], squared, out=total[band])
        taken = np.einsum("mjk,mjk->mk", seen[:, 1:], seen[:, 1:])
        return seen[:, 0], np.maximum(total - taken, 1e-5 * total + 1e-30)

    def curvature(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of Σ⁻¹ over the columns with these weights, for candidates' fields."""
        diagonals = self.model.columns.band_sums(weights[:, None] * self.weights).reshape(-1, 1)
        scaled = self.background.rows * np.sqrt(diagonals, dtype=np.float32)
        loadings = self.common(self._pull_and_loadings[:, 1:] * np.sqrt(weights)[:, None, None])
        return scaled.T @ scaled - loadings.T @ loadings


def likelihood_gain(
    match: np.ndarray, sensitivity: np.ndarray, variance: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Return what a column's log likelihood gains from one more field with this variance.

    ``match`` and ``sensitivity`` come from :meth:`Posterior.probe`.
    """
    ratio = variance * sensitivity
    return (variance * match**2 / (1 + ratio) - count * np.log1p(ratio)) / 2
