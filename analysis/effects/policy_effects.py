"""The effect of a decree or a campaign on the like-for-like corrected rate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Literal

import numpy as np
import pandas as pd

from analysis.effects.comparison_groups import ComparisonGroup, PassengerGrid, is_local, reaches_selection
from analysis.effects.interrupted_time_series import estimate_level_shift
from analysis.estimation.trend_estimator import estimate_daily_rates
from analysis.rate_repository import RateRepository
from core.date_range import DateRange
from core.selection import Selection
from db.repositories.policies import Policy

EFFECT_WINDOW = timedelta(days=28)  # on each side of the start
MIN_DAYS_BEFORE, MIN_DAYS_AFTER = 14, 3  # days with a rate
MIN_UNEXPOSED_SHARE = 0.5  # of the treated passengers, for those that other policies reached to be left out
ONE_DAY = timedelta(days=1)

type Interruption = tuple[date, Policy | None]  # a policy starts or ends on that day; None is a change of model


@dataclass(frozen=True, eq=False)
class PolicyEffect:
    """The mean gap between the daily rate and its counterfactual. It is NaN if there are too few days."""

    treated: Selection
    control: Selection | None  # the main part of the control group; None if the earlier trend is extrapolated
    days_before: int
    days_after: int
    overlapping_policies: tuple[str, ...] = ()  # the names of those whose effects `estimate` includes, or prevent it
    estimate: float = np.nan
    lower_bound: float = np.nan
    upper_bound: float = np.nan
    series: pd.DataFrame = field(default_factory=pd.DataFrame)  # day (ISO text), observed and counterfactual

    @property
    def conclusion(self) -> Literal["rose", "fell", "unclear", "too_little", "inseparable"]:
        if self.overlapping_policies:
            return "inseparable"
        if np.isnan(self.estimate):
            return "too_little"
        if self.lower_bound > 0:
            return "rose"
        return "fell" if self.upper_bound < 0 else "unclear"


@dataclass(frozen=True)
class StudyDesign:
    groups: list[ComparisonGroup]  # either all have a control, or none has
    window: DateRange
    overlapping_policies: tuple[str, ...]


def estimate_policy_effect(repository: RateRepository, policy: Policy) -> PolicyEffect:
    return repository.cache.get_or_compute(("policy effect", policy), lambda: _estimate_effect(repository, policy))


def _estimate_effect(repository: RateRepository, policy: Policy) -> PolicyEffect:
    start_date = policy.first_day
    design = _choose_design(repository, policy)
    treated = Selection(lines=policy.lines, regions=policy.regions).replace_dates(design.window)
    controls = design.groups[0].control
    control = controls[0].replace_dates(design.window) if controls else None

    observed, gaps = _compute_daily_series(repository, design, start_date)
    days_after = sum(day >= start_date for day in gaps.index)
    series = pd.DataFrame(
        {"day": [day.isoformat() for day in gaps.index], "observed": observed.to_numpy(), "counterfactual": np.nan}
    )
    effect = PolicyEffect(
        treated, control, len(gaps) - days_after, days_after, design.overlapping_policies, series=series
    )
    if effect.days_before < MIN_DAYS_BEFORE or effect.days_after < MIN_DAYS_AFTER:
        return effect

    shift = estimate_level_shift(gaps, start_date, trend=control is None)
    counterfactual = (observed - gaps + shift.counterfactual).clip(0, 1).to_numpy()
    estimate = float((observed - counterfactual).iloc[-days_after:].mean())
    return replace(
        effect,
        estimate=estimate,
        lower_bound=estimate - shift.margin,
        upper_bound=estimate + shift.margin,
        series=series.assign(counterfactual=counterfactual),
    )


def _choose_design(repository: RateRepository, policy: Policy) -> StudyDesign:
    """Prefer a control group to a trend, and matching on other policies to shortening the window around them."""
    metadata, start_date = repository.city_metadata, policy.first_day
    latest_day = max(start_date, metadata.latest_day or start_date)  # later days hold only spillover
    end_date = min(start_date + EFFECT_WINDOW - ONE_DAY, policy.last_day or date.max, latest_day)
    window = DateRange(start_date - EFFECT_WINDOW, end_date)

    interruptions: list[Interruption] = [(day, None) for day in metadata.get_change_days("model")]
    for other in metadata.policies:
        if other != policy:
            interruptions.append((other.first_day, other))
            interruptions += [(other.last_day + ONE_DAY, other)] if other.last_day else []
    interruptions = [(day, other) for day, other in interruptions if window.start < day <= window.end]
    local_policies = list(dict.fromkeys(other for _, other in interruptions if other and is_local(other)))
    city_wide = [(day, other) for day, other in interruptions if other not in local_policies]

    grid = PassengerGrid.from_database(metadata, window, [policy, *local_policies])
    matched_groups = grid.build_comparison_groups(policy, local_policies)
    if controlled_groups := [group for group in matched_groups if group.control]:
        treated_count = sum(group.treated_count for group in controlled_groups)
        for group in controlled_groups:
            if not group.is_exposed and group.treated_count >= MIN_UNEXPOSED_SHARE * treated_count:
                controlled_groups = [group]
        # The control absorbs a city-wide change, so the window is shortened only where enough days remain.
        distant = [(day, other) for day, other in city_wide if not _is_too_close(day, start_date)]
        return _shorten_window(controlled_groups, window, start_date, distant)

    whole_groups = grid.build_comparison_groups(policy, [])
    if whole_groups and whole_groups[0].control:
        avoidable = [(day, other) for day, other in city_wide if not _is_too_close(day, start_date)]
        local = [(day, other) for day, other in interruptions if other in local_policies]
        return _shorten_window(whole_groups, window, start_date, [*avoidable, *local])

    if unexposed_groups := [group for group in matched_groups if not group.is_exposed]:
        return _shorten_window(unexposed_groups, window, start_date, city_wide)
    scope = Selection(lines=policy.lines, regions=policy.regions)
    relevant = [(day, other) for day, other in interruptions if other is None or reaches_selection(other, scope)]
    return _shorten_window([ComparisonGroup([scope])], window, start_date, relevant)


def _is_too_close(day: date, start_date: date) -> bool:
    """Return whether a window that stopped at `day` would leave too few days on one side of `start_date`."""
    return -MIN_DAYS_BEFORE < (day - start_date).days < MIN_DAYS_AFTER


def _shorten_window(
    groups: list[ComparisonGroup], window: DateRange, start_date: date, interruptions: Sequence[Interruption]
) -> StudyDesign:
    """Exclude `interruptions` from `window`, except the policies that changed together with the one under study."""
    overlapping_names = []
    for day, other in interruptions:
        if other and _is_too_close(day, start_date):
            overlapping_names.append(other.name)
        if day < start_date:
            window = DateRange(max(window.start, day), window.end)
        elif other is None or not _is_too_close(day, start_date):
            window = DateRange(window.start, min(window.end, day - ONE_DAY))
    return StudyDesign(groups, window, tuple(dict.fromkeys(overlapping_names)))


def _compute_daily_series(
    repository: RateRepository, design: StudyDesign, start_date: date
) -> tuple[pd.Series, pd.Series]:
    """Return the treated passengers' rate and its gap from the controls, indexed by the days that have both."""

    def combine_selections(selections: Sequence[Selection]) -> tuple[pd.Series, float]:
        parts = [estimate_daily_rates(repository.estimator, part.replace_dates(design.window)) for part in selections]
        return _average_series(parts, start_date), sum(judged_count for _, judged_count in parts)

    treated_parts, gap_parts = [], []
    for group in design.groups:
        treated_rates, weight = combine_selections(group.treated)
        treated_parts.append((treated_rates, weight))
        gaps = treated_rates - combine_selections(group.control)[0] if group.control else treated_rates
        gap_parts.append((gaps, weight))
    gaps = _average_series(gap_parts, start_date)
    return _average_series(treated_parts, start_date).reindex(gaps.index), gaps


def _average_series(parts: Sequence[tuple[pd.Series, float]], start_date: date) -> pd.Series:
    """Return the weighted mean of the series in `parts`, on the days that any has.

    Each is centred on its mean before `start_date`, so that a day on which one is absent does not shift the result.
    """
    if len(parts) == 1:
        return parts[0][0].dropna().sort_index()
    table = pd.concat([series for series, _ in parts], axis=1, ignore_index=True).sort_index()
    baselines = table[[day < start_date for day in table.index]].mean()
    deviations = (table - baselines).dropna(how="all")
    if deviations.empty:
        return pd.Series(dtype=float)
    weights = pd.Series([weight for _, weight in parts]).where(baselines.notna(), 0)
    mean_deviations = (deviations * weights).sum(axis=1) / (deviations.notna() * weights).sum(axis=1)
    return mean_deviations + (baselines * weights).sum() / weights.sum()
