"""Assign an audit's items to analysts, and store each analyst's labels.

An item is leased to one analyst at a time. Every `OVERLAP_INTERVAL`th item is also assigned to a second analyst, to
measure agreement. An item's own label is the earliest that any analyst gave, so nobody overwrites another's work.
"""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, text

from db.connection import AUDIT_LOCK, acquire_advisory_lock
from db.repositories.city import invalidate_cache

LEASE_DURATION = timedelta(minutes=5)
QUEUE_LENGTH = 5  # the items leased to one analyst, whose photos the browser preloads
OVERLAP_INTERVAL = 10

OWN_ASSIGNMENTS = "audit = :audit AND analyst = :analyst"
RENEW_LEASES = f"UPDATE audit_assignments SET updated_at = now() WHERE {OWN_ASSIGNMENTS} AND label IS NULL"
CREATE_LEASES = """INSERT INTO audit_assignments (audit, number, analyst)
    SELECT audit, number, :analyst FROM audit_items item LEFT JOIN audit_assignments USING (audit, number)
    WHERE audit = :audit GROUP BY audit, number
    HAVING count(*) FILTER (WHERE analyst = :analyst) = 0
        AND count(analyst) < CASE WHEN number % :overlap_interval = :overlap_interval - 1 THEN 2 ELSE 1 END
    ORDER BY number LIMIT :limit"""
RELEASE_LEASES = """DELETE FROM audit_assignments
    WHERE audit = :audit AND analyst <> :analyst AND label IS NULL AND updated_at < now() - :lease_duration"""
UPSERT_LABEL = """INSERT INTO audit_assignments (audit, number, analyst, label, updated_at)
    SELECT audit, number, :analyst, :label, clock_timestamp() FROM audit_items WHERE audit = :audit AND number = :number
    ON CONFLICT (audit, number, analyst) DO UPDATE SET label = excluded.label, updated_at = excluded.updated_at"""
COPY_EARLIEST_LABEL = """UPDATE audit_items SET label = (
        SELECT label FROM audit_assignments WHERE audit = :audit AND number = :number AND label IS NOT NULL
        ORDER BY updated_at LIMIT 1)
    WHERE audit = :audit AND number = :number"""


@dataclass(frozen=True)
class AssignedItem:
    number: int
    photo_count: int


@dataclass(frozen=True)
class AnalystQueue:
    pending: list[AssignedItem]
    labelled: list[AssignedItem]  # by this analyst, oldest first
    unlabelled_count: int  # of the whole audit
    item_count: int


def lease_items(connection: Connection, audit_id: int, analyst: str) -> AnalystQueue:
    """Renew the leases of `analyst`, fill the queue to `QUEUE_LENGTH`, and return it."""
    acquire_advisory_lock(connection, AUDIT_LOCK)
    keys = {"audit": audit_id, "analyst": analyst}
    connection.execute(text(RELEASE_LEASES), keys | {"lease_duration": LEASE_DURATION})
    leased_count = connection.execute(text(RENEW_LEASES), keys).rowcount
    limit = max(0, QUEUE_LENGTH - leased_count)
    connection.execute(text(CREATE_LEASES), keys | {"overlap_interval": OVERLAP_INTERVAL, "limit": limit})

    query = f"""SELECT number, photos, assignment.label IS NOT NULL AS is_labelled
        FROM audit_assignments assignment JOIN audit_items USING (audit, number)
        WHERE {OWN_ASSIGNMENTS} ORDER BY updated_at, number"""
    rows = connection.execute(text(query), keys).all()
    count_query = "SELECT count(*) - count(label), count(*) FROM audit_items WHERE audit = :audit"
    unlabelled_count, item_count = connection.execute(text(count_query), {"audit": audit_id}).one()
    return AnalystQueue(
        pending=[AssignedItem(row.number, row.photos) for row in rows if not row.is_labelled],
        labelled=[AssignedItem(row.number, row.photos) for row in rows if row.is_labelled],
        unlabelled_count=unlabelled_count,
        item_count=item_count,
    )


def set_label(connection: Connection, audit_id: int, number: int, analyst: str, label: str | None) -> bool:
    """Set the label of `analyst`, or withdraw it if `label` is None. Return False if the item does not exist."""
    acquire_advisory_lock(connection, AUDIT_LOCK)
    keys = {"audit": audit_id, "number": number}
    if not connection.execute(text(UPSERT_LABEL), keys | {"analyst": analyst, "label": label}).rowcount:
        return False
    connection.execute(text(COPY_EARLIEST_LABEL), keys)
    invalidate_cache(connection)
    return True


def count_agreements(connection: Connection, audit_id: int) -> tuple[int, int]:
    """Return the number of items on which several analysts agree, and the number that several labelled."""
    query = """SELECT count(*) FILTER (WHERE label_count = 1), count(*) FROM (
        SELECT count(DISTINCT label) AS label_count FROM audit_assignments
        WHERE audit = :audit GROUP BY number HAVING count(label) > 1) items"""
    agreed_count, shared_count = connection.execute(text(query), {"audit": audit_id}).one()
    return agreed_count, shared_count
