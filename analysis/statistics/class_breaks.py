"""The class breaks of a city's colour scale for rates, derived from its own history."""

from dataclasses import dataclass

import numpy as np

RATE_CLASS_COUNT = 10
TAIL_SHARE = 0.02  # of the regional rates, at each end, may lie beyond the scale
# Pure quantiles would magnify small differences where rates cluster, so equal intervals get the rest of the weight.
QUANTILE_WEIGHT = 0.7
MIN_SPAN = 0.2  # of the scale at a rate of 50%; it shrinks with the binomial standard deviation
SMALLEST_SPAN = 0.02
MAX_SPAN_FOR_FINE_BREAKS = 0.15  # a wider scale has breaks at whole points, and a narrower one at fifths of a point


@dataclass(frozen=True)
class ColourBreaks:
    rate: tuple[float, ...]  # 9, ascending


def compute_colour_breaks(regional_rates: np.ndarray, city_rates: np.ndarray) -> ColourBreaks:
    """Return rounded breaks near the deciles of all rates, within a span that includes every one of `city_rates`."""
    if len(city_rates) + len(regional_rates) == 0:
        city_rates = np.linspace(0, 1, RATE_CLASS_COUNT + 1)
    rates = np.concatenate([regional_rates, city_rates])
    bounds = np.concatenate([np.quantile(rates, [TAIL_SHARE, 1 - TAIL_SHARE]), city_rates])
    midpoint = (bounds.min() + bounds.max()) / 2
    span = max(np.ptp(bounds), MIN_SPAN * 2 * np.sqrt(midpoint * (1 - midpoint)), SMALLEST_SPAN)
    start = np.clip(midpoint - span / 2, 0, 1 - span)

    class_numbers = np.arange(1, RATE_CLASS_COUNT)
    fractions = class_numbers / RATE_CLASS_COUNT
    breaks = QUANTILE_WEIGHT * np.quantile(rates, fractions) + (1 - QUANTILE_WEIGHT) * (start + span * fractions)

    # In whole units, each break is at least one above the previous, and all lie strictly between 0 and 1.
    unit_count = 100 if span > MAX_SPAN_FOR_FINE_BREAKS else 500
    offsets = np.maximum.accumulate((breaks * unit_count).round() - class_numbers)
    offsets = offsets.clip(0, unit_count - RATE_CLASS_COUNT)
    return ColourBreaks(tuple(((offsets + class_numbers) / unit_count).tolist()))
