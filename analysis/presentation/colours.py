"""Colours and classed colour scales.

The scales are ColorBrewer's RdYlBu, RdBu, Blues and Reds (Cynthia Brewer), and the series palette is adapted from
Okabe and Ito. All are distinguishable with colour vision deficiency.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

TEXT_COLOUR = "#1c2733"
MUTED_COLOUR = "#566472"
GRID_COLOUR = "#e8ecf0"
NO_DATA_COLOUR = "#c9ced4"
VERDICT_COLOURS = {"mask": "#3b6fb0", "incorrect": "#f2b04f", "none": "#c8322f"}
SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#000000")
RATE_COLOURS = (
    *("#a50026", "#d73027", "#f46d43", "#fdae61", "#fee090"),
    *("#e0f3f8", "#abd9e9", "#74add1", "#4575b4", "#313695"),
)
CHANGE_COLOURS = (
    *("#67001f", "#b2182b", "#d6604d", "#f4a582", "#fddbc7"),
    "#fffdf2",
    *("#d1e5f0", "#92c5de", "#4393c3", "#2166ac", "#053061"),
)
# One class for a change in the opposite direction, and a sequential palette.
RISE_COLOURS = ("#f4a582", "#deebf7", "#c6dbef", "#9ecae1", "#6baed6", "#4292c6", "#2171b5", "#084594")
FALL_COLOURS = ("#99000d", "#cb181d", "#ef3b2c", "#fb6a4a", "#fc9272", "#fcbba1", "#fee0d2", "#92c5de")
CHANGE_CLASS_WIDTHS = (0.004, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.14, 0.2)


@dataclass(frozen=True)
class ColourScale:
    breaks: tuple[float, ...]  # ascending; the first and the last class are open-ended
    colours: tuple[str, ...]  # one more than `breaks`

    def get_class_index(self, value: float) -> int:
        return bisect_right(self.breaks, value)

    def get_colour(self, value: float) -> str:
        return NO_DATA_COLOUR if math.isnan(value) else self.colours[self.get_class_index(value)]


def _round_up_class_width(min_width: float) -> float:
    return next((width for width in CHANGE_CLASS_WIDTHS if width >= min_width), CHANGE_CLASS_WIDTHS[-1])


def _build_one_sided_breaks(low: float, high: float, min_width: float) -> tuple[float, ...]:
    """Return zero, followed by equally spaced breaks from the positive `low` towards `high`."""
    break_count = len(RISE_COLOURS) - 2
    width = _round_up_class_width(max((high - low) / break_count, min_width))
    first_multiple = math.ceil(low / width)
    return (0, *(width * (first_multiple + index) for index in range(break_count)))


def build_change_scale(changes: Sequence[float], rate_scale: ColourScale) -> ColourScale:
    """Build a scale that covers the central 90% of `changes`.

    It is symmetric about zero, unless the changes are all large in one direction, as after a decree. A class has a
    minimum width relative to the range of `rate_scale`, so that sampling noise stays pale.
    """
    known_changes = [change for change in changes if not math.isnan(change)]
    low, high = np.quantile(known_changes or [0], [0.05, 0.95]).tolist()
    min_width = (rate_scale.breaks[-1] - rate_scale.breaks[0]) / 40
    if low > 4 * min_width:
        return ColourScale(_build_one_sided_breaks(low, high, min_width), RISE_COLOURS)
    if high < -4 * min_width:
        magnitudes = _build_one_sided_breaks(-high, -low, min_width)
        return ColourScale(tuple(-magnitude for magnitude in reversed(magnitudes)), FALL_COLOURS)
    class_count = len(CHANGE_COLOURS)
    width = _round_up_class_width(max(2 * max(-low, high) / class_count, 2 * min_width))
    return ColourScale(tuple(width * (index - class_count / 2) for index in range(1, class_count)), CHANGE_COLOURS)
