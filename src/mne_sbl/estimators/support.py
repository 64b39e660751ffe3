"""Choose the features that the evidence supports, allowing for the search among them.

Plain SBL admits a third of all irrelevant features and, with more features than samples, drives
the noise variance to zero. Its solutions at falling noise variances still rank the features well.
"""

import numpy as np
from scipy.special import betaln

from ..core.blas import add_to_diagonal, cholesky, column_power, lower_gram, matmul, solve_lower
from .system import System

#: The noise variance falls by this factor from one point of the path to the next.
PATH_STEP = 3.0
#: A point of the path only ranks the features, so this violation is small enough.
PATH_TOL = 0.6
#: The score can rise before it falls, when many features matter equally. The path ends once it has
#: risen this much for each row, on a set twice the size of the best.
PATIENCE = 0.5
#: The most weights for each row. Beyond it, sets that fit by chance are too many to score.
MAX_SHARE = 0.6
#: Added to the unit diagonal of a Gram matrix, which collinear features make singular.
RIDGE = 1e-12
#: A residual below this share of the data's power is an exact fit, which no feature improves.
EXACT_FIT = 1e-10


def select_support(system: System) -> tuple[np.ndarray, float]:
    """Return the most probable set of features among nested sets on SBL's path, and its score.

    The score is −2 log probability, less that of the data as noise alone.
    """
    if not system.data.any():
        return np.zeros(0, int), -np.inf
    most = min(int(MAX_SHARE * system.n_rows) // system.width, system.n_features)
    noise_var = total = float(column_power(system.data).mean())
    best, best_score = np.zeros(0, int), np.inf
    power = column_power(system.gain).reshape(-1, system.width).sum(axis=1)
    while (noise_var := noise_var / PATH_STEP) > EXACT_FIT * total / system.n_rows:
        gamma = system.variances(noise_var, PATH_TOL)
        active = np.flatnonzero(gamma)
        ranked = active[np.argsort(-(gamma * power)[active])][:most]
        explained = explained_shares(system, ranked)
        scores = nested_scores(system, explained)
        if scores.min() < best_score:
            best, best_score = ranked[: scores.argmin()], scores.min()
        rise = (scores[-1] - best_score) / system.n_rows
        is_past = rise > PATIENCE and len(active) > 2 * len(best)
        is_in_noise = noise_var * system.n_rows < total * (1 - explained[-1])
        if is_past or is_in_noise or len(active) >= most:
            break
    if most == system.n_features:  # the path never reaches weak features, but all may matter
        everything = np.arange(most)
        if (score := nested_scores(system, explained_shares(system, everything))[-1]) < best_score:
            return everything, score
    return np.sort(best), best_score


def explained_shares(system: System, ranked: np.ndarray) -> np.ndarray:
    """Return the R² of least squares on the first 0, 1, 2, ... of the ranked features."""
    columns = system.columns(ranked)
    columns /= np.sqrt(np.maximum(column_power(columns), np.finfo(float).tiny))
    root = cholesky(add_to_diagonal(lower_gram(columns), RIDGE))
    gains = column_power(solve_lower(root, matmul(columns.T, system.data)).T)
    shares = np.cumsum(np.append(0, gains))[:: system.width] / column_power(system.data).sum()
    return np.minimum(shares, 1 - EXACT_FIT)


def nested_scores(system: System, explained: np.ndarray) -> np.ndarray:
    """Return −2 log probability, up to a constant, of sets of 0, 1, 2, ... features with this R².

    The evidence is that of Zellner's prior at its best scale and noise variance. All sizes of set
    are equally probable, as are all sets of one size.
    """
    count = np.arange(len(explained))
    used = count * system.width / system.n_rows
    real = explained > used
    fit = np.zeros(len(count))
    explained, used = explained[real], used[real]
    fit[real] = used * np.log(explained / used) + (1 - used) * np.log((1 - explained) / (1 - used))
    search = -betaln(count + 1, system.n_features - count + 1)
    return system.n_rows * system.data.shape[1] * fit + 2 * search
