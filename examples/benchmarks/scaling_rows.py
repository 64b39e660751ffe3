"""The rows of the timing table: each call, what it is held against, and why it may cost more."""

import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.minimum_norm import apply_inverse, apply_inverse_epochs, apply_inverse_raw
from scaling_inputs import on_cortex, on_sphere
from scipy import optimize
from sklearn.linear_model import LogisticRegression

import mne_sbl as sbl
from mne_sbl import design, viz
from mne_sbl.simulation import simulate_response

SEARCH = "the exact solution has many sources, and each Newton step is cubic in their number"
DENSE = "every variance stays positive, so every step is a whitening and a scan"
TEXTBOOK = "a classical method with many more steps, kept for comparison with the default"


class Row(NamedTuple):
    name: str
    size: str
    call: Callable
    peer_name: str
    peer: Callable
    reason: str = ""


def over_floor(name, case, call, reason=""):
    return Row(name, case.size, call, "floor", case.floor, reason)


def fits():
    for shape in [(19, 500), (19, 80_000), (64, 5000), (366, 500), (366, 20_000), (366, 80_000)]:
        case = on_sphere(*shape)
        call = partial(sbl.solve_inverse, *case.inputs)
        yield over_floor("`solve_inverse`", case, call)
    cortex = on_cortex("meg+eeg", "ico4")
    for case in (on_sphere(19, 500), cortex):
        call = partial(sbl.solve_inverse, *case.inputs)
        yield Row("`solve_inverse`", case.size, call, "dSPM", case.dspm)
    for n_times in (1, 10_000, 100_000):
        case = on_sphere(64, 5000, n_times)
        reason = "it copies, checks and filters every sample, where the floor reads each once"
        yield over_floor("`fit_inverse`", case, partial(sbl.fit_inverse, *case.inputs), reason)
    for snr in ("low", "usual", "high"):
        case = on_cortex("meg+eeg", "ico4", snr)
        for hyperprior in ("auto", "sbl", "lasso"):
            call = partial(sbl.fit_inverse, *case.inputs, hyperprior=hyperprior)
            reason = SEARCH if hyperprior == "sbl" else ""
            yield over_floor(f"`fit_inverse`, {hyperprior}, {snr} SNR", case, call, reason)
    for case in (on_sphere(64, 5000), cortex):
        call = partial(sbl.fit_inverse, case.evoked, case.forward)
        yield over_floor("`fit_inverse`, no covariance", case, call)
        yield over_floor("`fit_inverse`, no baseline either", case, partial(call, baseline=None))
    epochs = cortex.simulation.to_epochs()
    for name, data in {"4 conditions": [cortex.evoked] * 4, "50 epochs": epochs}.items():
        call = partial(sbl.fit_inverse, data, *cortex.inputs[1:])
        yield over_floor(f"`fit_inverse`, {name}", cortex, call)


def components():
    for case in (on_cortex("10-20", "ico3"), on_cortex("meg+eeg", "ico4")):
        labels = [
            mne.Label(vertices, hemi=hemi, name=f"{number}-{hemi}")
            for space, hemi in zip(case.forward["src"], ("lh", "rh"), strict=True)
            for number, vertices in enumerate(np.array_split(space["vertno"], 34))
        ]
        rng = np.random.default_rng(0)
        kinds = {name: name for name in ("patches", "bilateral", "champagne")}
        kinds["dipoles and minimum norm"] = ["dipoles", "minimum_norm"]
        kinds["68 labels"] = labels
        kinds["a weight map"] = sbl.LocationPrior(rng.random(case.forward["nsource"]))
        kinds["20 own factors"] = list(rng.standard_normal((20, case.forward["nsource"], 2)))
        for name, kind in kinds.items():
            call = partial(sbl.fit_inverse, *case.inputs, components=kind)
            yield over_floor(f"`fit_inverse`, {name}", case, call)
    case = on_sphere(64, 20_000)
    call = partial(sbl.fit_inverse, *case.inputs, components="patches")
    yield over_floor(
        "`fit_inverse`, patches in a volume",
        case,
        call,
        "each ball sums hundreds of lead fields",
    )


