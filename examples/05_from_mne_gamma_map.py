"""I use mne.inverse_sparse.gamma_map. What is the same call here, and what changes?"""

import time

import example_data
import mne
import numpy as np

from mne_sbl import fit_inverse

evoked, forward, noise_cov, subjects_dir, truth = example_data.load()
evoked.crop(0, 0.25)
if not any("EEG" in projector["desc"] for projector in evoked.info["projs"]):
    evoked.set_eeg_reference(projection=True)  # MNE insists on it; mne-sbl does it for you

# MNE's alpha is the whitened noise variance, and it ignores nave. Here the noise is always
# noise_cov / nave, so alpha=0.2 is nave=5. On the sample recording MNE needs a minute or so.
start = time.perf_counter()
theirs = mne.inverse_sparse.gamma_map(evoked, forward, noise_cov, alpha=0.2, loose=0, depth=None)
middle = time.perf_counter()
fit = fit_inverse(evoked, forward, noise_cov, hyperprior="sbl", nave=5, loose=0)
end = time.perf_counter()

# MNE's estimate holds only the active vertices. Ours holds them all, unless asked not to.
ours = fit.to_stc(active_only=True)
for name, stc, seconds in (("MNE", theirs, middle - start), ("mne-sbl", ours, end - middle)):
    peaks = 1e9 * np.abs(stc.data).max(axis=1)
    vertex = np.concatenate(stc.vertices)[peaks.argmax()]
    print(f"{name:>8}: strongest at vertex {vertex}, {peaks.max():.1f} nAm, in {seconds:.2f} s")

# return_as_dipoles=True and return_residual=True become:
dipoles, residual = fit.to_dipoles(), fit.residual

# Better still, leave out alpha: the default selects the sources on their evidence, and does not
# shrink a dipole's amplitude. If you have the Epochs, pass them in place of noise_cov.
default = fit_inverse(evoked, forward, noise_cov)
print(f"\n{default}")
default.plot(subjects_dir=subjects_dir, truth=truth)
