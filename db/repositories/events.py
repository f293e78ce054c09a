"""Event rows: staged as they are classified, and then published."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sqlalchemy import Connection, exists, select, text
from sqlalchemy.dialects.postgresql import insert

from core.enums import Verdict
from db.connection import PLANNER_SETTINGS
from db.queries import execute_copy, format_any_array, format_any_text, read_dataframe, read_record_batches
from db.retention import partitions
from db.schema.events import DAYS, MODELS, STAGED_EVENTS

EVENT_SCHEMA = pa.schema(
    {
        "key": pa.int64(),
        "day": pa.date32(),
        "hour": pa.int8(),
        "longitude": pa.float64(),
        "latitude": pa.float64(),
        "verdict": pa.string(),
        "quality": pa.string(),
        "model": pa.int32(),
        "delivery": pa.int32(),
        "run": pa.int32(),
        "vehicle": pa.string(),
        "line": pa.string(),
    }
)
NOT_RETRACTED_CONDITION = "delivery NOT IN (SELECT id FROM deliveries WHERE retracted)"
PUBLISH_WORK_MEMORY = "8MB"  # for each of the three steps of the statement that hold all of a delivery's rows


def get_or_create_model_id(connection: Connection, name: str) -> int:
    """Return the row id of the model `name`."""
    statement = insert(MODELS).values(name=name).on_conflict_do_update(index_elements=["name"], set_={"name": name})
    return int(connection.execute(statement.returning(MODELS.c.id)).scalar_one())


def _fetch_rows(connection: Connection, query: str, column_names: Sequence[str]) -> pd.DataFrame:
    schema = pa.schema(map(EVENT_SCHEMA.field, column_names))
    batches = read_record_batches(connection, query, schema, in_memory=True)
    return pa.Table.from_batches(batches).to_pandas(use_threads=False)


def _format_condition(days: Sequence[date], keys: np.ndarray | None = None) -> str:
    """Return the SQL condition that a row is on one of `days` and, if `keys` are given, has one of them."""
    condition = f"day = {format_any_array(days)}"
    return condition if keys is None else f"{condition} AND key = {format_any_array(keys.tolist())}"


def fetch_published_events(
    connection: Connection,
    days: Sequence[date],
    *column_names: str,
    keys: np.ndarray | None = None,
    vehicles: Collection[str] | None = None,
) -> pd.DataFrame:
    """Return key, verdict, run and `column_names` on `days`: a row per event and delivery that is not retracted.

    The added column `best` marks the row that is counted: a readable one if there is any, and then the latest.
    `keys` and `vehicles` restrict the rows.
    """
    selected_names = list(dict.fromkeys(("key", "verdict", "run", *column_names)))
    conditions = [_format_condition(days, keys), NOT_RETRACTED_CONDITION]
    if vehicles is not None:
        conditions.append(f"vehicle = {format_any_text(connection, vehicles)}")
    query = f"SELECT {', '.join(selected_names)} FROM events WHERE {' AND '.join(conditions)}"
    rows = _fetch_rows(connection, query, selected_names)
    preference_order = np.lexsort((-rows["run"], rows["verdict"] == Verdict.UNREADABLE))
    return rows.assign(best=~rows["key"].iloc[preference_order].duplicated())


def fetch_excluded_keys(connection: Connection, days: Sequence[date], keys: np.ndarray | None = None) -> pd.Series:
    """Return the keys of the events of excluded cameras on `days`; only those among `keys`, if it is given."""
    query = f"SELECT key FROM events JOIN excluded_cameras USING (vehicle, day) WHERE {_format_condition(days, keys)}"
    return _fetch_rows(connection, query, ["key"])["key"]


def count_published_rows(connection: Connection, day: date) -> pd.DataFrame:
    """Return vehicle, line and row_count on `day`, over the deliveries that are not retracted."""
    query = f"""SELECT vehicle, line, count(*) AS row_count FROM events
        WHERE day = :day AND {NOT_RETRACTED_CONDITION} GROUP BY vehicle, line"""
    return read_dataframe(connection, query, day=day).astype({"vehicle": str, "line": str, "row_count": int})


def count_vehicle_events(connection: Connection, day: date, vehicles: Collection[str]) -> dict[str, int]:
    """Return the number of distinct published events on `day` of those `vehicles` that have any."""
    query = f"""SELECT vehicle, count(DISTINCT key) FROM events
        WHERE day = :day AND vehicle = ANY(:vehicles) AND {NOT_RETRACTED_CONDITION} GROUP BY vehicle"""
    return dict(connection.execute(text(query), {"day": day, "vehicles": list(vehicles)}).tuples().all())


def count_delivery_rows(
    connection: Connection, delivery_id: int, days: Sequence[date], keys: np.ndarray | None = None
) -> int:
    """Count one delivery's rows on `days`, even if it is retracted; only those with `keys`, if it is given."""
    query = f"SELECT count(*) FROM events WHERE delivery = {delivery_id:d} AND {_format_condition(days, keys)}"
    return int(connection.exec_driver_sql(query).scalar_one())


