"""The lines and regions whose rate changed significantly on a day, and the likely cause."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import ndtr

from analysis.anomalies.data_quality import COVERAGE_DROP_THRESHOLD, list_lines_with_image_faults
from analysis.rate_repository import RateRepository
from analysis.statistics.rates import Z_95
from core.selection import Selection

BASELINE_WEEKS = 4  # the baseline is the same weekday of this many earlier weeks
FAMILYWISE_ERROR_RATE = 0.05  # the probability of any false alarm on a day
MIN_RATE_CHANGE = 0.03  # at a rate of 50%; it scales with the binomial standard deviation
MIN_SCORES_FOR_CALIBRATION = 20
MAD_TO_STANDARD_DEVIATION = 1.4826
GROUPINGS_BY_KIND = {"city": [], "line": ["line"], "region": ["region"]}


def get_baseline_selection(selection: Selection, day: date) -> Selection:
    return replace(
        selection,
        start_date=day - timedelta(weeks=BASELINE_WEEKS),
        end_date=day - timedelta(weeks=1),
        weekdays=(day.isoweekday(),),
    )


def detect_rate_changes(repository: RateRepository, selection: Selection, day: date) -> pd.DataFrame:
    """Return the rows of `get_changes` that changed significantly: falls first, then rises, each largest first.

    Further columns are `kind` (city, line or region), `name`, `direction` (fell or rose) and `cause` (behaviour,
    camera or model). A line or region is listed only if it moved further than the whole selection.
    `attrs["tested_count"]` is the number of rows that had enough data to test.
    """
    cache_key = ("rate changes", selection, day)
    return repository.cache.get_or_compute(cache_key, lambda: _detect_changes(repository, selection, day)).copy()


def _detect_changes(repository: RateRepository, selection: Selection, day: date) -> pd.DataFrame:
    before, after = get_baseline_selection(selection, day), replace(selection, start_date=day, end_date=day)
    tables = []
    for kind, by in GROUPINGS_BY_KIND.items():
        table = repository.get_changes(before, after, *by)
        tables.append(table.drop(columns=by).assign(kind=kind, name=table.get(kind, "")))
    changes = pd.concat(tables, ignore_index=True)
    is_testable = changes["change"].notna() & ((changes["kind"] == "city") | (changes["name"] != ""))
    changes = changes[is_testable]

    significant = changes[_test_changes(changes)]
    significant = significant.assign(
        direction=np.where(significant["change"] > 0, "rose", "fell"),
        cause=_attribute_causes(repository, significant, before, after, day),
    )
    order = np.lexsort((-significant["change"].abs(), significant["change"] > 0))
    significant = significant.iloc[order].reset_index(drop=True)
    significant.attrs["tested_count"] = len(changes)
    return significant


def _test_changes(changes: pd.DataFrame) -> np.ndarray:
    """Return whether each change is both significant, by a two-sided Bonferroni test, and large enough to matter."""
    change = changes["change"].to_numpy()
    is_city = (changes["kind"] == "city").to_numpy()
    city_change = change[is_city].sum()
    shares_direction = ~is_city & (change * city_change > 0)
    excess = (np.abs(change) - shares_direction * abs(city_change)).clip(0)

    margins_to_zero = np.where(change > 0, change - changes["change_low"], changes["change_high"] - change)
    standard_errors = margins_to_zero / Z_95
    dispersion = 1.0
    if len(changes) >= MIN_SCORES_FOR_CALIBRATION:
        # Days differ for reasons other than sampling, so the null distribution is scaled to the spread of most rows.
        centred_scores = (change - city_change) / standard_errors
        median_deviation = np.median(np.abs(centred_scores - np.median(centred_scores)))
        dispersion = max(1.0, MAD_TO_STANDARD_DEVIATION * float(median_deviation))
    p_values = 2 * ndtr(-excess / standard_errors / dispersion)

    mean_rates = ((changes["rate"] + changes["rate_before"]) / 2).to_numpy()
    min_changes = MIN_RATE_CHANGE * 2 * np.sqrt(mean_rates * (1 - mean_rates))
    is_significant: np.ndarray = (p_values * len(changes) <= FAMILYWISE_ERROR_RATE) & (excess >= min_changes)
    return is_significant


def _attribute_causes(
    repository: RateRepository, changes: pd.DataFrame, before: Selection, after: Selection, day: date
) -> np.ndarray:
    metadata = repository.city_metadata
    if changes.empty or metadata.get_model_id(before) != metadata.get_model_id(after):
        return np.full(len(changes), "model")
    coverage_change = changes["judged"] / changes["events"] - changes["judged_before"] / changes["events_before"]
    with repository.engine.connect() as connection:
        faulty_lines = list_lines_with_image_faults(connection, day)
    has_faulty_camera = (changes["kind"] == "line") & changes["name"].isin(faulty_lines)
    return np.where((coverage_change.abs() > COVERAGE_DROP_THRESHOLD) | has_faulty_camera, "camera", "behaviour")
