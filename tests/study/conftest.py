import shutil

import mne
import numpy as np
import pytest

from mne_sbl.simulation import simulate_response, template_head
from mne_sbl.study import Study, run_study

N_SUBJECTS = 6


@pytest.fixture(scope="session")
def head():
    return template_head("eeg", spacing="ico3")


@pytest.fixture(scope="session")
def shared_place(head):
    """A superficial location of the left hemisphere, near which every subject has a source."""
    return int(np.linalg.norm(head.forward["source_rr"] - [-0.05, 0.0, 0.09], axis=1).argmin())


@pytest.fixture(scope="session")
def originals(head, shared_place, tmp_path_factory):
    """Subjects s1 to s6, whose one source is twice as strong in "loud" as in "softer"."""
    folder = tmp_path_factory.mktemp("originals")
    positions = head.forward["source_rr"]
    near = np.argsort(np.linalg.norm(positions - positions[shared_place], axis=1))
    mne.write_forward_solution(folder / "shared-fwd.fif", head.forward)
    for number in range(1, N_SUBJECTS + 1):
        simulations = {
            name: simulate_response(
                head.forward,
                head.info,
                head.noise_cov,
                locations=[near[number % 3]],
                amplitudes=amplitude,
                waveforms=lambda times: np.exp(-(((times - 0.1) / 0.03) ** 2)),
                nave=200,
                sfreq=100,
                seed=10 * number + len(name),
            )
            for name, amplitude in (("loud", 80e-9), ("softer", 40e-9))
        }
        for name, simulation in simulations.items():
            simulation.evoked.comment = name
        evokeds = [simulation.evoked for simulation in simulations.values()]
        mne.write_evokeds(folder / f"s{number}-ave.fif", evokeds)
        simulations["loud"].noise_cov.save(folder / f"s{number}-cov.fif")
    return folder


@pytest.fixture(scope="session")
def patterns():
    names = ("{subject}-ave.fif", "shared-fwd.fif", "{subject}-cov.fif")
    return lambda folder: [str(folder / name) for name in names]


@pytest.fixture
def data(originals, tmp_path):
    """A copy to spoil, under a name that a glob or a format string would misread."""
    return shutil.copytree(originals, tmp_path / "données [1] {x}")


@pytest.fixture(scope="session")
def serial(originals, patterns, tmp_path_factory):
    run = run_study(Study(*patterns(originals)), tmp_path_factory.mktemp("serial"), progress=False)
    assert not run.failed
    return run
