"""A day's totals from its stored counts and from its event rows, in comparable form."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection, select, text

from db.queries import read_dataframe
from db.repositories.events import NOT_RETRACTED_CONDITION
from db.schema.counts import HOURLY_COUNTS


class DayTotals(NamedTuple):
    """Except for `event_count`, these cover only the vehicles that the day's stored counts include."""

    event_count: int  # including the events of excluded cameras
    located_count: int
    by_vehicle: pd.DataFrame  # events and readable, indexed by vehicle
    by_hour: pd.Series  # events, indexed by hour


def fetch_counted_totals(connection: Connection, day: date) -> DayTotals:
    """Return the totals of the stored counts of `day`."""
    vehicle_query = """SELECT vehicle, sum(mask + incorrect + "none" + no_face + unreadable) AS events,
            sum(mask + incorrect + "none" + no_face) AS readable
        FROM vehicle_counts WHERE day = :day GROUP BY vehicle ORDER BY vehicle"""
    by_vehicle = read_dataframe(connection, vehicle_query, day=day).set_index("vehicle")
    totals_query = """SELECT excluded,
            (SELECT coalesce(sum(n), 0) FROM spot_counts, unnest(tally[24:24]) n WHERE day = :day AND hexagon <> 0)
        FROM days WHERE day = :day"""
    excluded_count, located_count = connection.execute(text(totals_query), {"day": day}).one()
    city_counts = HOURLY_COUNTS["city_counts"].c
    cumulative_counts = connection.scalar(select(city_counts.tally).where(city_counts.day == day))  # (hours, verdicts)
    by_hour = pd.Series(np.diff(np.sum(cumulative_counts or [[0]], axis=1), prepend=0))
    return DayTotals(int(by_vehicle["events"].sum()) + excluded_count, located_count, by_vehicle, by_hour)


def fetch_event_totals(connection: Connection, day: date) -> DayTotals:
    """Return the totals of the event rows of `day`. Call it before the day is aggregated again."""
    query = f"""WITH distinct_events AS (
            SELECT min(vehicle) AS vehicle, min(hour) AS hour, bool_or(verdict <> 'unreadable') AS is_readable,
                bool_or(longitude IS NOT NULL) AS is_located
            FROM events WHERE day = :day AND {NOT_RETRACTED_CONDITION} GROUP BY key)
        SELECT vehicle, hour, vehicle IN (SELECT vehicle FROM vehicle_counts WHERE day = :day) AS is_counted,
            count(*) AS events, count(*) FILTER (WHERE is_readable) AS readable,
            count(*) FILTER (WHERE is_located) AS located
        FROM distinct_events GROUP BY vehicle, hour"""
    totals = read_dataframe(connection, query, day=day)
    counted_totals = totals[totals["is_counted"].astype(bool)]
    return DayTotals(
        event_count=int(totals["events"].sum()),
        located_count=int(counted_totals["located"].sum()),
        by_vehicle=counted_totals.groupby("vehicle")[["events", "readable"]].sum(),
        by_hour=counted_totals.groupby("hour")["events"].sum(),
    )
