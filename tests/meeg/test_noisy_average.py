"""An average that its trials do not account for."""

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.simulation import template_head


@pytest.mark.parametrize("method", ["mean", "median"])
def test_an_empty_fit_of_a_median_names_the_cause(method):
    head, rng = template_head("10-20", kind="discrete", spacing=25), np.random.default_rng(0)
    count = len(head.info.ch_names)
    shared = rng.standard_normal((count, 5)) @ rng.standard_normal((60, 5, 100))
    trials = 1e-6 * (5 * shared + rng.standard_normal((60, count, 100)))
    epochs = mne.EpochsArray(trials, head.info, tmin=-0.04, baseline=(None, 0))
    fit = fit_inverse(epochs.average(method=method), head.forward, epochs, verbose="error")
    assert not fit.sources
    assert ("fit their mean" in fit.warnings[-1]) == (method == "median")
