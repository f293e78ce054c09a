"""Tables that set imported data beside maskmap's rates: quintiles of regions, series, and an earlier system's rates."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from analysis.disclosure_control import perturb_counts
from analysis.errors import SelectionError
from analysis.rate_repository import RateRepository
from analysis.statistics.standardisation import sum_trailing_window
from core.enums import MASK_CLASSES
from core.selection import Selection
from db.repositories import imports

QUANTILE_COUNT = 5
QUINTILE_COLUMNS = ["quintile", "value_low", "value_high", "region_count"]
EARLIER_RATE_COLUMNS = ["system", "day", "judged", "mask", "rate"]


def list_attributes(repository: RateRepository) -> list[str]:
    return _fetch_cached(repository, imports.fetch_attributes)["name"].unique().tolist()


def list_series(repository: RateRepository) -> list[str]:
    return _fetch_cached(repository, imports.fetch_series)["series"].unique().tolist()


def get_region_quintiles(repository: RateRepository, attribute: str) -> pd.DataFrame:
    """Return region, value and quintile, which is 1 for the fifth of the regions with the lowest values.

    A region's quintile follows from its mid-rank in the whole city, so equal values share one, whatever is selected.
    """
    attributes = _fetch_cached(repository, imports.fetch_attributes)
    values = attributes.loc[attributes["name"] == attribute, ["region", "value"]].reset_index(drop=True)
    if values.empty:
        raise SelectionError("No attribute named “{text}” has been imported.", text=attribute)
    quintiles = (values["value"].rank() - 0.5) * QUANTILE_COUNT // len(values) + 1
    return values.assign(quintile=quintiles.astype("int64"))


def estimate_quintiles(repository: RateRepository, selection: Selection, attribute: str) -> pd.DataFrame:
    """Return QUINTILE_COLUMNS and the estimates of each quintile that has a selected region. Its events are pooled."""
    regions = get_region_quintiles(repository, attribute)
    if selection.regions:
        regions = regions[regions["region"].isin(selection.regions)]
    summaries, estimates = [], []
    for quintile, members in regions.groupby("quintile"):
        summaries.append((quintile, members["value"].min(), members["value"].max(), len(members)))
        estimates.append(repository.get_rates(replace(selection, regions=tuple(sorted(members["region"])))))
    table = pd.concat(estimates or [repository.get_rates(selection).iloc[:0]], ignore_index=True)
    return pd.DataFrame(summaries, columns=QUINTILE_COLUMNS).join(table)


def get_series(repository: RateRepository, selection: Selection, name: str | None = None) -> pd.DataFrame:
    """Return series, first_day, last_day and value, for the periods that overlap the dates of `selection`."""
    series = _fetch_cached(repository, imports.fetch_series)
    if name is not None:
        series = series[series["series"] == name]
        if series.empty:
            raise SelectionError("No series named “{text}” has been imported.", text=name)
    dates = selection.date_range
    is_selected = (series["last_day"] >= dates.start.isoformat()) & (series["first_day"] <= dates.end.isoformat())
    return series[is_selected].reset_index(drop=True).assign(**repository.simulation_marker)


def get_earlier_rates(repository: RateRepository, selection: Selection, window_days: int = 1) -> pd.DataFrame:
    """Return EARLIER_RATE_COLUMNS for each selected day, over the `window_days` days that end on it.

    The rates are as the earlier system reported them, since its error rates are unknown. It has neither hours nor
    positions, so a selection of those has no rows.
    """

    def compute_table() -> pd.DataFrame:
        tables = []
        if not selection.regions and selection.hours == Selection.hours:
            for system, counts in _select_earlier_counts(repository, selection, window_days).groupby("system"):
                tables.append(_sum_windows(counts, selection, window_days).assign(system=system))
        if not tables:
            return pd.DataFrame(columns=EARLIER_RATE_COLUMNS).astype({"judged": int, "mask": int, "rate": float})
        table = pd.concat(tables, ignore_index=True)
        is_shown = table["judged"] >= max(1, repository.min_judged_count)
        table["rate"] = table["mask"] / table["judged"].where(is_shown)
        table[["judged", "mask"]] = table[["judged", "mask"]].astype("Int64").where(is_shown, axis=0)
        return table[EARLIER_RATE_COLUMNS]

    table = repository.cache.get_or_compute(("earlier rates", selection, window_days), compute_table)
    return table.assign(**repository.simulation_marker)


def _select_earlier_counts(repository: RateRepository, selection: Selection, window_days: int) -> pd.DataFrame:
    counts = _fetch_cached(repository, _fetch_earlier_counts)
    if selection.start_date:
        selection = replace(selection, start_date=selection.start_date - timedelta(days=window_days - 1))
    is_selected = counts["day"].isin([day for day in counts["day"].unique() if selection.contains_day(day)])
    if selection.lines:
        is_selected &= counts["line"].isin(selection.lines)
    counts = counts[is_selected]
    if noise_key := repository.estimator.noise_key:
        # Each stored cell is perturbed before any sum, so a difference of two selections gives only noisy cells.
        verdicts = counts.assign(events=counts["judged"], incorrect=0, none=counts["judged"] - counts["mask"])
        noisy_counts = perturb_counts(verdicts, noise_key)
        counts = noisy_counts.assign(judged=noisy_counts[list(MASK_CLASSES)].sum(axis=1))
        counts = counts[counts["judged"] >= repository.min_judged_count]
    return counts


def _sum_windows(counts: pd.DataFrame, selection: Selection, window_days: int) -> pd.DataFrame:
    daily = counts.groupby("day")[["judged", "mask"]].sum()
    day_ordinals = np.array([day.toordinal() for day in daily.index])
    windows = pd.DataFrame(sum_trailing_window(daily.to_numpy(), day_ordinals, window_days), columns=daily.columns)
    windows["day"] = [day.isoformat() for day in daily.index]
    return windows[day_ordinals >= selection.date_range.start.toordinal()]


def _fetch_earlier_counts(connection: Connection) -> pd.DataFrame:
    """Return the stored counts with categorical keys, which are smaller and faster to filter."""
    return imports.fetch_earlier_counts(connection).astype(dict.fromkeys(("system", "day", "line"), "category"))


def _fetch_cached[Result](repository: RateRepository, fetch: Callable[[Connection], Result]) -> Result:
    def fetch_result() -> Result:
        with repository.engine.connect() as connection:
            return fetch(connection)

    return repository.city_metadata.cache.get_or_compute(fetch, fetch_result)
