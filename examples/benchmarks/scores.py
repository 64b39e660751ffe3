"""How far an estimate is from a case's truth."""

import numpy as np
import ot
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

#: Millimetres charged for an empty estimate: about the distance between two random locations.
EMPTY = 80.0
#: Metres within which a source counts as well found.
WELL_FOUND = 0.01
#: Metres. A true source with a fitted one this near is found,
FOUND = 0.02
#: and a fitted source this far from every true one is false.
FALSE = 0.03


def emd(case, stc):
    """Return the earth mover's distance, in mm, between the normalised amplitude maps.

    A location's amplitude is its norm over time. ``stc`` may be scalar or vector, and may hold all
    of the forward's vertices or only the active ones.
    """
    if not len(case.masses):
        raise ValueError("This case is pure noise: count its sources instead.")
    masses = np.sqrt(np.square(stc.data, dtype=float).sum(axis=tuple(range(1, stc.data.ndim))))
    if not masses.any():
        return EMPTY
    spaces = zip(case.forward["src"], stc.vertices, strict=True)
    points = np.concatenate([space["rr"][vertices] for space, vertices in spaces])
    active = masses != 0
    distances = 1e3 * cdist(points[active], case.points)
    estimated, true = masses[active] / masses.sum(), case.masses / case.masses.sum()
    return float(ot.emd2(estimated, true, distances, numItermax=10**7))


def matches(case, sources, within=WELL_FOUND):
    """Pair true and fitted sources one to one: a list of (true index, fitted source)."""
    sources = focal(sources)
    distances = gaps(case.positions, sources)
    pairs = zip(*linear_sum_assignment(np.minimum(distances, 2 * within)), strict=True)
    return [(true, sources[found]) for true, found in pairs if distances[true, found] <= within]


def focal(sources):
    return [source for source in sources if source.kind != "diffuse"]


def gaps(positions, sources):
    """Return the metres from each position to each source, (n_positions, n_sources)."""
    fitted = np.reshape([source.position for source in sources], (-1, 3))
    return cdist(np.reshape(positions, (-1, 3)), fitted)


def found_and_false(case, sources):
    """Count the true dipoles that are found and the false sources, which include diffuse ones."""
    distances = gaps(case.positions, focal(sources))
    found, near = (distances < FOUND).any(axis=1), (distances <= FALSE).any(axis=0)
    return int(found.sum()), len(sources) - int(near.sum())


def amplitude_biases(case, sources):
    """Return each well-found source's relative error in amplitude, at its true peak."""
    biases = []
    for index, source in matches(case, sources):
        true = np.abs(case.time_courses[index])
        biases.append(abs(source.time_course[true.argmax()]) / true.max() - 1)
    return biases
