"""Choose the features that the evidence supports, allowing for the search among them.

Plain SBL admits a third of all irrelevant features and, with more features than samples, drives
the noise variance to zero. Its solutions at falling noise variances still rank the features well.

A score here is −2 log probability, less that of the data as noise alone.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize
from scipy.special import betaln

from ..core.blas import add_to_diagonal, cholesky, column_power, solve_lower
from ..core.objective import Problem, power_ratio
from ..core.solvers.descent import Descent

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
#: The range searched for the ridge's ratio of signal to noise power, and the precision in its log.
SIGNAL_TO_NOISE = (1e-2, 1e5)
PRECISION = 0.3


def select_support(problem: Problem) -> tuple[np.ndarray, float]:
    """Return the most probable set of features among nested sets on SBL's path, and its score."""
    if not problem.mean_square:
        return np.zeros(0, int), -np.inf
    dictionary, n_rows = problem.dictionary, problem.dictionary.n_rows
    most = min(int(MAX_SHARE * n_rows) // dictionary.blocks.width, len(dictionary))
    noise_var, gamma = n_rows * problem.mean_square, None
    best, best_score = np.zeros(0, int), np.inf
    while (noise_var := noise_var / PATH_STEP) > EXACT_FIT * problem.mean_square:
        gamma = Descent().settle(replace(problem, noise_var=noise_var), gamma, PATH_TOL).gamma
        active = np.flatnonzero(gamma)
        ranked = active[np.argsort(-(gamma * dictionary.single.power)[active])][:most]
        explained, scores = _nested_scores(problem, ranked)
        if scores.min() < best_score:
            best, best_score = ranked[: scores.argmin()], scores.min()
        is_past = scores[-1] - best_score > PATIENCE * n_rows and len(active) > 2 * len(best)
        if is_past or noise_var < problem.mean_square * (1 - explained) or len(active) >= most:
            break
    # The path never reaches weak features, but all may matter.
    score = _nested_scores(problem, np.arange(most))[1][-1] if most == len(dictionary) else np.inf
    return (np.arange(most), score) if score < best_score else (np.sort(best), best_score)


def _nested_scores(problem: Problem, ranked: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the R² of least squares on the ranked features, and the scores of the first 0, 1, ...

    The evidence is that of Zellner's g-prior at its best scale and noise variance. All sizes of
    set are equally probable, as are all sets of one size (Scott and Berger, 2010).
    """
    dictionary, data = problem.dictionary, problem.data_factor
    columns, width = dictionary.columns(ranked), dictionary.blocks.width
    columns /= np.sqrt(np.maximum(column_power(columns), np.finfo(float).tiny))
    root = cholesky(add_to_diagonal(columns.T @ columns, RIDGE))
    gains = column_power(solve_lower(root, columns.T @ data).T) / column_power(data).sum()
    shares = np.minimum(np.cumsum(np.append(0, gains))[::width], 1 - EXACT_FIT)
    count = np.arange(len(shares))
    real = shares > count * width / len(data)
    explained, used, fit = shares[real], count[real] * width / len(data), np.zeros(len(count))
    fit[real] = used * np.log(explained / used) + (1 - used) * np.log((1 - explained) / (1 - used))
    search = -betaln(count + 1, len(dictionary) - count + 1)
    return shares[-1], len(data) * problem.n_times * fit + 2 * search


def fit_ridge(problem: Problem) -> tuple[np.ndarray, float, float]:
    """Maximise the evidence over λ and one γ, which each feature divides by its own power.

    Return each feature's γ, λ and the score.
    """
    dictionary, n_rows = problem.dictionary, problem.dictionary.n_rows
    columns = dictionary.columns(np.arange(len(dictionary)))
    power = dictionary.blocks.sum(column_power(columns))
    shares = power_ratio((power > 0) * n_rows / (np.count_nonzero(power) or 1), power)
    columns *= dictionary.blocks.spread(np.sqrt(shares))
    signal = columns @ columns.T

    def profile(log_ratio: float) -> tuple[np.ndarray, float, float]:
        root = cholesky(add_to_diagonal(np.exp(log_ratio) * signal, 1.0))
        noise_var = column_power(solve_lower(root, problem.data_factor)).sum() / n_rows
        score = n_rows * np.log(noise_var / problem.mean_square) + 2 * np.log(root.diagonal()).sum()
        return noise_var * np.exp(log_ratio) * shares, noise_var, problem.n_times * score

    limits = {"bounds": np.log(SIGNAL_TO_NOISE), "options": {"xatol": PRECISION}}
    return profile(optimize.minimize_scalar(lambda x: profile(x)[2], **limits).x)
