import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

SCRIPT = """
import json, sys
import numpy as np
from mne_sbl import read_fit, viz

brain = viz.plot_interactive(read_fit(sys.argv[1]), subjects_dir=sys.argv[2], colorbar=False)
pixels = brain.screenshot().astype(int)
columns = np.nonzero(np.ptp(pixels, axis=2) > 60)[1]
limits = {name: float(brain.data[name]) for name in ("fmin", "fmax")}
print(json.dumps(limits | {"count": len(columns), "x": columns.max() / pixels.shape[1]}))
brain.close()
"""


@pytest.mark.skipif(
    not (shutil.which("xvfb-run") and find_spec("pyvistaqt")), reason="needs Xvfb and the 3d extra"
)
def test_the_brain_opens_with_limits_from_the_active_values(planted, tmp_path):
    case = planted()
    case.fit.save(tmp_path / "fit-sbl.h5")
    command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x1024x24"]
    command += [sys.executable, "-c", SCRIPT, tmp_path / "fit-sbl.h5", case.head.subjects_dir]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen["fmax"] == pytest.approx(1e9 * abs(case.fit.to_stc().data).max())
    assert 0 < seen["fmin"] < seen["fmax"]
    assert seen["count"] > 100
    assert seen["x"] < 0.5
