"""Each solver and method through ``fit_inverse``, in SI units."""

import numpy as np
import pytest

import mne_sbl as sbl
from mne_sbl.core.solvers.registry import SOLVERS
from mne_sbl.simulation import simulate_response, template_head


@pytest.fixture(scope="module")
def case():
    head = template_head(spacing="ico2")
    options = {"n_sources": 1, "amplitudes": [100e-9], "seed": 0}
    return head.forward, simulate_response(head.forward, head.info, head.noise_cov, **options)


@pytest.mark.parametrize(
    ("hyperprior", "solver"),
    [
        *((name, solver) for name in ("auto", "sbl") for solver in SOLVERS),
        (sbl.WeightMAP(sbl.GeneralizedGaussian(0.5, 1e-11)), "auto"),
        (sbl.GammaMAP(sbl.Laplace(1e-8)), "auto"),
        (sbl.WeightMAP(sbl.CustomPrior(lambda x: 0.25 * x**-0.75 / np.sqrt(1e-11))), "auto"),
        (sbl.VariationalBayes(sbl.StudentT(1, 1e-10)), "vb"),
    ],
    ids=repr,
)
def test_strongest_source_is_the_true_one(case, hyperprior, solver):
    forward, truth = case
    fit = sbl.fit_inverse(
        truth.evoked, forward, truth.noise_cov, hyperprior=hyperprior, solver=solver, depth=None
    )
    assert fit.converged
    assert np.linalg.norm(fit.sources[0].position - truth.positions[0]) < 0.005
