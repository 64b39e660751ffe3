"""Tune SBL and the Lasso, and score them on data that they were not fitted to.

This is K-fold cross-validation (Stone, 1974), with the folds made of sensors or of trials.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from scipy.linalg import polar, qr

from .components import Components
from .gamma_map import gamma_map
from .gaussian_posterior import GammaMapResult
from .homotopy import ArrayPath, array_path
from .hyperpriors import LassoLimit

#: Each refit sees four fifths of the data, so that its best setting is near that of all of them.
N_FOLDS = 5
#: Pairs of complementary halves, which give a stability in steps of a tenth.
N_PAIRS = 5
#: A search for a number of sources stops after this many fits: that number can be jumped over.
MAX_TRIALS = 14
#: Tuning ends once this many steps in a row have each added less than this share to the best score.
PATIENCE, LEAST_GAIN = 3, 1e-3
#: Scores can dip and rise again, so steps count only from this many sources a row, or this setting.
DENSE, SLIGHT = 1 / 4, 1 / 64

#: Settings whose scores are within this share of the highest are tied, and the sparsest is taken.
TIED = 0.01
#: Given a number of trials or sensors, marks those that each fold holds out: (n_folds, number).
Masks = Callable[[int], np.ndarray]


def fifths(number: int) -> np.ndarray:
    """Hold out every fifth in turn, so that each fold spans the recording or the head."""
    return np.arange(number) % N_FOLDS == np.arange(N_FOLDS)[:, None]


def halves(number: int) -> np.ndarray:
    """Hold out random halves, as in stability selection (Meinshausen and Bühlmann, 2010)."""
    ranks = np.random.default_rng(0).random((N_PAIRS, number)).argsort(axis=1)
    return np.vstack([ranks < number // 2, ranks >= number // 2])


@dataclass(frozen=True, eq=False)
class Tunable:
    """The arguments of ``gamma_map``, less the hyperprior.

    A setting is the Lasso's ``fraction`` or, for SBL, a factor on the noise variance.
    """

    gain: np.ndarray
    data: np.ndarray
    noise_var: float
    components: Components

    def fit(self, setting: float, lasso: bool, start: np.ndarray | None = None) -> GammaMapResult:
        """Solve the Lasso or SBL at this setting."""
        return gamma_map(
            self.gain,
            self.data,
            self.noise_var * (1 if lasso else setting),
            components=self.components,
            hyperprior=LassoLimit(setting) if lasso else "sbl",
            gamma_init=start,
        )

    def path(self, n_points: int, fraction: float) -> ArrayPath:
        """Follow the path from SBL to the Lasso at this fraction."""
        follow = partial(array_path, self.gain, self.data, self.noise_var)
        return follow(components=self.components, n_points=n_points, fraction=fraction)

    def emptying(self, lasso: bool) -> float:
        """Return a setting that leaves no source. For SBL the noise then exceeds all the power."""
        power = len(self.data) * np.mean(self.data**2) / self.noise_var
        return 1.0 if lasso else 2 ** np.ceil(np.log2(max(power, 1)))

    def with_count(self, wanted: int, lasso: bool) -> tuple[GammaMapResult, float]:
        """Return the least shrunk fit with this many components, or nearly, and its setting."""
        trials: list[tuple[int, float, GammaMapResult]] = []
        too_many, few, start = None, self.emptying(lasso), None
        for _ in range(MAX_TRIALS):
            setting = few / (2 if lasso else 4) if too_many is None else np.sqrt(few * too_many)
            result = self.fit(setting, lasso, start)
            excess = int(np.count_nonzero(result.gamma)) - wanted
            trials.append((abs(excess), setting, result))
            if excess > 0:
                too_many = setting
            else:
                few, start = setting, result.gamma
            if too_many and few < 1.1 * too_many and min(trial[0] for trial in trials) == 0:
                break
        _, setting, result = min(trials, key=lambda trial: trial[:2])
        return result, float(setting)


@dataclass(frozen=True, eq=False)
class Fold:
    """Data to fit, other data with independent noise, and the power that scores are shares of."""

    train: Tunable
    test_gain: np.ndarray
    test_data: np.ndarray
    power: float
    unit: str

    def score(self, result: GammaMapResult) -> float:
        """Return the share by which a fit of ``train`` lowers the test data's squared error."""
        predicted = self.test_gain[:, result.support] @ (result.kernel @ self.train.data)
        return float(np.vdot(predicted, 2 * self.test_data - predicted) / (self.power or 1))


def sensor_folds(whole: Tunable, whitener: np.ndarray | None, masks: Masks) -> Iterator[Fold]:
    """Hold out sensors, of data that have been whitened by a matrix (rank, n_sensors), or by none.

    Neighbouring sensors share noise, and a fit must get no credit for predicting that. So what is
    held out is sensors of the symmetric whitening (ZCA), whose noise is independent of the rest.
    Only as many sensors as the rank take part: the rest are combinations of them.
    """
    whitener = np.eye(len(whole.gain)) if whitener is None else whitener
    if len(whitener) < N_FOLDS:
        raise ValueError(f"Holding out sensors needs a rank of {N_FOLDS}, not {len(whitener)}.")
    columns = polar(whitener / np.linalg.norm(whitener, axis=0).clip(np.finfo(float).tiny))[0]
    sensors = np.sort(qr(columns, mode="r", pivoting=True)[1][: len(columns)])
    for held in masks(len(sensors)):
        rotation = qr(columns[:, sensors[held]])[0].T
        test_gain, gain = np.split(rotation.astype(whole.gain.dtype) @ whole.gain, [held.sum()])
        test, data = np.split(rotation @ whole.data, [held.sum()])
        yield Fold(
            replace(whole, gain=gain, data=data), test_gain, test, np.sum(test**2), "sensors"
        )


def tune(folds: list[Fold], lasso: bool) -> list[dict[str, float]]:
    """Relax a method from an empty fit until its score stops rising, and list every step.

    Each step halves the power that a source needs to enter, so both methods are tuned as finely.
    """
    first, rows = max(fold.train.emptying(lasso) for fold in folds), []
    best, waited = 0.0, 0
    for step in count():
        setting = float(first / 2 ** (step / 2 if lasso else step))
        results = [fold.train.fit(setting, lasso) for fold in folds]
        score = float(np.mean([f.score(r) for f, r in zip(folds, results, strict=True)]))
        size = float(np.mean([np.count_nonzero(result.gamma) for result in results]))
        rows.append({"setting": setting, "n_sources": size, "held_out": score})
        counts = size >= DENSE * len(folds[0].train.data) or setting < SLIGHT
        waited = 0 if score > best + LEAST_GAIN else waited + counts
        best = max(best, score)
        if waited == PATIENCE:
            break
    return rows


def best_setting(rows: list[dict[str, float]]) -> float:
    """Return the sparsest of the settings that :func:`tune` found best."""
    highest = max(row["held_out"] for row in rows)
    return next(row["setting"] for row in rows if row["held_out"] >= (1 - TIED) * highest)
