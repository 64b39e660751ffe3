"""Does my source move, and where does it start?"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import mne
import numpy as np

from mne_sbl import fit_inverse, fit_movement, viz
from mne_sbl.simulation import simulate_response, template_head

mne.set_log_level("warning")
head = template_head("eeg")

# Simulated: five neighbours take turns along the left temporal lobe, 40 mm in 40 ms.
places = np.linspace((-0.055, 0.025, 0.035), (-0.06, -0.015, 0.045), 5)
peaks = np.linspace(0.08, 0.12, 5)[:, None]
truth = simulate_response(
    head.forward,
    head.info,
    head.noise_cov,
    locations=[np.linalg.norm(head.forward["source_rr"] - at, axis=1).argmin() for at in places],
    orientations=[(-0.8, 0, 0.6)] * 5,
    amplitudes=[50e-9, 70e-9, 90e-9, 70e-9, 50e-9],
    waveforms=lambda times: np.exp(-(((times - peaks) / 0.01) ** 2)),
    sfreq=250,
    seed=0,
)

fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
path = fit_movement(fit, head.forward)
print(path)
print("True onset:", np.round(1e3 * truth.positions[0]), "mm")

with TemporaryDirectory() as folder:
    viz.animate_fit(fit, Path(folder, "sources.gif"), subjects_dir=head.subjects_dir)
viz.plot_places(path, show=False)
plt.show()
