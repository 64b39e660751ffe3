"""Print how single events, moving sources and ICA's maps are fitted in the real EEG recordings.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/events.py [PART ...]

spikes    Spikes of 60 to 150 µV at their own places, and the same epochs with no spike. The peer is
          mne.fit_dipole at the peak, with the covariance of the epochs' first 200 ms.
artefacts Real blinks, and pops of 60 to 200 µV planted in one channel at a time.
clusters  45 spikes from two or three foci.
movement  20 spikes that go 40 mm in 40 ms, or stay still; and evoked responses of one still dipole.
speed     200 spikes in 64 channels, in processor time on one thread.
maps      ICA of the "attention" recording, as it is and with pairs and midline dipoles planted.

``event_cases.py`` makes the cases.
"""

import argparse
import time
import warnings

import event_cases
import mne
import numpy as np
import real_cases
from real_heads import SKULL, _conductor, head_to_mri
from scipy.signal import find_peaks
from threadpoolctl import threadpool_limits
from timing import print_table

from mne_sbl import fit_events, fit_inverse, fit_movement, fit_topographies


def millimetres(found, true):
    return 1e3 * np.linalg.norm(np.asarray(found) - true, axis=-1)


def fit_dipoles(maps, info, noise_cov):
    evoked = mne.EvokedArray(maps, info)
    if not evoked.info["projs"]:  # or MNE would not give its lead fields the data's reference
        evoked.set_eeg_reference(projection=True)
    return mne.fit_dipole(evoked, noise_cov, _conductor(True, SKULL), head_to_mri())[0]


def peak_dipoles(epochs):
    epochs = epochs.copy().set_eeg_reference(projection=True).apply_proj()
    noise_cov = mne.compute_covariance(epochs, tmax=epochs.tmin + 0.2, method="shrunk")
    peaks = epochs.get_data()[:, :, epochs.time_as_index(0)[0]]
    return fit_dipoles(peaks.T, epochs.info, noise_cov).pos


def spikes(seeds, people):
    ours, theirs, inside, alarms, channels = [], [], [], [], []
    for seed in seeds:
        case = event_cases.spikes(seed, 30, people=people)
        for fit, true in zip(fit_events(case.epochs, case.forward).fits, case.onsets, strict=True):
            ours.append(millimetres(fit.sources[0].position, true) if fit.sources else np.inf)
            nearest = millimetres(case.forward["source_rr"], true).argmin()
            inside += [nearest in source.region() for source in fit.sources]
        theirs += list(millimetres(peak_dipoles(case.epochs), case.onsets))
        channels += [len(case.raw.ch_names)] * len(case.onsets)
        null = event_cases.spikes(seed, 60, people=people, size=0)
        alarms += list(fit_events(null.epochs, null.forward).found)
    yield f"Spikes with a source, of {len(ours)}", f"{np.isfinite(ours).mean():.1%}"
    for name, errors in (("fit_events", np.array(ours)), ("mne.fit_dipole", np.array(theirs))):
        yield f"{name}: median error; within 20 mm", _errors(errors, 20)
    for count in np.unique(channels):
        errors = np.array(ours)[channels == count]
        yield f"fit_events, {count} channels: the same", _errors(errors, 20)
    yield "95% regions that hold the spike", f"{np.mean(inside):.0%}"
    yield f"Epochs with no spike that get a source, of {len(alarms)}", f"{np.mean(alarms):.1%}"


def artefacts(seeds, people):
    rng, marks = np.random.default_rng(seeds[0]), {"eyes": [], "one channel": []}
    for seed, person in zip(seeds, people, strict=False):
        stage = event_cases.Stage(seed, (person,))
        raw, second = stage.raw.copy(), int(stage.raw.info["sfreq"])
        blinks = np.empty(0, int)
        if "Fpz" in raw.ch_names:
            blinks = find_peaks(raw.get_data("Fpz")[0], 120e-6, distance=second / 2)[0][:30]
        pops = second * np.arange(3, raw.duration - 3, 4, dtype=int)[:30]
        for at in pops:
            pop = rng.uniform(60e-6, 200e-6) * np.exp(-np.arange(second) / second / 0.08)
            row = rng.integers(len(raw.ch_names))
            raw[row, at : at + second] = raw.get_data(row, at, at + second) + pop
        for mark, data, at in (("eyes", stage.raw, blinks), ("one channel", raw, pops)):
            if len(at):
                events = np.c_[at + raw.first_samp, 0 * at, 1 + 0 * at]
                marks[mark] += list(fit_events(data, stage.forward, events=events).found)
    for name, found in zip(("Blinks", "Pops"), marks.values(), strict=True):
        yield f"{name} that get a source, of {len(found)}", f"{np.mean(found):.0%}"


def clusters(seeds, people):
    right = {}
    for seed in seeds:
        count = 2 + seed // 4 % 2
        case = event_cases.spikes(seed, 45, count, people)
        is_right = fit_events(case.epochs, case.forward).labels.max() + 1 == count
        for key in ("all", f"{len(case.raw.ch_names)} channels"):
            right.setdefault(key, []).append(is_right)
    for key, each in right.items():
        yield f"Right number of clusters, {key}", f"{sum(each)} of {len(each)}"


