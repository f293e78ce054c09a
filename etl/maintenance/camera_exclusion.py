"""Exclude a vehicle's camera from the counts for a range of days."""

from dataclasses import replace

import pandas as pd
from sqlalchemy import Connection, Engine

from core.date_range import DateRange
from core.identifiers import normalize_identifiers
from db.aggregates.revisions import RevisionCause, RevisionReason
from db.connection import PUBLISH_LOCK, acquire_advisory_lock
from db.repositories import cameras, city, exclusion_requests
from etl.errors import InputError
from etl.maintenance.reaggregation import ReaggregationResult, reaggregate_open_days

MAX_EXCLUDED_DAYS = 366


def exclude_camera(
    engine: Engine, vehicle: str, date_range: DateRange, reason: str = "", *, undo: bool = False
) -> ReaggregationResult:
    """Exclude `vehicle` in `date_range`, which may include future days.

    `undo` deletes the manual exclusions in the range. If there are none, it overrides the automatic ones.
    """
    with engine.begin() as connection:
        acquire_advisory_lock(connection, PUBLISH_LOCK)
        return _apply_exclusion(connection, vehicle, date_range, reason, undo=undo)


def apply_exclusion_requests(engine: Engine) -> None:
    """Apply the dashboard's pending requests in order, and store the result of each."""
    while True:
        with engine.begin() as connection:
            if exclusion_requests.fetch_pending_request(connection) is None:
                return
            acquire_advisory_lock(connection, PUBLISH_LOCK)
            request = exclusion_requests.fetch_pending_request(connection)  # the lock's last holder may have applied it
            if request is None:
                return
            date_range = DateRange(request.first_day, request.last_day)
            try:
                result = _apply_exclusion(
                    connection,
                    request.vehicle,
                    date_range,
                    request.reason,
                    undo=request.undo,
                    actor=request.requested_by,
                )
            except InputError as error:
                exclusion_requests.finish_request(connection, request.id, str(error), is_failed=True)
            else:
                exclusion_requests.finish_request(connection, request.id, str(result), is_failed=False)


def _apply_exclusion(
    connection: Connection, vehicle: str, date_range: DateRange, reason: str, *, undo: bool, actor: str | None = None
) -> ReaggregationResult:
    if not 1 <= len(date_range) <= MAX_EXCLUDED_DAYS:
        raise InputError(
            f"An exclusion covers 1 to {MAX_EXCLUDED_DAYS} days, but {date_range} has {len(date_range):,}."
        )
    vehicle_id = normalize_identifiers(pd.Series([vehicle.strip()], dtype=str))[0]
    if vehicle_id not in cameras.fetch_vehicles(connection):
        raise InputError(f"No open day has events of the vehicle {vehicle!r}.")
    if not undo:
        cameras.add_exclusion(connection, vehicle_id, date_range, reason)
    elif not cameras.remove_exclusion(connection, vehicle_id, date_range):
        cameras.add_override(connection, vehicle_id, date_range)
    city.invalidate_cache(connection)  # an exclusion of future days changes no count, but is listed

    revision_reason = RevisionReason.EXCLUSION_UNDONE if undo else RevisionReason.EXCLUSION
    detail = f"vehicle {vehicle_id}: {reason}" if reason else f"vehicle {vehicle_id}"
    result = reaggregate_open_days(connection, date_range, RevisionCause(revision_reason, detail, actor))
    automatic_exclusions = cameras.list_automatic_exclusions(connection, result.days)
    if excluded_days := [str(day) for name, day in automatic_exclusions if name == vehicle_id]:
        note = f"Still excluded as not classifiable: {', '.join(excluded_days)}. Undo again to count it anyway."
        return replace(result, note=note)
    return result
