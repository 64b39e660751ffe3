"""The best tile and the best place for one term, given all the others."""

from dataclasses import dataclass, replace

import numpy as np

from .model import DIFFUSE, MOMENT_DOF, TILE_ODDS, Model, Term
from .posterior import Posterior, likelihood_gain
from .tiles import PEAKS, VARIANCES

#: Random candidates of each family, among which a new source is first sought.
_PROBES = 1000
#: The energy, in units of the noise, of a source that is just detectable.
_DETECTABLE = 50.0


def best_tile(rest: Posterior, term: Term, is_ongoing: bool) -> tuple[Term, float]:
    """Give a term its best single tile, as ongoing activity or as a response.

    Also return about how much the log posterior gains from the term.
    """
    model, tiles = rest.model, rest.model.tiles
    gamma, every = tiles.size[:, None] * PEAKS, np.arange(len(tiles.size))
    size = gamma * model.rates(term, every, np.sum(term.factor**2))[:, None]
    scores = tile_scores(rest, term, is_ongoing)
    scores += model.source_prior(term.family, term.index, term.factor, every[:, None], gamma, size)
    tile, peak = np.unravel_index(scores.argmax(), scores.shape)
    gain = scores[tile, peak]
    return replace(term, tiles=(int(tile),), gamma=gamma[tile, [peak]]), float(gain)


def further_tile(posterior: Posterior, term: Term) -> tuple[Term, float]:
    """Give one of the posterior's terms one more tile. Also return about what that gains."""
    scores = tile_scores(posterior, term, posterior.model.is_ongoing(term))
    scores[list(term.tiles)] = -np.inf
    tile, peak = np.unravel_index(scores.argmax(), scores.shape)
    gamma = np.append(term.gamma, posterior.model.tiles.size[tile] * PEAKS[peak])
    grown = replace(term, tiles=(*term.tiles, int(tile)), gamma=gamma)
    return grown, float(scores[tile, peak] + np.log(TILE_ODDS))


def tile_scores(rest: Posterior, term: Term, is_ongoing: bool) -> np.ndarray:
    """Return the log likelihood plus the tile's log prior, shape (n_tiles, len(PEAKS))."""
    model, tiles = rest.model, rest.model.tiles
    if term.family == DIFFUSE:
        match, sensitivity = rest.pull * np.sqrt(model.diffuse), rest.precisions * model.diffuse
    else:
        match, sensitivity = rest.probe(term.factor @ model.families[term.family].gain[term.index])
    count = model.columns.count[:, None, None]
    single = [
        x.astype(np.float32)
        for x in (match[:, None], sensitivity[:, None], VARIANCES[:, None], count)
    ]
    scores = tiles.sums(likelihood_gain(*single).sum(axis=2))
    allowed = tiles.is_ongoing == is_ongoing
    return scores + np.where(allowed, tiles.log_prior, -np.inf)[:, None]


@dataclass(frozen=True, eq=False)
class Places:
    """Candidates of one family as stand-ins for a term.

    Attributes
    ----------
    indices : ndarray of int, shape (k,)
    factors : ndarray, shape (k, n_waveforms, n_axes)
    scales : ndarray, shape (k,)
        The factor on the term's γ for each.
    gains : ndarray, shape (k,)
        What each adds to the log posterior, apart from the prior of the tiles.
    """

    family: int
    indices: np.ndarray
    factors: np.ndarray
    scales: np.ndarray
    gains: np.ndarray

    def term(self, like: Term, row: int) -> Term:
        """Return a term moved to one of the candidates."""
        index, gamma = int(self.indices[row]), like.gamma * self.scales[row]
        return Term(self.family, index, self.factors[row], like.tiles, gamma)


