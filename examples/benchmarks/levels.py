"""The three things that a fit can be told about its noise."""

import mne

from mne_sbl import fit_inverse

#: Each level's name on the command line, and its heading in a table.
LEVELS = {"alone": "Evoked alone", "cov": "with a covariance", "trials": "with the trials"}


def average_and_noise(trials, level):
    """Return what ``fit_inverse`` takes as data and as noise, from Epochs or a list of them."""
    evoked = [each.average() for each in trials] if isinstance(trials, list) else trials.average()
    if level == "cov":
        return evoked, mne.compute_covariance(trials, tmax=0)
    return evoked, {"alone": None, "trials": trials}[level]


def fit_at(level, trials, forward, **options):
    evoked, noise = average_and_noise(trials, level)
    return fit_inverse(evoked, forward, noise, **options)
