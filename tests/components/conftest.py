"""Template heads under 64 electrodes, and responses planted by hand."""

from functools import cache
from types import SimpleNamespace

import mne
import numpy as np
import pytest
from planted import bumps, near, respond

from mne_sbl.simulation import template_head


class Bench(SimpleNamespace):
    """A head with its gain, shape (n_channels, n_locations, 3), and a draw of its noise."""

    def ball(self, centre, radius):
        """The locations around one, on its side of the brain."""
        inside = np.linalg.norm(self.places - self.places[centre], axis=1) <= radius
        return np.flatnonzero(inside & (self.places[:, 0] * self.places[centre, 0] > 0))

    def label(self, locations, name):
        left, right = (space["vertno"] for space in self.forward["src"][:2])
        vertices = np.concatenate([left, right])[locations]
        return mne.Label(vertices, hemi="lh" if locations[0] < len(left) else "rh", name=name)

    def evoked(self, *sources):
        """The response to (locations, total moment in A·m, latency[, directions]) tuples."""
        evoked = self.noise.evoked.copy()
        for locations, moment, latency, *directions in sources:
            locations = np.atleast_1d(locations)
            moments = np.atleast_2d(directions[0] if directions else self.normals[locations])
            field = np.sum(self.gain[:, locations] * moments, axis=(1, 2)) / len(locations)
            evoked.data += moment * np.outer(field - field.mean(), bumps(evoked.times, [latency]))
        return evoked

    def problem(self, *sources):
        return self.evoked(*sources), self.forward, self.cov


@pytest.fixture(scope="session")
def benches():
    @cache
    def build(kind="surface", spacing=None):
        head = template_head(
            "eeg", kind=kind, spacing=spacing or (15 if kind == "volume" else "ico3")
        )
        forward = head.forward
        noise = respond(head, forward, np.empty(0, int), waveforms=None, sfreq=150.0, tmax=0.3)
        normals = np.concatenate([space["nn"][space["vertno"]] for space in forward["src"]])
        return Bench(
            head=head,
            forward=forward,
            places=forward["source_rr"],
            normals=normals,
            gain=forward["sol"]["data"].reshape(forward["nchan"], -1, 3).astype(float),
            noise=noise,
            cov=noise.noise_cov,
            left=near(forward, (-0.05, 0.01, 0.07)),
            right=near(forward, (0.045, -0.02, 0.09)),
        )

    return build


@pytest.fixture(scope="session")
def cortex(benches):
    return benches()