class PlaceScan:
    """Scores the candidates as stand-ins for a term, with its tiles, given the ``rest``.

    The term's present waveform gives each candidate a direction and a rough score, by least
    squares. The best of them are then scored on the log posterior, with the waveform free.
    """

    def __init__(self, rest: Posterior, term: Term) -> None:
        self.rest, self.term, model = rest, term, rest.model
        self.variance = term.gamma @ np.array([model.tiles.profile(t) for t in term.tiles])
        fields = term.factor @ model.families[term.family].gain[term.index]
        match, sensitivity = rest.probe(fields)
        ratios = self.variance[:, None] * sensitivity
        waveforms = self.variance[:, None] * match / (1 + ratios)
        main = np.argmax(np.sum(waveforms * match, axis=0))
        waveform, self.shares = waveforms[:, main], (ratios / (1 + ratios)).mean(axis=1)
        # Without its shrinkage, so that the present field is its own best fit.
        unshrink = waveform @ match[:, main] / (waveform**2 @ sensitivity[:, main] + 1e-300)
        pulls = model.columns.band_sums(waveform[:, None] * rest.pull)
        self.pull = pulls.ravel().astype(np.float32) @ rest.background.rows
        self.curvature = rest.curvature(unshrink * waveform**2)
        self.power = np.sum(fields[main] ** 2)
        self._ranked: dict[tuple[int, str], tuple[np.ndarray, ...]] = {}

    def places(self, family: int, most: int, reach: str) -> Places:
        """Return the ``most`` promising candidates of a family.

        They are sought "near" the term, also near the best of a "coarse" sample, or among "all".
        """
        model = self.rest.model
        members = model.families[family]
        if (family, reach) not in self._ranked:
            self._ranked[family, reach] = self._rough(family, self._reached(family, reach))
        indices, factors, scales, scores = self._ranked[family, reach]
        best = np.argsort(-scores)[:most]
        indices, factors, scales = indices[best], factors[best], scales[best]
        fields = (factors @ members.gain[indices]).reshape(-1, len(self.pull))
        match, sensitivity = self.rest.probe(fields)
        variance = self.variance[:, None] * np.repeat(scales, factors.shape[1])
        gains = likelihood_gain(match, sensitivity, variance, model.columns.count[:, None])
        gains = gains.sum(axis=0).reshape(len(best), -1).sum(axis=1)
        return Places(
            family, indices, factors, scales, gains + self._prior(family, indices, factors, scales)
        )

    def _reached(self, family: int, reach: str) -> np.ndarray:
        families, term = self.rest.model.families, self.term
        members, own = families[family], families[term.family].centres
        subset = np.arange(len(members))
        if reach == "coarse" and members.gain.shape[1] == 1:
            reach = "all"  # a fixed field turns with the folds, so no neighbour stands for it
        if len(members.coarse) < len(members) and members.centres is not None and reach != "all":
            centres = [] if own is None else [own[term.index]]
            if reach == "coarse" or not centres:
                indices, _, _, scores = self._rough(family, members.coarse)
                centres.append(members.centres[indices[scores.argmax()]])
            subset = members.near(np.array(centres))
        return subset

    def _rough(self, family: int, subset: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return candidates, their factors, the scales of γ, and their scores."""
        members, term = self.rest.model.families[family], self.term
        if members.shape == "scaled":
            indices, factors, scales, scores = subset, *self._pooled(members.gain[subset])
        else:
            rate = term.gamma @ self.rest.model.rates(term, np.array(term.tiles), 1.0) / self.power
            ridge = (3 + MOMENT_DOF) * rate / (1 + rate * np.sum(term.factor**2) * self.power)
            indices, u, scores = members.directions(subset, self.pull, self.curvature, ridge)
            scales = np.maximum(np.einsum("ma,abm,mb->m", u, members.gram[:, :, indices], u), 1e-30)
            factors = (u / np.sqrt(scales)[:, None])[:, None]
        return indices, factors, scales, scores + self._prior(family, indices, factors, scales)

    def _pooled(self, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Score candidates whose axes share one variance, as if that were even over the tiles."""
        rest, count = self.rest, self.shares @ self.rest.model.columns.count
        precision = rest.curvature(self.shares * rest.model.columns.count / count)
        pulls = rest.common(rest.pull * np.sqrt(self.shares)[:, None])
        axes, variances, scores = shared_variance(gain, precision, pulls.T @ pulls, count)
        power = np.maximum(np.einsum("man,man->m", gain, gain), 1e-30)
        scales = variances * power * count / self.term.gamma.sum()
        return axes / np.sqrt(power)[:, None, None], np.maximum(scales, 1e-6), scores

    def _prior(
        self, family: int, indices: np.ndarray, factors: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        model, term = self.rest.model, self.term
        moments = np.einsum("kwa,kwa->k", factors, factors)[:, None]
        sizes = model.rates(term, np.array(term.tiles), moments) @ term.gamma * scales
        turning = model.turning(family, self.rest.terms)
        is_shared = np.isin(indices, turning) if turning else False
        return model.source_prior(
            family, indices, factors, term.tiles[0], term.gamma.sum() * scales, sizes, is_shared
        )


def shared_variance(
    gain: np.ndarray, precision: np.ndarray, moment: np.ndarray, count: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit one variance to all the axes of each candidate in ``gain``, shape (m, n_axes, n).

    ``precision`` is Σ⁻¹ without them, and ``moment`` is Σ⁻¹YYᵀΣ⁻¹ over ``count`` samples. Return
    the axes that Σ⁻¹ makes orthogonal, the variances, and the gains in log likelihood.
    """
    flat = gain.reshape(-1, gain.shape[2])
    k, q = (
        ((flat @ each.astype(gain.dtype)).reshape(gain.shape) @ gain.transpose(0, 2, 1)).astype(
            float
        )
        for each in (precision, moment)
    )
    k, axes = np.linalg.eigh(k)
    k = np.maximum(k, 1e-6 * k[:, -1:] + 1e-30)
    q = np.maximum(np.sum(axes * (q @ axes), axis=1), 0)
    variance = q.sum(axis=1, keepdims=True) / (count * np.sum(k**2, axis=1, keepdims=True))
    for _ in range(8):  # MacKay's fixed point
        share = 1 / (1 + variance * k)
        variance *= (np.sum(q * share**2, axis=1) / (count * np.sum(k * share, axis=1)))[:, None]
    gains = likelihood_gain(np.sqrt(q), k, variance, np.asarray(count)).sum(axis=1)
    return axes.transpose(0, 2, 1), variance[:, 0], gains


class Probes:
    """Fields drawn from the prior. The one that best matches the residual seeds a new term."""

    def __init__(self, model: Model) -> None:
        rng, self.model = np.random.default_rng(0), model
        numbers = [number for number in model.allowed if number != DIFFUSE]
        numbers += [0] * all(model.families[number] is not model.families[0] for number in numbers)
        self.terms: list[tuple[int, int, np.ndarray]] = []
        fields = []
        for number in numbers:
            family = model.families[number]
            indices = np.resize(family.coarse, _PROBES)
            u = rng.standard_normal((len(indices), 1, family.gain.shape[1]))
            field = (u @ family.gain[indices])[:, 0]
            norms = np.maximum(np.linalg.norm(field, axis=1), 1e-30)
            self.terms += zip(
                [number] * len(u), indices.tolist(), u / norms[:, None, None], strict=True
            )
            fields.append(field / norms[:, None])
        turned = model.rows[0] @ np.concatenate(fields).astype(np.float32).T
        self.turned = turned.reshape(*model.bases.shape[:2], -1)
        self.squares = self.turned**2
        # Each tile is tried at the energy of a source that is just detectable.
        tiles = model.tiles
        weights = tiles.profiles.astype(np.float32)
        peaks = np.repeat(
            np.maximum(_DETECTABLE / tiles.size, 1 / np.sqrt(tiles.size)), np.diff(weights.indptr)
        )
        ratios = weights.data * peaks
        weights.data = np.log1p(ratios).astype(np.float32)
        self.offsets = (tiles.log_prior - weights @ model.columns.count / 2).astype(np.float32)[
            :, None
        ]
        weights.data = (ratios / (1 + ratios) / 2).astype(np.float32)
        is_dense = weights.nnz > 0.05 * np.prod(weights.shape)
        self.weights = weights.toarray() if is_dense else weights

    def best(self, rest: Posterior) -> list[Term]:
        """Return the best for a response, and the best for ongoing activity, with no tiles yet."""
        match, sensitivity = rest.probe_turned(self.turned, self.squares)
        scores = self.weights @ (match**2 / sensitivity) + self.offsets
        is_ongoing = self.model.tiles.is_ongoing
        chosen = [scores[is_ongoing == kind].max(axis=0).argmax() for kind in self.model.kinds]
        return [
            Term(f, index, u, (), np.empty(0)) for f, index, u in (self.terms[n] for n in chosen)
        ]
