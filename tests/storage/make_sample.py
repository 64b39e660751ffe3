"""Write a small simulated fit in the current format, for every later version to read."""

import json
import sys
from pathlib import Path

import mne
import numpy as np

from mne_sbl import fit_inverse
from mne_sbl.meeg.result.saving import FORMAT_VERSION
from mne_sbl.simulation import template_head

sys.path.insert(0, str(Path(__file__).parents[1]))
from widespread import widespread

head = template_head("10-20", kind="discrete", spacing=25)
simulation = widespread(head, dipole=60e-9)
evoked = simulation.evoked
noise = np.random.default_rng(0).multivariate_normal(
    np.zeros(len(evoked.data)), simulation.noise_cov.data, (evoked.nave, len(evoked.times))
)
epochs = mne.EpochsArray(noise.transpose(0, 2, 1), evoked.info, tmin=evoked.tmin)
fit = fit_inverse(evoked, head.forward, epochs)
assert [fit.sources[0].kind, fit.sources[-1].kind] == ["dipole", "diffuse"]

path = Path(__file__).with_name(f"version-{FORMAT_VERSION}-sbl.h5")
fit.save(path)
expected = {
    "largest": fit.to_stc().data.max(),
    "total": fit.to_stc().data.sum(),
    "residual": abs(fit.residual.data).sum(),
    "log_evidence": float(fit.log_evidence),
    "positions": [source.position.tolist() for source in fit.sources],
    "std": [source.std.max() for source in fit.sources],
    "p_values": [source.p_value for source in fit.sources],
    "stabilities": [source.stability for source in fit.sources],
    "regions": [source.region().tolist() for source in fit.sources],
}
path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
