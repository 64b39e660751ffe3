"""An average that is not the mean of its trials."""

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse
from mne_sbl.simulation import template_head


@pytest.fixture(scope="module")
def head():
    return template_head("10-20", kind="discrete", spacing=25)


@pytest.fixture(scope="module")
def epochs(head):
    data = 1e-5 * np.random.default_rng(0).standard_normal((60, len(head.info.ch_names), 100))
    return mne.EpochsArray(data, head.info, tmin=-0.04, baseline=(None, 0))


@pytest.mark.parametrize(("count", "tmax"), [(60, None), (31, 0.2)])
def test_a_median_of_the_trials_is_refused(head, epochs, count, tmax):
    evoked = epochs[:count].average(method="median").crop(tmax=tmax).apply_baseline()
    with pytest.raises(ValueError, match=r"median.*epochs.average\(\)"):
        fit_inverse(evoked, head.forward, epochs[:count])


@pytest.mark.parametrize("nave", [10, 60])
def test_an_empty_fit_says_if_the_average_is_noisier_than_its_trials(head, epochs, nave):
    evoked = epochs[:10].average()
    evoked.nave = nave
    fit = fit_inverse(evoked, head.forward, epochs, verbose="error")
    assert ("nave" in fit.warnings[-1]) == (nave == 60)
