"""Conditions, single trials, long recordings and many subjects, each beside its target.

    python examples/benchmarks/studies.py [identities contrast ongoing epochs hour subjects]

Everything is simulated on the template head. ``subjects`` needs the extra ``dask``, and starts a
scheduler and two workers on the loopback interface.
"""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from mne.minimum_norm import apply_inverse_epochs, make_inverse_operator
from timing import best_time, print_table

from mne_sbl import fit_inverse, read_fit
from mne_sbl.simulation import simulate_response, template_head
from mne_sbl.study import Study, group_result, run_study

N_CASES = 20
N_SUBJECTS = 20
#: Metres. A source counts as found if a fitted one lies this close.
FOUND = 0.02

head_of = cache(lambda sensors, spacing: template_head(sensors, spacing=spacing))


def simulate(head, **options):
    return simulate_response(head.forward, head.info, head.noise_cov, **options)


def relative(actual, desired):
    return f"{np.abs(actual - desired).max() / np.abs(desired).max():.0e}"


def misses(fit, positions):
    """Return the distance from each true position to the nearest source, at most 80 mm."""
    return [
        min([0.08, *(np.linalg.norm(source.position - position) for source in fit.sources)])
        for position in positions
    ]


def identities(folder):
    head = head_of("meg", "oct6")
    simulation = simulate(head, seed=0)
    fit = fit_inverse(simulation.evoked, head.forward, simulation.noise_cov)
    fit.save(folder / "fit-sbl.h5")
    applied = read_fit(folder / "fit-sbl.h5").apply(simulation.evoked)
    yield "Reloaded fit on its evoked, error", relative(applied.data, fit.to_stc().data), "rounding"
    trials = fit.apply(simulation.to_epochs(), pick_ori="vector", active_only=True)
    error = relative(np.mean([stc.data for stc in trials], axis=0), fit.to_stc("vector", True).data)
    yield "Mean of trials against the mean's estimate, error", error, "rounding"


def contrast(folder):
    """Both conditions have two sources. The first has a third, which is the whole contrast."""
    for sensors in ("eeg", "meg"):
        truth, head = head_of(sensors, "ico4"), head_of(sensors, "oct6")
        places, scores, kept = head.forward["source_rr"], [], []
        for seed in range(N_CASES):
            first = simulate(truth, n_sources=3, nave=60, sfreq=250, seed=seed)
            shared = first.time_courses[:2]
            options = {"waveforms": shared, "amplitudes": np.abs(shared).max(axis=1), "sfreq": 250}
            second = simulate(
                truth, locations=first.locations[:2], nave=40, seed=100 + seed, **options
            )
            evokeds, cov = [first.evoked, second.evoked], first.noise_cov
            joint = fit_inverse(evokeds, head.forward, cov)
            separate = [fit_inverse(evoked, head.forward, cov) for evoked in evokeds]
            distances = np.linalg.norm(places - first.positions[2], axis=1)
            peak = np.abs(first.time_courses[2]).argmax()
            for one, other in (joint.to_stc("vector"), [fit.to_stc("vector") for fit in separate]):
                power = np.sum((one.data - other.data) ** 2, axis=1)
                for size in np.sqrt([power[:, peak], power.sum(axis=1)]):
                    # The earth mover's distance to a single point is the mean distance to it.
                    scores.append(size @ distances / size.sum() if size.any() else 0.08)
            fits = (joint, separate[0])
            kept.append([misses(fit, first.positions[2:])[0] < FOUND for fit in fits])
        name, means = sensors.upper(), 1e3 * np.reshape(scores, (-1, 2, 2)).mean(axis=0)
        for when, ours, theirs in zip(("at its peak", "over the epoch"), *means, strict=True):
            target = f"below {theirs:.1f} mm (separate fits)"
            yield f"{name} contrast {when}, joint fit", f"{ours:.1f} mm", target
        together, alone = np.sum(kept, axis=0)
        measured = f"{together} of {N_CASES}"
        yield f"{name} source of one condition kept", measured, f"{alone} when fitted alone"