def has_staged_events(connection: Connection, delivery_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(STAGED_EVENTS.c.delivery == delivery_id))))


def resume_staged_events(
    connection: Connection, delivery_id: int, run_id: int, model_id: int, keys: np.ndarray
) -> pd.DataFrame:
    """Give the run `run_id` the rows with `keys` that an earlier run staged with a readable verdict of `model_id`.

    Returns their key, longitude, latitude and line.
    """
    column_names = ("key", "longitude", "latitude", "line")
    statement = f"""UPDATE staged_events SET run = {run_id:d}
        WHERE delivery = {delivery_id:d} AND run < {run_id:d} AND model = {model_id:d} AND verdict <> 'unreadable'
            AND key = {format_any_array(keys.tolist())}
        RETURNING {", ".join(column_names)}"""
    return _fetch_rows(connection, statement, column_names)


def delete_stale_staged_events(connection: Connection, delivery_id: int, run_id: int) -> None:
    """Delete the rows that earlier runs of a delivery staged, and that the run `run_id` has not resumed."""
    staged = STAGED_EVENTS.c
    connection.execute(STAGED_EVENTS.delete().where(staged.delivery == delivery_id, staged.run < run_id))


def _copy_rows(connection: Connection, table_name: str, rows: pd.DataFrame) -> None:
    schema = pa.schema(map(EVENT_SCHEMA.field, rows.columns))
    stream = io.BytesIO()
    csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False).cast(schema), stream)
    stream.seek(0)
    execute_copy(connection, f"COPY {table_name} ({', '.join(schema.names)}) FROM STDIN (FORMAT csv, HEADER)", stream)


def stage_events(connection: Connection, rows: pd.DataFrame) -> None:
    """Append `rows`, which has every column of EVENT_SCHEMA, to `staged_events`."""
    _copy_rows(connection, "staged_events", rows[EVENT_SCHEMA.names])


@contextmanager
def _load_updates(connection: Connection, rows: pd.DataFrame) -> Iterator[None]:
    """Hold `rows`, which has `key` and other event columns, in the temporary table `updates`."""
    connection.execute(text(f"CREATE TEMP TABLE updates AS SELECT {', '.join(rows.columns)} FROM events WITH NO DATA"))
    partitions.disable_sampling(connection, "updates", rows.columns.intersection(list(partitions.UNSAMPLED_COLUMNS)))
    _copy_rows(connection, "updates", rows)
    connection.execute(text("CREATE UNIQUE INDEX ON updates (key); ANALYZE updates"))
    yield
    connection.execute(text("DROP TABLE updates"))


