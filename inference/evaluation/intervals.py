"""95% confidence intervals for a weighted accuracy, and for the paired difference of two.

Pseudo-observations keep an interval from collapsing when errors are rare. With equal weights, these are the intervals
of Agresti and Coull 1998 and of Bonett and Price 2012.
"""

from statistics import NormalDist

import numpy as np

Z_SCORE = NormalDist().inv_cdf(0.975)


def compute_accuracy_interval(is_correct: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    return _compute_adjusted_interval(is_correct.astype(float), weights, (0, 1), Z_SCORE**2 / 2)


def compute_difference_interval(differences: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the interval of the weighted mean of `differences`, each of which is -1, 0 or 1."""
    return _compute_adjusted_interval(differences, weights, (-1, 1), 1)


def _compute_adjusted_interval(
    values: np.ndarray, weights: np.ndarray, bounds: tuple[int, int], pseudo_count: float
) -> tuple[float, float]:
    """Return the Wald interval of a weighted mean, after adding `pseudo_count` observations at each of `bounds`."""
    pseudo_weight = (weights**2).sum() / weights.sum()  # the weight of one observation at Kish's effective sample size
    counts = np.append(np.ones(len(values)), [pseudo_count, pseudo_count])
    weights = np.append(weights, [pseudo_weight, pseudo_weight])
    values = np.append(values, bounds)
    total_weight = (counts * weights).sum()
    mean = (counts * weights * values).sum() / total_weight
    standard_error = np.sqrt((counts * (weights * (values - mean)) ** 2).sum()) / total_weight
    low, high = np.clip([mean - Z_SCORE * standard_error, mean + Z_SCORE * standard_error], *bounds)
    return float(low), float(high)
