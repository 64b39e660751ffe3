"""Group events by the place and the field of their sources, and align them in time."""

import numpy as np

#: Two groups are one focus if their mean places differ by less than this many metres, or their
#: mean unit fields by less than this (an angle of 74°). The two differences add in squares.
PLACE_GAP, FIELD_GAP = 0.03, 1.2
#: Noise widens both gaps. They have twice their square for a source with this energy, in units of
#: the noise.
NOISY = 150.0
#: Fewer events than this are not a cluster: two stray ones may well agree.
FEWEST = 3


def cluster_labels(places: np.ndarray, fields: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """Give each event the number of its cluster, from 0 for the largest, or −1 for none.

    This is centroid linkage, with each event weighted by its energy, until all groups differ by
    more than a focus's extent and their noise allow. The sign of a unit field does not count.
    """
    count = len(places)
    own = np.hstack([places / PLACE_GAP, fields / FIELD_GAP])
    means, weights, labels = own.copy(), energies.copy(), np.arange(count)
    gaps = _gaps(means, weights, means, weights)
    np.fill_diagonal(gaps, np.inf)
    while count and gaps.flat[nearest := gaps.argmin()] < 1:
        kept, gone = divmod(nearest, count)
        means[gone, 3:] *= np.copysign(1, means[gone, 3:] @ means[kept, 3:])
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=weights[[kept, gone]])
        weights[kept] += weights[gone]
        labels[labels == gone] = kept
        row = _gaps(means[[kept]], weights[[kept]], means, weights)[0]
        gaps[kept] = gaps[:, kept] = np.where(labels == np.arange(count), row, np.inf)
        gaps[gone] = gaps[:, gone] = gaps[kept, kept] = np.inf
    groups = np.flatnonzero(np.bincount(labels) >= FEWEST)
    if not len(groups):
        return np.full(count, -1)
    # An event that joined a group early may be nearer to another now.
    gaps = _gaps(own, energies, means[groups], weights[groups])
    labels = np.where(gaps.min(axis=1) < 1, gaps.argmin(axis=1), len(groups))
    sizes = np.bincount(labels, minlength=len(groups) + 1) * np.append(groups >= 0, 0)
    return np.where(sizes >= FEWEST, np.argsort(np.argsort(-sizes, kind="stable")), -1)[labels]


def _gaps(a: np.ndarray, energy_a: np.ndarray, b: np.ndarray, energy_b: np.ndarray) -> np.ndarray:
    """Return the squared distances between two sets of groups. Under 1, they are one focus."""
    products = a[:, :3] @ b[:, :3].T + np.abs(a[:, 3:] @ b[:, 3:].T)
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * products
    return squares / (1 + NOISY / energy_a[:, None] + NOISY / energy_b)


def aligned_average(segments: np.ndarray, courses: np.ndarray, most: int) -> np.ndarray:
    """Average segments, (n_events, n, n_times), with the lags and signs that match their courses.

    Each course is matched with the average of all (Woody, 1967), starting from the largest. A lag
    is at most ``most`` samples from the median one, which is zero. Most keep their sign.
    """
    n_times, events = courses.shape[1], np.arange(len(courses))
    samples = (np.arange(n_times) + np.arange(-most, most + 1)[:, None]).clip(0, n_times - 1)
    template = courses[np.linalg.norm(courses, axis=1).argmax()]
    for _ in range(3):
        matches = courses[:, samples] @ template
        lags = np.abs(matches).argmax(axis=1)
        signs = np.copysign(1, matches[events, lags])
        lags = (lags - int(np.median(lags)) + most).clip(0, 2 * most)
        template = signs @ courses[events[:, None], samples[lags]]
    shifted = np.take_along_axis(segments, samples[lags][:, None], axis=2)
    return np.tensordot(signs, shifted, 1) / np.copysign(len(signs), signs.sum())
