"""Erase given events from the event rows, the counts and the audits."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

import pandas as pd
from sqlalchemy import Connection, Engine

from core.actor import get_actor
from core.enums import AccessAction
from core.identifiers import normalize_identifiers, normalize_repeated_identifiers
from db.access import access_log
from db.aggregates.revisions import RevisionCause, RevisionReason
from db.connection import PUBLISH_LOCK, acquire_advisory_lock
from db.repositories import city, days
from db.repositories.deliveries import format_path
from db.retention import erasure, partitions
from db.retention.deletions import ERASURE_REASON, DataKind, record_deletion
from db.retention.wal import clear_wal
from etl.aggregation import aggregate_days, apply_city_timezone
from etl.delivery.timezone_history import read_with_stored_keys
from etl.errors import InputError
from etl.parsing.input_options import InputOptions

MAX_ERASED_EVENTS = 10_000  # far above any one person's trips; `retract` and `exclude` remove more


@dataclass(frozen=True)
class EventFilter:
    """An event matches if it satisfies every field that is set."""

    event_ids: Sequence[str] = ()
    vehicle: str | None = None
    start_time: datetime | None = None  # local
    end_time: datetime | None = None  # included


@dataclass(frozen=True)
class EventMatches:
    events: pd.DataFrame  # event, time and vehicle as written; key; and photos, a list of paths
    days: set[date]  # on which they may be stored


@dataclass(frozen=True)
class ErasureResult:
    row_count: int
    audit_item_count: int
    closed_audit_ids: list[int]
    aggregated_days: list[date]
    sealed_days: list[date]  # whose counts still include the events

    def __str__(self) -> str:
        sentences = [f"Erased {self.row_count:,} event rows and {self.audit_item_count:,} audit items."]
        if self.aggregated_days:
            sentences.append(f"Recounted: {', '.join(map(str, self.aggregated_days))}.")
        if self.sealed_days:
            sentences.append(f"Sealed, so with no rows and unchanged counts: {', '.join(map(str, self.sealed_days))}.")
        if self.closed_audit_ids:
            sentences.append("The open audit was closed, since its items were not linked to events.")
        sentences.append("No run will load these events again. Their photos in the delivery have not been deleted.")
        return " ".join(sentences)


def find_events(engine: Engine, path: Path, input_options: InputOptions, event_filter: EventFilter) -> EventMatches:
    """Return the events of the delivery at `path` that match. Stored rows have neither event ids nor exact times."""
    with engine.connect() as connection:
        delivery, history = read_with_stored_keys(connection, path, apply_city_timezone(input_options, connection))
    is_match = _match_events(delivery.events, event_filter)
    matches = delivery.events[is_match]
    if matches.empty:
        raise InputError(f"No event of {path} matches the given --event, --vehicle, --from and --to.")
    if len(matches) > MAX_ERASED_EVENTS:
        raise InputError(f"{len(matches):,} events of {path} match; the limit is {MAX_ERASED_EVENTS:,}.")
    event_ids = normalize_identifiers(matches["event"])
    if event_filter.event_ids:
        if missing_ids := set(_normalize_values(event_filter.event_ids)).difference(event_ids):
            raise InputError(f"No matching event of {path} has the id {min(missing_ids)!r}. Nothing was erased.")
        if event_ids.duplicated().any():
            raise InputError(
                f"Several events of {path} have the id {event_ids[event_ids.duplicated()].iloc[0]!r}. "
                "Select one with --vehicle, or with --from and --to."
            )
    (photo_paths,) = replace(delivery, events=matches).iterate_photo_batches(len(matches))
    former_days = {day for day, indices in history.former_days.items() if is_match.iloc[indices].any()}
    table = matches[["event", "time", "vehicle", "key"]].assign(photos=pd.Series(photo_paths, matches.index, object))
    return EventMatches(table, {*matches["local"].dt.date, *former_days})


def _normalize_values(identifiers: Sequence[str]) -> pd.Series:
    return normalize_identifiers(pd.Series(identifiers, dtype=str).str.strip())


def _match_events(events: pd.DataFrame, event_filter: EventFilter) -> pd.Series:
    is_match = pd.Series(True, events.index)
    if event_filter.event_ids:
        is_match &= normalize_identifiers(events["event"]).isin(_normalize_values(event_filter.event_ids))
    if event_filter.vehicle is not None:
        is_match &= normalize_repeated_identifiers(events["vehicle"]).isin(_normalize_values([event_filter.vehicle]))
    if event_filter.start_time:
        is_match &= events["local"] >= event_filter.start_time
    if event_filter.end_time:
        is_match &= events["local"].dt.floor("s") <= event_filter.end_time
    return is_match


def erase_events(engine: Engine, matches: EventMatches, audit_photo_directory: Path) -> ErasureResult:
    """Erase `matches`, in every delivery that has them, and keep later runs from loading them."""
    keys = matches.events["key"].tolist()
    with engine.begin() as connection:
        acquire_advisory_lock(connection, PUBLISH_LOCK)
        partitions.lock_personal_tables(connection)
        row_counts = erasure.erase_event_rows(connection, keys, matches.days)
        sealed_days = sorted(matches.days.intersection(days.list_days(connection, sealed=True)))
        # There is a record even with no rows, since the keys have been stored and any staged rows deleted.
        for day in sorted({*row_counts, *sealed_days}) or [min(matches.days)]:
            record_deletion(connection, DataKind.EVENT_ROWS, str(day), row_counts[day], ERASURE_REASON)
        aggregate_days(connection, sorted(row_counts), RevisionCause(RevisionReason.ERASURE))
        closed_audit_ids = erasure.close_unlinked_audits(connection)
        audit_items = erasure.erase_audit_items(connection, keys)
        # The photos go before the commit, since nothing would link them to their events after it.
        for audit_id in closed_audit_ids:
            _delete_audit_photos(connection, audit_photo_directory, audit_id, "*")
            shutil.rmtree(audit_photo_directory / str(audit_id), ignore_errors=True)
        for audit_id, number in audit_items:
            _delete_audit_photos(connection, audit_photo_directory, audit_id, f"{number}-*.jpg")
        # Other commands log their arguments, but these would identify the events.
        access_log.add_entry(connection, get_actor(), "command", AccessAction.ERASE, f"{len(keys):,} events")
        city.invalidate_cache(connection)
    clear_wal(engine)
    return ErasureResult(row_counts.total(), len(audit_items), closed_audit_ids, sorted(row_counts), sealed_days)


def _delete_audit_photos(connection: Connection, audit_photo_directory: Path, audit_id: int, pattern: str) -> None:
    directory = audit_photo_directory / str(audit_id)
    photo_paths = list(directory.glob(pattern))
    for photo_path in photo_paths:
        photo_path.unlink(missing_ok=True)
    record_deletion(connection, DataKind.AUDIT_PHOTOS, format_path(directory), len(photo_paths), ERASURE_REASON)
