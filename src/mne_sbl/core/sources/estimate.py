"""The filters that give the waveforms of a fitted state."""

from dataclasses import dataclass, replace

import numpy as np

from ..noise.frame import Frame
from .data import Columns
from .model import DIFFUSE, Term
from .posterior import Posterior
from .scan import tile_scores
from .tiles import PEAKS
from .variances import solve_gammas

#: The prior precision of an unshrunk waveform, relative to the data's. It only keeps the solve
#: defined when two fields are the same.
_NO_SHRINKAGE = 1e-9
_AVERAGED_TILES = 100


def unlimited(posterior: Posterior, columns: Columns) -> Posterior:
    """Refit the γ to the columns as they were before :meth:`Columns.limited`."""
    model = replace(posterior.model, columns=columns)
    other = Posterior(model, posterior.state)
    solved = solve_gammas(other, 0.01)
    other = solved if len(solved.terms) == len(other.terms) else other
    terms = list(other.terms)
    for number in [n for n, term in enumerate(terms) if term.family == DIFFUSE]:
        terms[number] = _over_tiles(other, number)
    return other.with_terms(*terms)


def _over_tiles(posterior: Posterior, number: int) -> Term:
    """Average a term's variance over the tiles that it could have, so that it shrinks smoothly.

    Each of its tiles is replaced by the posterior mean of its stand-ins, and one more is added.
    """
    tiles, term = posterior.model.tiles, posterior.terms[number]
    total = np.zeros(len(tiles.size))
    for left_out in range(len(term.tiles) + 1):
        gamma = term.gamma * (np.arange(len(term.tiles)) != left_out)
        terms = (replace(term, gamma=gamma) if t is term else t for t in posterior.terms)
        scores = tile_scores(posterior.with_terms(*terms), term, False)
        weights = np.exp(scores - scores.max())
        total += tiles.size * (weights @ PEAKS) / weights.sum()
    kept = np.argsort(-total)[:_AVERAGED_TILES]
    return replace(term, tiles=tuple(kept.tolist()), gamma=total[kept])


@dataclass(frozen=True, eq=False)
class SpatialFilter:
    """One filter for all samples, from the model's coordinates to the waveforms of the responses.

    A source with one waveform gets generalised least squares, which has no shrinkage. The others
    have more waveforms than the data can determine, and get the posterior mean.

    Attributes
    ----------
    rows : dict
        The filter of each term that is a focal response, shape (n_waveforms, n), by its number.
    diffuse : ndarray, shape (n, n)
        Gives z, such that the diffuse field is ``model.spread @ z``.
    noise : ndarray, shape (n, n)
        The covariance in one sample of everything but the focal responses.
    """

    rows: dict[int, np.ndarray]
    diffuse: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior, frame: Frame) -> "SpatialFilter":
        """Average the columns' covariances as they add up in one sample in time."""
        model, columns = posterior.model, posterior.model.columns
        power = np.array([frame.power[band].sum() for band in frame.bands]) / frame.n_times
        weights = columns.count * (power / columns.band_sums(columns.count))[columns.band]
        mixing = np.linalg.inv(model.bases)
        levels = columns.band_sums(weights[:, None] * posterior.noise)
        noise = np.sum((mixing * levels[:, None]) @ mixing.transpose(0, 2, 1), axis=0)
        numbers, fields, precisions, spread = [], [], [], 0.0
        for number, term in enumerate(posterior.terms):
            variance, own = (
                weights @ posterior.variances[number],
                posterior.fields[posterior.parts[number]],
            )
            if term.family == DIFFUSE:
                noise, spread = noise + variance * model.spread, variance
            elif model.is_ongoing(term):
                noise = noise + variance * own.T @ own
            else:
                numbers.append(number)
                fields.append(own)
                precisions += [(len(own) > 1) / variance] * len(own)
        stacked, precision = np.vstack([posterior.fields[:0], *fields]), np.linalg.inv(noise)
        gram = stacked @ precision @ stacked.T
        ridge = np.array(precisions) + _NO_SHRINKAGE * gram.diagonal()
        rows = np.linalg.solve(gram + np.diag(ridge), stacked @ precision)
        diffuse = spread * (precision - precision @ stacked.T @ rows)
        parts = np.split(rows, np.cumsum([len(each) for each in fields], dtype=int))[:-1]
        return cls(dict(zip(numbers, parts, strict=True)), diffuse, noise)


def smoothed_diffuse(
    posterior: Posterior, frame: Frame, segments: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the posterior mean of z in each segment, where the diffuse field is ``spread @ z``.

    ``segments``, shape (n_segments, n, n_times), have unit noise once multiplied by ``weights``.
    """
    model, columns = posterior.model, posterior.model.columns
    (variance,) = (
        v for v, t in zip(posterior.variances, posterior.terms, strict=True) if t.family == DIFFUSE
    )
    values = frame.analyse(segments * weights[:, None, None]).transpose(2, 0, 1)
    mean = values.mean(axis=1, keepdims=True)
    total = np.zeros_like(values)
    for is_mean, part in ((True, mean), (False, values - mean))[: 1 + (not columns.is_mean.all())]:
        # Each coefficient takes the covariance of the column that holds it.
        rows = np.flatnonzero(columns.is_mean == is_mean)
        rows = rows[np.argsort(columns.coefficient[rows], kind="stable")]
        rows = rows[np.searchsorted(columns.coefficient[rows], np.arange(len(part)), "right") - 1]
        for band, basis in zip(frame.bands, model.bases, strict=True):
            pulls = posterior.solve(part[band] @ basis.T, rows[band])
            total[band] += variance[rows[band], None, None] * pulls @ basis
    return frame.synthesise(total.transpose(1, 2, 0)) / weights[:, None, None]


def unit_gain_filters(fields: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Return the least-variance filter with unit gain for each column of ``fields``.

    The covariance is the fitted one, I + loadings loadingsᵀ. It has no correlations between the
    sources, so coherent ones do not cancel as they do in a beamformer (Wipf and Nagarajan, 2007).
    """
    rows = np.linalg.solve(np.eye(len(fields)) + loadings @ loadings.T, fields).T
    return np.asarray(rows / (np.sum(rows * fields.T, axis=1, keepdims=True) + 1e-300))
