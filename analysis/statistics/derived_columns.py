"""The `caution` column: reasons not to rely on a row of estimates."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from core.selection import Selection

MAX_INTERVAL_WIDTH = 0.15  # a wider interval is `weak`, as is one wider than its own midpoint
MIN_WEAK_INTERVAL_WIDTH = 0.02
MIN_COVERAGE = 0.7
MIN_REPRESENTED_SHARE = 0.95
QUALITY_FLAGS = ("weak", "low_coverage", "incomplete", "missing_lines")
# The category's code is a bit mask over QUALITY_FLAGS.
CAUTION_DTYPE = pd.CategoricalDtype(
    pd.Index(
        [
            " ".join(flag for bit, flag in enumerate(QUALITY_FLAGS) if code >> bit & 1)
            for code in range(2 ** len(QUALITY_FLAGS))
        ],
        dtype=object,
    )
)


def compute_cautions(
    columns: Mapping[str, Any], selection: Selection, flagged_days: Mapping[str, list[date]]
) -> pd.Categorical:
    """Return each row's flags. `flagged_days` has the days that are `incomplete` and those with `low_coverage`."""
    interval_midpoints = (columns["rate_low"] + columns["rate_high"]) / 2
    max_widths = interval_midpoints.clip(MIN_WEAK_INTERVAL_WIDTH, MAX_INTERVAL_WIDTH)
    has_low_coverage = columns["judged"] < MIN_COVERAGE * columns["events"]
    flags = {
        "weak": columns["rate_high"] - columns["rate_low"] > max_widths,
        "low_coverage": has_low_coverage | _match_days(columns, selection, flagged_days["low_coverage"]),
        "incomplete": _match_days(columns, selection, flagged_days["incomplete"]),
        "missing_lines": columns["represented"] < MIN_REPRESENTED_SHARE,
    }
    codes = sum(flags[flag] * 2**bit for bit, flag in enumerate(QUALITY_FLAGS))
    return pd.Categorical.from_codes(np.asarray(codes), dtype=CAUTION_DTYPE, validate=False)


def _match_days(columns: Mapping[str, Any], selection: Selection, days: list[date]) -> np.ndarray | bool:
    """Return whether each row covers a single day that is in `days`."""
    if "day" in columns and days:
        return np.asarray(columns["day"].isin([day.isoformat() for day in days]))
    return selection.start_date == selection.end_date and selection.start_date in days
