"""Confidence intervals for proportions of clustered passengers."""

from statistics import NormalDist

import numpy as np

Z_95 = NormalDist().inv_cdf(0.975)


def compute_wilson_interval(rates: np.ndarray, sample_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of the 95% score interval (Wilson 1927), which holds for small samples and extreme rates."""
    centre = rates + Z_95**2 / (2 * sample_sizes)
    margin = Z_95 * np.sqrt(rates * (1 - rates) / sample_sizes + (Z_95 / (2 * sample_sizes)) ** 2)
    scale = 1 + Z_95**2 / sample_sizes
    return ((centre - margin) / scale).clip(0, rates), ((centre + margin) / scale).clip(rates, 1)


def compute_wilson_margins(rates: np.ndarray, sample_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from `rates` down to the lower bound and up to the upper bound of Wilson's interval."""
    lower_bounds, upper_bounds = compute_wilson_interval(rates, sample_sizes)
    return rates - lower_bounds, upper_bounds - rates


def compute_design_effects(companions: np.ndarray, intraclass_correlation: float) -> np.ndarray:
    """Return Kish's design effect: the factor by which sharing a vehicle with `companions` inflates the variance."""
    return 1 + intraclass_correlation * companions
