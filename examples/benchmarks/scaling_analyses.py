"""The timing table's rows for the calls that build on a fit or on a recording of trials."""

import os
import tempfile
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from unittest import mock

import mne
import numpy as np
from rhythms import dics
from scaling_inputs import template
from scaling_rows import MNE_SCRIPT, Row, python

import mne_sbl as sbl
from mne_sbl.simulation import simulate_response

SFREQ, BAND, N_MAPS = 200.0, (8, 26), 20
#: The sensors, the source space, the trials of each of two conditions, and the people in a group.
SMALL, LARGE = ("10-20", "ico3", 20, 6), ("meg+eeg", "ico4", 60, 4)


class Session:
    """Trials with two deflections and a rhythm, in turn with trials of noise alone."""

    def __init__(self, sensors, spacing, n_trials, n_people):
        self.head, self.n_people = template(sensors, spacing), n_people
        self.forward, info = self.head.forward, self.head.info
        simulate = partial(simulate_response, self.forward, info, self.head.noise_cov)
        options = {"nave": n_trials, "sfreq": SFREQ, "tmin": -0.5, "tmax": 1.5}
        task = simulate(
            n_sources=3, amplitudes=[300e-9, 60e-9, 60e-9], waveforms=self.shapes, seed=3, **options
        )
        self.task, self.rest = (
            task.to_epochs(),
            simulate(n_sources=0, seed=4, **options).to_epochs(),
        )
        self.rest.events[:, 0] += n_trials
        self.trials = self.task.copy().crop(-0.2, 0.4)
        self.inputs = self.trials.average(), self.forward, self.trials
        self.size = f"{info['nchan']} × {self.forward['nsource']:,}, {n_trials} trials"

    @staticmethod
    def shapes(times):
        deflections = np.exp(-(((times - [[0.05], [0.17]]) / 0.025) ** 2))
        return np.vstack([deflections, np.sin(20 * np.pi * times) * (times > 0.5)])

    @cached_property
    def raw(self):
        trials = np.stack([self.task.get_data(), self.rest.get_data()], axis=1)
        raw = mne.io.RawArray(np.hstack(np.concatenate(trials)), self.task.info)
        onsets = 0.5 + np.arange(2 * len(trials)) * len(self.task.times) / SFREQ
        return raw.set_annotations(mne.Annotations(onsets, 0, ["task", "rest"] * len(trials)))

    @cached_property
    def fit(self):
        return self.fit_again()

    def fit_again(self):
        return sbl.fit_inverse(*self.inputs)

    @cached_property
    def maps(self):
        return mne.EvokedArray(self.task.get_data()[:N_MAPS, :, 110].T, self.task.info)


session = cache(Session)


def rhythms():
    for case in (session(*SMALL), session(*LARGE)):
        states = case.task, case.forward, case.rest
        peer = partial(dics, *(_one_type(each) for each in states), BAND)
        power = partial(sbl.fit_power, *(_one_type(each) for each in states), band=BAND)
        size = f"{len(power.args[0].ch_names)} {case.size[case.size.index('×') :]}"
        yield Row("`fit_power`, with p-values", size, power, "DICS", peer)
        labels = [
            mne.Label(vertices, hemi=hemi, name=f"{number}-{hemi}")
            for space, hemi in zip(case.forward["src"], ("lh", "rh"), strict=True)
            for number, vertices in enumerate(np.array_split(space["vertno"], 34))
        ]
        call = partial(case.fit.region_time_courses, case.task, labels)
        yield Row("`region_time_courses`, 68 labels", case.size, call, "the fit", case.fit_again)


def _one_type(item):
    """DICS takes one type of sensor, unless it is given the noise."""
    info = item["info"] if isinstance(item, mne.Forward) else item.info
    if "grad" not in info.get_channel_types():
        return item
    names = [info["ch_names"][row] for row in mne.pick_types(info, meg="grad")]
    is_forward = isinstance(item, mne.Forward)
    return mne.pick_channels_forward(item, names) if is_forward else item.copy().pick(names)


