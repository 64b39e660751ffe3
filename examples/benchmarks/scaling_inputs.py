"""Simulated inputs of any size for the timing table. They build in seconds."""

from functools import cache, cached_property

import mne
import numpy as np

from mne_sbl import fit_inverse
from mne_sbl.simulation import simulate_response, template_head

#: Metres: the scalp, and the ball of sources under it.
SCALP, BRAIN = 0.09, 0.07
#: Volts of sensor noise, and A·m of background summed in power over the brain, in one trial.
SENSOR_NOISE, BACKGROUND = 1e-6, 55e-9
#: Trials in the average at each signal-to-noise ratio.
NAVE = {"low": 5, "usual": 50, "high": 50_000}
SFREQ = 1000.0
#: About as many as an evoked response has independent samples.
N_DIRECTIONS = 30


@cache
def sphere(n_channels, n_locations):
    """Return the info, forward and covariance of an EEG cap on a three-layer sphere."""
    height, turn = np.linspace(0.99, -0.3, n_channels), np.pi * (3 - 5**0.5) * np.arange(n_channels)
    across = np.sqrt(1 - height**2)
    places = SCALP * np.column_stack([across * np.cos(turn), across * np.sin(turn), height])
    names = [f"E{i}" for i in range(n_channels)]
    blank = mne.EvokedArray(np.zeros((n_channels, 1)), mne.create_info(names, SFREQ, "eeg"))
    electrodes = dict(zip(names, places, strict=True))
    blank.set_montage(mne.channels.make_dig_montage(electrodes, coord_frame="head"))
    info = blank.set_eeg_reference(projection=True).info
    step = 1e3 * BRAIN * (4 / 3 * np.pi / n_locations) ** (1 / 3)
    src = mne.setup_volume_source_space(pos=step, sphere=(0, 0, 0, BRAIN), mindist=0, exclude=1)
    forward = mne.make_forward_solution(info, None, src, mne.make_sphere_model((0, 0, 0), SCALP))
    gain = forward["sol"]["data"]
    noise = BACKGROUND**2 / forward["nsource"] * (gain @ gain.T)
    noise += SENSOR_NOISE**2 * np.eye(n_channels)
    return info, forward, mne.Covariance(noise, names, [], [], 100_000)


@cache
def template(sensors, spacing):
    return template_head(sensors, spacing=spacing)


class Case:
    """Three sources in a head, with what MNE and plain NumPy need to do the same work."""

    def __init__(self, info, forward, noise_cov, n_times=300, snr="usual", subjects_dir=None):
        self.forward, self.subjects_dir = forward, subjects_dir
        self.simulation = simulate_response(
            forward,
            info,
            noise_cov,
            n_sources=3,
            nave=NAVE[snr],
            sfreq=SFREQ,
            tmin=-0.1,
            tmax=(max(n_times, 300) - 101) / SFREQ,
            seed=0,
        )
        self.evoked, self.noise_cov = self.simulation.evoked, self.simulation.noise_cov
        if n_times == 1:
            peak = self.evoked.times[np.square(self.simulation.time_courses).sum(axis=0).argmax()]
            self.evoked = self.evoked.copy().crop(peak, peak)
        self.inputs = (self.evoked, forward, self.noise_cov)
        self.size = f"{info['nchan']} × {forward['nsource']:,} × {n_times:,}"

    @cached_property
    def whitener(self):
        whitener = mne.cov.compute_whitener(self.noise_cov, self.evoked.info, pca=True)[0]
        return whitener * np.sqrt(self.evoked.nave)

    @cached_property
    def arrays(self):
        """The whitened gain and data."""
        return self.whitener @ self.forward["sol"]["data"], self.whitener @ self.evoked.data

    @cached_property
    def fit(self):
        return fit_inverse(*self.inputs)

    @cached_property
    def operator(self):
        return mne.minimum_norm.make_inverse_operator(self.evoked.info, *self.inputs[1:])

    def floor(self):
        """Whiten the gain and scan it with the data's leading directions, in single precision."""
        whitener = mne.cov.compute_whitener(self.noise_cov, self.evoked.info, pca=True)[0]
        gain = whitener.astype(np.float32) @ np.asarray(self.forward["sol"]["data"], np.float32)
        moment = whitener @ (self.evoked.data @ self.evoked.data.T) @ whitener.T
        directions = np.linalg.eigh(moment)[1][:, -N_DIRECTIONS:].astype(np.float32)
        return np.square(directions.T @ gain).sum(axis=0)

    def dspm(self):
        operator = mne.minimum_norm.make_inverse_operator(self.evoked.info, *self.inputs[1:])
        return mne.minimum_norm.apply_inverse(self.evoked, operator)


@cache
def on_sphere(n_channels, n_locations, n_times=300, snr="usual"):
    return Case(*sphere(n_channels, n_locations), n_times, snr)


@cache
def on_cortex(sensors, spacing, snr="usual"):
    head = template(sensors, spacing)
    return Case(head.info, head.forward, head.noise_cov, snr=snr, subjects_dir=head.subjects_dir)
