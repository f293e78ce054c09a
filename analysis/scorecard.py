"""Compare each operator, group, district, line, region or vehicle with the target rate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from analysis.city_metadata import CityMetadata
from analysis.errors import SelectionError

if TYPE_CHECKING:
    from core.schemas import EstimateTable, ScorecardTable

SCORECARD_GROUPINGS = ("operator", "group", "district", "line", "region", "vehicle")
STANDINGS = ("below", "unclear", "above", "too_few")  # in the order of a scorecard's rows


def choose_default_grouping(metadata: CityMetadata) -> str:
    """Return the first of operator, group and line that divides the city."""
    if len(metadata.operator_lines) > 1:
        return "operator"
    return "group" if metadata.group_lines else "line"


def check_scorecard_grouping(by: Sequence[str]) -> None:
    if len(by) != 1 or by[0] not in SCORECARD_GROUPINGS:
        raise SelectionError("A scorecard takes one grouping of {known}.", known=", ".join(SCORECARD_GROUPINGS))


def build_scorecard(rates: EstimateTable, daily_rates: EstimateTable, by: str, target: float) -> ScorecardTable:
    """Return the named rows of `rates`, worst first, with the columns that docs/exports.md describes.

    `rates` is grouped by `by`, and `daily_rates` by day as well. A rate is significantly below `target` if its whole
    corrected interval is.
    """
    rates = rates[rates[by] != ""]
    conditions = [rates["corrected_high"] < target, rates["corrected_low"] > target, rates["corrected"].isna()]
    standing_indices = np.select(conditions, [STANDINGS.index(name) for name in ("below", "above", "too_few")], 1)
    shown_days = daily_rates[[by, "corrected_high"]].dropna()
    day_counts = (shown_days["corrected_high"] < target).groupby(shown_days[by]).agg(["size", "sum"])
    day_counts = day_counts.reindex(rates[by], fill_value=0).astype("int64")
    table = rates.assign(
        target=target,
        gap=rates["corrected"] - target,
        standing=np.array(STANDINGS)[standing_indices],
        days=day_counts["size"].to_numpy(),
        days_below=day_counts["sum"].to_numpy(),
    )
    return table.iloc[np.lexsort([table["gap"].to_numpy(), standing_indices])].reset_index(drop=True)