def amend_events(connection: Connection, delivery_id: int, rows: pd.DataFrame, days: Sequence[date]) -> list[date]:
    """Give a delivery's events on `days` the known positions and lines of `rows`. Return the days that changed."""
    if rows.empty:
        return []
    statement = f"""WITH changed AS (
            UPDATE events SET {_format_known_values("updates")} FROM updates
            WHERE day = {format_any_array(days)} AND delivery = :id AND events.key = updates.key RETURNING day)
        SELECT DISTINCT day FROM changed"""
    with _load_updates(connection, rows):
        return list(connection.scalars(text(statement), {"id": delivery_id}))


def _format_known_values(source_name: str) -> str:
    """Return SQL assignments that take the position and line from `source_name`, except where it has a blank."""
    return f"""longitude = coalesce({source_name}.longitude, events.longitude),
        latitude = coalesce({source_name}.latitude, events.latitude),
        line = coalesce(nullif({source_name}.line, ''), events.line)"""


def update_times(connection: Connection, rows: pd.DataFrame, days: Sequence[date]) -> list[date]:
    """Give every stored or staged row on `days` the day and hour that its key has in `rows`.

    Returns `days` if any stored row changed.
    """
    if rows.empty:
        return []
    assignment_sql = f"""SET day = updates.day, hour = updates.hour FROM updates
        WHERE stored.day = {format_any_array(days)} AND stored.key = updates.key
            AND (stored.day, stored.hour) <> (updates.day, updates.hour)
            AND updates.day NOT IN (SELECT day FROM days WHERE sealed)"""
    statement = f"""WITH moved AS (UPDATE events stored {assignment_sql} RETURNING delivery, stored.day),
        recorded AS (INSERT INTO delivery_days SELECT DISTINCT * FROM moved ON CONFLICT DO NOTHING)
        SELECT count(*) FROM moved"""
    sealed_days = connection.scalars(select(DAYS.c.day).where(DAYS.c.sealed))
    partitions.create_partitions(connection, set(rows["day"].drop_duplicates().dt.date).difference(sealed_days))
    with _load_updates(connection, rows.drop_duplicates("key")):
        connection.execute(text(f"UPDATE staged_events stored {assignment_sql}"))
        return list(days) if connection.scalar(text(statement)) else []


def publish_events(connection: Connection, delivery_id: int) -> list[date]:
    """Move a delivery's staged rows to `events`, and return the days that changed. The caller holds PUBLISH_LOCK.

    An unreadable verdict or a blank never replaces a stored value. Rows of sealed days and erased events are dropped.
    """
    staged_days = select(STAGED_EVENTS.c.day).where(STAGED_EVENTS.c.delivery == delivery_id)
    sealed_days = select(DAYS.c.day).where(DAYS.c.sealed)
    partitions.create_partitions(connection, connection.scalars(staged_days.except_(sealed_days)).all())
    assignments = [f"{name} = excluded.{name}" for name in ("verdict", "quality", "model", "run")]
    assignments.append(_format_known_values("excluded"))
    statement = f"""
        WITH moved AS (DELETE FROM staged_events WHERE delivery = :id RETURNING *),
        changed AS (
            INSERT INTO events SELECT DISTINCT ON (day, key) * FROM moved
            WHERE day NOT IN (SELECT day FROM days WHERE sealed) AND key NOT IN (SELECT key FROM erased_events)
            ORDER BY day, key, verdict
            ON CONFLICT (day, delivery, key) DO UPDATE SET {", ".join(assignments)}
            WHERE excluded.verdict <> 'unreadable'
            RETURNING day),
        changed_days AS (SELECT DISTINCT day FROM changed),
        recorded AS (INSERT INTO delivery_days SELECT :id, day FROM changed_days ON CONFLICT DO NOTHING)
        SELECT day FROM changed_days ORDER BY day"""
    connection.exec_driver_sql(f"SET LOCAL work_mem = '{PUBLISH_WORK_MEMORY}'")
    changed_days = list(connection.scalars(text(statement), {"id": delivery_id}))
    connection.exec_driver_sql(f"SET LOCAL work_mem = '{PLANNER_SETTINGS['work_mem']}'")
    return changed_days
