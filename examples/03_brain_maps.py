"""How do I draw a fit, check it, and take it to other software?

It writes sources.nii.gz and report.html into a new temporary folder.
"""

import tempfile
from pathlib import Path

import example_data
import matplotlib.pyplot as plt

from mne_sbl import fit_inverse, to_nifti, viz

evoked, forward, noise_cov, subjects_dir, truth = example_data.load()
fit = fit_inverse(evoked, forward, noise_cov)

for view in ("cortex", "glass", "slices", "head"):
    viz.plot_brain(fit, view=view, subjects_dir=subjects_dir, truth=truth, show=False)
viz.plot_time_courses(fit, show=False)
viz.plot_residual(fit, show=False)

# Each function also draws into your own axes.
figure, axes = plt.subplots(2, 2, figsize=(5, 3.5), layout="constrained")
order = [axes[0, 0], axes[1, 0], axes[1, 1], axes[0, 1]]  # lateral views above medial ones
viz.plot_brain(fit, subjects_dir=subjects_dir, color="amplitude", time=0.1, axes=order)

folder = Path(tempfile.mkdtemp(prefix="brain-maps-"))
to_nifti(fit, subjects_dir=subjects_dir, space="mni").to_filename(folder / "sources.nii.gz")
viz.make_report(fit, subjects_dir=subjects_dir).save(folder / "report.html", open_browser=False)
print(f"Wrote sources.nii.gz and report.html in {folder}")
plt.show()
