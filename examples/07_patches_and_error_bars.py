"""How large are my sources, and how sure are their places and time courses?"""

import example_data
import matplotlib.pyplot as plt
import numpy as np

from mne_sbl import fit_inverse, viz

evoked, forward, noise_cov, subjects_dir, truth = example_data.load()

# With "patches", each source is a dipole or a disc of cortex, whichever the evidence prefers.
dipoles = fit_inverse(evoked, forward, noise_cov)
fit = fit_inverse(evoked, forward, noise_cov, components="patches")

# Fits that differ only in their components can be compared. Within 3 of zero is no preference.
print(f"Log Bayes factor, patches over dipoles: {fit.log_evidence - dipoles.log_evidence:+.1f}\n")

# Diffuse activity has no one place and no area.
focal = [source for source in fit.sources if source.kind != "diffuse"]
for source in focal:
    region = source.region(0.95)  # indices into forward["source_rr"]
    reach = np.linalg.norm(forward["source_rr"][region] - source.position, axis=1).max()
    at_peak = np.abs(fit.times - source.latency).argmin()
    low, high = (limit[at_peak] * 1e9 for limit in source.band(0.95))
    print(source)
    low, high = source.area_interval()
    print(f"  area {source.area:.1f} cm², 95% between {low:.1f} and {high:.1f}")
    print(f"  log Bayes factor {source.log_bayes_factor:.0f}")
    print(f"  95% region: {len(region)} locations, within {reach * 1e3:.0f} mm")
    print(f"  95% band at the peak: {low:.0f} to {high:.0f} nAm")
print("\nA region says where a source is. It does not say that nothing is active elsewhere.")

# This is an ordinary MNE estimate, to plot or save. mne_sbl.morph_estimate morphs it.
probability = focal[0].probability_map() if focal else None

viz.plot_brain(fit, subjects_dir=subjects_dir, truth=truth, show=False)
viz.plot_time_courses(fit, show=False)
plt.show()
