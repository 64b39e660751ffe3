"""Where the search for w-MAP starts."""

from dataclasses import replace

import numpy as np

from ..hyperpriors import Flat
from ..objective import Problem
from .driver import settle
from .soc import ReweightedSOC
from .violators import largest_power

#: A start needs only its support and the rough size of its variances.
START_TOLERANCE = 1e-2
#: A penalty below this share of the one that leaves nothing active is approached in such steps.
CONTINUATION = 1e-3


def point_estimate_start(problem: Problem) -> np.ndarray | None:
    """Return where any solver should start, or None to leave it to the solver.

    Where the penalty is infinitely steep at zero, every support has its own local minimum, and the
    search starts from the one that sparse Bayesian learning picks.
    """
    slope = float(problem.slope(np.zeros(len(problem.dictionary))).max())
    if slope == np.inf:
        evidence = replace(problem, hyperprior=Flat(), convex=False)
        return settle(ReweightedSOC(), evidence, None, START_TOLERANCE).gamma
    if not problem.hyperprior.concave or slope >= CONTINUATION**2 * largest_power(problem):
        return None
    noisier = replace(problem, noise_var=problem.noise_var / CONTINUATION)
    return settle(ReweightedSOC(), noisier, point_estimate_start(noisier), START_TOLERANCE).gamma