def rhythm(head, seed, seconds):
    """Simulate two sources of 10 Hz activity with wandering phases, 30 nAm at their peak."""
    rng = np.random.default_rng(seed)

    def waveforms(times):
        drift = np.cumsum(rng.standard_normal((2, len(times))), axis=1) * np.sqrt(8 * times[1])
        return np.sin(2 * np.pi * 10 * times + drift)

    options = {"nave": 1, "tmin": 0, "tmax": seconds, "amplitudes": 30e-9, "waveforms": waveforms}
    simulation = simulate(head, seed=rng, sfreq=250, **options)
    return simulation, mne.io.RawArray(simulation.evoked.data, simulation.evoked.info)


def ongoing(folder):
    for sensors in ("eeg", "meg"):
        truth, head = head_of(sensors, "ico3"), head_of(sensors, "oct6")
        results = {"Raw": [], "Epochs": []}
        for seed in range(N_CASES // 2):
            simulation, raw = rhythm(truth, seed, 60)
            for name, data in (("Raw", raw), ("Epochs", mne.make_fixed_length_epochs(raw))):
                fit = fit_inverse(data, head.forward, simulation.noise_cov)
                results[name].append([*misses(fit, simulation.positions), len(fit.sources)])
        for name, rows in results.items():
            found, count = np.sum(np.array(rows)[:, :2] < FOUND), np.sum(rows, axis=0)[2]
            measured = f"{found} of {2 * len(rows)} found, {count:.0f} reported"
            yield f"{sensors.upper()} rhythms in 60 s of {name}", measured, "no stated target"


def epochs(folder):
    head = head_of("meg", "oct6")
    simulation = simulate(head, nave=500, sfreq=500, seed=0)
    trials, cov = simulation.to_epochs(), simulation.noise_cov
    fit = fit_inverse(simulation.evoked, head.forward, cov)
    inverse = make_inverse_operator(trials.info, head.forward, cov)

    def peer(trials):
        """Signed time courses, which is MNE's quickest form."""
        stcs = apply_inverse_epochs(trials, inverse, 1, pick_ori="normal", return_generator=True)
        return sum(stc.data[0, 0] for stc in stcs)

    def maps():
        stcs = fit.apply(trials, pick_ori="normal", return_generator=True)
        return sum(stc.data[0, 0] for stc in stcs)

    theirs = best_time(lambda: peer(trials), probe=lambda: peer(trials[:10]))
    for name, call in (("time courses", lambda: fit.apply(trials, compact=True)), ("maps", maps)):
        ours = best_time(call)
        measured = f"{theirs.seconds / ours.seconds:.0f}× ({ours} against {theirs})"
        yield f"500 epochs, {name}, against apply_inverse_epochs", measured, "10×"


def _an_hour(folder):
    mne.set_log_level("error")
    raw = mne.concatenate_raws([mne.io.read_raw_fif(folder / "minute_raw.fif") for _ in range(60)])
    forward = mne.read_forward_solution(folder / "hour-fwd.fif")
    start = time.perf_counter()
    fit = fit_inverse(raw, forward, mne.read_cov(folder / "hour-cov.fif"))
    middle = time.perf_counter()
    shape = fit.apply(raw, compact=True).shape
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak too
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    return peak, shape, middle - start, time.perf_counter() - middle


def hour(folder):
    """Fit and apply 306 channels at 1 kHz: a minute on disk, read 60 times over. Linux only."""
    head = head_of("meg", "oct6")
    simulation, raw = rhythm(head_of("meg", "ico3"), 0, 60)
    raw.resample(1000).save(folder / "minute_raw.fif")
    simulation.noise_cov.save(folder / "hour-cov.fif")
    mne.write_forward_solution(folder / "hour-fwd.fif", head.forward)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        peak, shape, fitting, applying = fresh.submit(_an_hour, folder).result()
    measured = f"{peak / 1e9:.2f} GB ({shape}; fit {fitting:.0f} s, apply {applying:.0f} s)"
    yield "An hour of Raw, peak memory of the process", measured, "1 GB"


def _write_study(folder):
    head = head_of("eeg", "ico4")
    positions = head.forward["source_rr"]
    mne.write_forward_solution(folder / "shared-fwd.fif", head.forward)
    areas = [(-0.055, 0.005, 0.06), (0.055, 0.005, 0.06), (0.02, -0.065, 0.08)]
    nearest = [np.linalg.norm(positions - area, axis=1).argsort()[:25] for area in areas]
    for number in range(N_SUBJECTS):
        rng = np.random.default_rng(number)
        options = {"locations": [rng.choice(near) for near in nearest], "sfreq": 250, "seed": rng}
        options["waveforms"] = lambda t: np.exp(-(((t - [[0.09], [0.12], [0.17]]) / 0.03) ** 2))
        conditions = {"attended": [60e-9, 60e-9, 50e-9], "ignored": [60e-9, 30e-9, 0]}
        simulations = [
            simulate(head, amplitudes=each, nave=150, **options) for each in conditions.values()
        ]
        for name, simulation in zip(conditions, simulations, strict=True):
            simulation.evoked.comment = name
        mne.write_evokeds(folder / f"s{number}-ave.fif", [each.evoked for each in simulations])
        simulations[0].noise_cov.save(folder / f"s{number}-cov.fif")
    return [str(folder / n) for n in ("{subject}-ave.fif", "shared-fwd.fif", "{subject}-cov.fif")]


def _kill_midway(out, kill):
    """Call ``kill`` once a quarter of the subjects are saved, and say how many were."""
    deadline = time.monotonic() + 600
    while (count := len(list(out.glob("subjects/*/fit-sbl.h5")))) < N_SUBJECTS // 4:
        if time.monotonic() > deadline:
            break
        time.sleep(0.01)
    kill()
    return count


def subjects(folder):
    import psutil
    from distributed import LocalCluster

    patterns = _write_study(folder)
    study = Study(*patterns)

    def timed(name, **options):
        start = time.perf_counter()
        return run_study(
            study, folder / name, progress=False, **options
        ), time.perf_counter() - start

    serial, seconds = timed("serial")

    def compared(run, seconds):
        pairs = [[read_fit(r.fits[name]) for r in (run, serial)] for name in run.fits]
        same = sum(np.array_equal(one.kernel, other.kernel) for one, other in pairs)
        drafts = len(list(run.fits["s0"].parents[2].rglob(".*")))
        return f"{same} identical, {drafts} partial files, {seconds:.1f} s", f"{N_SUBJECTS}, 0"

    yield "Subjects, serial", *compared(serial, seconds)
    yield "Subjects, joblib, 2 workers", *compared(*timed("joblib", n_jobs=2))
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        address = cluster.scheduler_address
        yield "Subjects, Dask, 2 workers", *compared(*timed("dask", scheduler=address))
        with ThreadPoolExecutor(1) as watcher:
            worker = psutil.Process(cluster.workers[0].pid)
            killed = watcher.submit(_kill_midway, folder / "worker", worker.kill)
            result = timed("worker", scheduler=address)
        yield f"Subjects, a Dask worker killed after {killed.result()}", *compared(*result)
        for name, workers in (("serial", {}), ("Dask", {"scheduler": address})):
            out = folder / f"killed {name}"
            command = [sys.executable, "-c", "from mne_sbl.cli import main; main()", "batch"]
            command += [*patterns[:2], "--cov", patterns[2], "--out", str(out)]
            command += [f"--{key}={value}" for key, value in workers.items()]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                count = _kill_midway(out, process.kill)
            run, seconds = timed(out.name, **workers)
            label = f"Subjects, {name} run killed after {count}, resumed with {len(run.reused)}"
            yield label, *compared(run, seconds)
    start = time.perf_counter()
    group = group_result(serial)
    group.save(folder / "group")
    counts = [len(site.subjects) for site in group.sites]
    measured = f"{counts} ({time.perf_counter() - start:.1f} s with the report)"
    yield "Subjects at each site of the group", measured, "3 true sites"


PARTS = {part.__name__: part for part in (identities, contrast, ongoing, epochs, hour, subjects)}

if __name__ == "__main__":
    mne.set_log_level("error")
    with TemporaryDirectory() as scratch:
        chosen = [PARTS[name] for name in sys.argv[1:] or PARTS]
        rows = (row for part in chosen for row in part(Path(scratch)))
        print_table(["what", "measured", "target"], rows)
