"""Each vehicle's daily counts, its camera's profile if that is unusual, and the cameras excluded from the counts."""

from collections.abc import Collection
from datetime import date
from typing import Any

import pandas as pd
from sqlalchemy import Connection, exists, func, select
from sqlalchemy.dialects.postgresql import distinct_on, insert

from core.date_range import DateRange
from core.enums import Verdict
from db.queries import read_dataframe
from db.schema.cameras import CAMERA_OVERRIDES, CAMERA_PROFILES, EXCLUDED_CAMERAS
from db.schema.counts import VEHICLE_COUNTS
from db.schema.deliveries import DELIVERIES
from db.schema.events import DAYS, STAGED_EVENTS

AUTOMATIC_EXCLUSION_REASON = "not classifiable"
PROFILE_COLUMNS = [column.name for column in CAMERA_PROFILES.columns if column.name != "delivery"]


def fetch_vehicle_counts(connection: Connection, start_date: date, end_date: date) -> pd.DataFrame:
    """Return day, vehicle, line (its name), mask, judged, events, dark, bright and blurred."""
    query = """SELECT day, vehicle, coalesce(lines.name, '') AS line, mask, mask + incorrect + "none" AS judged,
            mask + incorrect + "none" + no_face + unreadable AS events, dark, bright, blurred
        FROM vehicle_counts LEFT JOIN lines ON lines.id = line WHERE day BETWEEN :start_date AND :end_date"""
    return read_dataframe(connection, query, start_date=start_date, end_date=end_date)


def fetch_anova_sums(connection: Connection, end_date: date, day_count: int) -> pd.DataFrame:
    """Return the sums over vehicles that an analysis of variance needs, for each line and day up to `end_date`."""
    query = """WITH buses AS (
            SELECT day, line, mask::float8, (mask + incorrect + "none")::float8 AS judged FROM vehicle_counts
            WHERE day > :end_date - :day_count AND day <= :end_date AND mask + incorrect + "none" > 0)
        SELECT day, count(*) AS buses, sum(judged) AS judged, sum(judged ^ 2) AS judged_squared,
            sum(mask) AS mask, sum(mask ^ 2 / judged) AS mask_squared
        FROM buses GROUP BY day, line"""
    return read_dataframe(connection, query, end_date=end_date, day_count=day_count)


def fetch_vehicles(connection: Connection) -> list[str]:
    """Return the vehicles that have counts on an open day, an exclusion or an override."""
    counted = select(VEHICLE_COUNTS.c.vehicle).join(DAYS, DAYS.c.day == VEHICLE_COUNTS.c.day).where(~DAYS.c.sealed)
    return sorted(
        connection.scalars(counted.union(select(EXCLUDED_CAMERAS.c.vehicle), select(CAMERA_OVERRIDES.c.vehicle)))
    )


def save_profiles(connection: Connection, delivery_id: int, profiles: pd.DataFrame) -> set[date]:
    """Store a delivery's unusual `profiles`, which has PROFILE_COLUMNS. Return the days whose exclusions may change.

    Call it before the staged rows are published. A stored profile is replaced only if its camera has a new readable
    verdict, so that a rerun without the photos keeps it.
    """
    stored, staged = CAMERA_PROFILES.c, STAGED_EVENTS.c
    has_new_verdict = exists().where(
        staged.delivery == delivery_id,
        staged.day == stored.day,
        staged.vehicle == stored.vehicle,
        staged.verdict != Verdict.UNREADABLE.value,
    )
    connection.execute(CAMERA_PROFILES.delete().where(stored.delivery == delivery_id, has_new_verdict))
    if profiles.empty:
        return set()
    statement = insert(CAMERA_PROFILES).values(delivery=delivery_id).on_conflict_do_nothing()
    rows: list[Any] = profiles.to_dict("records")
    inserted = connection.execute(statement.returning(stored.day, stored.is_classifiable), rows)
    return {day for day, is_classifiable in inserted if not is_classifiable}


def fetch_unusual_profiles(connection: Connection, date_range: DateRange) -> pd.DataFrame:
    """Return PROFILE_COLUMNS and `is_excluded` for each unusual camera and day, newest first.

    If several deliveries have a profile of one camera and day, that of the most events is returned.
    """
    stored, exclusions = CAMERA_PROFILES.c, EXCLUDED_CAMERAS.c
    is_excluded = exists().where(exclusions.vehicle == stored.vehicle, exclusions.day == stored.day)
    query = (
        select(*stored[*PROFILE_COLUMNS], is_excluded.label("is_excluded"))
        .join_from(CAMERA_PROFILES, DELIVERIES)
        .where(~DELIVERIES.c.retracted, stored.day.between(date_range.start, date_range.end))
        .ext(distinct_on(stored.day, stored.vehicle))
        .order_by(stored.day.desc(), stored.vehicle, stored.event_count.desc())
    )
    return read_dataframe(connection, query)


