"""Like-for-like trends: a daily series at one mix of line, hour and type of day."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from analysis.city_metadata import CityMetadata
from analysis.estimation.rate_estimator import RateEstimator, WeightedCounts
from analysis.statistics.misclassification_correction import correct_counts
from analysis.statistics.standardisation import (
    estimate_daily_mix_effects,
    estimate_day_type_effects,
    sum_trailing_window,
)
from core.enums import MASK_CLASSES
from core.selection import Selection
from db.aggregates import line_strata
from db.aggregates.aggregate_queries import CountSnapshot

if TYPE_CHECKING:
    from core.schemas import EstimateTable

COUNT_COLUMNS = ["events", *MASK_CLASSES]
# A filter on more than this share of the lines or regions is read as the whole less the rest, which has fewer rows.
MIN_SHARE_FOR_COMPLEMENT = 0.6


@dataclass(frozen=True)
class MarginalCounts:
    """The three two-way tables of a selection's verdict counts, each (rows, columns, verdicts)."""

    day_line: np.ndarray
    day_hour: np.ndarray
    line_hour: np.ndarray

    def __sub__(self, other: MarginalCounts) -> MarginalCounts:
        return MarginalCounts(
            self.day_line - other.day_line, self.day_hour - other.day_hour, self.line_hour - other.line_hour
        )


@dataclass(frozen=True)
class DailyShares:
    shares: np.ndarray  # (days, verdicts), at the usual mix of lines and hours
    judged_counts: np.ndarray  # (days,)
    design_effect: float  # of the line weights


def estimate_trend(estimator: RateEstimator, selection: Selection, window_days: int) -> EstimateTable:
    """Return a row for each day of `selection` that has events, over the `window_days` days that end on it.

    The counts and `rate` are the window's own. The corrected shares are those of the selection's usual mix.
    """
    extended_selection = selection
    if selection.start_date:
        extended_selection = replace(selection, start_date=selection.start_date - timedelta(days=window_days - 1))
    # Unlike `get_line_weights`, this always loads `line_activity`, which must not happen inside the snapshot.
    line_weights = estimator.metadata.line_activity.compute_line_weights(extended_selection)
    with estimator.metadata.count_reader.open_snapshot() as snapshot:
        daily = snapshot.query_counts(extended_selection, ["day"])
        days = [date.fromisoformat(day) for day in daily["day"].tolist()]
        daily_shares = _query_daily_shares(estimator.metadata, snapshot, extended_selection, days, line_weights)

    shares, judged_counts = daily_shares.shares, daily_shares.judged_counts
    if window_days > 1:
        shares = shares - estimate_day_type_effects(shares, judged_counts, days)
    weighted = _split_by_error_model(estimator.metadata, shares * judged_counts[:, None], days)
    assert weighted.counts is not None

    day_ordinals = np.array([day.toordinal() for day in days], int)
    is_selected = day_ordinals >= selection.date_range.start.toordinal()

    def sum_windows(values: np.ndarray) -> np.ndarray:
        window_sums: np.ndarray = sum_trailing_window(values, day_ordinals, window_days)[is_selected]
        return window_sums

    companion_sums = sum_windows(daily["companions"].to_numpy() * judged_counts)
    windows = pd.DataFrame(
        {
            "day": daily["day"].array[is_selected],
            **{name: sum_windows(daily[name].to_numpy()) for name in COUNT_COLUMNS},
            "companions": companion_sums / sum_windows(judged_counts).clip(1),
        }
    )
    if "noise_variance" in daily:
        windows["noise_variance"] = sum_windows(daily["noise_variance"].to_numpy())
    weighted = WeightedCounts(sum_windows(weighted.counts), weighted.error_models, daily_shares.design_effect)
    return estimator.estimate_rates(windows, weighted, selection).table


def estimate_daily_rates(estimator: RateEstimator, selection: Selection) -> tuple[pd.Series, float]:
    """Return the like-for-like corrected rate, indexed by the days that are not withheld, and the judged total."""
    line_weights = estimator.metadata.line_activity.compute_line_weights(selection)
    with estimator.metadata.count_reader.open_snapshot() as snapshot:
        days = snapshot.source.list_days(selection)
        daily_shares = _query_daily_shares(estimator.metadata, snapshot, selection, days, line_weights)
    judged_counts = daily_shares.judged_counts
    weighted = _split_by_error_model(estimator.metadata, daily_shares.shares * judged_counts[:, None], days)
    assert weighted.counts is not None
    counts = estimator.perturb_array(weighted.counts)
    is_shown = (judged_counts > 0) & (counts.sum(axis=(1, 2)).round() >= max(1, estimator.min_judged_count))
    corrected = correct_counts(counts[is_shown], weighted.error_models, judged_counts[is_shown])
    rates = pd.Series(corrected.shares[:, 0].clip(0, 1), pd.Index(days, dtype=object)[is_shown])
    return rates, float(judged_counts.sum())


