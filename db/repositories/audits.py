"""Audits: stratified samples of events that analysts label to measure the model's error rates."""

import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
from sqlalchemy import Connection, func, insert, select, update

from db.queries import read_dataframe
from db.retention.deletions import DataKind, record_deletion
from db.schema.audits import AUDIT_ITEMS, AUDITS

IS_OPEN = AUDITS.c.closes_at > func.now()


def create_audit(connection: Connection, model_row_id: int, lifetime: timedelta) -> int:
    statement = insert(AUDITS).values(model=model_row_id, closes_at=func.now() + lifetime).returning(AUDITS.c.id)
    return int(connection.execute(statement).scalar_one())


def add_items(connection: Connection, audit_id: int, items: pd.DataFrame) -> None:
    """Insert `items`, which has the columns number, verdict, stratum and photos."""
    records = items.assign(audit=audit_id).to_dict("records")
    connection.execute(insert(AUDIT_ITEMS), records)  # type: ignore[arg-type]


def get_open_audit_id(connection: Connection) -> int | None:
    audit_id: int | None = connection.scalar(select(func.max(AUDITS.c.id)).where(IS_OPEN))
    return audit_id


def get_latest_audit_id(connection: Connection) -> int | None:
    audit_id: int | None = connection.scalar(select(func.max(AUDITS.c.id)))
    return audit_id


def fetch_items(connection: Connection, audit_id: int) -> pd.DataFrame:
    """Return number, photos and label. The verdict is omitted, because labelling is blind."""
    query = "SELECT number, photos, label FROM audit_items WHERE audit = :audit ORDER BY number"
    return read_dataframe(connection, query, audit=audit_id)


def fetch_items_with_strata(connection: Connection, audit_id: int) -> pd.DataFrame:
    """Return number, photos, label, verdict and stratum for every item, labelled or not."""
    query = "SELECT number, photos, label, verdict::text, stratum FROM audit_items WHERE audit = :audit ORDER BY number"
    return read_dataframe(connection, query, audit=audit_id)


def close_audit(connection: Connection) -> None:
    connection.execute(update(AUDITS).where(IS_OPEN).values(closes_at=func.now()))


def fetch_results(connection: Connection) -> pd.DataFrame:
    """Return the item `count` by audit, model, verdict, stratum and label, in ascending order of audit."""
    query = """SELECT audit, model, verdict::text, stratum, label, count(*) FROM audit_items
        JOIN audits ON audits.id = audit GROUP BY 1, 2, 3, 4, 5 ORDER BY audit"""
    return read_dataframe(connection, query)


def delete_closed_audit_photos(connection: Connection, photo_directory: Path, actor: str | None = None) -> None:
    """Delete the photos of every audit that is closed or has expired, and record the deletion."""
    for audit_id in connection.scalars(select(AUDITS.c.id).where(~IS_OPEN)).all():
        audit_directory = photo_directory / str(audit_id)
        photo_count = len(list(audit_directory.glob("*.jpg")))
        shutil.rmtree(audit_directory, ignore_errors=True)
        if photo_count and not audit_directory.exists():
            record_deletion(connection, DataKind.AUDIT_PHOTOS, str(audit_directory), photo_count, "closed", actor)
