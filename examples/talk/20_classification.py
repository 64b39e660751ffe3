"""Reweighted L1 classifies about as well as tuned L1, with fewer features and nothing to tune.

python examples/talk/20_classification.py [--quick]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from mne_sbl import fit_classifier

N_FEATURES, N_RELEVANT, N_TEST = 100, 5, 2000


def main(quick=False):
    """Return the mean test error and number of features of each method, at the largest size."""
    sizes, n_trials = ([200], 4) if quick else ([50, 100, 200, 400], 20)
    weights = 2.0 * (np.arange(N_FEATURES) < N_RELEVANT)
    scores = np.zeros((len(sizes), n_trials, 2, 2))
    for row, trial in np.ndindex(len(sizes), n_trials):
        rng, size = np.random.default_rng([row, trial]), sizes[row]
        X = rng.standard_normal((size + N_TEST, N_FEATURES))
        truth = expit(X @ weights)
        y = rng.random(len(X)) < truth
        ours = fit_classifier(X[:size], y[:size])
        lasso = LinearSVC(penalty="l1", dual=False, tol=1e-2, random_state=0)
        tuned = GridSearchCV(lasso, {"C": np.geomspace(0.01, 1, 7)}).fit(X[:size], y[:size])
        for method, (model, coef) in enumerate(
            [(ours, ours.weights), (tuned, tuned.best_estimator_.coef_)]
        ):
            error = np.mean(model.predict(X[size:]) != y[size:])
            scores[row, trial, method] = error, np.count_nonzero(coef)
    means = scores.mean(axis=1)
    names = ["reweighted L1", "L1 SVM, cross-validated"]
    _, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for column, label in enumerate(["test error", f"features kept ({N_RELEVANT} matter)"]):
        axes[column].plot(sizes, means[:, :, column].reshape(-1, 2), "o-")
        axes[column].set(xlabel="training samples", ylabel=label, ylim=0)
    axes[0].legend(names)
    axes[2].plot(truth[size:], ours.predict_proba(X[size:])[:, 1], ".", ms=2)
    axes[2].plot([0, 1], [0, 1], "k")
    axes[2].set(xlabel="true probability", ylabel=f"predicted, from {size} samples")
    for name, (error, kept) in zip(names, means[-1], strict=True):
        print(f"{name:24} test error {error:.3f} with {kept:.1f} features, from {size} samples")
    return means[-1]


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
