"""Time mne-sbl beside its peers on the auditory recording, and compare the answers.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/speed.py [ROW ...]

Each side runs at the better of one and two BLAS threads, except against MNE's gamma_map, where both
have one. Those four rows take minutes, nearly all of it in MNE. The others take seconds.
"""

import argparse
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import mne
import numpy as np
from mne.inverse_sparse import gamma_map as mne_gamma_map
from mne.inverse_sparse import mixed_norm
from mne.minimum_norm import apply_inverse, make_inverse_operator
from timing import best_time, peak_memory, print_table, time_call

from mne_sbl import LassoLimit, fit_inverse, gamma_map, solve_inverse
from mne_sbl.core.homotopy import array_path

#: Seconds: the response that the sparse solvers are given.
WINDOW = (0.0, 0.25)
#: The Lasso penalty, as a share of the smallest that leaves nothing active.
FRACTION = 0.15
#: MNE's default exponent of depth weighting.
DEPTH = 0.8


@cache
def recording(space="oct6"):
    """Return the whole epoch, the free forward and the covariance."""
    folder = Path(os.environ["MNE_SBL_DATA"]) / "sample"
    return (
        mne.read_evokeds(folder / "left-auditory-ave.fif.gz")[0],
        mne.read_forward_solution(folder / f"{space}-fwd.fif"),
        mne.read_cov(folder / "noise-cov.fif"),
    )


@cache
def response(picks="data"):
    evoked, forward, noise_cov = recording()
    return evoked.copy().pick(picks).crop(*WINDOW), forward, noise_cov


@cache
def whitened(fixed, picks="data"):
    """Return the gain and the data with unit noise, whitened by MNE."""
    evoked, forward, noise_cov = response(picks)
    if fixed:
        forward = mne.convert_forward_solution(forward, force_fixed=True)
    whitener, names = mne.cov.compute_whitener(noise_cov, evoked.info, pca=True)
    whitener *= np.sqrt(evoked.nave)
    rows = [forward["sol"]["row_names"].index(name) for name in names]
    return whitener @ forward["sol"]["data"][rows], whitener @ evoked.get_data(names)


def unit_columns():
    gain, data = whitened(fixed=True)
    return np.asfortranarray(gain / np.linalg.norm(gain, axis=0)), data


def moments(stc):
    """Return an estimate on all locations, of shape (n_locations, n_orientations, n_times)."""
    data = stc.copy().expand([space["vertno"] for space in recording()[1]["src"]]).data
    return data.reshape(len(data), -1, data.shape[-1])


def describe(stc, picks):
    """Say how many sources there are, how much they explain, and where the strongest is."""
    weights = moments(stc)
    gain, data = whitened(weights.shape[1] == 1, picks)
    residual = data - gain @ weights.reshape(gain.shape[1], -1)
    strength = np.linalg.norm(weights, axis=(1, 2))
    peak = np.round(1e3 * recording()[1]["source_rr"][strength.argmax()]).astype(int)
    return (
        f"{np.count_nonzero(strength)} sources explain "
        f"{1 - np.sum(residual**2) / np.sum(data**2):.1%}, peak {tuple(peak.tolist())} mm"
    )


