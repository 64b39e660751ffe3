"""Variational Bayes."""

from ..hyperpriors import Flat, Hyperprior
from ..penalties import InverseGamma
from .em import EM


class VB(EM):
    """Alternate the factors q(W) and q(γ) of the posterior of a Gaussian scale mixture."""

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if isinstance(hyperprior, Flat | InverseGamma):
            return None
        return 'it needs a Gaussian scale mixture that implies this f. Use solver="em".'
