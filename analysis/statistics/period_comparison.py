"""Differences between two periods' rates, and the ranking of rates."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from analysis.statistics.error_models import ErrorModel
from analysis.statistics.misclassification_correction import correct_counts
from analysis.statistics.rates import Z_95, compute_wilson_margins
from core.selection import Selection


def get_preceding_period(selection: Selection) -> Selection:
    """Return `selection`, which must have both dates, moved to the equally long period just before."""
    date_range = selection.date_range
    assert date.min < date_range.start <= date_range.end < date.max
    return selection.replace_dates(date_range.shift_days(-len(date_range)))


def compute_changes(
    counts: np.ndarray, sample_sizes: np.ndarray, error_models: Sequence[ErrorModel]
) -> dict[str, np.ndarray]:
    """Return the columns `change` and `corrected_change`, each with `_low` and `_high`.

    `counts` is (2 periods, rows, models, verdicts), and `sample_sizes` (2 periods, rows) has the effective sizes.
    The 95% interval is Newcombe's (1998, method 10). A model's error cancels as far as both periods share it.
    """
    rates = (counts[..., 0].sum(axis=2) / counts.sum(axis=(2, 3))).clip(0, 1)
    lower_margins, upper_margins = compute_wilson_margins(rates, sample_sizes)
    change = rates[1] - rates[0]

    before = correct_counts(counts[0], error_models, sample_sizes[0])
    after = correct_counts(counts[1], error_models, sample_sizes[1])
    corrected_change = after.shares[:, 0] - before.shares[:, 0]
    model_variances = sum(
        np.square(after_errors[:, 0] - before_errors[:, 0]).sum(axis=1)
        for before_errors, after_errors in zip(before.model_errors, after.model_errors, strict=True)
    )
    model_margins = Z_95 * np.sqrt(model_variances)
    corrected_lower_margins = np.hypot(after.lower_margins[:, 0], before.upper_margins[:, 0])
    corrected_upper_margins = np.hypot(after.upper_margins[:, 0], before.lower_margins[:, 0])
    return {
        "change": change,
        "change_low": change - np.hypot(lower_margins[1], upper_margins[0]),
        "change_high": change + np.hypot(upper_margins[1], lower_margins[0]),
        "corrected_change": corrected_change.clip(-1, 1),
        "corrected_change_low": (corrected_change - np.hypot(corrected_lower_margins, model_margins)).clip(-1, 1),
        "corrected_change_high": (corrected_change + np.hypot(corrected_upper_margins, model_margins)).clip(-1, 1),
    }


def is_significant(changes: pd.DataFrame) -> pd.Series:
    """Return whether the interval of each corrected change excludes zero."""
    return (changes["corrected_change_low"] > 0) | (changes["corrected_change_high"] < 0)


def sort_by_upper_bound(table: pd.DataFrame, name_column: str) -> pd.DataFrame:
    """Return the rows with a name in `name_column`, by ascending upper bound, with withheld rows last.

    The upper bound keeps a small, noisy row from ranking first. It is the bound from sampling alone, because the
    error of the correction is common to all rows.
    """
    names = table[name_column].to_numpy(str)
    upper_bounds = table["corrected"] + table["rate_high"] - table["rate"]
    order = np.lexsort((names, upper_bounds.to_numpy()))
    return table.take(order[names[order] != ""]).reset_index(drop=True)