def movement(seeds, people):
    rows = {}
    for seed in seeds:
        for name, travel in (("Moving", event_cases.TRAVEL), ("Still", 0)):
            case = event_cases.travelling(seed, 20, travel, people)
            result = fit_events(case.raw, case.forward)
            for what, fits in (
                ("clusters", result.clusters[:1]),
                ("single spikes", result.fits[:2]),
            ):
                for path in (fit_movement(fit, case.forward) for fit in fits if fit.sources):
                    error = millimetres(path.positions[0], case.onsets[0])
                    rows.setdefault(f"{name} {what}", []).append((path.is_moving, error))
    cases = (
        real_cases.planted_dipoles(seed, people) for seed in range(3 * seeds[0], 3 * seeds[-1])
    )
    for case in (case for case in cases if len(case.positions) == 1):
        for what, noise in (("trials", case.epochs), ("baseline", None)):
            if (fit := fit_inverse(case.epochs.average(), case.forward, noise)).sources:
                path = fit_movement(fit, case.forward)
                error = millimetres(path.positions[0], case.positions[0])
                rows.setdefault(f"Still responses, noise from the {what}", []).append(
                    (path.is_moving, error)
                )
    for name, each in rows.items():
        called, errors = np.transpose(each)
        title = f"{name}, {len(each)}: called moving; onset's median error; within 15 mm"
        yield title, f"{called.mean():.0%}; {_errors(errors, 15)}"


def speed(seeds, people):
    case = event_cases.spikes(seeds[0], 200, 3, ("motor",))
    epochs, _ = case.epochs, _conductor(True, SKULL)
    marks = [time.process_time()]
    result = fit_events(epochs, case.forward)
    marks.append(time.process_time())
    for step in (lambda: result.clusters, result.table, lambda: peak_dipoles(epochs)):
        step()
        marks.append(time.process_time())
    *ours, theirs = np.diff(marks)
    names = (
        "fit_events",
        "with every event's and cluster's fit",
        "and the table, with its regions",
    )
    yield "mne.fit_dipole on 200 peaks", f"{theirs:.1f} s"
    for name, seconds in zip(names, np.cumsum(ours), strict=True):
        yield name, f"{seconds:.2f} s, {theirs / seconds:.1f} times faster"


def maps(seeds, people):
    stage, gaps, blinks, told = event_cases.Stage(0, ("attention",)), [], [], []
    for seed, method in zip(seeds, ("infomax", "fastica", "fastica"), strict=False):
        ica = event_cases.decomposed(stage.raw, seed, method)
        rows = fit_topographies(ica, stage.forward).table()
        theirs = fit_dipoles(1e-6 * ica.get_components(), ica.info, mne.make_ad_hoc_cov(ica.info))
        for row, position, goodness in zip(rows, theirs.pos, theirs.gof, strict=True):
            if goodness > 90:
                gap = millimetres([row[f"{axis}_mm"] / 1e3 for axis in "xyz"], position)
                gaps.append((gap, row["kind"] == "dipole" and not row["mark"]))
        scores = ica.score_sources(stage.raw, target="Fpz", l_freq=1, h_freq=10)
        blinks.append(rows[np.abs(scores).argmax()]["mark"] == "eyes")
    gaps, is_dipole = np.transpose(gaps)
    for name, each in (("maps", gaps), ("of them unmarked dipoles", gaps[is_dipole > 0])):
        title = f"{len(each)} {name} that mne.fit_dipole fits to 90%: median gap; within 10 mm"
        yield title, f"{_errors(each, 10)}; at most {each.max():.1f} mm"
    yield "Blinks marked as the eyes", f"{sum(blinks)} of {len(blinks)}"
    for seed in seeds:
        ica, forward, components, is_pair = event_cases.unmixed(seed)
        rows = fit_topographies(ica, forward).rows
        told.append(is_pair == [rows[each]["kind"] == "bilateral" for each in components])
    for name, each in (
        ("pairs", np.array(told)[:, is_pair]),
        ("midline dipoles", np.array(told)[:, ~is_pair]),
    ):
        yield f"Planted {name} told right", f"{each.sum()} of {each.size}"


def _errors(errors, limit):
    return f"{np.median(errors):.1f} mm; {np.mean(errors <= limit):.0%}"


PARTS = {part.__name__: part for part in (spikes, artefacts, clusters, movement, speed, maps)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS))
    parser.add_argument("--cases", type=int, default=24, help="recordings for each part")
    parser.add_argument("--seed", type=int, default=1000, help="the first case")
    parser.add_argument(
        "--people", nargs="+", default=real_cases.EVERYONE, help="such as motor-04 rest"
    )
    arguments = parser.parse_args()
    mne.set_log_level("error")
    warnings.filterwarnings("ignore", "FastICA did not converge")
    seeds = range(arguments.seed, arguments.seed + arguments.cases)
    with threadpool_limits(1):
        for name in arguments.parts:
            print_table((name.capitalize(), "Result"), PARTS[name](seeds, tuple(arguments.people)))
