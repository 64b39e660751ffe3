"""Measure the standard head, pooled runs and depth electrodes. docs/heads.md has the figures.

    python examples/benchmarks/standard_heads.py [PART ...] [--cases 60] [--seed 1000]

``MNE_SBL_DATA`` names the folder of recordings. The parts are listed in ``PARTS``.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import combinations, product
from pathlib import Path

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans, invert_transform
from scipy.spatial.transform import Rotation
from setups import TRUE_SKULL, data_folder

from mne_sbl import fit_inverse, forward_from_gain, standard_head
from mne_sbl.head.caps import ten_five
from mne_sbl.head.conductor import CONDUCTIVITY, Template
from mne_sbl.head.template import boundaries, head_to_mri, write_subject
from mne_sbl.simulation import simulate_response, template_head

HAND_AREA = np.array([-40, -24, 52])


def distance(a, b):
    return np.linalg.norm(np.subtract(a, b), axis=-1)


def in_mni(forward, positions):
    return 1e3 * apply_trans(np.linalg.inv(forward["mri_head_t"]["trans"]), positions)


def focal(fit):
    return [source for source in fit.sources if source.kind != "diffuse"]


def spread(errors):
    errors = np.array(errors)
    return (
        f"median {np.median(errors):.1f} mm, mean {errors.mean():.1f} "
        f"± {errors.std() / np.sqrt(len(errors)):.1f} (n = {len(errors)})"
    )


def nerve(seeds):
    """The median nerve, with the same electrodes in three frames."""
    tilt = Rotation.from_euler("x", 15, degrees=True).as_matrix()
    frames = {"metres": np.eye(3), "millimetres": 1e3 * np.eye(3), "small, tilted": 0.9 * tilt}
    windows = ("N20 ± 4 ms", "12 to 40 ms", "whole epoch")
    for path, window in product(sorted(data_folder().glob("averages/nerve-*")), windows):
        found = []
        for matrix in frames.values():
            evoked = mne.read_evokeds(path)[0]
            for channel in evoked.info["chs"]:
                channel["loc"][:3] = matrix @ channel["loc"][:3]
            peak = float(evoked.comment.split()[1]) / 1e3
            spans = (peak - 0.004, peak + 0.004), (0.012, 0.04), (None, None)
            times = dict(zip(("tmin", "tmax"), spans[windows.index(window)], strict=True))
            forward = standard_head(evoked.info).forward
            found.append(in_mni(forward, fit_inverse(evoked, forward, **times).sources[0].position))
        apart = max(distance(a, b) for a, b in combinations(found, 2))
        misses = distance(found, HAND_AREA).round(1)
        print(f"{path.name}, {window}: {misses} mm from the hand area, {apart:.1f} mm apart")


def locs(seeds):
    """EEGLAB's electrode file against the same electrodes by name."""
    raw = mne.io.read_raw(data_folder() / "continuous/attention-raw.fif.gz", preload=True)
    raw.filter(0.5, 30).set_montage(None)
    montage = mne.channels.read_custom_montage(data_folder() / "as-saved/attention.locs")
    placed = raw.copy().set_montage(montage, match_case=False)
    heads = standard_head(raw.info), standard_head(placed.info)
    places = [1e3 * np.array(list(head.alignment.electrodes.values())) for head in heads]
    print(f"electrodes: {spread(distance(*places))}")
    noise_cov, gaps = mne.compute_raw_covariance(raw), []
    for seed in seeds:
        sim = simulate_response(
            heads[0].forward, raw.info, noise_cov, n_sources=1, amplitudes=5e-8, nave=300, seed=seed
        )
        fits = [focal(fit_inverse(sim.evoked, head.forward, sim.noise_cov)) for head in heads]
        if all(fits):
            gaps.append(1e3 * distance(fits[0][0].position, fits[1][0].position))
    print(f"planted sources: {spread(gaps)}, largest {max(gaps):.1f}")
    for event, (tmin, tmax) in product(("square", "rt"), ((-0.2, 0.3), (-0.2, 0.6))):
        found = []
        for data, head in zip((raw, placed), heads, strict=True):
            epochs = mne.Epochs(data, event_id=event, tmin=tmin, tmax=tmax, preload=True)
            found.append(fit_inverse(epochs.average(), head.forward, epochs).sources)
        for source in found[0]:
            same = [1e3 * distance(source.position, s.position) for s in found[1]] or [np.nan]
            print(f"recorded {event} to {tmax} s, {source.kind}: {min(same):.1f} mm")


