"""The logistic and softmax likelihoods."""

import numpy as np
from scipy.special import expit


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Turn logits of shape (n_logits, n_samples) into probabilities, one row a class.

    A single logit is the log odds of the second of two classes.
    """
    if len(logits) == 1:
        return expit(np.vstack([-logits, logits]))
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def loss(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the negative log likelihood of 0/1 ``targets``, and each logit's probability."""
    if len(logits) == 1:
        normalizer = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0)
    else:
        top = logits.max(axis=0)
        normalizer = np.log(np.exp(logits - top).sum(axis=0)) + top
    return float(normalizer.sum() - (logits * targets).sum()), np.exp(logits - normalizer)
