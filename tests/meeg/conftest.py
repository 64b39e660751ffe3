"""Small template heads, simulated responses on them, and the real recordings."""

import pickle
from functools import cache
from types import SimpleNamespace

import mne
import pytest
from planted import near, respond

from mne_sbl.simulation import template_head

LEFT, RIGHT = (-0.05, 0.01, 0.07), (0.045, -0.02, 0.09)


@pytest.fixture(scope="session")
def heads():
    """Build each head once. Tests must copy what they change."""

    @cache
    def build(sensors, kind="surface"):
        if "meg" in sensors and not hasattr(mne.channels, "read_meg_canonical_info"):
            pytest.skip("Template MEG sensors need MNE 1.12")
        return template_head(sensors, kind=kind, spacing="ico3" if kind in "surface mixed" else 15)

    return build


def _own(evoked):
    """A copy that shares nothing: MNE's own shares the projectors' lists of names."""
    return pickle.loads(pickle.dumps(evoked))


def _case(head):
    locations = [near(head.forward, place) for place in (LEFT, RIGHT)]
    truth = respond(head, head.forward, locations)
    return SimpleNamespace(
        head=head,
        forward=head.forward,
        truth=truth,
        evoked=_own(truth.evoked),
        cov=truth.noise_cov.copy(),
    )


@pytest.fixture
def eeg(heads):
    """Two sources under 64 electrodes. The data and the covariance are the test's own."""
    return _case(heads("eeg"))


@pytest.fixture(scope="session")
def _both(heads):
    return _case(heads("meg+eeg"))


@pytest.fixture
def both(_both):
    """The same under MEG and EEG."""
    return SimpleNamespace(**vars(_both) | {"evoked": _own(_both.evoked), "cov": _both.cov.copy()})


@pytest.fixture(scope="session")
def real(recordings):
    """Each recording, with its window in seconds and its known sources in millimetres."""
    sample, ctf = recordings / "sample", recordings / "ctf"
    cortex = (
        mne.read_forward_solution(sample / "oct6-fwd.fif"),
        mne.read_cov(sample / "noise-cov.fif"),
    )
    sphere = mne.read_forward_solution(ctf / "volume-fwd.fif"), mne.read_cov(ctf / "noise-cov.fif")
    auditory = mne.read_evokeds(sample / "left-auditory-ave.fif.gz", 0)
    visual = mne.read_evokeds(sample / "left-visual-eeg-ave.fif.gz", 0)
    finger, plusminus = mne.read_evokeds(ctf / "finger-ave.fif")
    ears = (0.07, 0.12), [(-60, 7, 58), (52, 13, 67)]
    cases = {
        "auditory": (auditory, *cortex, *ears),
        "auditory-meg": (auditory.copy().pick("meg"), *cortex, *ears),
        "visual": (visual, *cortex, (0.07, 0.11), [(26, -49, 81)]),
        "finger": (finger, *sphere, (0.036, 0.046), [(-55, 8, 92)]),
        "plusminus": (plusminus, *sphere, None, []),
    }
    fields = "evoked", "forward", "cov", "window", "known"
    return {
        name: SimpleNamespace(**dict(zip(fields, case, strict=True)))
        for name, case in cases.items()
    }
