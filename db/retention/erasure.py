"""Delete given events from the event rows and the audits, and keep their keys so that no run loads them again."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date

import numpy as np
from sqlalchemy import Connection, func, select, tuple_
from sqlalchemy.dialects.postgresql import insert

from db.retention import partitions
from db.schema.audits import AUDIT_ITEMS, AUDITS
from db.schema.events import EVENTS, STAGED_EVENTS
from db.schema.retention import AUDIT_EVENTS, ERASED_EVENTS


def fetch_erased_keys(connection: Connection) -> np.ndarray:
    return np.fromiter(connection.scalars(select(ERASED_EVENTS.c.key)), np.int64)


def erase_event_rows(connection: Connection, keys: Collection[int], days: Collection[date]) -> Counter[date]:
    """Delete the rows of `keys`, which lie on `days`, from the tables and their files. Return their number by day.

    The caller holds PUBLISH_LOCK, and has called `lock_personal_tables`.
    """
    connection.execute(insert(ERASED_EVENTS).on_conflict_do_nothing(), [{"key": key} for key in keys])
    connection.execute(STAGED_EVENTS.delete().where(STAGED_EVENTS.c.key.in_(keys)))
    partitions.rewrite_table(connection, STAGED_EVENTS.name)
    statement = EVENTS.delete().where(EVENTS.c.day.in_(days), EVENTS.c.key.in_(keys))
    row_counts = Counter(connection.scalars(statement.returning(EVENTS.c.day)))
    # A row that a change of time zone moved has left a dead tuple in its former day's partition.
    for day in set(days).intersection(partitions.list_partition_days(connection)):
        partitions.rewrite_table(connection, partitions.format_partition_name(day))
    return row_counts


def save_audit_keys(connection: Connection, audit_id: int, keys: Sequence[int]) -> None:
    """Link each item of an audit to its event. An item's number is its index in `keys`."""
    rows = [{"audit": audit_id, "number": number, "key": key} for number, key in enumerate(keys)]
    connection.execute(AUDIT_EVENTS.insert(), rows)


def erase_audit_items(connection: Connection, keys: Collection[int]) -> list[tuple[int, int]]:
    """Delete the audit items that are linked to `keys`, and return the audit id and number of each."""
    statement = AUDIT_EVENTS.delete().where(AUDIT_EVENTS.c.key.in_(keys)).returning(*AUDIT_EVENTS.c["audit", "number"])
    items = [(audit_id, number) for audit_id, number in connection.execute(statement)]
    connection.execute(AUDIT_ITEMS.delete().where(tuple_(AUDIT_ITEMS.c.audit, AUDIT_ITEMS.c.number).in_(items)))
    partitions.rewrite_table(connection, AUDIT_EVENTS.name)
    return items


def close_unlinked_audits(connection: Connection) -> list[int]:
    """Close the open audits that predate format 0005, in which an event cannot be found. Return their ids."""
    linked_ids = select(AUDIT_EVENTS.c.audit)
    statement = AUDITS.update().where(AUDITS.c.closes_at > func.now(), AUDITS.c.id.not_in(linked_ids))
    return list(connection.scalars(statement.values(closes_at=func.now()).returning(AUDITS.c.id)))