def mni_to_sample():
    return np.vstack([np.loadtxt(data_folder() / "sample/template-to-mri.txt"), [0, 0, 0, 1]])


def sample_cases():
    """Yield a name, the true forward, sensors and noise, and the sensors and forward to fit."""
    folder = data_folder() / "sample"
    both = mne.io.read_info(folder / "left-auditory-ave.fif.gz")
    eeg, meg = (mne.pick_info(both, mne.pick_types(both, **{k: True})) for k in ("eeg", "meg"))
    layers = mne.read_bem_surfaces(folder / "three-layer-bem.fif")
    layers[1]["sigma"] = TRUE_SKULL
    src = mne.setup_source_space("template", "ico5", "white", folder / "subjects", add_dist=False)
    model = folder / "head-mri-trans.fif", src, mne.make_bem_solution(layers)
    template = Template.find(None, False)
    standard = template.source_space("surface", "oct6"), template.conductor(CONDUCTIVITY)

    # The recording has no 10-10 cap, so one is put on its scalp: over the matching parts of its
    # skull, as a tape measure would, and then from its ears, which were marked 30 mm lower.
    cap = template_head("eeg")
    by_ears, bare = (cap.info.copy().set_montage(montage) for montage in (ten_five(), None))
    worn, head = by_ears.copy(), standard_head(bare)
    to_head = mne.read_trans(model[0])
    to_head = to_head if to_head["to"] == FIFF.FIFFV_COORD_HEAD else invert_transform(to_head)
    for channel, place in zip(worn["chs"], head.alignment.electrodes.values(), strict=True):
        channel["loc"][:3] = apply_trans(to_head, apply_trans(mni_to_sample(), 1e3 * place) / 1e3)
    truth = mne.make_forward_solution(worn, *model, mindist=5.0), worn, cap.noise_cov
    yield "10-10 names", *truth, bare, head.forward
    yield (
        "MNE's recipe",
        *truth,
        by_ears,
        mne.make_forward_solution(by_ears, "fsaverage", *standard),
    )
    truth = mne.make_forward_solution(by_ears, *model, mindist=5.0), by_ears, cap.noise_cov
    yield "10-10 names, cap set by the ears", *truth, bare, head.forward
    true = mne.make_forward_solution(both, *model, mindist=5.0)
    noise_cov, bare = mne.read_cov(folder / "noise-cov.fif"), eeg.copy().set_montage(None)
    yield "own cap, digitised", true, eeg, noise_cov, eeg, standard_head(eeg).forward
    yield (
        "own cap, by name",
        true,
        eeg,
        noise_cov,
        bare,
        standard_head(bare, montage="mgh60").forward,
    )
    yield "MEG, head shape", true, meg, noise_cov, meg, standard_head(meg).forward


