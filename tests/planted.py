"""Plant dipoles in a head, and check that a fit gives them back."""

import mne
import numpy as np

from mne_sbl.simulation import simulate_response

PEAKS = (50e-9, 40e-9)


def near(forward, place):
    return int(np.linalg.norm(forward["source_rr"] - place, axis=1).argmin())


def bumps(times, latencies=(0.1, 0.17)):
    return np.exp(-0.5 * ((times - np.array(latencies)[:, None]) / 0.02) ** 2)


def respond(head, forward, locations, **options):
    count = len(locations)
    defaults = {
        "amplitudes": PEAKS[:count],
        "waveforms": lambda times: bumps(times)[:count],
        "nave": 200,
        "sfreq": 300.0,
        "seed": 0,
    }
    return simulate_response(
        forward, head.info, head.noise_cov, locations=locations, **defaults | options
    )


def assert_found(fit, truth, mm=12, rtol=0.25):
    """Each planted source has a fitted one of its place and size, and nothing else is large."""
    peaks = np.abs(truth.time_courses).max(axis=1)
    positions = np.reshape([source.position for source in fit.sources], (-1, 3))
    courses = np.reshape(
        [np.outer(s.orientation, s.time_course) for s in fit.sources],
        (len(positions), 3, len(fit.times)),
    )
    close = np.linalg.norm(positions - truth.positions[:, None], axis=2) <= mm * 1e-3
    found = [np.linalg.norm(courses[mask].sum(axis=0), axis=0).max() for mask in close]
    np.testing.assert_allclose(found, peaks, rtol=rtol, err_msg=str(fit.sources[:6]))
    for source, is_planted in zip(fit.sources, close.any(axis=0), strict=True):
        assert is_planted or source.peak < peaks.min() / 3, fit.sources[:6]


def assert_same(fit, other, rtol=1e-3):
    ours, theirs = (each.to_stc("vector").data for each in (fit, other))
    assert theirs.any()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=rtol * np.abs(theirs).max())


def noted(fit, *words):
    return any(all(word in note for word in words) for note in fit.notes)


def remarks(fit):
    """The notes about the inputs: all but the model's own report."""
    return [note for note in fit.notes if not note.startswith("The EEG is")]


def covariance(matrix, names, nfree=10_000):
    return mne.Covariance(np.array(matrix), list(names), [], [], nfree)


def mix(case, matrix):
    """Pass the data and the covariance of a case through a matrix, as preprocessing does."""
    case.evoked.data = matrix @ case.evoked.data
    case.cov = covariance(matrix @ case.cov.data @ matrix.T, case.cov.ch_names)


def rows_of(evoked, kind):
    return np.flatnonzero(np.array(evoked.get_channel_types()) == kind)
