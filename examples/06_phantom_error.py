"""How many millimetres off are the sources, when their true places are known?

This needs the recording of the Elekta phantom: run ``python -m data_fetch phantom`` first.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from example_data import data_fetch

from mne_sbl import fit_inverse

try:
    recordings, true_positions = data_fetch.load_phantom()
except FileNotFoundError as error:
    sys.exit(str(error))

errors = []
for number, (each, true) in enumerate(zip(recordings, true_positions, strict=True), 1):
    fit = fit_inverse(each.evoked, each.forward, each.noise_cov, tmin=0)
    sources = [source for source in fit.sources if source.kind != "diffuse"]
    errors.append(1e3 * np.linalg.norm(sources[0].position - true) if sources else np.nan)
    print(f"Dipole {number:2}: {len(sources)} found, the strongest {errors[-1]:.1f} mm away")

print(f"\nMean error {np.nanmean(errors):.1f} mm; {np.isnan(errors).sum()} dipoles not found.")
print("The 4 mm grid alone accounts for about 2 mm.")
_, ax = plt.subplots(figsize=(7, 2.5), layout="constrained")
ax.bar(np.arange(len(errors)) + 1, errors)
ax.set(xlabel="Dipole", ylabel="Localization error (mm)")
plt.show()
