"""The record of deletions. It says what kind of data was deleted and how much, and identifies no event."""

from enum import StrEnum

import pandas as pd
from sqlalchemy import Connection, select

from core.actor import get_actor
from db.queries import read_dataframe
from db.schema.retention import DELETIONS


class DataKind(StrEnum):
    """A kind of personal data. The values are stored."""

    EVENT_ROWS = "event rows"
    STAGED_ROWS = "staged rows"
    AUDIT_LINKS = "audit links"
    AUDIT_PHOTOS = "audit photos"
    REJECTS_FILE = "rejects file"
    INBOX_PHOTOS = "inbox photos"


ERASURE_REASON = "erasure"
ROW_KINDS = (DataKind.EVENT_ROWS, DataKind.STAGED_ROWS, DataKind.AUDIT_LINKS)  # the others are files


def record_deletion(
    connection: Connection, kind: DataKind, subject: str, item_count: int, reason: str, actor: str | None = None
) -> None:
    """Record that `item_count` rows or files of `subject`, such as a day or a path, were deleted."""
    statement = DELETIONS.insert().inline()  # without RETURNING, so that the INSERT privilege is enough
    values = {"kind": kind.value, "subject": subject, "item_count": item_count, "reason": reason}
    connection.execute(statement, {**values, "actor": actor or get_actor(), "in_wal": kind in ROW_KINDS})


def fetch_deletions(connection: Connection) -> pd.DataFrame:
    """Return deleted_at, kind, subject, item_count, reason and actor, oldest first."""
    columns = DELETIONS.c["deleted_at", "kind", "subject", "item_count", "reason", "actor"]
    return read_dataframe(connection, select(*columns).order_by(DELETIONS.c.id))
