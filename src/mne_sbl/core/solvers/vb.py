"""Variational Bayes."""

from ..hyperpriors import Hyperprior
from .em import EM


class VB(EM):
    """Alternate the factors q(W) and q(γ) of the posterior of a Gaussian scale mixture.

    q(W) is the Gaussian posterior at γ = 1/E[1/γ]. q(γ) ∝ N(W; 0, γ) p(γ) at the second moment of
    W, whose E[1/γ] is 2g′: the M-step of EM. So the steps are EM's, and the cost is the free
    energy, which never rises. ``InverseGamma(a, b)`` stands for a mixing density of shape ta/2 and
    rate tb/2, and ``"sbl"`` for 1/γ. f = αγ is a free energy too: its g′ is completely monotone,
    which makes its prior a scale mixture.

    References
    ----------
    Bishop and Tipping (2000). Variational relevance vector machines. UAI.
    """

    def refusal(self, hyperprior: Hyperprior) -> str | None:
        if hyperprior.linear or hyperprior.variational:
            return None
        return (
            "it needs f to be the free energy of a known Gaussian scale mixture. Pass "
            'VariationalBayes(prior), InverseGamma(a, b) or Exponential(alpha), or use solver="em".'
        )
