"""MNE's solvers on the accuracy benchmark's cases, with each score kept on disk.

Peers run with MNE's default loose orientation, and are given the covariance. They see
only the response (time zero on), at 100 Hz: the data stop at 40 Hz, so this loses nothing, and it
spares them the baseline's noise. Run this file to fill the cache ahead of ``accuracy.py``.
"""

import argparse
import hashlib
import json
from functools import cache

import mne
import numpy as np
import scores
import setups
from cases import FIRST_SEED, STRESS, make_case, seeds
from mne.inverse_sparse import gamma_map, mixed_norm
from mne.minimum_norm import apply_inverse, make_inverse_operator

DECIMATION = 4
REWEIGHTINGS = 10
#: irMxNE's depth prior. On the tuning seeds it did better than MNE's default of 0.8.
DEPTH = 1.0
#: Where the search for alpha starts, in per cent of the smallest penalty that leaves no source.
#: Noisier settings need more.
ALPHAS = (6, 10, 20)
OTHER_ALPHAS = {
    "5-trials": (15, 30, 50),
    "500-trials": (2, 4, 8),
    "eeg256": (10, 20, 35),
    "opm": (10, 20, 35),
    "bilateral": (10, 20, 35),
}
#: The ratio of each further alpha to the one before.
WIDENING = 5 / 3
#: MNE's usual regularisation for averages, an SNR of 3.
LAMBDA2 = 1 / 9
#: The noise variance that ``gamma_map`` assumes, in units of a single trial's.
GAMMA_MAP_ALPHA = 0.1
N_FOCAL, N_EXTENDED, N_STRESS, N_SLOW = 60, 30, 12, 6
#: The other peers: method, alpha and how many focal cases. The last two take minutes a case.
OTHERS = (
    ("dSPM", None, N_FOCAL),
    ("eLORETA", None, N_FOCAL),
    ("irMxNE", "sure", N_SLOW),
    ("gamma_map", GAMMA_MAP_ALPHA, N_SLOW),
)


def score(case, method, alpha=None, *, compute=True):
    """Return a peer's earth mover's distance in mm, or NaN if not cached and not ``compute``."""
    settings = (method, alpha, DECIMATION, REWEIGHTINGS, DEPTH, LAMBDA2, mne.__version__)
    # The data's rounded norm makes a changed simulation miss the cache.
    fingerprint = f"{settings} {np.linalg.norm(case.evoked.data):.5e}"
    digest = hashlib.sha256(fingerprint.encode()).hexdigest()[:12]
    name = f"peer-{case.kind}-{case.seed}-{method}-{alpha}-{digest}.json"
    if not compute and not (setups.cache_folder() / name).exists():
        return np.nan

    def run(path):
        with mne.use_log_level("error"):
            path.write_text(json.dumps(scores.emd(case, _estimate(case, method, alpha))))

    return json.loads(setups.cached(name, run).read_text())


def best_irmxne(cases, *, compute=True):
    """Return the alpha with the lowest mean on these cases, each case's score at it, and all tried.

    The range is widened until the best alpha lies inside it, or it reaches 1 or 90.
    """
    alphas = list(OTHER_ALPHAS.get(cases[0].kind, ALPHAS))
    while True:
        table = np.array([[score(c, "irMxNE", a, compute=compute) for a in alphas] for c in cases])
        best = table.mean(axis=0).argmin()
        if best == 0 and alphas[0] > 1 and not np.isnan(table).any():
            alphas.insert(0, round(alphas[0] / WIDENING))
        elif best == len(alphas) - 1 and alphas[-1] < 90 and not np.isnan(table).any():
            alphas.append(min(round(alphas[-1] * WIDENING), 90))
        else:
            return alphas[best], table[:, best], alphas


@cache
def _forward(modality):
    """Do once what each of MNE's calls would repeat."""
    setup = setups.load(modality)
    picked = mne.pick_channels_forward(setup.forward, setup.info.ch_names)
    return mne.convert_forward_solution(picked, surf_ori=True, copy=False)


def _estimate(case, method, alpha):
    evoked = case.evoked.copy().crop(tmin=0).decimate(DECIMATION)
    forward, noise_cov = _forward(case.modality), case.noise_cov
    if method in ("eLORETA", "dSPM"):
        operator = make_inverse_operator(evoked.info, forward, noise_cov)
        return apply_inverse(evoked, operator, LAMBDA2, method)
    if method == "gamma_map":
        return gamma_map(evoked, forward, noise_cov, alpha)
    if alpha == "sure":  # it needs the noise of the average, and ignores nave
        noise_cov = noise_cov.copy()
        noise_cov["data"] = noise_cov.data / evoked.nave
    return mixed_norm(
        evoked, forward, noise_cov, alpha, depth=DEPTH, n_mxne_iter=REWEIGHTINGS, random_state=0
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", choices=FIRST_SEED, default="report")
    purpose = parser.parse_args().seeds
    counts = {"focal": N_FOCAL, **dict.fromkeys(STRESS, N_STRESS), "extended": N_EXTENDED}
    for kind, count in counts.items():
        alpha, errors, tried = best_irmxne([make_case(s, kind) for s in seeds(purpose, count)])
        print(f"{kind}: irMxNE, alpha {alpha} of {tried}: {errors.mean():.1f} mm", flush=True)
    for method, alpha, count in OTHERS:
        errors = [score(make_case(seed), method, alpha) for seed in seeds(purpose, count)]
        print(f"focal: {method}, alpha {alpha}: {np.mean(errors):.1f} mm", flush=True)


if __name__ == "__main__":
    main()
