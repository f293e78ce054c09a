"""How much more often two passengers of a cell share a vehicle if they boarded in the same hour.

The count tables store same-vehicle pairs for whole days. At a stop, the passengers of one hour board only a few of
the day's vehicles, so a row for that hour is more clustered than its share of the day's pairs implies.
"""

from datetime import date

import numpy as np
from sqlalchemy import Connection, func, insert, select

from db.aggregates.aggregate_schema import HOURS_PER_DAY
from db.schema.line_service import HOURLY_PAIRS

WINDOW_DAYS = 28  # the factors come from this many of the latest days


def compute_expected_pairs(daily_pair_counts: np.ndarray, hourly_judged_counts: np.ndarray) -> float:
    """Return the same-vehicle pairs within a cell and hour, if vehicles were independent of hours.

    `daily_pair_counts` is (cells,), and `hourly_judged_counts` is (cells, hours).
    """
    hourly_counts = hourly_judged_counts.astype(float)
    daily_counts = hourly_counts.sum(axis=1)
    same_hour_pairs = (hourly_counts * (hourly_counts - 1)).sum(axis=1)
    same_hour_probabilities = same_hour_pairs / (daily_counts * (daily_counts - 1)).clip(1)
    return float(daily_pair_counts @ same_hour_probabilities)


def save_hourly_pairs(connection: Connection, day: date, table_name: str, observed: float, expected: float) -> None:
    connection.execute(insert(HOURLY_PAIRS).values(day=day, grain=table_name, observed=observed, expected=expected))


def fetch_concentration_factors(connection: Connection) -> dict[str, float]:
    """Return the ratio of observed to expected pairs for each count table that has any."""
    columns = HOURLY_PAIRS.c
    latest_day = select(func.max(columns.day)).correlate(None).scalar_subquery()
    query = (
        select(columns.grain, func.sum(columns.observed) / func.sum(columns.expected))
        .where(columns.day > latest_day - WINDOW_DAYS, columns.expected > 0)
        .group_by(columns.grain)
    )
    return {grain: float(factor) for grain, factor in connection.execute(query)}


def interpolate_factor(single_hour_factor: float, hour_count: int) -> float:
    """Return the factor for a row of `hour_count` hours. It falls to 1 for a whole day, whose pairs are exact."""
    excess_share = (HOURS_PER_DAY - hour_count) / ((HOURS_PER_DAY - 1) * hour_count)
    return 1 + (single_hour_factor - 1) * excess_share
