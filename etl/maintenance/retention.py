"""List the personal data that maskmap holds, and delete what has expired. docs/retention.md gives the rules."""

import logging
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection, Engine

from core.errors import MaskmapError
from core.settings import Settings
from db.access import access_log
from db.connection import AUDIT_LOCK, PUBLISH_LOCK, acquire_advisory_lock, try_advisory_lock
from db.repositories import city, runs
from db.repositories.deliveries import format_path, parse_path
from db.retention import expiry
from db.retention.deletions import DataKind, record_deletion
from db.retention.expiry import EXPIRY_REASON, PersonalData
from db.retention.wal import clear_wal

OVERDUE_MARGIN = timedelta(hours=30)  # a daily purge comes up to a day after the expiry, plus the duration of its run

log = logging.getLogger("maskmap")


class PurgeError(MaskmapError):
    """Some expired files could not be deleted."""


def list_personal_data(connection: Connection, settings: Settings) -> list[PersonalData]:
    """List all the personal data, expired or not."""
    retention = _resolve_retention(connection, settings)
    files = [entry for entry, _ in _list_files(connection, settings, retention)]
    return expiry.list_rows(connection, retention) + files + list(_list_inbox_photos(connection, settings))


def find_overdue_data(connection: Connection, settings: Settings) -> list[PersonalData]:
    """List the personal data that expired more than OVERDUE_MARGIN ago."""
    retention = _resolve_retention(connection, settings)
    deadline = expiry.fetch_current_time(connection) - OVERDUE_MARGIN
    files = [entry for entry, _ in _list_files(connection, settings, retention)]
    if settings.inbox_retention_days:
        files += _list_inbox_photos(connection, settings)
    return expiry.list_rows(connection, retention, deadline) + [entry for entry in files if entry.has_expired(deadline)]


def purge_expired_data(engine: Engine, settings: Settings) -> list[PersonalData]:
    """Delete the expired rows and files, record each deletion, and return what was deleted.

    Raises:
        PurgeError: A file could not be deleted. Everything else has been.
    """
    with engine.begin() as connection:
        retention = _resolve_retention(connection, settings)
        access_log.delete_expired_entries(connection)
    try:
        deleted_rows = purge_expired_rows(engine, retention)
        clear_wal(engine)
    finally:
        deleted_files = _purge_files(engine, settings, retention)
    return deleted_rows + deleted_files


def _resolve_retention(connection: Connection, settings: Settings) -> timedelta:
    """Return MASKMAP_KEEP_DAYS if it is set, or else the daily job's value.

    Otherwise a `serve` or a `purge` that lacks the scheduler's environment would delete rows early.
    """
    if "retention_days" in settings.model_fields_set:
        return timedelta(days=settings.retention_days)
    return timedelta(days=city.fetch_retention_days(connection) or settings.retention_days)


def purge_expired_rows(engine: Engine, retention: timedelta) -> list[PersonalData]:
    """Delete the database rows that are older than `retention`, and return them. Files are left."""
    with engine.connect() as connection:
        now = expiry.fetch_current_time(connection)
        if not expiry.list_rows(connection, retention, now):
            return []
    with engine.begin() as connection:
        acquire_advisory_lock(connection, PUBLISH_LOCK)
        expired_rows = expiry.list_rows(connection, retention, now)  # the lock's last holder may have changed them
        expiry.delete_rows(connection, expired_rows)
    if sealed_days := [entry.subject for entry in expired_rows if entry.kind == DataKind.EVENT_ROWS]:
        log.info("Purged the event rows of %s. Their counts stay.", ", ".join(sealed_days))
    return expired_rows


def _purge_files(engine: Engine, settings: Settings, retention: timedelta) -> list[PersonalData]:
    deleted_entries, errors = [], []
    with engine.begin() as connection:
        now = expiry.fetch_current_time(connection)
        for entry, path in _list_files(connection, settings, retention):
            if not entry.has_expired(now):
                continue
            try:
                _delete_path(path)
            except FileNotFoundError:  # a concurrent purge has deleted it
                continue
            except OSError as error:
                errors.append(error)
                continue
            record_deletion(connection, entry.kind, entry.subject, entry.item_count or 0, EXPIRY_REASON)
            deleted_entries.append(entry)
    if settings.inbox_retention_days:
        from etl.maintenance.inbox_retention import purge_inbox_photos  # imports the delivery readers

        deleted_entries += purge_inbox_photos(engine, timedelta(days=settings.inbox_retention_days), errors.append)
    if errors:
        raise PurgeError(f"Cannot delete expired personal data at {len(errors):,} paths. The first error: {errors[0]}")
    return deleted_entries


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _list_files(
    connection: Connection, settings: Settings, retention: timedelta
) -> Iterator[tuple[PersonalData, Path]]:
    """Yield the rejects files and the audits' photo directories."""
    for path in sorted(settings.rejects_directory.glob("*.csv")):
        if written_at := _get_modification_time(path):
            yield PersonalData(DataKind.REJECTS_FILE, format_path(path), 1, written_at, written_at + retention), path

    is_sampling = not try_advisory_lock(connection, AUDIT_LOCK)
    closing_times = expiry.fetch_audit_closing_times(connection)
    for path in sorted(settings.audit_photo_directory.glob("*/")):
        written_at = _get_modification_time(path)
        if not written_at or not path.name.isdecimal():
            continue
        # A directory with no audit belongs to one that is being drawn, or else to one that was interrupted.
        expires_at = closing_times.get(int(path.name), None if is_sampling else written_at)
        photo_count = len(list(path.glob("*")))
        yield PersonalData(DataKind.AUDIT_PHOTOS, format_path(path), photo_count, written_at, expires_at), path


def _get_modification_time(path: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)
    except FileNotFoundError:
        return None


def _list_inbox_photos(connection: Connection, settings: Settings) -> Iterator[PersonalData]:
    """Yield the scheduler's deliveries that still have photos. A day has millions, so they are not counted."""
    from etl.maintenance.inbox_retention import iterate_photo_files

    for path, scan in runs.list_scans(connection).items():
        if next(iterate_photo_files(parse_path(path)), None):
            day_count = settings.inbox_retention_days
            expires_at = scan.scanned_at + timedelta(days=day_count) if day_count else None
            yield PersonalData(DataKind.INBOX_PHOTOS, path, None, scan.scanned_at, expires_at)
