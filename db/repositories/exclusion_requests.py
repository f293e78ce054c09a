"""Requests from the dashboard to exclude a camera or to undo an exclusion."""

from typing import Any

import pandas as pd
from sqlalchemy import Connection, Row, func, select

from core.date_range import DateRange
from db.queries import read_dataframe
from db.schema.cameras import EXCLUSION_REQUESTS


def add_request(
    connection: Connection, vehicle: str, date_range: DateRange, reason: str, *, undo: bool, requested_by: str
) -> int:
    """Queue a request, and return its id."""
    statement = EXCLUSION_REQUESTS.insert().values(
        vehicle=vehicle,
        first_day=date_range.start,
        last_day=date_range.end,
        reason=reason,
        undo=undo,
        requested_by=requested_by,
    )
    return int(connection.execute(statement.returning(EXCLUSION_REQUESTS.c.id)).scalar_one())


def fetch_recent_requests(connection: Connection, limit: int = 20) -> pd.DataFrame:
    """Return every column of the latest `limit` requests, newest first. `applied_at` is null while one is pending."""
    return read_dataframe(connection, select(EXCLUSION_REQUESTS).order_by(EXCLUSION_REQUESTS.c.id.desc()).limit(limit))


def fetch_pending_request(connection: Connection) -> Row[*tuple[Any, ...]] | None:
    """Return the oldest request that has not been applied."""
    query = select(EXCLUSION_REQUESTS).where(EXCLUSION_REQUESTS.c.applied_at.is_(None))
    return connection.execute(query.order_by(EXCLUSION_REQUESTS.c.id).limit(1)).first()


def finish_request(connection: Connection, request_id: int, result: str, *, is_failed: bool) -> None:
    statement = EXCLUSION_REQUESTS.update().where(EXCLUSION_REQUESTS.c.id == request_id)
    connection.execute(statement.values(applied_at=func.clock_timestamp(), result=result, is_failed=is_failed))
