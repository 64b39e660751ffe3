"""Where in the brain are my ICA components?"""

import matplotlib.pyplot as plt
import mne
import numpy as np

from mne_sbl import fit_topographies, viz
from mne_sbl.simulation import template_head

mne.set_log_level("warning")
head = template_head("eeg")
forward = mne.convert_forward_solution(head.forward, force_fixed=True)


def field(*place):
    """Return the field of the cortex nearest to a place in head coordinates."""
    return forward["sol"]["data"][:, np.linalg.norm(forward["source_rr"] - place, axis=1).argmin()]


# Simulated: an occipital source, both auditory cortices together, and a loose electrode.
maps = [field(0.01, -0.06, 0.07), field(-0.055, 0, 0.055) + field(0.055, 0, 0.055), np.eye(64)[20]]
maps = np.transpose([each / np.abs(each).max() for each in maps])
rng = np.random.default_rng(0)
data = maps @ rng.laplace(0, 10e-6, (3, 5000)) + rng.normal(0, 1e-6, (64, 5000))
raw = mne.io.RawArray(data, head.info).filter(1, None)
ica = mne.preprocessing.ICA(3, random_state=0).fit(raw)

result = fit_topographies(ica, head.forward)
for row in result.table(head.subjects_dir):
    place = ", ".join(f"{row[f'{axis}_mm']:.0f}" for axis in "xyz")
    source = f"{row['kind']} at ({place}) mm, residual variance {row['residual_variance']:.1%}"
    print(f"Component {row['map']}: {row['mark'] or source}")

viz.plot_places(result, show=False)
plt.show()