def arrays():
    for case in (on_sphere(19, 500), on_cortex("meg+eeg", "ico4")):
        unit = 1e-8  # a typical moment, in A·m
        solve = partial(sbl.gamma_map, case.arrays[0] * unit, case.arrays[1], group_size=3)
        hyperpriors = {
            "sbl": SEARCH,
            "lasso": "",
            sbl.Exponential(1.0): SEARCH,
            sbl.WeightMAP(sbl.Jeffreys()): SEARCH,
            sbl.ConvexBound(sbl.Laplace(0.01)): DENSE,
            sbl.VariationalBayes(sbl.StudentT(1, 0.01)): DENSE,
            sbl.InverseGamma(0.01, 1e-6): DENSE,
        }
        for hyperprior, reason in hyperpriors.items():
            call = partial(solve, hyperprior=hyperprior)
            yield over_floor(f"`gamma_map`, {hyperprior}", case, call, reason)
        for solver in ("greedy", "mackay", "convex_bound", "em"):
            call = partial(solve, solver=solver)
            yield over_floor(f"`gamma_map`, solver {solver}", case, call, TEXTBOOK)
        yield over_floor("`gamma_map`, noise learned", case, partial(solve, "learn"), SEARCH)
        name = "`gamma_map`, noise understated 100 times"
        yield over_floor(name, case, partial(solve, 0.01), SEARCH)
        path = partial(sbl.sbl_lasso_path, *case.inputs)
        single = partial(sbl.fit_inverse, *case.inputs, hyperprior="sbl")
        yield Row("`sbl_lasso_path`, 20 points", case.size, path, "one SBL fit", single)


