"""How do I compare two conditions, on trials that the fit has not seen?"""

from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from scipy.stats import ttest_ind

from mne_sbl import fit_inverse, read_fit
from mne_sbl.simulation import simulate_response, template_head

mne.set_log_level("warning")
head = template_head("eeg")
places = [(-0.055, 0.005, 0.06), (0.02, -0.065, 0.08)]  # head coordinates, in metres
locations = [np.linalg.norm(head.forward["source_rr"] - at, axis=1).argmin() for at in places]

# Attention doubles the second source, which peaks at 170 ms, and leaves the first alone.
amplitudes = {"attended": [50e-9, 60e-9], "ignored": [50e-9, 30e-9]}
epochs = {}
for seed, name in enumerate(amplitudes):
    simulation = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=locations,
        amplitudes=amplitudes[name],
        waveforms=lambda times: np.exp(-(((times - [[0.1], [0.17]]) / 0.03) ** 2)),
        nave=120,
        sfreq=250,
        seed=seed,
    )
    epochs[name] = simulation.to_epochs()

# Even trials choose the sources, which both conditions share, and give the noise.
even = [trials[::2] for trials in epochs.values()]
evokeds = [trials.average() for trials in even]
for evoked, name in zip(evokeds, epochs, strict=True):
    evoked.comment = name
fit = fit_inverse(evokeds, head.forward, even)
print(fit)

with TemporaryDirectory() as folder:
    fit.save(Path(folder, "attention-sbl.h5"))
    fit = read_fit(Path(folder, "attention-sbl.h5"))

# Odd trials test them. Each array has the shape (n_epochs, n_sources, n_times).
attended, ignored = (fit.apply(trials[1::2], compact=True) for trials in epochs.values())
for index, source in enumerate(fit.sources):
    near_peak = np.abs(fit.times - source.latency) < 0.015
    first, second = (1e9 * each[:, index, near_peak].mean(axis=1) for each in (attended, ignored))
    print(
        f"Source {index + 1}, at {1e3 * source.latency:.0f} ms: {first.mean():.0f} nAm attended, "
        f"{second.mean():.0f} nAm ignored, p = {ttest_ind(first, second).pvalue:.2g}"
    )

fit.plot(subjects_dir=head.subjects_dir)
