"""Write a small simulated fit in the current format, for every later version to read."""

import json
from pathlib import Path

from mne_sbl import fit_inverse
from mne_sbl.meeg.storage import FORMAT_VERSION
from mne_sbl.simulation import simulate_response, template_head

head = template_head("10-20", kind="discrete", spacing=25)
options = {"nave": 200, "sfreq": 100, "tmin": -0.1, "tmax": 0.25, "seed": 0}
simulation = simulate_response(head.forward, head.info, head.noise_cov, **options)
fit = fit_inverse(simulation.evoked, head.forward, simulation.noise_cov)

path = Path(__file__).with_name(f"version-{FORMAT_VERSION}-sbl.h5")
fit.save(path)
expected = {
    "largest": fit.to_stc().data.max(),
    "log_evidence": float(fit.log_evidence),
    "positions": [source.position.tolist() for source in fit.sources],
    "std": [source.std.max() for source in fit.sources],
    "regions": [source.region().tolist() for source in fit.sources],
}
path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