def talk():
    rng = np.random.default_rng(0)
    for n_rows, n_columns in ((50, 100), (300, 3000)):
        size, gain = f"{n_rows} × {n_columns:,}", rng.standard_normal((n_rows, n_columns))
        data = gain[:, : n_rows // 5] @ rng.random(n_rows // 5)
        yield from _talk_rows(size, gain, data)
    for case in (on_sphere(64, 500), on_cortex("meg+eeg", "ico4")):
        call = partial(sbl.select_sensors, case.forward, 30, noise_cov=case.noise_cov)
        yield over_floor("`select_sensors`", case, call)
        call = partial(simulate_response, case.forward, case.evoked.info, case.noise_cov, seed=0)
        yield over_floor("`simulate_response`", case, call, "it draws 30 s of noise")


def _talk_rows(size, gain, data):
    nnls = partial(optimize.nnls, gain, data, maxiter=10**5)
    reason = "it solves a sequence of programmes, to find a sparser answer than the peer's one"
    call = partial(sbl.nonnegative_code, gain, data)
    yield Row("`nonnegative_code`", size, call, "SciPy's `nnls`", nnls, reason)
    call = partial(sbl.gamma_map, gain, data, 0.0)
    yield Row("`gamma_map`, no noise", size, call, "SciPy's `nnls`", nnls, reason)
    peer = partial(LogisticRegression().fit, gain, data > 0)
    call = partial(sbl.fit_classifier, gain, data > 0)
    yield Row("`fit_classifier`", size, call, "`LogisticRegression`", peer, reason)
    result = sbl.gamma_map(gain, data, 0.01, hyperprior=sbl.InverseGamma(0.01, 1e-4))
    peer, reason = partial(np.matmul, gain.T, gain), "it factors the full posterior covariance"
    yield Row("`design.next_row`", size, partial(design.next_row, result), "ΦᵀΦ", peer, reason)
    yield Row("`design.entropy`", size, partial(design.entropy, result), "ΦᵀΦ", peer, reason)


def results():
    with tempfile.TemporaryDirectory() as folder:
        for case in (on_cortex("10-20", "ico3"), on_cortex("meg+eeg", "ico4")):
            yield from _result_rows(case, Path(folder))
        yield from _plot_rows(case)
    case = on_sphere(366, 80_000)
    yield over_floor("`fit_inverse` and every `region`", case, partial(_with_regions, case))


def _with_regions(case):
    return [source.region() for source in sbl.fit_inverse(*case.inputs).sources]


def _result_rows(case, folder):
    fit, operator, epochs = case.fit, case.operator, case.simulation.to_epochs()[:10]
    raw = mne.io.RawArray(np.tile(case.evoked.data, 5), case.evoked.info)
    for name, data, peer in [
        ("an evoked", case.evoked, apply_inverse),
        ("10 epochs", epochs, apply_inverse_epochs),
        ("1,500 raw samples", raw, apply_inverse_raw),
    ]:
        peer = partial(peer, data, operator, 1 / 9)
        yield Row(f"`fit.apply`, {name}", case.size, partial(fit.apply, data), "dSPM's", peer)
    dspm = partial(apply_inverse, case.evoked, operator)
    for name, call in {
        "`fit.to_stc`": fit.to_stc,
        "`fit.to_dipoles`": fit.to_dipoles,
        "`fit.summary`": partial(fit.summary, case.subjects_dir),
        "`to_nifti`": partial(sbl.to_nifti, fit, subjects_dir=case.subjects_dir),
    }.items():
        reason = "it fills a whole MRI volume, however few the locations" if "nifti" in name else ""
        yield Row(name, case.size, call, "`apply_inverse`", dspm, reason)
    yield over_floor("`fit_inverse` and every `region`", case, partial(_with_regions, case))
    ours, theirs = folder / "fit-sbl.h5", folder / "mne-inv.fif"
    save = partial(fit.save, ours, overwrite=True)
    write = partial(mne.minimum_norm.write_inverse_operator, theirs, operator, overwrite=True)
    save(), write()
    yield Row("`fit.save`", case.size, save, "`write_inverse_operator`", write)
    read = partial(mne.minimum_norm.read_inverse_operator, theirs)
    yield Row("`read_fit`", case.size, partial(sbl.read_fit, ours), "`read_inverse_operator`", read)


def _drawn(plot, *arguments, **options):
    plot(*arguments, show=False, **options).savefig(io.BytesIO(), format="png")
    plt.close("all")


def _plot_rows(case):
    fit, anatomy = case.fit, {"subjects_dir": case.subjects_dir}
    path, peer = sbl.sbl_lasso_path(*case.inputs), partial(_drawn, case.evoked.plot)
    calls = {
        f"`plot_brain`, {view}": partial(_drawn, viz.plot_brain, fit, view=view, **anatomy)
        for view in ("auto", "glass", "slices")
    }
    calls["`fit.plot`"] = partial(_drawn, fit.plot, **anatomy)
    for plot in (viz.plot_time_courses, viz.plot_residual, viz.plot_noise):
        calls[f"`{plot.__name__}`"] = partial(_drawn, plot, fit)
    calls["`plot_path`"] = partial(_drawn, viz.plot_path, path, **anatomy)
    calls["`make_report`"] = partial(viz.make_report, fit, **anatomy)
    for name, call in calls.items():
        yield Row(name, case.size, call, "`Evoked.plot`", peer)


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def commands():
    numpy = python("-c", "import numpy")
    yield Row("`import mne_sbl`", "", python("-c", "import mne_sbl"), "`import numpy`", numpy)
    yield Row("`mne-sbl --help`", "", python("-m", "mne_sbl", "--help"), "`import numpy`", numpy)
    peer = python("-c", "from mne.minimum_norm import apply_inverse")
    for name in ("gamma_map", "solve_inverse"):
        call = python("-c", f"from mne_sbl import {name}")
        yield Row(f"`from mne_sbl import {name}`", "", call, "importing MNE's", peer)
    case = on_cortex("meg+eeg", "ico4")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"a-{kind}.fif") for kind in ("ave", "fwd", "cov")]
        for item, file in zip(case.inputs, files, strict=True):
            item.save(file)
        shutil.copy(files[0], Path(folder, "b-ave.fif"))
        peer = python("-c", MNE_SCRIPT, *files)
        given = [files[1], "--cov", files[2], "--subjects-dir", case.subjects_dir]
        for name, arguments in {
            "demo": [],
            "solve": [files[0], *given],
            "compare": [files[0], *given],
            "batch": [Path(folder, "{subject}-ave.fif"), *given],
        }.items():
            call = python("-m", "mne_sbl", name, *arguments, "--out", Path(folder, name))
            size = case.size if arguments else ""
            yield Row(f"`mne-sbl {name}`", size, call, "a dSPM script with one figure", peer)


MNE_SCRIPT = """
import io, sys, mne
evoked = mne.read_evokeds(sys.argv[1])[0]
forward, cov = mne.read_forward_solution(sys.argv[2]), mne.read_cov(sys.argv[3])
operator = mne.minimum_norm.make_inverse_operator(evoked.info, forward, cov)
mne.minimum_norm.apply_inverse(evoked, operator)
evoked.plot(show=False).savefig(io.BytesIO())
"""

GROUPS = {group.__name__: group for group in (fits, components, arrays, talk, results, commands)}