def sample(seeds):
    """One source in the sample subject's head, with another skull conductivity."""
    to_mni = np.linalg.inv(mni_to_sample())
    for name, true, recorded, noise_cov, given, forward in sample_cases():
        is_recipe = name == "MNE's recipe"
        errors, covered, radii, extra, peaks = [], [], [], [], {"dSPM": [], "eLORETA": []}
        candidates = in_mni(forward, forward["source_rr"])
        if is_recipe:
            inverse = mne.minimum_norm.make_inverse_operator(given, forward, noise_cov)
        for seed in seeds:
            # A person's folds are not the template's, so every other source points anywhere.
            direction = np.random.default_rng(seed).normal(size=(1, 3)) if seed % 2 else None
            options = {"n_sources": 1, "orientations": direction, "nave": 100, "seed": seed}
            sim = simulate_response(true, recorded, noise_cov, **options)
            evoked = sim.evoked
            for channel in evoked.info["chs"]:
                channel["loc"] = given["chs"][given.ch_names.index(channel["ch_name"])]["loc"]
            place = apply_trans(to_mni, in_mni(true, sim.positions[0]))
            if not (sources := focal(fit_inverse(evoked, forward, sim.noise_cov))):
                continue
            errors.append(distance(in_mni(forward, sources[0].position), place))
            region = sources[0].region(0.95)
            covered.append(distance(candidates, place).argmin() in region)
            radii.append(distance(candidates[region], candidates[region[0]]).max())
            extra.append(len(sources) - 1)
            for method in peaks if is_recipe else ():
                stc = mne.minimum_norm.apply_inverse(evoked, inverse, method=method)
                at = np.abs(sim.time_courses[0]).argmax()
                peaks[method].append(distance(candidates[stc.data[:, at].argmax()], place))
        print(
            f"{name}: {spread(errors)} of {len(seeds)}; regions cover {np.mean(covered):.0%} and "
            f"reach {np.median(radii):.0f} mm; {np.mean(extra):.2f} more dipoles a fit"
        )
        for method in peaks if is_recipe else ():
            print(f"{name}, {method}: {spread(peaks[method])}")


