"""List the personal data that the database holds, and delete the rows that have expired."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import Connection, func, select

from db.repositories import city, days
from db.retention import partitions
from db.retention.deletions import DataKind, record_deletion
from db.schema.audits import AUDITS
from db.schema.deliveries import RUNS
from db.schema.events import DAYS, EVENTS, STAGED_EVENTS
from db.schema.retention import AUDIT_EVENTS

EXPIRY_REASON = "expired"


@dataclass(frozen=True)
class PersonalData:
    """A set of rows or files that expire together."""

    kind: DataKind
    subject: str  # a day, the id of a run or an audit, or a path
    item_count: int | None  # rows or files; None if they were not counted
    held_since: datetime
    expires_at: datetime | None  # None if maskmap never deletes it

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now


def fetch_current_time(connection: Connection) -> datetime:
    now: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return now


def fetch_time_since_last_load(connection: Connection) -> timedelta | None:
    """Return the time since any day last gained an event, or None if none has."""
    now, last_load_time = connection.execute(select(func.now(), func.max(DAYS.c.loaded_at))).one()
    return now - last_load_time if last_load_time else None


def list_rows(connection: Connection, retention: timedelta, expired_at: datetime | None = None) -> list[PersonalData]:
    """List the rows of each open day, unfinished run and audit. With `expired_at`, only those expired by then."""
    event_count = select(func.count()).where(EVENTS.c.day == DAYS.c.day).scalar_subquery()
    staged_counts = select(RUNS.c.id, func.count(), RUNS.c.started_at).join(
        STAGED_EVENTS, STAGED_EVENTS.c.run == RUNS.c.id
    )
    link_counts = select(AUDITS.c.id, func.count(), AUDITS.c.drawn_at).join(AUDIT_EVENTS)
    queries = {
        DataKind.EVENT_ROWS: (
            select(DAYS.c.day, event_count, DAYS.c.loaded_at).where(~DAYS.c.sealed).order_by(DAYS.c.day),
            DAYS.c.loaded_at + retention,
        ),
        DataKind.STAGED_ROWS: (staged_counts.group_by(RUNS.c.id), RUNS.c.started_at + retention),
        DataKind.AUDIT_LINKS: (link_counts.group_by(AUDITS.c.id), AUDITS.c.closes_at),
    }
    entries = []
    for kind, (query, expires_at) in queries.items():
        query = query.add_columns(expires_at)
        if expired_at:
            query = query.where(expires_at <= expired_at)
        entries += [PersonalData(kind, str(subject), *values) for subject, *values in connection.execute(query)]
    return entries


def delete_rows(connection: Connection, entries: Collection[PersonalData]) -> None:
    """Delete `entries`, from `list_rows`, from the tables and their files. The caller holds PUBLISH_LOCK."""

    def list_subjects(kind: DataKind) -> list[str]:
        return [entry.subject for entry in entries if entry.kind == kind]

    partitions.lock_personal_tables(connection)
    if expired_days := list_subjects(DataKind.EVENT_ROWS):
        days.seal_days(connection, list(map(date.fromisoformat, expired_days)))
        city.invalidate_cache(connection)
    run_ids = list(map(int, list_subjects(DataKind.STAGED_ROWS)))
    connection.execute(STAGED_EVENTS.delete().where(STAGED_EVENTS.c.run.in_(run_ids)))
    audit_ids = list(map(int, list_subjects(DataKind.AUDIT_LINKS)))
    connection.execute(AUDIT_EVENTS.delete().where(AUDIT_EVENTS.c.audit.in_(audit_ids)))
    for table in (STAGED_EVENTS, AUDIT_EVENTS):  # every published row has passed through the first
        partitions.rewrite_table(connection, table.name)
    for entry in entries:
        record_deletion(connection, entry.kind, entry.subject, entry.item_count or 0, EXPIRY_REASON)


def fetch_audit_closing_times(connection: Connection) -> dict[int, datetime]:
    """Return, by audit id, when each audit closed or will close."""
    return dict(connection.execute(select(*AUDITS.c["id", "closes_at"])).all())
