"""Where does a rhythm fall, and which regions is it coupled to?"""

import matplotlib.pyplot as plt
import mne
import numpy as np
from mne_connectivity import spectral_connectivity_epochs

from mne_sbl import fit_power
from mne_sbl.simulation import simulate_response, template_head

mne.set_log_level("warning")
head = template_head("eeg")
forward, rng = head.forward, np.random.default_rng(0)
places = np.array([(-0.04, 0.01, 0.095), (0.04, 0.01, 0.095), (0.0, -0.06, 0.07)])
locations = np.linalg.norm(forward["source_rr"] - places[:, None], axis=2).argmin(axis=1)

# Simulated: an 11 Hz rhythm in both hand areas, a quarter cycle apart, that fades after time zero.
noise = simulate_response(
    forward,
    head.info,
    head.noise_cov,
    amplitudes=1e-15,
    nave=40,
    sfreq=100,
    tmin=-1,
    tmax=2,
    seed=0,
)
epochs = noise.to_epochs()
gain = mne.convert_forward_solution(forward, force_fixed=True)["sol"]["data"][:, locations[:2]]
phases = 2 * np.pi * (11 * epochs.times + rng.random((40, 1, 1)) + [[0], [0.25]])
rhythm = 60e-9 * np.sin(phases) * np.where(epochs.times < 0.3, 1, 0.4)
epochs.apply_function(lambda data: data + gain @ rhythm, channel_wise=False)

fit = fit_power(epochs, forward, band=(8, 13), tmin=0.5, tmax=2, baseline=(-1, 0))
print(fit)
fit.plot(subjects_dir=head.subjects_dir, show=False)

# Labels work as points do. The third place has no source.
regions = fit.region_time_courses(epochs, forward["source_rr"][locations])
coupling = spectral_connectivity_epochs(
    regions.data, method="wpli", sfreq=100, fmin=10, fmax=12, faverage=True
).get_data("dense")[:, :, 0]
print(f"wPLI of the hand areas: {coupling[1, 0]:.2f}; with the third: {coupling[2, :2].round(2)}")
print(f"Leakage:\n{regions.leakage.round(2)}")
plt.show()