def fetch_unclassifiable_counts(connection: Connection, day: date) -> dict[str, int]:
    """Return each vehicle's number of events on `day` under an unclassifiable profile, unless it has an override."""
    stored = CAMERA_PROFILES.c
    overridden_vehicles = select(CAMERA_OVERRIDES.c.vehicle).where(CAMERA_OVERRIDES.c.day == day)
    query = (
        select(stored.vehicle, func.sum(stored.event_count))
        .join_from(CAMERA_PROFILES, DELIVERIES)
        .where(stored.day == day, ~stored.is_classifiable, ~DELIVERIES.c.retracted)
        .where(stored.vehicle.not_in(overridden_vehicles))
        .group_by(stored.vehicle)
    )
    return dict(connection.execute(query).all())


def replace_automatic_exclusions(connection: Connection, day: date, vehicles: Collection[str]) -> None:
    """Make `vehicles` the automatic exclusions of `day`. A manual exclusion takes precedence."""
    connection.execute(EXCLUDED_CAMERAS.delete().where(EXCLUDED_CAMERAS.c.day == day, EXCLUDED_CAMERAS.c.automatic))
    if vehicles:
        statement = insert(EXCLUDED_CAMERAS).values(day=day, reason=AUTOMATIC_EXCLUSION_REASON, automatic=True)
        connection.execute(statement.on_conflict_do_nothing(), [{"vehicle": vehicle} for vehicle in vehicles])


def list_automatic_exclusions(connection: Connection, days: Collection[date]) -> list[tuple[str, date]]:
    """Return (vehicle, day) for each camera that is excluded as not classifiable on one of `days`."""
    exclusions = EXCLUDED_CAMERAS.c
    query = select(exclusions.vehicle, exclusions.day).where(exclusions.automatic, exclusions.day.in_(days))
    return sorted(map(tuple, connection.execute(query)))


def fetch_excluded_vehicles(connection: Connection, day: date) -> list[str]:
    return list(connection.scalars(select(EXCLUDED_CAMERAS.c.vehicle).where(EXCLUDED_CAMERAS.c.day == day)))


def fetch_exclusions(connection: Connection) -> pd.DataFrame:
    """Return the exclusions in force: vehicle, reason, first, last, days, sealed and automatic, newest first.

    A row is a run of consecutive days. An exclusion that was added after its day was sealed is not in force.
    """
    query = """WITH in_force AS (
            SELECT vehicle, reason, automatic, day, coalesce(sealed, false) AS sealed
            FROM excluded_cameras LEFT JOIN days USING (day)
            WHERE NOT EXISTS (SELECT FROM vehicle_counts counts
                WHERE counts.day = excluded_cameras.day AND counts.vehicle = excluded_cameras.vehicle)),
        ranked AS (
            SELECT *, rank() OVER (PARTITION BY vehicle, reason, automatic, sealed ORDER BY day)::integer FROM in_force)
        SELECT vehicle, reason, min(day) AS first, max(day) AS last, count(*) AS days, sealed, automatic
        FROM ranked GROUP BY vehicle, reason, sealed, automatic, day - rank ORDER BY last DESC, vehicle"""
    return read_dataframe(connection, query)


def add_exclusion(connection: Connection, vehicle: str, date_range: DateRange, reason: str) -> None:
    """Exclude `vehicle` manually, and delete its overrides in `date_range`."""
    values = {"reason": reason, "automatic": False}
    statement = insert(EXCLUDED_CAMERAS).values([{"vehicle": vehicle, "day": day, **values} for day in date_range])
    connection.execute(statement.on_conflict_do_update(index_elements=["vehicle", "day"], set_=values))
    overrides = CAMERA_OVERRIDES.c
    is_in_range = overrides.day.between(date_range.start, date_range.end)
    connection.execute(CAMERA_OVERRIDES.delete().where(overrides.vehicle == vehicle, is_in_range))


def remove_exclusion(connection: Connection, vehicle: str, date_range: DateRange) -> bool:
    """Delete the manual exclusions of `vehicle` in `date_range`. Return False if there were none."""
    exclusions = EXCLUDED_CAMERAS.c
    is_in_range = exclusions.day.between(date_range.start, date_range.end)
    statement = EXCLUDED_CAMERAS.delete().where(exclusions.vehicle == vehicle, is_in_range, ~exclusions.automatic)
    return connection.execute(statement).rowcount > 0


def add_override(connection: Connection, vehicle: str, date_range: DateRange) -> None:
    """Count `vehicle` in `date_range` even if its profile is not classifiable."""
    statement = insert(CAMERA_OVERRIDES).values([(vehicle, day) for day in date_range])
    connection.execute(statement.on_conflict_do_nothing())
