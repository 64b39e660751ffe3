"""Where do my spikes come from, and how many foci are there?"""

import matplotlib.pyplot as plt
import mne
import numpy as np

from mne_sbl import fit_events, viz
from mne_sbl.simulation import simulate_response, template_head

mne.set_log_level("warning")
head = template_head("eeg")

# Simulated: 15 spikes from each temporal lobe, with their peaks at time zero.
foci = []
for seed, place in enumerate([(-0.055, 0.02, 0.03), (0.055, -0.01, 0.05)]):
    spikes = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=[np.linalg.norm(head.forward["source_rr"] - place, axis=1).argmin()],
        amplitudes=300e-9,
        waveforms=lambda times: np.exp(-((times / 0.02) ** 2)),
        nave=15,
        sfreq=200,
        tmin=-0.5,
        tmax=0.5,
        seed=seed,
    )
    foci.append(spikes.to_epochs())
epochs = mne.concatenate_epochs(foci)

result = fit_events(epochs, head.forward)  # or an annotated Raw
print(result)
print(result.table(head.subjects_dir)[0])
for cluster in result.clusters:  # each is an ordinary fit
    print(cluster.evokeds[0].comment, cluster.sources)

viz.plot_places(result, show=False)
plt.show()
