"""Sensors, noise and the two forward models behind the accuracy benchmark.

``MNE_SBL_DATA`` names the folder of recordings, and ``MNE_SBL_CACHE`` where built files are kept.
"""

import getpass
import os
import tempfile
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mne_sbl.simulation import template_head

#: Metres in head coordinates: a coregistration error of 1.7 mm.
SHIFT = np.array([1e-3, 1e-3, 1e-3])
#: S/m in the simulated head. The inverted model keeps MNE's 0.006.
TRUE_SKULL = 0.01
VISIBLE_FRACTION = 0.7
#: Arrays that the sample recording lacks. They sit on the template head, with its modelled noise.
TEMPLATE_SENSORS = {"eeg256": "biosemi256", "opm": "opm"}
MODALITIES = ("meg", "eeg", "meg+eeg")


@dataclass(frozen=True)
class Setup:
    info: mne.Info
    noise_cov: mne.Covariance
    forward: mne.Forward  # oct6, free: the one to invert with
    true_forward: mne.Forward  # ico5, fixed, shifted, another skull: the one to simulate with
    subjects_dir: Path


def data_folder():
    if "MNE_SBL_DATA" not in os.environ:
        raise SystemExit("Set MNE_SBL_DATA to the folder of recordings and their forward models.")
    return Path(os.environ["MNE_SBL_DATA"])


def cache_folder():
    default = Path(tempfile.gettempdir()) / f"mne-sbl-benchmarks-{getpass.getuser()}"
    folder = Path(os.environ.get("MNE_SBL_CACHE", default))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(name, build):
    """Return the path of a cached file. ``build(path)`` writes it the first time."""
    path = cache_folder() / name
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            build(Path(scratch) / name)
            (Path(scratch) / name).replace(path)
    return path


@cache
def load(modality):
    """Return the setup for "meg", "eeg", "meg+eeg", "eeg19", "eeg256", "maxwell" or "opm"."""
    if modality in TEMPLATE_SENSORS:
        return _template(modality)
    sample = _sample()
    blank = mne.EvokedArray(np.zeros((sample.info["nchan"], 1)), sample.info)
    if modality == "eeg19":
        blank.pick(_nearest_ten_twenty(load("eeg").info))
        blank = mne.EvokedArray(blank.data, _without_projectors(blank.info))
        blank.set_eeg_reference(projection=True)
    elif modality == "maxwell":
        blank = mne.EvokedArray(blank.pick("meg").data, _without_projectors(blank.info))
    elif modality in MODALITIES:
        blank.pick(modality.split("+"), exclude="bads")
    else:
        raise ValueError(f"Unknown modality {modality!r}.")
    return replace(sample, info=blank.info)


@cache
def visible(modality):
    """Return the true forward's locations with the largest whitened fields."""
    setup = load(modality)
    noise_cov = setup.noise_cov.copy()
    whitener, names = mne.cov.compute_whitener(noise_cov, setup.info, pca=True, verbose="error")
    solution = setup.true_forward["sol"]
    gain = solution["data"][mne.pick_channels(solution["row_names"], names, ordered=True)]
    strength = np.linalg.norm(whitener @ gain, axis=0)
    return np.flatnonzero(strength >= np.quantile(strength, 1 - VISIBLE_FRACTION))


@cache
def maxwell_operator():
    """Return Maxwell filtering as a matrix, with the Info that it leaves."""
    info = load("maxwell").info
    identity = mne.io.RawArray(np.eye(info["nchan"]), info)
    filtered = mne.preprocessing.maxwell_filter(identity, origin=(0, 0, 0.04), verbose="error")
    return filtered.get_data(), filtered.info


def _without_projectors(info):
    return mne.Info({**info, "projs": []})


def _nearest_ten_twenty(info):
    """Name the electrodes nearest to the 19 places of the 10-20 system."""
    path = cached("10-20-info.fif", lambda path: template_head("10-20").info.save(path))
    wanted, have = (
        np.array([channel["loc"][:3] for channel in cap["chs"]])
        for cap in (mne.io.read_info(path), info)
    )
    _, picks = linear_sum_assignment(cdist(wanted - wanted.mean(0), have - have.mean(0)))
    return [info.ch_names[pick] for pick in sorted(picks)]


@cache
def _sample():
    folder = data_folder() / "sample"
    info = mne.io.read_info(folder / "left-auditory-ave.fif.gz")
    forward = mne.read_forward_solution(folder / "oct6-fwd.fif")
    layers = mne.read_bem_surfaces(folder / "three-layer-bem.fif")
    truth = _true_forward("sample", info, forward, lambda: layers, folder / "subjects")
    return Setup(info, mne.read_cov(folder / "noise-cov.fif"), forward, truth, folder / "subjects")


def _template(modality):
    subjects_dir = cache_folder() / "subjects"

    @cache
    def head():
        return template_head(TEMPLATE_SENSORS[modality], spacing="oct6", subjects_dir=subjects_dir)

    info = mne.io.read_info(cached(f"{modality}-info.fif", lambda path: head().info.save(path)))
    noise_cov = mne.read_cov(
        cached(f"{modality}-cov.fif", lambda path: head().noise_cov.save(path))
    )
    path = cached(f"{modality}-fwd.fif", lambda path: head().forward.save(path))
    forward = mne.read_forward_solution(path)
    truth = _true_forward(modality, info, forward, lambda: head().bem["surfs"], subjects_dir)
    return Setup(info, noise_cov, forward, truth, subjects_dir)


def _true_forward(name, info, forward, read_layers, subjects_dir):
    def build(path):
        layers = deepcopy(read_layers())
        for layer in layers:
            if layer["id"] == FIFF.FIFFV_BEM_SURF_ID_SKULL:
                layer["sigma"] = TRUE_SKULL
        trans = deepcopy(forward["mri_head_t"])
        trans["trans"][:3, 3] += SHIFT
        src = mne.setup_source_space("template", "ico5", subjects_dir=subjects_dir, add_dist=False)
        bem = mne.make_bem_solution(layers)
        mne.make_forward_solution(info, trans, src, bem, mindist=5.0).save(path)

    free = mne.read_forward_solution(cached(f"{name}-true-fwd.fif", build))
    return mne.convert_forward_solution(free, force_fixed=True, copy=False)
