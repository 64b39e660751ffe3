"""Turn the data sets' files into the arguments of ``solve_inverse``. Nothing is downloaded."""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from .catalogue import DATASETS, find

#: Metres. The phantom's dipoles lie in its upper half, within 65 mm of its centre.
PHANTOM_RADIUS = 0.07


@dataclass(frozen=True)
class Recording:
    """One average, with all that is needed to localize and draw it."""

    evoked: mne.Evoked
    forward: mne.Forward
    noise_cov: mne.Covariance
    subjects_dir: Path | None


def load_sample(condition: str = "Left Auditory") -> Recording:
    """Load a condition: "Left Auditory", "Right Auditory", "Left visual" or "Right visual"."""
    folder, files = _files("sample")
    return Recording(
        mne.read_evokeds(files["evoked"], condition, baseline=(None, 0)),
        mne.read_forward_solution(files["forward"]),
        mne.read_cov(files["noise_cov"]),
        folder / "subjects",
    )


def load_somato() -> Recording:
    """Average the somatosensory responses, and take the noise from before the stimuli."""
    folder, files = _files("somato")
    raw = mne.io.read_raw_fif(files["raw"])
    events = mne.find_events(raw, stim_channel="STI 014")
    limits = {"grad": 4000e-13, "eog": 350e-6}  # artefacts and blinks
    epochs = mne.Epochs(
        raw, events, 1, -0.3, 0.3, picks=["meg", "eog"], reject=limits, preload=True
    )
    return Recording(
        epochs.average(),
        mne.read_forward_solution(files["forward"]),
        mne.compute_covariance(epochs, tmax=0, rank="info"),
        folder / "derivatives" / "freesurfer" / "subjects",
    )


def load_phantom(spacing: float = 4.0) -> tuple[list[Recording], np.ndarray]:
    """Average each dipole's bursts, on a grid of ``spacing`` mm. Return the true positions too.

    The positions are in metres and head coordinates, shape (32, 3).
    """
    raw = mne.io.read_raw_fif(_files("phantom")[1]["raw"])
    raw.info["bads"] = [name for name in ("MEG1933", "MEG2421") if name in raw.ch_names]
    positions, _ = mne.dipole.get_phantom_dipoles()
    numbers = list(range(1, len(positions) + 1))
    events, quiet = mne.find_events(raw, stim_channel="STI201"), (None, -0.05)
    epochs = mne.Epochs(raw, events, numbers, -0.1, 0.1, quiet, picks="meg", preload=True)
    noise_cov = mne.compute_covariance(epochs, tmax=quiet[1])

    steps = np.arange(-PHANTOM_RADIUS, PHANTOM_RADIUS, 1e-3 * spacing)
    points = np.stack(np.meshgrid(steps, steps, steps[steps > 0]), axis=-1).reshape(-1, 3)
    points = points[np.linalg.norm(points, axis=1) < PHANTOM_RADIUS]
    src = mne.setup_volume_source_space(pos={"rr": points, "nn": points * 0 + [0, 0, 1]})
    sphere = mne.make_sphere_model(r0=(0, 0, 0), head_radius=None)
    forward = mne.make_forward_solution(epochs.info, None, src, sphere, eeg=False)
    # A dipole's first and last bursts overlap the switch to its neighbours.
    evokeds = [epochs[str(number)][1:-1].average() for number in numbers]
    return [Recording(evoked, forward, noise_cov, None) for evoked in evokeds], positions


def _files(name: str) -> tuple[Path, dict[str, Path]]:
    folder = find(name)
    if folder is None:
        raise FileNotFoundError(
            f"The {name} data set is not on this machine. Get it with `python -m data_fetch {name}`"
            ", or point MNE_DATA at the folder that holds it."
        )
    return folder, {role: folder / path for role, path in DATASETS[name].files.items()}
