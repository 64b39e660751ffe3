"""The log posterior of a state. The search, the evidence and the regions all use it.

Column m of the data is Gaussian with the covariance

    Σₘ = Nₘ + Σⱼ Σₜ γⱼₜ Tₜ(m) Cⱼ,

where N is its band's noise, T a tile, and Cⱼ is fⱼfⱼᵀ for a focal term or ΦΦᵀ for the diffuse one.
In the band's basis, N and ΦΦᵀ are diagonal, and Woodbury's identity takes care of the rest.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .model import DIFFUSE, Model, State, Term


class Posterior:
    """A state, its log posterior, and the Gaussian posterior of the waveforms.

    Attributes
    ----------
    value : float
        The log posterior, up to a constant.
    fields : ndarray, shape (n_waveforms, n)
        Of the focal terms.
    parts : list of slice
        Each term's waveforms. The diffuse term has none.
    variances : ndarray, shape (n_terms, n_columns)
        Each term's prior variance.
    means : ndarray, shape (n_columns, n_waveforms)
    covariances : ndarray, shape (n_columns, n_waveforms, n_waveforms)
    pull : ndarray, shape (n_columns, n)
        Σ⁻¹y, in each band's basis.
    """

    def __init__(self, model: Model, state: State) -> None:
        self.model, self.state = model, state
        columns, terms = model.columns, state.terms
        self.profiles = [np.array([model.tiles.profile(t) for t in term.tiles]) for term in terms]
        self.variances = [t.gamma @ p for t, p in zip(terms, self.profiles, strict=True)]
        levels = [
            level[:, groups] for level, groups in zip(state.levels, model.groups, strict=True)
        ]
        self.noise = np.prod(levels, axis=0)[columns.band] * state.bursts[:, None]
        diagonal, n = self.noise, self.noise.shape[1]
        fields, priors, self.parts = [np.empty((0, n))], [np.empty((0, len(diagonal)))], []
        start = 0
        for term, variance in zip(terms, self.variances, strict=True):
            rank = 0 if term.family == DIFFUSE else len(term.factor)
            self.parts.append(slice(start, start := start + rank))
            if rank:
                fields.append(term.factor @ model.families[term.family].gain[term.index])
                priors += [variance[None]] * rank
            else:
                diagonal = diagonal + variance[:, None] * model.diffuse
        self.plain_fields = np.concatenate(fields)
        self.fields = model.gained(self.plain_fields, state.eeg_gain)
        self.weights = 1 / diagonal
        self.turned = (self.fields @ model.bases.transpose(0, 2, 1))[columns.band]
        self.weighted = self.turned * self.weights[:, None]
        self.gram = self.weighted @ self.turned.transpose(0, 2, 1)

        scales = np.sqrt(np.concatenate(priors).T)
        outer = scales[:, :, None] * scales[:, None]
        inner = self.gram * outer + np.eye(start)
        self.covariances = np.linalg.inv(inner) * outer
        self.means = (self.covariances @ (self.weighted @ model.data[:, :, None]))[:, :, 0]
        self.pull = (model.data - (self.means[:, None] @ self.turned)[:, 0]) * self.weights
        self.fit = float(np.vdot(model.data, self.pull))
        self.log_det = float(
            columns.count @ (np.log(diagonal).sum(1) + np.linalg.slogdet(inner)[1])
        )

    @cached_property
    def value(self) -> float:
        """The log posterior."""
        return self.model.log_prior(self.state) - (self.fit + self.log_det) / 2

    @property
    def terms(self) -> tuple[Term, ...]:
        """The state's terms."""
        return self.state.terms

    def with_terms(self, *terms: Term) -> "Posterior":
        """Return the posterior with these terms instead, and the same noise."""
        return Posterior(self.model, replace(self.state, terms=terms))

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
        """Turn (n_columns, ..., n), such as ``pull``, so that they act on the model's fields."""
        pairs = zip(self.model.columns.bands, self.model.bases, strict=True)
        n = vectors.shape[-1]
        return np.concatenate([vectors[b].reshape(-1, n) @ basis for b, basis in pairs]).reshape(
            vectors.shape
        )

    @cached_property
    def common_pull(self) -> np.ndarray:
        """``pull``, for the model's fields."""
        return self.common(self.pull)

    @cached_property
    def common_loadings(self) -> np.ndarray:
        """U, shape (n_columns, n_waveforms, n): the focal terms take UᵀU from Σ⁻¹."""
        ridge = 1e-12 * np.einsum("mjj->mj", self.covariances) + 1e-30
        roots = np.linalg.cholesky(self.covariances + ridge[:, :, None] * np.eye(ridge.shape[1]))
        return self.common(roots.transpose(0, 2, 1) @ self.weighted)

    def probe(
        self, fields: np.ndarray, squares: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return fᵀΣ⁻¹y and fᵀΣ⁻¹f, each (n_columns, k), for fields of shape (k, n).

        ``squares`` are those of the fields in each band's basis, if they are known already.
        """
        model, kind = self.model, fields.dtype
        if squares is None:
            squares = (model.bases @ fields.T) ** 2
        pairs = zip(model.columns.bands, squares, strict=True)
        sensitivity = np.concatenate([self.weights[b].astype(kind) @ each for b, each in pairs])
        floor = 1e-5 * sensitivity + 1e-30
        for loadings in self.common_loadings.transpose(1, 0, 2):
            used = np.flatnonzero(loadings.any(axis=1))
            sensitivity[used] -= (loadings[used].astype(kind) @ fields.T) ** 2
        return self.common_pull.astype(kind) @ fields.T, np.maximum(sensitivity, floor)

    def curvature(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of Σ⁻¹ over the columns with these weights, for the model's fields."""
        model = self.model
        n = self.pull.shape[1]
        diagonals = model.columns.band_sums(weights[:, None] * self.weights)
        rows = model.bases.reshape(-1, n)
        loadings = (self.common_loadings * np.sqrt(weights)[:, None, None]).reshape(-1, n)
        scaled, loadings = (
            (rows * np.sqrt(diagonals).reshape(-1, 1)).astype(np.float32),
            loadings.astype(np.float32),
        )
        return scaled.T @ scaled - loadings.T @ loadings


def likelihood_gain(
    match: np.ndarray, sensitivity: np.ndarray, variance: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Return what a column's log likelihood gains from one more field with this variance.

    ``match`` and ``sensitivity`` come from :meth:`Posterior.probe`.
    """
    ratio = variance * sensitivity
    return (variance * match**2 / (1 + ratio) - count * np.log1p(ratio)) / 2
