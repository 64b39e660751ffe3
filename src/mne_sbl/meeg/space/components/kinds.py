"""What a kind of component is, and the kinds that sit at single locations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from .candidates import Candidates
from .context import Context


class Kind(ABC):
    """A recipe for covariance components on any source space."""

    @abstractmethod
    def build(self, context: Context) -> list[Candidates]:
        """Return the components."""


@dataclass(frozen=True)
class Dipoles(Kind):
    """One component at each location. ``"dipoles"`` stands for it.

    Examples
    --------
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components=mne_sbl.Dipoles())
    >>> fit.sources[0].kind
    'dipole'
    """

    def build(self, context: Context) -> list[Candidates]:
        return [context.dipoles()]


@dataclass(frozen=True)
class FullCovariance(Kind):
    """A full 3 × 3 covariance at each location, as in Champagne. ``"champagne"`` stands for it.

    A source may then turn during the response.

    References
    ----------
    Wipf, D. P., Owen, J. P., Attias, H. T., Sekihara, K. and Nagarajan, S. S. (2010). Robust
    Bayesian estimation of the location, orientation, and time course of multiple correlated
    neural sources using MEG. NeuroImage, 49(1), 641-655.

    Examples
    --------
    >>> fit = mne_sbl.fit_inverse(evoked, forward, epochs, components="champagne")
    >>> fit.sources[0].kind
    'rotating dipole'
    """

    def build(self, context: Context) -> list[Candidates]:
        if context.lead.n_axes == 1:
            raise ValueError(
                "A full covariance needs three orientations, and these are fixed. Use a forward "
                "with free orientations and loose above 0."
            )
        return [context.dipoles("rotating dipole", "rotating")]
