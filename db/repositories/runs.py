"""Each run of a delivery, and the scheduler's record of the paths that it has processed."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sqlalchemy import Connection, case, exists, func, select
from sqlalchemy.dialects.postgresql import insert

from db.leases import list_leased_paths
from db.queries import read_dataframe
from db.repositories import deliveries
from db.repositories.deliveries import format_path
from db.schema.deliveries import DELIVERIES, DELIVERY_SCANS, RUNS

MAX_ERROR_LENGTH = 2000  # characters
COUNT_COLUMNS = ("events", "known", "sealed", "rejected")


class RunIds(NamedTuple):
    """The fields are named for the columns of an event row."""

    delivery: int
    run: int


class Scan(NamedTuple):
    signature: str
    scanned_at: datetime


def start_run(connection: Connection, path: Path, delivery_id: int | None = None) -> RunIds:
    """Record the start of a run of `path`.

    Without a `delivery_id`, as when the files cannot be read, use the path's latest delivery that is not retracted.
    """
    if delivery_id is None:
        live_ids = [stored.id for stored in deliveries.list_at_path(connection, path) if not stored.retracted]
        delivery_id = live_ids[0] if live_ids else deliveries.create_delivery(connection, path)
    statement = RUNS.insert().values(delivery=delivery_id, folder=format_path(path)).returning(RUNS.c.id)
    return RunIds(delivery_id, connection.execute(statement).scalar_one())


def finish_run(connection: Connection, run_id: int, **counts: int) -> None:
    """Record the success of a run. `counts` has each of COUNT_COLUMNS."""
    connection.execute(RUNS.update().where(RUNS.c.id == run_id).values(finished_at=func.clock_timestamp(), **counts))


def record_failure(connection: Connection, run_id: int, message: str) -> None:
    valid_message = message.replace("\0", "").encode(errors="backslashreplace").decode()
    statement = RUNS.update().where(RUNS.c.id == run_id, RUNS.c.finished_at.is_(None))
    connection.execute(statement.values(finished_at=func.now(), error=valid_message[:MAX_ERROR_LENGTH]))


def fetch_recent_runs(connection: Connection, limit: int = 30) -> pd.DataFrame:
    """Return the latest `limit` runs, newest first. `status` is running, interrupted, failed, retracted or done."""
    is_finished = RUNS.c.finished_at.is_not(None)
    is_latest_of_delivery = RUNS.c.id == func.max(RUNS.c.id).over(partition_by=RUNS.c.delivery)
    status = case(
        (RUNS.c.error.is_not(None), "failed"),
        (is_finished & DELIVERIES.c.retracted, "retracted"),
        (is_finished, "done"),
        (is_latest_of_delivery & RUNS.c.folder.in_(list_leased_paths(connection)), "running"),
        else_="interrupted",
    )
    columns = RUNS.c["id", "folder", "started_at", "finished_at", *COUNT_COLUMNS, "error"]
    query = select(*columns, status.label("status")).join_from(RUNS, DELIVERIES).order_by(RUNS.c.id.desc())
    return read_dataframe(connection, query.limit(limit)).astype(dict.fromkeys(COUNT_COLUMNS, "Int64"))


def get_scan(connection: Connection, path: Path) -> Scan | None:
    query = select(*DELIVERY_SCANS.c["signature", "scanned_at"]).where(DELIVERY_SCANS.c.folder == format_path(path))
    row = connection.execute(query).first()
    return Scan(*row) if row else None


def list_scans(connection: Connection) -> dict[str, Scan]:
    """Return every scan, by its path as `format_path` gives it."""
    rows = connection.execute(select(DELIVERY_SCANS).order_by(DELIVERY_SCANS.c.folder))
    return {row.folder: Scan(row.signature, row.scanned_at) for row in rows}


def save_scan(connection: Connection, path: Path, delivery_id: int, signature: str) -> None:
    """Record that `path` needs no run for as long as its files have this `signature`."""
    values = {"delivery": delivery_id, "signature": signature, "scanned_at": func.now()}
    statement = insert(DELIVERY_SCANS).values(folder=format_path(path), **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["folder"], set_=values))


def has_signature(connection: Connection, delivery_id: int, signature: str) -> bool:
    """Return True if the delivery was scanned with this `signature` at any path."""
    scan_exists = exists().where(DELIVERY_SCANS.c.delivery == delivery_id, DELIVERY_SCANS.c.signature == signature)
    return bool(connection.scalar(select(scan_exists)))