def events():
    for case in (session(*SMALL), session(*LARGE)):
        fit = partial(sbl.fit_events, case.raw, case.forward, events="task")
        reason = "it fits each event, and 60 stretches of the background"
        yield Row("`fit_events`", case.size, fit, "one fit", case.fit_again, reason)
        found = fit()  # a copy has nothing cached
        for name, call in {
            "`table`": lambda found=found: replace(found).table(),
            "`clusters`": lambda found=found: replace(found).clusters,
        }.items():
            yield Row(f"its {name}", case.size, call, "`fit_events`", fit)
        call = partial(sbl.fit_movement, case.fit, case.forward)
        yield Row("`fit_movement`", case.size, call, "the fit", case.fit_again)
        call = partial(sbl.fit_topographies, case.maps, case.forward)
        yield Row(f"`fit_topographies`, {N_MAPS} maps", case.size, call, "one fit", case.fit_again)


def trust():
    for case in (session(*SMALL), session(*LARGE)):
        for name in ("p_value", "stability"):
            call, reason = partial(_asked, case, name), "it searches each resample of the trials"
            yield Row(f"a fit and `{name}`", case.size, call, "the fit", case.fit_again, reason)


def _asked(case, name):
    return getattr(case.fit_again().sources[0], name)


def lasso():
    for case in (session(*SMALL), session("biosemi128", *LARGE[1:])):
        path = partial(sbl.sbl_lasso_path, *case.inputs, tmin=0, tmax=0.25)
        call = partial(lambda path: path().conclusion, path)
        reason = "it tunes both methods in each of five folds"
        yield Row("`sbl_lasso_path` and `conclusion`", case.size, call, "the path", path, reason)


def groups():
    for case in (session(*SMALL), session(*LARGE)):
        count, rest = case.n_people, case.rest.copy().crop(-0.2, 0.4)
        rng = np.random.default_rng(0)
        halves = (rng.permutation(len(rest))[::2] for _ in range(count))
        people = [{"task": case.trials[rows], "rest": rest[rows]} for rows in halves]
        fit, size = partial(sbl.study.fit_group, people, case.forward), f"{count} of {case.size}"
        reason = "it fits each person, and passes over them three times for each site"
        yield Row("`fit_group`", size, fit, "one fit", case.fit_again, reason)
        yield Row("its `test`", size, partial(fit().test, "task", "rest"), "`fit_group`", fit)


def heads():
    """The first call for a cap keeps what it builds. It takes too long to be repeated."""
    with tempfile.TemporaryDirectory() as solved:
        for sensors, spacing in (("10-20", "ico3"), ("biosemi128", "oct6")):
            head = template(sensors, spacing)
            call = partial(sbl.standard_head, head.info, spacing=spacing)
            peer = partial(mne.make_forward_solution, head.info, head.trans, head.src, head.bem)
            size = f"{head.info['nchan']} × {head.forward['nsource']:,}"
            first = "a new cap" if any(Path(solved).iterdir()) else "the first call"
            for name in (first, "again"):
                timed = partial(_with_cache, call, solved)
                reason = "it solves the head's three layers, once on each machine"
                yield Row(f"`standard_head`, {name}", size, timed, "MNE's forward", peer, reason)


def _with_cache(call, folder):
    with mock.patch.dict(os.environ, MNE_SBL_CACHE=folder):
        call()


def analysis_commands():
    for case in (session(*SMALL), session(*LARGE)):
        with tempfile.TemporaryDirectory() as folder:
            items = {"ave": case.inputs[0], "fwd": case.forward, "cov": case.head.noise_cov}
            items |= {"raw": case.raw, "maps-ave": case.maps}
            files = {kind: Path(folder, f"a-{kind}.fif") for kind in items}
            for kind, item in items.items():
                item.save(files[kind])
            peer = python("-c", MNE_SCRIPT, files["ave"], files["fwd"], files["cov"])
            for name, (data, *options) in {
                "power": ["raw", "--events", "task", "rest", "--epoch", -0.5, 1.5, "--band", *BAND],
                "events": ["raw", "--events", "task"],
                "movement": ["ave", "--cov", files["cov"]],
                "topographies": ["maps-ave"],
            }.items():
                if name == "movement" and case is session(*LARGE):
                    continue  # its time is that of the animation, which `events` draws too
                options += ["--subjects-dir", case.head.subjects_dir, "--out", Path(folder, name)]
                call = python("-m", "mne_sbl", name, files[data], files["fwd"], *options)
                yield Row(f"`mne-sbl {name}`", case.size, call, "a dSPM script", peer)


ANALYSES = {
    group.__name__: group
    for group in (rhythms, events, trust, lasso, groups, heads, analysis_commands)
}
