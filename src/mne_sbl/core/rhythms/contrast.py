"""Two states in shared coordinates, and the default model of one against the other.

A rhythm that rises is a source in the data, with the reference as the noise. One that falls is a
source in the reference, with the data as the noise.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.spatial import KDTree

from ..noise.pattern import capped
from ..noise.rank import principal_fields
from ..sources.data import MOST_REPLICATES, Columns
from ..sources.families import Family
from ..sources.model import Model, diagonalised
from ..sources.tiles import Tiles
from .spectra import Spectra, filtered_powers

#: White noise that is added to both states, as a share of their mean power. The background reaches
#: the sensors through the real head, so it cannot be cancelled better than the forward is known.
WHITE = 0.02
#: The share of the lead fields' power that is modelled. The directions are chosen before
#: whitening, which would make those of a very strong rhythm look unimportant.
REACHED = 0.99999
#: A piece with more than this many times the usual whitened power counts for that much less.
LOUD = 1.5
#: Along one rhythm, log power varies this many times as much as across all directions, which is
#: all that two covariances show.
OVERDISPERSION = 8.0


@dataclass(frozen=True, eq=False)
class Contrast:
    """The data and the reference, whitened by both together.

    ``focus``, (n, n_channels), is that whitener, in the directions that lead fields reach. The
    states' covariances, (2, n_bands, n, n), are ``recorded`` without the white noise. In each band
    their difference is worth ``counts`` independent samples.
    """

    focus: np.ndarray
    states: tuple[Spectra, Spectra]
    recorded: np.ndarray
    covariances: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, data: Spectra, reference: Spectra, *, background: np.ndarray) -> "Contrast":
        """``background``, shape (n_channels, k), is a sample of the lead fields."""
        pooled = (data.covariances() + reference.covariances()) / 2
        identity = np.eye(len(background))
        powers = np.einsum("bii->b", pooled) / len(identity)
        mean = np.mean(pooled / powers[:, None, None], axis=0) + WHITE * identity
        reached = principal_fields(capped(background), REACHED)[0].T
        root = np.linalg.cholesky(reached @ mean @ reached.T * powers.mean())
        focus = np.linalg.solve(root, reached)
        states = data.mixed(focus), reference.mixed(focus)
        sizes = [state.sizes for state in states]
        usual = LOUD * np.median(np.hstack(sizes), axis=1, keepdims=True)
        own = [s.covariances(1 / np.maximum(x, usual)) for s, x in zip(states, sizes, strict=True)]
        if np.isfinite(data.dof).all():
            counts = 1 / (1 / data.dof + 1 / reference.dof)
        else:
            counts = np.array([_count(*pair) for pair in zip(*own, strict=True)])
        # Few samples leave the weak directions too weak, so these get more, as in shrinkage.
        weak = np.median(np.linalg.eigvalsh(reached @ pooled @ reached.T), axis=1)
        white = (WHITE * powers + weak * len(focus) / counts)[:, None, None] * (focus @ focus.T)
        return cls(focus, states, np.array(own), own + white, np.minimum(counts, MOST_REPLICATES))

    def model(self, louder: int, dipoles: Family, unit: float) -> Model:
        """Pose the sources that state ``louder`` has more of, whitened by the other state."""
        counts = self.counts
        n_bands, n = self.covariances.shape[1:3]
        levels = np.einsum("sbii->b", self.covariances) / (2 * n)
        signal, noise = self.covariances[[louder, 1 - louder]] / levels[:, None, None]
        root = np.linalg.inv(np.linalg.cholesky(noise.mean(axis=0)))
        signal, noise = root @ signal @ root.T, root @ noise @ root.T
        gain = dipoles.gain.reshape(-1, n) @ root.T.astype(np.float32)
        dipoles = replace(dipoles, gain=gain.reshape(dipoles.gain.shape))
        values = np.linalg.cholesky(signal * counts[:, None, None]).transpose(0, 2, 1)
        band = np.repeat(np.arange(n_bands), n)
        ones = np.ones(len(band))
        columns = Columns(
            values.reshape(-1, n), counts[band] / n, band, ones / 2, ones, ones < 0, band
        )
        # A tile is one band. A source may have several.
        profiles = sparse.csr_array(np.eye(n_bands)[:, band])
        flat = np.full(n_bands, -np.log(n_bands))
        tiles = Tiles(profiles, counts, levels / counts, flat, np.zeros(n_bands, bool), counts)
        coarse = dipoles.gain[dipoles.coarse].reshape(-1, n).astype(float)
        spread = coarse.T @ coarse / np.sum(coarse**2)
        bases, spreads = diagonalised(noise, spread)
        return Model(
            columns=columns,
            tiles=tiles,
            bases=bases,
            spreads=spreads,
            known=2.0,
            spread=spread,
            white=1.0,
            families=[dipoles, dipoles],
            allowed=(1,),
            unit=unit,
            is_fast=ones < 0,
        )

    @property
    def precisions(self) -> np.ndarray:
        """The inverse of the states' mean covariance in each band, in single precision."""
        return np.linalg.inv(self.covariances.mean(axis=0)).astype(np.float32)

    def filters(self, fields: np.ndarray, *, together: bool = False) -> np.ndarray:
        """Return each band's filter with unit gain for each field, (n_bands, k, n).

        It passes as little as it can of all else that the two states hold (Capon). Fields that are
        taken ``together`` are nulled in each other's filters, so coherent ones do not cancel.
        """
        rows = fields @ self.precisions
        if together:
            return np.linalg.pinv(rows @ fields.T, hermitian=True) @ rows
        return rows / (np.sum(rows * fields, axis=2, keepdims=True) + 1e-30)

    def carrier(self, field: np.ndarray, band: int, channels: np.ndarray) -> int | None:
        """Return the row of ``channels``, (n_channels, n), that stands for a source's change.

        The evidence for a change along some fields is the log likelihood ratio for their
        regression on all other directions, so a gain counts as well as a power. A channel stands
        for the source if it has more evidence, and the source has lost half of its own without it.
        """
        first, second = self.covariances[:, band]
        precisions = np.linalg.inv([first, second, (first + second) / 2])[:, None]
        pairs = np.stack(np.broadcast_arrays(channels, field), axis=1)
        pairs /= np.linalg.norm(pairs, axis=2, keepdims=True) + 1e-300
        grams = pairs @ precisions @ pairs.transpose(0, 2, 1) + 1e-9 * np.eye(2)
        sizes = grams[..., 0, 0], grams[..., 1, 1], np.linalg.det(grams)
        alone, own, both = np.array([0.5, 0.5, -1]) @ np.log(sizes)
        carries = (alone > own) & (both - alone < own / 2)
        return int(np.argmax(alone * carries)) if carries.any() else None

    def change_map(self, dipoles: Family) -> np.ndarray:
        """Return the mean log power in the data less that in the reference, in dB, (m, n_bands).

        The filters weigh every piece alike, whichever state it is from. Filters that weighed the
        two states alike would fit the noise of the shorter one better, and show a change.
        """
        assert dipoles.centres is not None
        gain, changes = dipoles.gain[dipoles.coarse], []
        sizes, whites = [state.sizes for state in self.states], self.covariances - self.recorded
        usual = np.median(np.hstack(sizes), axis=1, keepdims=True)
        shares = [1 / np.maximum(each / usual, 1) for each in sizes]  # loud pieces count less
        totals = (
            state.covariances(each) * each.sum(axis=1)[:, None, None]
            for state, each in zip(self.states, shares, strict=True)
        )
        for band, pooled in enumerate(whites[0] + sum(totals) / np.hstack(sizes).shape[1]):
            rows = np.tensordot(gain, np.linalg.inv(pooled).astype(np.float32), 1)
            # Each place's principal axes, since a filter that is askew cancels a strong source.
            filters = np.linalg.eigh(rows @ gain.transpose(0, 2, 1))[1].transpose(0, 2, 1) @ rows
            first, second = (
                np.log10(filtered_powers(state.bands[band], filters)).mean(axis=0)
                for state in self.states
            )
            changes.append(10 * np.reshape(first - second, (-1, len(gain))).mean(axis=0))
        nearest = KDTree(dipoles.centres[dipoles.coarse]).query(dipoles.centres)[1]
        return np.transpose(changes)[nearest]

    def standard_scores(self, powers: np.ndarray) -> np.ndarray:
        """Return the log ratio of powers, (k, 2, n_bands), over its standard error."""
        return np.log(powers[:, 0] / powers[:, 1]) * np.sqrt(self.counts / 2 / OVERDISPERSION)


def _count(first: np.ndarray, second: np.ndarray) -> float:
    """Return the independent samples that would spread two covariances' log eigenvalues as far.

    By Wigner's semicircle law their quartiles are 1.616 standard deviations apart, and their
    variance is the dimension over that count.
    """
    quartiles = np.quantile(np.log(eigh(first, second, eigvals_only=True).clip(1e-9)), (0.25, 0.75))
    return float(len(first) * (1.616 / (np.ptp(quartiles) + 1e-9)) ** 2)
