"""Delete the photos of the deliveries that the scheduler ran more than MASKMAP_KEEP_PHOTOS_DAYS ago."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Engine

from db.leases import lock_delivery
from db.repositories import deliveries, runs
from db.retention.deletions import DataKind, record_deletion
from db.retention.expiry import EXPIRY_REASON, PersonalData, fetch_current_time
from etl.delivery import identity
from etl.delivery.archives import ARCHIVE_SUFFIXES
from etl.delivery.delivery_files import PHOTO_SUFFIXES, is_zipped_delivery
from etl.errors import InputError
from etl.scheduling.inbox import CAPTURES_NAMES
from etl.scheduling.upload_state import read_upload_state


def iterate_photo_files(delivery_directory: Path) -> Iterator[Path]:
    """Yield the photos and photo archives of a delivery. Symbolic links and nested deliveries are skipped."""
    if is_zipped_delivery(delivery_directory) and not delivery_directory.is_symlink():
        yield delivery_directory
    for directory, subdirectory_names, file_names in delivery_directory.walk():
        if directory != delivery_directory and not CAPTURES_NAMES.isdisjoint(map(str.lower, file_names)):
            subdirectory_names.clear()
            continue
        for name in file_names:
            if name.lower().endswith(PHOTO_SUFFIXES + ARCHIVE_SUFFIXES) and not (directory / name).is_symlink():
                yield directory / name


def purge_inbox_photos(
    engine: Engine, retention: timedelta, report_error: Callable[[OSError], None]
) -> list[PersonalData]:
    """Delete the expired photos, and return an entry for each delivery that had some."""
    with engine.connect() as connection:
        cutoff = fetch_current_time(connection) - retention
        scans = runs.list_scans(connection)
    deleted_entries = []
    for formatted_path, scan in scans.items():
        path = deliveries.parse_path(formatted_path)
        if scan.scanned_at > cutoff or next(iterate_photo_files(path), None) is None:
            continue
        try:
            deleted_count = _purge_delivery(engine, path, scan.signature, cutoff.timestamp())
        except OSError as error:
            report_error(error)
            continue
        except InputError:  # it is no longer a readable delivery, so its files are not known to have been run
            continue
        if deleted_count:
            expires_at = scan.scanned_at + retention
            deleted_entries.append(
                PersonalData(DataKind.INBOX_PHOTOS, formatted_path, deleted_count, scan.scanned_at, expires_at)
            )
    return deleted_entries


def _purge_delivery(engine: Engine, path: Path, scanned_signature: str, cutoff_timestamp: float) -> int:
    """Delete the photos of `path` that arrived before `cutoff_timestamp`, and return their number."""
    with lock_delivery(engine, path, wait=False) as has_lease:
        if not has_lease:
            return 0
        with engine.begin() as connection:
            version, stored = identity.match_content(connection, path)
            if stored is None or not (stored.retracted or deliveries.is_published(connection, stored.id, version)):
                return 0  # the path holds a new upload
        was_unchanged = read_upload_state(path).signature == scanned_signature
        deleted_count = 0
        try:
            for photo_path in iterate_photo_files(path):
                # Copying tools preserve the mtime, so only the ctime shows that a photo arrived late.
                if was_unchanged or photo_path.stat().st_ctime <= cutoff_timestamp:
                    photo_path.unlink()
                    deleted_count += 1
        finally:
            if deleted_count:
                with engine.begin() as connection:
                    subject = deliveries.format_path(path)
                    record_deletion(connection, DataKind.INBOX_PHOTOS, subject, deleted_count, EXPIRY_REASON)
        if was_unchanged and path.exists():  # or the scheduler would run the delivery again
            with engine.begin() as connection:
                runs.save_scan(connection, path, stored.id, read_upload_state(path).signature)
        return deleted_count
