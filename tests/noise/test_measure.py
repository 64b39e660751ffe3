"""The measured noise, against the noise that was drawn."""

import numpy as np
import pytest
from scipy.optimize import minimize

from mne_sbl.core.noise.bands import mixture_weights
from mne_sbl.core.noise.frame import Sampling
from mne_sbl.core.noise.measure import Stretches, measure_noise
from mne_sbl.core.noise.pattern import Layout, left_out
from mne_sbl.core.noise.rank import numerical_rank

N, SAMPLING, TIMES = 24, Sampling(100.0), np.arange(100) / 100
RNG = np.random.default_rng(0)
GAIN = RNG.standard_normal((N, N)) * 0.8 ** np.arange(N) @ RNG.standard_normal((N, 300)) / 17
LAYOUT = Layout(np.zeros(N, int), np.empty((N, 0)), GAIN, np.empty((0, N, 1)))


def draw(count, seed):
    """White sensor and brain noise, and a 10 Hz rhythm with a pattern of its own."""
    rng = np.random.default_rng(seed)
    phases = 2 * np.pi * (rng.uniform(8, 12, (count, 1, 1)) * TIMES + rng.random((count, 1, 1)))
    brain = GAIN @ rng.standard_normal((count, 300, 100))
    return brain + 0.3 * rng.standard_normal((count, N, 100)) + 40 * GAIN[:, :1] * np.sin(phases)


def whitened_variances(noise, segments):
    coefficients = noise.frame.analyse(noise.focus @ segments)
    for band, covariance in zip(noise.frame.bands, noise.bands, strict=True):
        white = np.linalg.solve(np.linalg.cholesky(covariance), coefficients[..., band])
        yield np.linalg.eigvalsh(np.einsum("sik,sjk->ij", white, white) / white[:, 0].size)


def test_trials_whiten_new_noise_in_every_band_and_direction():
    trials = Stretches(draw(80, 1), SAMPLING, True)
    noise = measure_noise(draw(1, 2), SAMPLING, LAYOUT, constant=True, stretches=trials)
    for variances in whitened_variances(noise, draw(1000, 3)):
        assert 0.5 < np.median(variances) < 1.3 and variances.max() < 2


@pytest.mark.parametrize("given", ["trials", "covariance", "nothing"])
def test_a_strong_response_does_not_raise_the_noise(given):
    samples = np.hstack(list(draw(50, 1)))
    options = {
        "trials": {"stretches": Stretches(draw(80, 1), SAMPLING, True)},
        "covariance": {"covariance": samples @ samples.T},
        "nothing": {},
    }[given]
    quiet, field = draw(1, 2), GAIN[:, 5]
    loud = quiet + 500 * field[:, None] * np.exp(-0.5 * ((TIMES - 0.65) / 0.08) ** 2)
    sensitivities = []
    for data in (quiet, loud):
        noise = measure_noise(
            data, SAMPLING, LAYOUT, constant=False, baseline=data[..., :30], **options
        )
        seen = noise.focus @ field
        slow = noise.frame.power[noise.frame.bands[0]].mean()
        sensitivities.append(seen @ np.linalg.solve(noise.bands[0], seen) / slow)
    assert sensitivities[1] > sensitivities[0] / 3


def test_mixture_weights_nearly_maximise_the_likelihood():
    factors = RNG.standard_normal((2, N, 6))
    components = np.array([np.eye(N), *(factors @ factors.transpose(0, 2, 1))])
    root = np.linalg.cholesky(np.tensordot([1, 0.5, 0.1], components, 1))
    samples = root @ np.random.default_rng(1).standard_normal((N, 500))
    moment = samples @ samples.T / 500

    def cost(weights):
        covariance = np.tensordot(weights, components, 1)
        return np.trace(np.linalg.solve(covariance, moment)) + np.linalg.slogdet(covariance)[1]

    best = minimize(cost, np.ones(3), bounds=[(1e-6, None)] * 3).fun
    assert cost(mixture_weights(components[None], moment[None])) < best + 0.05


def test_only_samples_that_are_in_a_covariance_are_left_out():
    own, others = np.split(np.random.default_rng(2).standard_normal((N, 60)), [10], axis=1)
    rest, empty = others @ others.T, np.empty((N, 0))
    np.testing.assert_allclose(left_out(rest + own @ own.T, own, empty), rest, atol=1e-9)
    np.testing.assert_array_equal(left_out(rest, 3 * own, empty), rest)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_the_rank_survives_rounding(kind):
    covariance = (GAIN[:, :17] @ GAIN[:, :17].T).astype(kind).astype(float)
    assert numerical_rank(np.linalg.eigvalsh(covariance)[::-1]) == 17
