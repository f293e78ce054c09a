"""The days that have been aggregated. An open day still has its event rows; a sealed one has only counts."""

from collections.abc import Collection, Sequence
from datetime import date

import pandas as pd
from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from db.queries import read_dataframe
from db.retention import partitions
from db.schema.cameras import CAMERA_PROFILES
from db.schema.city import DIVISIONS
from db.schema.counts import HOURLY_COUNTS
from db.schema.deliveries import DELIVERY_DAYS
from db.schema.events import DAY_TIMEZONES, DAYS

DOMINANT_MODEL_SHARE = 0.99  # of a day's readable events


def fetch_days(connection: Connection) -> pd.DataFrame:
    """Return the days that have counts, in ascending order, with the columns of `days` and each verdict's total.

    The other columns are:
        unplaced: The number of events in no region.
        model, model_id: The row id and the id of the model that classified nearly all of the day; else 0 and None.
        provisional: Whether the day is open, so that late data or a correction can still change it.
        revision: The last revision that changed the day; 0 if that predates the revision log.
    """
    query = """
        WITH by_model AS (SELECT *, mask + incorrect + "none" + no_face AS readable FROM model_counts),
        by_day AS (
            SELECT days.*, sum(mask) AS mask, sum(incorrect) AS incorrect, sum("none") AS none,
                sum(no_face) AS no_face, sum(unreadable) AS unreadable,
                (SELECT coalesce(sum(n), 0) FROM region_counts, unnest(tally[24:24]) n
                    WHERE region = 0 AND region_counts.day = days.day) AS unplaced,
                CASE WHEN max(readable) >= :share * sum(readable)
                    THEN (array_agg(model ORDER BY readable DESC))[1] ELSE 0 END AS model
            FROM days JOIN by_model USING (day) GROUP BY days.day)
        SELECT by_day.*, models.name AS model_id, NOT sealed AS provisional,
            (SELECT coalesce(max(revision), 0) FROM revision_days WHERE revision_days.day = by_day.day) AS revision
        FROM by_day LEFT JOIN models ON models.id = model ORDER BY day"""
    return read_dataframe(connection, query, share=DOMINANT_MODEL_SHARE)


def list_days(connection: Connection, *, sealed: bool) -> list[date]:
    return list(connection.scalars(select(DAYS.c.day).where(DAYS.c.sealed == sealed).order_by(DAYS.c.day)))


def record_day(
    connection: Connection, day: date, *, loaded: bool, sealed: bool = False, duplicate: int = 0, excluded: int = 0
) -> None:
    """Record that `day` was aggregated with the current boundaries, and its duplicate and excluded event counts.

    `loaded` means that it gained events, which restarts its retention period. `sealed` applies only to a new day.
    """
    boundary_version = select(func.max(DIVISIONS.c.id)).scalar_subquery()
    values = {"division": boundary_version, "duplicate": duplicate, "excluded": excluded}
    if loaded:
        values["loaded_at"] = func.now()
    statement = insert(DAYS).values(day=day, sealed=sealed, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["day"], set_=values))


def seal_days(connection: Connection, days: Collection[date]) -> None:
    """Drop the event rows of `days`. The caller holds PUBLISH_LOCK.

    A day that has no counts is deleted instead of sealed, so that it can be loaded again.
    """
    partitions.drop_partitions(connection, days)
    connection.execute(DAYS.update().where(DAYS.c.day.in_(days)).values(sealed=True))
    counted_days = select(HOURLY_COUNTS["city_counts"].c.day)
    connection.execute(DAYS.delete().where(DAYS.c.sealed, DAYS.c.day.not_in(counted_days)))


def reopen_day(connection: Connection, day: date) -> None:
    """Let the sealed `day` accept events again. Its next aggregation replaces all of its counts."""
    connection.execute(DAYS.update().where(DAYS.c.day == day).values(sealed=False))
    for table in (DELIVERY_DAYS, CAMERA_PROFILES):
        connection.execute(table.delete().where(table.c.day == day))


def save_timezone(connection: Connection, days: Sequence[date], timezone: str) -> None:
    """Record that timestamps with UTC offsets were converted to `timezone` on `days`."""
    if days:
        statement = insert(DAY_TIMEZONES).values([{"day": day, "timezone": timezone} for day in days])
        connection.execute(statement.on_conflict_do_nothing())


def read_timezones(connection: Connection) -> pd.DataFrame:
    """Return id, day and timezone, as saved by `save_timezone`. A lower id was saved earlier."""
    return read_dataframe(connection, select(DAY_TIMEZONES))
