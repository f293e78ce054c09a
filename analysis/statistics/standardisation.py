"""Remove the effect of a changing mix of lines, hours and types of day from verdict shares."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

DAY_TYPES = ("weekday", "saturday", "sunday")
RIDGE_PENALTY = 0.01  # in passengers; it makes the additive model identifiable


def get_day_type_index(day: date) -> int:
    """Return the index of `day` in DAY_TYPES."""
    return max(0, day.weekday() - 4)


@dataclass(frozen=True)
class MatchedSums:
    """Sums over the strata that have judged events in both of two periods."""

    weights: np.ndarray  # (groups,)
    weighted_shares: np.ndarray  # (groups, periods, models, verdicts)
    weighted_variances: np.ndarray  # (groups, periods): the sum of weight ** 2 / judged
    judged_counts: np.ndarray  # (groups, periods)

    def compute_shares(self) -> np.ndarray:
        """Return the standardised shares (groups, periods, models, verdicts); NaN where no stratum matched."""
        with np.errstate(invalid="ignore"):
            shares: np.ndarray = self.weighted_shares / self.weights[:, None, None, None]
        return shares

    def compute_sample_sizes(self) -> np.ndarray:
        """Return the sizes (groups, periods) of simple random samples that would give the same variance."""
        with np.errstate(invalid="ignore"):
            sample_sizes: np.ndarray = self.weights[:, None] ** 2 / self.weighted_variances
        return sample_sizes


def sum_by_group(values: np.ndarray, group_indices: np.ndarray, group_count: int) -> np.ndarray:
    """Return the sums of `values` over its first axis, as (group_count, ...)."""
    column_count = math.prod(values.shape[1:])
    flat_indices = group_indices[:, None] * column_count + np.arange(column_count)
    sums = np.bincount(flat_indices.ravel(), values.ravel(), group_count * column_count)
    return sums.reshape(group_count, *values.shape[1:]).astype(float)


def match_strata(
    counts: np.ndarray, multipliers: np.ndarray, group_indices: np.ndarray, group_count: int
) -> MatchedSums:
    """Give each stratum of `counts` (strata, 2 periods, models, verdicts) the same weight in both periods.

    The weight is Mantel and Haenszel's (1959), times `multipliers`. It is proportional to the stratum's passengers if
    the mix did not change, and zero if either period has none. Strata with a negative group index are left out.
    """
    judged_counts = np.einsum("spmv->sp", counts)
    is_matched = (judged_counts[:, 0] > 0.5) & (judged_counts[:, 1] > 0.5) & (group_indices >= 0)
    counts, judged_counts, group_indices = counts[is_matched], judged_counts[is_matched], group_indices[is_matched]
    weights = multipliers[is_matched] / (1 / judged_counts[:, 0] + 1 / judged_counts[:, 1])
    event_weights = weights[:, None] / judged_counts
    return MatchedSums(
        weights=sum_by_group(weights, group_indices, group_count),
        weighted_shares=sum_by_group(counts * event_weights[:, :, None, None], group_indices, group_count),
        weighted_variances=sum_by_group(weights[:, None] * event_weights, group_indices, group_count),
        judged_counts=sum_by_group(judged_counts, group_indices, group_count),
    )


def estimate_daily_mix_effects(
    day_line_counts: np.ndarray, day_hour_counts: np.ndarray, line_hour_counts: np.ndarray, line_weights: np.ndarray
) -> np.ndarray:
    """Return how far each day's mix of lines and hours moves its verdict shares from the usual mix's: (days, verdicts).

    The model is share = day effect + line effect + hour effect, fitted by least squares over the passengers. The three
    two-way tables of counts, each (rows, columns, verdicts), are sufficient for it. The usual mix gives each line and
    hour its median count over the days on which it has any, times `line_weights` for a line.
    """
    day_line, day_hour, line_hour = (
        counts.sum(axis=2) for counts in (day_line_counts, day_hour_counts, line_hour_counts)
    )
    day_totals = day_line.sum(axis=1, keepdims=True).clip(1)
    daily_shares = day_line_counts.sum(axis=1) / day_totals
    daily_counts = np.hstack([day_line, day_hour])  # (days, lines + hours)
    daily_mix = daily_counts / day_totals

    # The normal equations of the line and hour effects, with the day effects eliminated.
    gram_matrix = np.block([[np.diag(day_line.sum(axis=0)), line_hour], [line_hour.T, np.diag(day_hour.sum(axis=0))]])
    gram_matrix = gram_matrix - daily_counts.T @ daily_mix + RIDGE_PENALTY * np.eye(len(gram_matrix))
    verdict_totals = np.vstack([day_line_counts.sum(axis=0), day_hour_counts.sum(axis=0)])
    effects = np.linalg.solve(gram_matrix, verdict_totals - daily_counts.T @ daily_shares)

    usual_lines = _compute_positive_medians(day_line) * line_weights
    usual_hours = _compute_positive_medians(day_hour)
    usual_mix = np.concatenate([usual_lines / usual_lines.sum(), usual_hours / usual_hours.sum()])
    mix_effects: np.ndarray = (daily_mix - usual_mix) @ effects

    # The fit counts a line's departure from the model by its events. With weights, it must count by its passengers.
    line_count = len(line_weights)
    hour_mix = line_hour / line_hour.sum(axis=1, keepdims=True).clip(1)
    line_levels = effects[:line_count] + hour_mix @ effects[line_count:]
    event_weights = line_weights / (day_line @ line_weights).clip(1e-9)[:, None] - 1 / day_totals
    mix_effects -= np.einsum("dl,dlv->dv", event_weights, day_line_counts) - (event_weights * day_line) @ line_levels
    return mix_effects


def _compute_positive_medians(counts: np.ndarray) -> np.ndarray:
    """Return the upper median of the positive values in each column of `counts`, or 0 if it has none."""
    median_indices = len(counts) - 1 - ((counts > 0).sum(axis=0) - 1).clip(0) // 2
    medians: np.ndarray = np.sort(counts, axis=0)[median_indices, np.arange(counts.shape[1])]
    return medians


def sum_trailing_window(values: np.ndarray, day_ordinals: np.ndarray, window_days: int) -> np.ndarray:
    """Return the sums of `values` (days, ...) over the `window_days` calendar days that end on each day."""
    cumulative_sums = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    start_indices = day_ordinals.searchsorted(day_ordinals - window_days, side="right")
    window_sums: np.ndarray = cumulative_sums[1:] - cumulative_sums[start_indices]
    return window_sums


def estimate_day_type_effects(shares: np.ndarray, judged_counts: np.ndarray, days: list[date]) -> np.ndarray:
    """Return the typical deviation of each day's type from the surrounding week's `shares`, as (days, verdicts).

    The effects average to zero over the passengers, so they change only a window that lacks some days.
    """
    effects = np.zeros_like(shares)
    if not judged_counts.any():
        return effects
    observed_shares = pd.DataFrame(shares, pd.to_datetime(days))[judged_counts > 0]
    deviations = observed_shares - observed_shares.rolling("7D", center=True).median()
    day_types = np.array([get_day_type_index(day) for day in days])[judged_counts > 0]
    effects[judged_counts > 0] = deviations.groupby(day_types).transform("median")
    centred_effects: np.ndarray = effects - np.average(effects, axis=0, weights=judged_counts)
    return centred_effects
