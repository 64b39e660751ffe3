"""The real recordings keep their known answers with patches."""

import numpy as np
import pytest
from meeg.conftest import real as real
from meeg.test_recordings import strongest

from mne_sbl import fit_inverse


@pytest.mark.parametrize("has_cov", [True, False])
@pytest.mark.parametrize("name", ["auditory", "auditory-meg", "visual", "finger"])
def test_known_answer(real, name, has_cov, request):
    if (name, has_cov) == ("finger", True):
        request.applymarker(pytest.mark.xfail(reason="A deeper twin has a larger moment"))
    case = real[name]
    fit = fit_inverse(
        case.evoked, case.forward, case.cov if has_cov else None, components="patches"
    )
    assert np.linalg.norm(strongest(fit, case) - case.known, axis=1).max() <= 20