def _split_by_error_model(metadata: CityMetadata, counts: np.ndarray, days: list[date]) -> WeightedCounts:
    """Assign each row of `counts` (days, verdicts) to the error model of its day."""
    days_by_model = metadata.group_days_by_error_model(days)
    is_model_day = np.column_stack([pd.Index(days).isin(model_days) for model_days in days_by_model.values()])
    return WeightedCounts(counts[:, None, :] * is_model_day[:, :, None], list(days_by_model))


def _query_daily_shares(
    metadata: CityMetadata,
    snapshot: CountSnapshot,
    selection: Selection,
    days: list[date],
    line_weights: dict[int, float],
) -> DailyShares:
    scope = Selection(hours=selection.hours, lines=selection.lines, regions=selection.regions)
    counts = _query_marginal_counts(metadata, snapshot, scope, tuple(days))
    verdict_counts = counts.day_hour.sum(axis=1)
    judged_counts = verdict_counts.sum(axis=1)
    line_totals = counts.line_hour.sum(axis=(1, 2))
    line_ids = np.flatnonzero(line_totals)
    if not len(line_ids):
        return DailyShares(verdict_counts, judged_counts, 1.0)

    weights = np.array([line_weights.get(line_id, 1.0) for line_id in line_ids.tolist()])
    mix_effects = estimate_daily_mix_effects(
        counts.day_line[:, line_ids], counts.day_hour, counts.line_hour[line_ids], weights
    )
    mean_weight = np.average(weights, weights=line_totals[line_ids])
    design_effect = float(np.average(weights**2, weights=line_totals[line_ids]) / mean_weight**2)
    return DailyShares(verdict_counts / judged_counts.clip(1)[:, None] - mix_effects, judged_counts, design_effect)


def _query_marginal_counts(
    metadata: CityMetadata, snapshot: CountSnapshot, scope: Selection, days: tuple[date, ...]
) -> MarginalCounts:
    """Return the counts of the hours, lines and regions of `scope` on `days`."""

    def query_scope(lines: tuple[str, ...], regions: tuple[str, ...]) -> MarginalCounts:
        return _query_marginal_counts(metadata, snapshot, replace(scope, lines=lines, regions=regions), days)

    unknown_names = (line_strata.UNKNOWN_NAME,)
    if (other_lines := _find_small_complement(scope.lines, snapshot.source.line_names)) is not None:
        return query_scope((), scope.regions) - query_scope(other_lines + unknown_names, scope.regions)
    if (other_regions := _find_small_complement(scope.regions, snapshot.source.region_names)) is not None:
        # The other regions are a query of their own, which is cached if they are a policy's treated side.
        counts = query_scope(scope.lines, ()) - query_scope(scope.lines, unknown_names)
        return counts - query_scope(scope.lines, other_regions) if other_regions else counts

    def query_tables() -> MarginalCounts:
        named_snapshot = line_strata.add_unknown_names(snapshot)
        activity = metadata.line_activity
        if activity.source is snapshot.source and scope == Selection():
            day_line_counts = activity.counts[pd.Index(activity.source.days).get_indexer(pd.Index(days))]
        else:
            day_line_counts = line_strata.query_day_line_counts(named_snapshot, scope, days)
        return MarginalCounts(
            day_line_counts,
            line_strata.query_day_hour_counts(named_snapshot, scope, days),
            line_strata.query_line_hour_counts(named_snapshot, scope, days),
        )

    if not scope.regions:  # only a query of regions is slow enough to be worth its memory
        return query_tables()
    return metadata.cache.get_or_compute(("marginal counts", snapshot.source, scope, days), query_tables)


def _find_small_complement(selected_names: tuple[str, ...], name_by_id: dict[int, str]) -> tuple[str, ...] | None:
    """Return the sorted names that are not selected, or None unless most are selected."""
    names = set(name_by_id.values())
    other_names = names.difference(selected_names)
    if line_strata.UNKNOWN_NAME in selected_names or len(other_names) >= (1 - MIN_SHARE_FOR_COMPLEMENT) * len(names):
        return None
    return tuple(sorted(other_names))