def command(seeds):
    """An EDF file to a report, with an empty cache and then a full one."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("first", "second"):
            words = ["solve", data_folder() / "as-saved/motor.edf", "--events", "T1", "T2"]
            before = os.times()
            subprocess.run(
                [sys.executable, "-m", "mne_sbl", *words, "--out", Path(folder, name)],
                env=os.environ | {"MNE_SBL_CACHE": folder},
                check=True,
                capture_output=True,
            )
            spent = np.subtract(os.times(), before)
            print(f"{name} time: {spent[2:4].sum():.1f} s of processor, {spent[4]:.1f} s in all")
    info = mne.io.read_raw(data_folder() / "as-saved/motor.edf").info
    standard_head(info)
    start = time.process_time()
    standard_head(info)
    print(f"a second call of standard_head: {time.process_time() - start:.2f} s")


def runs(seeds):
    """Two MEG runs of 50 trials, 14 mm apart, against one of 100 at either position."""
    infos = [template_head("meg").info for _ in range(2)]
    infos[1]["dev_head_t"]["trans"][:3, 3] += 0.014 * np.array([2, -2, 1]) / 3
    heads = [template_head(info, spacing="oct6") for info in infos]
    trues = [template_head(info, spacing="ico5").forward for info in infos]
    forwards, noises = [head.forward for head in heads], [head.noise_cov for head in heads]
    errors = {"one run": [], "one run, moved": [], "two runs": [], "two runs, one forward": []}
    for seed in seeds:
        first = simulate_response(trues[0], infos[0], noises[0], n_sources=2, seed=seed)
        same = {"locations": first.locations, "waveforms": first.time_courses}
        same["amplitudes"] = np.abs(first.time_courses).max(axis=1)
        whole, half = (
            [
                simulate_response(*model, nave=nave, seed=[seed, nave, run], **same)
                for run, model in enumerate(zip(trues, infos, noises, strict=True))
            ]
            for nave in (100, 50)
        )
        evokeds = [sim.evoked for sim in half]
        fits = [fit_inverse(s.evoked, f, s.noise_cov) for s, f in zip(whole, forwards, strict=True)]
        fits.append(fit_inverse(evokeds, forwards, [sim.noise_cov for sim in half]))
        evokeds[1].info["dev_head_t"] = infos[0]["dev_head_t"]
        fits.append(fit_inverse(evokeds, forwards[0], half[0].noise_cov))
        for each, fit in zip(errors.values(), fits, strict=True):
            found = [source.position for source in focal(fit)] or [np.full(3, np.inf)]
            each += [min(1e3 * distance(found, place).min(), 30) for place in first.positions]
    for name, each in errors.items():
        print(f"{name}: {spread(each)}")


def depth(seeds):
    """Dipoles on and between the points of a 5 mm grid, among 12 shafts in a uniform conductor."""
    across = product((-20, -7, 7, 20), (-15, 0, 15), np.arange(-22.5, 23, 5))
    contacts = 1e-3 * np.array([(x, y + 1.3, z + 1.7) for y, z, x in across])
    info = mne.create_info([f"S{k // 10}-{k % 10}" for k in range(len(contacts))], 250.0, "seeg")
    for channel, contact in zip(info["chs"], contacts, strict=True):
        channel["loc"][:3] = contact

    def gain(places):
        offsets = contacts[:, None] - places
        return offsets / (4 * np.pi * 0.33 * np.linalg.norm(offsets, axis=2, keepdims=True) ** 3)

    grid = 1e-3 * np.array(list(product(np.arange(-30, 31, 5), repeat=3)))
    forward, times = forward_from_gain(gain(grid), info, grid), np.arange(-50, 100) / 250
    bases = np.linalg.svd(gain(grid).transpose(1, 0, 2), full_matrices=False)[0]
    courses = np.exp(-0.5 * ((times - np.array([[0.1], [0.2]])) / 0.02) ** 2)
    for name in ("on the grid", "between its points"):
        errors, scans = [], []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            places = rng.uniform(-0.02, 0.02, (2, 3))
            places = 0.005 * np.round(places / 0.005) if name == "on the grid" else places
            moments = Rotation.random(2, random_state=rng).apply([0, 0, 20e-9])
            fields = np.einsum("cla,la->cl", gain(places), moments)
            background = gain(rng.uniform(-0.06, 0.06, (300, 3))).reshape(len(contacts), -1)
            data = fields @ courses + 2e-10 * background @ rng.normal(size=(900, len(times)))
            data += 1e-6 * rng.normal(size=data.shape)
            fit = fit_inverse(mne.EvokedArray(data, info, -0.2), forward)
            found = [source.position for source in focal(fit)] or [np.ones(3)]
            errors += [1e3 * distance(found, place).min() for place in places]
            best = np.linalg.norm(fields.T @ bases, axis=2).argmax(axis=0)
            scans += list(1e3 * distance(grid[best], places))
        for who, each in (("fit", errors), ("least squares on each noiseless field", scans)):
            print(
                f"{name}, {who}: {spread(each)}; {np.mean(np.less(each, 5.01)):.0%} within a step"
            )


def mesh(seeds):
    """The lead fields against those from 2,562 vertices a layer."""
    head, gains = template_head("eeg"), []
    with tempfile.TemporaryDirectory() as folder:
        for name, layers in (("ours", boundaries), ("fine", lambda: boundaries([2562] * 3))):
            write_subject(Path(folder, name), layers)
            bem = Template(Path(folder, name)).solved(CONDUCTIVITY, None)
            gain = mne.make_forward_solution(head.info, head_to_mri(), head.src, bem)["sol"]["data"]
            gains.append((gain - gain.mean(axis=0)).T.reshape(head.forward["nsource"], -1))
    sizes = [np.linalg.norm(gain, axis=1, keepdims=True) for gain in gains]
    shape = np.quantile(distance(gains[0] / sizes[0], gains[1] / sizes[1]), [0.5, 0.95])
    print(f"shape differs by {shape.round(3)}, size by {np.median(sizes[0] / sizes[1]):.3f} times")


PARTS = {part.__name__: part for part in (nerve, locs, sample, command, runs, depth, mesh)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    mne.set_log_level("error")
    for part in arguments.parts:
        print(f"== {part} ==", flush=True)
        PARTS[part](range(arguments.seed, arguments.seed + arguments.cases))