def lasso_objective(gain, data, weights, size=1):
    def norms(matrix):
        return np.linalg.norm(matrix.reshape(len(matrix) // size, -1), axis=1)

    penalty = FRACTION * norms(gain.T @ data).max()
    return np.sum((data - gain @ weights) ** 2) + 2 * penalty * norms(weights).sum()


def compare(name, ours, peer_name, peer, target, answers):
    ratio = f"{peer.seconds / ours.seconds:.3g}× faster"
    return name, ours, f"{peer_name}: {peer}", ratio, target, answers


def relative(ours, theirs):
    return f"{ours:.7g} against {theirs:.7g} ({100 * (ours / theirs - 1):+.2g}%)"


def sbl_whole_call(loose, picks="data"):
    evoked, forward, noise_cov = inputs = response(picks)
    pick_ori = "vector" if loose else None
    ours = partial(solve_inverse, *inputs, hyperprior="sbl", loose=loose)
    theirs = partial(mne_gamma_map, evoked, noise_cov=noise_cov, alpha=1 / evoked.nave, loose=loose)
    timing, peer = time_call(ours, 1), time_call(partial(theirs, forward, pick_ori=pick_ori), 1)
    answers = f"{describe(ours(pick_ori=pick_ori), picks)}; MNE: {describe(peer.value, picks)}"
    name = f'`solve_inverse(hyperprior="sbl")`, {"free" if loose else "fixed"}'
    name += ", MEG alone" if picks == "meg" else ""
    return compare(name, timing, "MNE `gamma_map`", peer, "400×", answers)


def sbl_arrays():
    from invert.solvers.bayesian.sbl_core import sbl_iterate

    gain, data = unit_columns()
    ours = best_time(partial(gamma_map, gain, data))
    theirs = partial(sbl_iterate, gain, data, np.eye(len(gain)))
    peer = best_time(theirs)
    columns = gain[:, peer.value.active_set]
    covariance = np.eye(len(gain)) + (columns * peer.value.gammas) @ columns.T
    cost = np.sum(data * np.linalg.solve(covariance, data)) / data.shape[1]
    cost += np.linalg.slogdet(covariance)[1]
    target, answers = "5×; cost within +0.25%", f"cost {relative(ours.value.cost, cost)}"
    return compare("`gamma_map`, fixed", ours, "invertmeeg `sbl_iterate`", peer, target, answers)


def lasso_arrays():
    from skglm import MultiTaskLasso

    gain, data = unit_columns()
    alpha = FRACTION * np.linalg.norm(gain.T @ data, axis=1).max() / len(gain)

    def theirs(**options):
        return MultiTaskLasso(alpha, fit_intercept=False, **options).fit(gain, data).coef_.T

    theirs(max_iter=2)  # compiles skglm's kernels
    ours = best_time(lambda: gamma_map(gain, data, hyperprior=LassoLimit(FRACTION)).mean)
    peer = best_time(theirs, probe=partial(theirs, max_iter=3))
    objectives = (lasso_objective(gain, data, run.value) for run in (ours, peer))
    name, answers = f"`gamma_map`, `LassoLimit({FRACTION})`", f"objective {relative(*objectives)}"
    return compare(name, ours, "skglm `MultiTaskLasso`", peer, "20×; no worse", answers)


def lasso_whole_call():
    ours = partial(solve_inverse, *response(), hyperprior=LassoLimit(FRACTION), loose=1.0)
    theirs = partial(
        mixed_norm, *response(), 100 * FRACTION, loose=1.0, debias=False, pick_ori="vector"
    )
    timing, peer = best_time(ours), best_time(theirs)
    gain, data = whitened(fixed=False)
    depth = np.repeat((gain**2).sum(axis=0).reshape(-1, 3).sum(axis=1) ** (DEPTH / 2), 3)
    objectives = (
        lasso_objective(
            gain / depth, data, moments(stc).reshape(len(depth), -1) * depth[:, None], 3
        )
        for stc in (ours(pick_ori="vector"), peer.value)
    )
    name = f"`solve_inverse`, `LassoLimit({FRACTION})`, free"
    answers = f"objective {relative(*objectives)}"
    return compare(name, timing, "MNE `mixed_norm`", peer, "10×; no worse", answers)


@cache
def dspm():
    evoked, forward, noise_cov = recording()
    return best_time(
        lambda: apply_inverse(evoked, make_inverse_operator(evoked.info, forward, noise_cov))
    )


def default_call(with_covariance):
    evoked, forward, noise_cov = recording()
    ours = best_time(
        partial(solve_inverse, evoked, forward, noise_cov if with_covariance else None)
    )
    strongest = np.abs(ours.value.data).max(axis=1).argmax()
    places = forward["source_rr"][[strongest, dspm().value.get_peak(vert_as_index=True)[0]]]
    answers = f"the peaks are {1e3 * np.linalg.norm(places[0] - places[1]):.0f} mm apart"
    name = f"`solve_inverse`, whole epoch, {'with' if with_covariance else 'no'} covariance"
    return compare(name, ours, "MNE dSPM", dspm(), "10×", answers)


def on_a_busy_machine():
    """Beside two busy processes, time the default call with two BLAS threads and with one."""
    call = partial(solve_inverse, *recording())
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        two, one = time_call(call, 2), time_call(call, 1)
    finally:
        for other in others:
            other.kill()
    ratio = f"{two.seconds / one.seconds:.2f} times"
    return "the default call, on a busy machine", two, one, ratio, "at most 1.2", ""


def path():
    gain, data = unit_columns()
    ours = best_time(partial(array_path, gain, data))
    single = best_time(partial(gamma_map, gain, data))
    counts = [len(result.support) for result in ours.value.results]
    ratio = f"{ours.seconds / single.seconds:.2g} solves"
    answers = f"from {counts[0]} sources to {counts[-1]}"
    return "20-point path, fixed", ours, f"one SBL solve: {single}", ratio, "at most 5", answers


def memory(space):
    inputs = recording(space)
    gain_bytes = 8 * inputs[1]["sol"]["data"].size
    peaks = {
        hyperprior: peak_memory(partial(solve_inverse, *inputs, hyperprior=hyperprior))
        for hyperprior in ("auto", "sbl", "lasso")
    }
    worst = max(peaks.values())
    return (
        f"peak extra memory, {space}",
        f"{worst / 1e6:.0f} MB",
        f"float64 gain: {gain_bytes / 1e6:.0f} MB",
        f"{worst / gain_bytes:.2g} gains",
        "at most 3",
        ", ".join(f"{name} {peak / gain_bytes:.2g}" for name, peak in peaks.items()),
    )


def beside_default(name, call, target):
    """Time something that adds to the default call on the whole epoch."""
    default, timing = best_time(partial(solve_inverse, *recording())), best_time(call)
    ratio = f"{timing.seconds / default.seconds:.3g} calls"
    return name, timing, f"the default call: {default}", ratio, target, ""


def with_patches():
    return solve_inverse(*recording(), components="patches")


def with_regions():
    fit = fit_inverse(*recording())
    return fit.to_stc(), [(source.region(), source.std) for source in fit.sources]


ROWS = {
    "sbl-fixed": partial(sbl_whole_call, loose=0.0),
    "sbl-free": partial(sbl_whole_call, loose=1.0),
    "sbl-fixed-meg": partial(sbl_whole_call, loose=0.0, picks="meg"),
    "sbl-free-meg": partial(sbl_whole_call, loose=1.0, picks="meg"),
    "sbl-arrays": sbl_arrays,
    "lasso-arrays": lasso_arrays,
    "lasso-free": lasso_whole_call,
    "default": partial(default_call, with_covariance=True),
    "default-no-cov": partial(default_call, with_covariance=False),
    "busy": on_a_busy_machine,
    "patches": partial(beside_default, "patches, with geodesics", with_patches, "at most 3"),
    "regions": partial(beside_default, "with every region and band", with_regions, "under 1.3"),
    "path": path,
    "memory-oct6": partial(memory, "oct6"),
    "memory-ico5": partial(memory, "ico5"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]!r}. Choose from: {' '.join(ROWS)}")
    if "MNE_SBL_DATA" not in os.environ:
        parser.error("set MNE_SBL_DATA to the folder of recordings")
    mne.set_log_level("error")
    header = ("ours", "time", "peer", "ratio", "target", "answers")
    print_table(header, (ROWS[name]() for name in names))


if __name__ == "__main__":
    main()
