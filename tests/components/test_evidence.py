"""Two fits' evidences compare when only their components differ, and not otherwise."""

import operator
import pickle

import numpy as np
import pytest
from planted import covariance
from scipy.stats import multivariate_normal

from mne_sbl import Exponential, fit_inverse, read_fit

COMPARISONS = [operator.sub, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.fixture(scope="module")
def data(cortex):
    return cortex.problem((cortex.left, 60e-9, 0.1))


@pytest.fixture(scope="module")
def fits(data):
    return {name: fit_inverse(*data, hyperprior=name) for name in ("auto", "sbl")}


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("has_cov", [True, False])
def test_the_right_components_beat_the_wrong_ones(cortex, data, hyperprior, has_cov):
    right, wrong = (
        fit_inverse(
            *data[: 2 + has_cov], components=cortex.label([place], "a"), hyperprior=hyperprior
        ).log_evidence
        for place in (cortex.left, cortex.right)
    )
    assert right - wrong == float(right) - float(wrong) > 10
    assert max(wrong, right) is right and right > 0


def test_unused_components_cost_their_share_of_the_prior(data, fits):
    patches = fit_inverse(*data, components="patches")
    assert [source.kind for source in patches.sources] == ["dipole"]
    assert patches.log_evidence - fits["auto"].log_evidence == pytest.approx(-np.log(2), abs=0.3)


def test_the_explicit_evidence_is_a_gaussian_likelihood_ratio(cortex, data):
    fit = fit_inverse(*data, components=cortex.label([cortex.left], "a"), hyperprior="sbl", loose=0)
    field, samples = (fit.noise.whitener @ x for x in (fit.topographies, data[0].data))
    eye = np.eye(len(field))
    ratio = multivariate_normal(cov=eye + field @ field.T).logpdf(samples.T)
    ratio -= multivariate_normal(cov=eye).logpdf(samples.T)
    assert float(fit.log_evidence) == pytest.approx(fit.noise.n_independent * ratio.mean())
    assert fit.sources[0].log_bayes_factor == pytest.approx(float(fit.log_evidence))


@pytest.mark.parametrize("hyperprior", ["auto", "sbl"])
@pytest.mark.parametrize("change", ["data", "window", "channels", "noise", "no covariance"])
def test_other_data_are_refused(cortex, data, fits, hyperprior, change):
    evoked, forward, cov = data
    options = {"tmin": 0} if change == "window" else {}
    if change == "data":
        evoked = cortex.evoked((cortex.left, 61e-9, 0.1))
    elif change == "channels":
        evoked = evoked.copy()
        evoked.info["bads"] = ["Cz"]
    elif change == "noise":
        cov = covariance(cov.data + 0.1 * np.diag(np.diag(cov.data)), cov.ch_names)
    elif change == "no covariance":
        cov = None
    other = fit_inverse(evoked, forward, cov, hyperprior=hyperprior, **options).log_evidence
    for compare in COMPARISONS:
        with pytest.raises(ValueError, match="changing only `components`"):
            compare(fits[hyperprior].log_evidence, other)


def test_the_default_and_an_explicit_hyperprior_are_refused(fits):
    with pytest.raises(ValueError, match="same hyperprior"):
        fits["auto"].log_evidence - fits["sbl"].log_evidence


def test_explicit_hyperpriors_share_a_likelihood_that_sbl_maximises(data, fits):
    penalised = fit_inverse(*data, hyperprior=Exponential(1e18))
    assert penalised.sources and penalised.log_evidence < fits["sbl"].log_evidence


def test_the_guard_survives_pickling_and_saving(data, fits, tmp_path):
    fit, other = fits["auto"], fit_inverse(*data, tmin=0)
    fit.save(tmp_path / "a-sbl.h5")
    for copy in pickle.loads(pickle.dumps(fit)), read_fit(tmp_path / "a-sbl.h5"):
        assert copy.log_evidence - fit.log_evidence == 0
        np.testing.assert_array_equal(copy.sources[0].region(), fit.sources[0].region())
        np.testing.assert_allclose(copy.sources[0].std, fit.sources[0].std)
        for stranger in other, fits["sbl"]:
            with pytest.raises(ValueError, match="not comparable"):
                copy.log_evidence - stranger.log_evidence


def test_the_lasso_has_no_evidence_and_no_error_bars(data):
    fit = fit_inverse(*data, hyperprior="lasso")
    source = fit.sources[0]
    assert np.isnan(source.log_bayes_factor)
    asks = lambda: fit.log_evidence, lambda: source.std, source.band, source.region
    for ask in (*asks, source.probability_map):
        with pytest.raises(ValueError, match="point estimate"):
            ask()
