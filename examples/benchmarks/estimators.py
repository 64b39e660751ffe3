"""The scikit-learn estimators against ARDRegression and fastrvm: time to fit, and test error.

    python examples/benchmarks/estimators.py [linear] [regression] [classification] [--quick]

Each problem is split, or drawn, several times, and fewer if its fits are slow. Times are means over
the splits, each at the better of one and two BLAS threads. The error is the mean squared error as a
share of the targets' variance, or the share of wrong labels. Its difference is paired, with one
standard error.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from fastrvm import RVC, RVR
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.linear_model import ARDRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from threadpoolctl import ThreadpoolController
from timing import THREADS, print_table

from mne_sbl.estimators import RVMClassifier, RVMRegressor, SBLRegressor

N_TEST = 1000
#: A fit slower than this many seconds is timed once. A quicker one is repeated.
SLOW = 0.05
REPEATS = 2
#: A problem gets no further split after this many seconds.
PROBLEM_BUDGET = 5.0
#: A fit of this many iterations chooses the threads.
PROBE_ITERATIONS = 3
CONTROLLER = ThreadpoolController()


def bundled(load, n_samples, seed):
    return load(return_X_y=True)


def drawn(make, n_samples, seed, **options):
    return make(n_samples + N_TEST, random_state=seed, **options)


def diabetes_quartic(n_samples, seed):
    """The 1000 monomials of the ten features up to degree four."""
    X, y = datasets.load_diabetes(return_X_y=True)
    return PolynomialFeatures(4, include_bias=False).fit_transform(X / X.std(axis=0)), y


def sparse_linear(n_samples, seed, *, n_relevant, snr, correlation=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1000, n_samples + N_TEST))
    for j in range(1, len(X)):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    y = rng.standard_normal(n_relevant) @ X[rng.choice(len(X), n_relevant, replace=False)]
    return X.T, y + y.std() / snr * rng.standard_normal(len(y))


def sinc(n_samples, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-10, 10, n_samples + N_TEST)
    return x[:, None], np.sinc(x / np.pi) + 0.1 * rng.standard_normal(len(x))


friedman1 = partial(drawn, datasets.make_friedman1, noise=1.0)
friedman2 = partial(drawn, datasets.make_friedman2, noise=100.0)
friedman3 = partial(drawn, datasets.make_friedman3, noise=0.1)
moons = partial(drawn, datasets.make_moons, noise=0.3)
clusters = partial(drawn, datasets.make_classification, n_informative=6)
diabetes = partial(bundled, datasets.load_diabetes)

#: For each table: our estimator, the peer, the target speed-up, and the problems. A problem is its
#: name, its source, the training samples, the splits, and options for both estimators.
TABLES = {
    "linear": (
        SBLRegressor(),
        ARDRegression(),
        10,
        [
            ("5 of 1000 features", partial(sparse_linear, n_relevant=5, snr=2), 100, 8, {}),
            ("10 of 1000", partial(sparse_linear, n_relevant=10, snr=3), 200, 8, {}),
            ("30 of 1000", partial(sparse_linear, n_relevant=30, snr=10), 200, 8, {}),
            ("diabetes, 1000 monomials", diabetes_quartic, 300, 2, {}),
            (
                "50 of 1000, correlated",
                partial(sparse_linear, n_relevant=50, snr=3, correlation=0.9),
                500,
                2,
                {},
            ),
            ("50 of 1000, tall", partial(sparse_linear, n_relevant=50, snr=2), 1500, 1, {}),
            (
                "all 1000: not sparse",
                partial(sparse_linear, n_relevant=1000, snr=5, correlation=0.95),
                200,
                2,
                {},
            ),
        ],
    ),
    "regression": (
        RVMRegressor(),
        RVR(fit_intercept=True),
        2,
        [
            ("sinc", sinc, 100, 20, {"gamma": 4.0}),
            ("diabetes", diabetes, 300, 20, {}),
            ("Friedman 1", friedman1, 300, 10, {}),
            ("Friedman 2", friedman2, 300, 20, {}),
            ("Friedman 3", friedman3, 1000, 10, {}),
            ("Friedman 1", friedman1, 1000, 3, {}),
            ("sinc", sinc, 2000, 5, {"gamma": 4.0}),
        ],
    ),
    "classification": (
        RVMClassifier(),
        RVC(fit_intercept=True),
        2,
        [
            ("iris", partial(bundled, datasets.load_iris), 100, 30, {}),
            ("wine", partial(bundled, datasets.load_wine), 120, 30, {}),
            ("moons", moons, 200, 20, {}),
            ("breast cancer", partial(bundled, datasets.load_breast_cancer), 400, 20, {}),
            ("digits", partial(bundled, datasets.load_digits), 400, 3, {}),
            ("clusters", clusters, 500, 5, {}),
            ("moons", moons, 2000, 3, {}),
        ],
    ),
}


def split(source, n_samples, seed):
    X, y = source(n_samples, seed)
    X, X_test, y, y_test = train_test_split(X, y, train_size=n_samples, random_state=seed)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(X_test), y_test


def best_threads(estimator, X, y):
    short = clone(estimator).set_params(max_iter=PROBE_ITERATIONS)
    with warnings.catch_warnings(action="ignore"):
        seconds = {count: fit_once(short, X, y, count) for count in (*THREADS, THREADS[0])}
    return min(seconds, key=seconds.get)


def fit_once(estimator, X, y, threads):
    with CONTROLLER.limit(limits=threads):
        start = time.perf_counter()
        estimator.fit(X, y)
        return time.perf_counter() - start


def measure(model, threads, X, y, X_test, y_test):
    """Return the time to fit, and the test error."""
    seconds = fit_once(model, X, y, threads)
    if seconds < SLOW:
        seconds = min(seconds, *(fit_once(model, X, y, threads) for _ in range(REPEATS)))
    guess = model.predict(X_test)
    wrong = guess != y_test if is_classifier(model) else (guess - y_test) ** 2 / y_test.var()
    return seconds, wrong.mean()


def rows(ours, peer, target, problems, quick):
    for name, source, n_samples, n_splits, options in problems[: 3 if quick else None]:
        models = [clone(estimator).set_params(**options) for estimator in (ours, peer)]
        threads = [best_threads(model, *split(source, n_samples, 0)[:2]) for model in models]
        results, start = [], time.perf_counter()
        for seed in range(2 if quick else n_splits):
            data = split(source, n_samples, seed)
            results.append([measure(*side, *data) for side in zip(models, threads, strict=True)])
            if time.perf_counter() - start > PROBLEM_BUDGET:
                break
        times, (our_errors, peer_errors) = np.transpose(results)
        our_time, peer_time = times.mean(axis=1)
        gap = our_errors - peer_errors
        spread = f" ± {gap.std(ddof=1) / np.sqrt(len(gap)):.4f}" if len(gap) > 1 else ""
        yield (
            name,
            n_samples,
            len(gap),
            f"{our_time * 1e3:.1f}",
            f"{peer_time * 1e3:.1f}",
            f"{peer_time / our_time:.1f}× ({target}×)",
            f"{our_errors.mean():.4f}",
            f"{peer_errors.mean():.4f}",
            f"{gap.mean():+.4f}{spread}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="two splits of the small problems")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no table is called {', '.join(unknown)}")
    warnings.filterwarnings("ignore", module="fastrvm")
    header = ["problem", "samples", "splits", "ours, ms", "peer, ms", "speed-up (target)"]
    header += ["our error", "peer's error", "difference (target ≤ 0)"]
    for name in arguments.tables or TABLES:
        ours, peer, target, problems = TABLES[name]
        print(f"\n{type(ours).__name__} against {type(peer).__name__}\n")
        print_table(header, rows(ours, peer, target, problems, arguments.quick))


if __name__ == "__main__":
    main()
