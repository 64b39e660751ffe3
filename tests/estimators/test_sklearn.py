import mne
import numpy as np
import pytest
from mne.decoding import (
    CSP,
    LinearModel,
    Scaler,
    SlidingEstimator,
    Vectorizer,
    cross_val_multiscore,
    get_coef,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from mne_sbl.estimators import (
    MultiTaskSBLRegressor,
    RVMClassifier,
    RVMRegressor,
    SBLClassifier,
    SBLRegressor,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        SBLRegressor(),
        SBLRegressor(hyperprior="sbl", solver="soc"),
        MultiTaskSBLRegressor(),
        SBLClassifier(),
        RVMRegressor(),
        RVMRegressor(kernel="precomputed"),
        RVMClassifier(),
    ],
    ids=repr,
)
def test_full_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


@pytest.fixture(scope="module")
def trials():
    """Epochs in tesla, in which channel 3 tells the classes apart at the last two samples."""
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    data = rng.standard_normal((120, 12, 6))
    data[:, 3, 4:] += 3 * labels[:, None]
    return mne.create_info(12, 100.0, "mag"), 1e-13 * data, labels


@pytest.mark.parametrize("classifier", [SBLClassifier(), RVMClassifier()], ids=repr)
def test_decoding_over_time(trials, classifier):
    _, data, labels = trials
    sliding = SlidingEstimator(classifier, scoring="roc_auc")
    scores = cross_val_multiscore(sliding, data, labels, cv=3).mean(axis=0)
    assert scores[4:].min() > 0.9
    assert scores[:4].max() < 0.7


@pytest.mark.parametrize("model", [SBLClassifier(), SBLRegressor()], ids=repr)
def test_patterns_of_a_pipeline(trials, model):
    info, data, labels = trials

    def strongest(model):
        pipeline = make_pipeline(Scaler(info), Vectorizer(), LinearModel(model)).fit(data, labels)
        pattern = get_coef(pipeline, "patterns_", inverse_transform=True)
        return pattern.shape, set(np.argsort(-np.abs(pattern), axis=None)[:2])

    assert strongest(model) == strongest(LogisticRegression())


def test_after_csp(trials):
    _, data, labels = trials
    pipeline = make_pipeline(CSP(2), SBLClassifier())
    assert cross_val_multiscore(pipeline, data, labels, cv=3).mean() > 0.75
