"""The accuracy benchmark's simulated cases.

One to five sources of 20-50 nAm, at least 30 mm apart, among the 70% most visible locations, fire
with overlapping waveforms. The noise has the sample recording's covariance, is low-passed at 40 Hz
and averaged over 50 trials; the covariance handed over is estimated from other noise. Responses
come from one forward model (ico5, along the normals, another skull, shifted by 1.7 mm) and are
inverted with another (oct6). The seed sets the modality, the count and the radius in turn, so any
30 consecutive seeds are balanced. Tune on ``seeds("tune", n)`` and report on the others.
"""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import setups
from scipy.spatial.distance import cdist

from mne_sbl.simulation import simulate_response
from mne_sbl.simulation.sources import random_waveforms

FIRST_SEED = {"tune": 0, "report": 1000}
EPOCH = {"sfreq": 400.0, "tmin": -0.2, "tmax": 0.3, "lowpass": 40.0, "nave": 50}
MAX_SOURCES = 5
AMPLITUDE = (20e-9, 50e-9)
PATCH_RADII = (0.012, 0.020)
PATCH_GAIN = 3.0
#: Metres between the two sources of a bilateral pair, at least.
PAIR_GAP = 0.03

STRESS = {
    "5-trials": {"nave": 5},
    "500-trials": {"nave": 500},
    "eeg19": {"modality": "eeg19"},
    "eeg256": {"modality": "eeg256"},
    "bilateral": {"n_sources": 2},
    "maxwell": {"modality": "maxwell"},
    "opm": {"modality": "opm"},
}
KINDS = {"focal": {}, "extended": {}, "noise": {"n_sources": 0}, **STRESS}


@dataclass(frozen=True)
class Case:
    """What a solver is given, and the truth.

    True places are anatomical: where the active cortex lies in ``forward``'s head coordinates.
    The coregistration error therefore counts against every method.
    """

    evoked: mne.Evoked
    forward: mne.Forward
    noise_cov: mne.Covariance
    modality: str
    kind: str
    seed: int
    subjects_dir: Path  # of the subject "template"
    positions: np.ndarray  # (n_sources, 3) centres, m
    orientations: np.ndarray  # (n_sources, 3) outward normals at the centres
    time_courses: np.ndarray  # (n_sources, n_times) total moments, A·m
    areas: np.ndarray  # (n_sources,) m²
    nearest: np.ndarray  # (n_sources,) closest indices into forward["source_rr"]
    points: np.ndarray  # (n_points, 3) every active vertex, m
    masses: np.ndarray  # (n_points,) the norm over time of each one's moment


def seeds(purpose, count):
    """Return the first ``count`` seeds for "tune" or "report"."""
    if purpose == "tune" and count > FIRST_SEED["report"]:
        raise ValueError(f"There are {FIRST_SEED['report']} tuning seeds, not {count}.")
    return range(FIRST_SEED[purpose], FIRST_SEED[purpose] + count)


def make_case(seed, kind="focal", **variation):
    """Simulate one case of a kind in ``KINDS``.

    ``variation`` overrides ``modality`` or any option of ``simulate_response``.
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {list(KINDS)}, not {kind!r}.")
    rng = np.random.default_rng(seed)
    options = {
        "modality": setups.MODALITIES[seed % len(setups.MODALITIES)],
        "n_sources": 1 + seed % MAX_SOURCES,
        **EPOCH,
        **KINDS[kind],
        **variation,
    }
    modality = options.pop("modality")
    with mne.use_log_level("error"):
        setup, visible = setups.load(modality), setups.visible(modality)
        amplitudes = rng.uniform(*AMPLITUDE, options["n_sources"])
        drawn = {"candidates": visible, "amplitudes": amplitudes}
        if kind == "extended":
            drawn.update(radius=PATCH_RADII[seed % 2], amplitudes=PATCH_GAIN * amplitudes)
        model = (setup.true_forward, setup.info, setup.noise_cov)
        if kind == "bilateral":
            drawn["locations"] = _mirrored_pair(setup.true_forward["source_rr"], visible, rng)
            drawn["waveforms"] = lambda times: random_waveforms(1, times, rng)
        truth = simulate_response(*model, **{**drawn, **options}, seed=rng)
        evoked, noise_cov = truth.evoked, truth.noise_cov
        if modality == "maxwell":
            evoked, noise_cov = _maxwell_filtered(evoked, noise_cov)

    positions = truth.positions - setups.SHIFT
    masses = np.linalg.norm(truth.stc.data, axis=1)
    return Case(
        evoked=evoked,
        forward=setup.forward,
        noise_cov=noise_cov,
        modality=modality,
        kind=kind,
        seed=seed,
        subjects_dir=setup.subjects_dir,
        positions=positions,
        orientations=truth.orientations,
        time_courses=truth.time_courses,
        areas=truth.areas,
        nearest=cdist(positions, setup.forward["source_rr"]).argmin(axis=1),
        points=setup.true_forward["source_rr"][masses > 0] - setups.SHIFT,
        masses=masses[masses > 0],
    )


def _mirrored_pair(positions, visible, rng):
    """Draw a visible location, and the visible one nearest to its mirror image."""
    points = positions[visible]
    sideways = points[:, 0] - positions[:, 0].mean()
    left = rng.choice(np.flatnonzero(sideways < -PAIR_GAP / 2))
    mirrored = points[left] - [2 * sideways[left], 0, 0]
    gaps = np.where(sideways > PAIR_GAP / 2, np.linalg.norm(points - mirrored, axis=1), np.inf)
    return visible[[left, gaps.argmin()]]


def _maxwell_filtered(evoked, noise_cov):
    operator, info = setups.maxwell_operator()
    info = mne.Info({**evoked.info, "chs": info["chs"], "proc_history": info["proc_history"]})
    filtered = mne.EvokedArray(
        operator @ evoked.data, info, evoked.tmin, nave=evoked.nave, baseline=evoked.baseline
    )
    matrix = operator @ noise_cov.data @ operator.T
    return filtered, mne.Covariance(matrix, info.ch_names, [], [], noise_cov.nfree)
