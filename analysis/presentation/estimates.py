"""Read estimate tables for display. This module alone chooses the columns that the pages lead with."""

import math
from collections import namedtuple
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.statistics.period_comparison import sort_by_upper_bound

type Row = Any  # a named tuple of Python scalars

# A change is negligible if its whole interval is within both bounds: absolute, and relative to the earlier rate.
MAX_NEGLIGIBLE_CHANGE = 0.03
MAX_NEGLIGIBLE_RELATIVE_CHANGE = 0.25


class Estimate(NamedTuple):
    """A value with its 95% interval. All three are NaN if it is withheld."""

    value: float
    low: float
    high: float

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)


UNKNOWN_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


class ChangeClass(Enum):
    INCREASE = auto()
    DECREASE = auto()
    NEGLIGIBLE = auto()  # a narrow interval around zero
    INCONCLUSIVE = auto()  # a wide interval that includes zero
    UNAVAILABLE = auto()


@lru_cache(64)
def _get_row_type(*column_names: str) -> Any:
    return namedtuple("Row", column_names)


def list_rows(table: pd.DataFrame) -> list[Row]:
    """Return the rows as named tuples, three times as fast as `DataFrame.itertuples`."""
    row_type = _get_row_type(*table.columns.tolist())
    columns = [column.tolist() for _, column in table.items()]
    return [row_type._make(values) for values in zip(*columns, strict=True)]


def get_single_row(table: pd.DataFrame) -> Row:
    return list_rows(table)[0]


def get_rate(row: Row | None) -> Estimate:
    """Return the rate corrected for misclassification."""
    if row is None:
        return UNKNOWN_ESTIMATE
    return Estimate(row.corrected, row.corrected_low, row.corrected_high)


def get_change(row: Row) -> Estimate:
    """Return the like-for-like change, corrected for misclassification."""
    return Estimate(row.corrected_change, row.corrected_change_low, row.corrected_change_high)


def classify_change(row: Row) -> ChangeClass:
    change = get_change(row)
    if not change.is_known:
        return ChangeClass.UNAVAILABLE
    if change.low > 0:
        return ChangeClass.INCREASE
    if change.high < 0:
        return ChangeClass.DECREASE
    tolerance = min(MAX_NEGLIGIBLE_CHANGE, MAX_NEGLIGIBLE_RELATIVE_CHANGE * row.corrected_before)
    is_narrow = max(-change.low, change.high) <= tolerance
    return ChangeClass.NEGLIGIBLE if is_narrow else ChangeClass.INCONCLUSIVE


def rank_lowest_first(table: pd.DataFrame, name_column: str) -> pd.DataFrame:
    """Sort by `sort_by_upper_bound`, and add its sort key as the column `ranking_value`.

    `ranking_value` is the corrected rate plus its upper sampling margin, so that a small sample does not rank first by
    chance. It omits the misclassification error, which all rows share.
    """
    ranking = sort_by_upper_bound(table, name_column)
    sampling_margin = ranking["rate_high"].to_numpy() - ranking["rate"].to_numpy()
    return ranking.assign(ranking_value=np.minimum(ranking["corrected"].to_numpy() + sampling_margin, 1))
