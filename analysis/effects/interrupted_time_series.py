"""Estimate the shift in a daily series after an intervention, against a counterfactual fitted before it."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from scipy.special import softmax, stdtr

AUTOCORRELATION_GRID = np.linspace(-0.3, 0.95, 26)
MIN_RESIDUAL_SUM_OF_SQUARES = 1e-12


@dataclass(frozen=True)
class LevelShift:
    estimate: float  # the mean of the series minus `counterfactual`, from the intervention on
    margin: float  # half the width of its 95% interval
    counterfactual: np.ndarray  # for every day of the series


def estimate_level_shift(series: pd.Series, start_date: date, *, trend: bool) -> LevelShift:
    """Fit a level for each weekday, and a linear trend if `trend`, to `series` before `start_date`, and extrapolate.

    `series` is indexed by day.
    """
    offsets = np.array([(day - start_date).days for day in series.index])
    values = series.to_numpy(float)
    is_after = offsets >= 0
    weekday_indicators = offsets[:, None] % 7 == np.unique(offsets[~is_after] % 7)
    # Centred, so that a weekday that is absent before the intervention gets the mean level.
    weekday_terms = weekday_indicators - weekday_indicators.mean(axis=1, keepdims=True)
    design = np.column_stack([np.ones(len(offsets)), weekday_terms[:, 1:], *([offsets] if trend else [])])
    prediction_weights = design @ np.linalg.pinv(design[~is_after])

    contrast = is_after / is_after.sum()  # the estimate is `contrast @ values`
    contrast[~is_after] = -prediction_weights[is_after].mean(axis=0)
    # The residuals of both periods measure the noise, so the later one gets its own level and trend.
    full_design = np.column_stack([design, is_after, *([is_after * offsets] if trend else [])])
    margin = _compute_margin(values, offsets, full_design, contrast)
    return LevelShift(float(contrast @ values), margin, prediction_weights @ values[~is_after])


def _compute_margin(values: np.ndarray, offsets: np.ndarray, design: np.ndarray, contrast: np.ndarray) -> float:
    """Return the 95% margin of `contrast @ values` under first-order autoregressive errors.

    A few weeks determine the autocorrelation poorly. The error's distribution is therefore a mixture of t
    distributions over AUTOCORRELATION_GRID, weighted by the restricted likelihood and Jeffreys' prior.
    """
    degrees_of_freedom = len(values) - design.shape[1]
    correlations = AUTOCORRELATION_GRID[:, None, None] ** np.abs(offsets[:, None] - offsets)
    cholesky_factors = np.linalg.cholesky(correlations)
    whitened = np.linalg.solve(cholesky_factors, np.column_stack([design, values])[None])
    triangle_diagonals = np.abs(np.diagonal(np.linalg.qr(whitened, mode="r"), axis1=1, axis2=2))
    residual_sums = (triangle_diagonals[:, -1] ** 2).clip(MIN_RESIDUAL_SUM_OF_SQUARES)

    log_weights = -degrees_of_freedom / 2 * np.log(residual_sums)
    log_weights -= np.log(np.diagonal(cholesky_factors, axis1=1, axis2=2)).sum(axis=1)
    log_weights -= np.log(triangle_diagonals[:, :-1].clip(1e-12)).sum(axis=1)
    log_weights -= np.log(1 - AUTOCORRELATION_GRID**2) / 2
    standard_errors = np.sqrt(residual_sums / degrees_of_freedom * (correlations @ contrast @ contrast))

    margins = np.geomspace(standard_errors.min(), 4 * standard_errors.max(), 200)
    probabilities = stdtr(degrees_of_freedom, margins[:, None] / standard_errors) @ softmax(log_weights)
    return float(np.interp(0.975, probabilities, margins))
