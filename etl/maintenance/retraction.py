"""Retract a delivery's events from the counts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Engine

from core.date_range import DateRange
from db.aggregates.revisions import RevisionCause, RevisionReason
from db.connection import PUBLISH_LOCK, acquire_advisory_lock
from db.leases import lock_delivery
from db.repositories import deliveries
from db.repositories.deliveries import StoredDelivery, format_path
from etl.delivery import identity
from etl.errors import InputError
from etl.maintenance.reaggregation import ReaggregationResult, reaggregate_open_days
from etl.parsing.input_options import InputOptions

MAX_LISTED_DELIVERIES = 10


def retract_delivery(
    engine: Engine,
    path: Path,
    *,
    undo: bool,
    input_options: InputOptions | None = None,
    delivery_id: int | None = None,
) -> ReaggregationResult:
    """Retract the delivery at `path`, or the delivery `delivery_id` that was there earlier.

    Events that another delivery also has stay counted.
    """
    with lock_delivery(engine, path):
        # Identification reads `events`. Holding that table's lock while waiting for PUBLISH_LOCK could deadlock.
        with engine.begin() as connection:
            path_deliveries = deliveries.list_at_path(connection, path)
            if delivery_id is None:
                stored = identity.find_delivery(connection, path, input_options or InputOptions())
            else:
                stored = next((delivery for delivery in path_deliveries if delivery.id == delivery_id), None)
        if stored is None:
            name = path if delivery_id is None else f"Delivery {delivery_id} of {path}"
            raise InputError(f"{name} has not been run. `maskmap status` lists the runs.")
        alternatives = [
            delivery
            for delivery in path_deliveries
            if delivery.id != stored.id and delivery.retracted == undo and delivery.days
        ]
        note = _describe_alternatives(alternatives)
        if stored.retracted != undo:
            state = "is not retracted" if undo else "is retracted already"
            raise InputError(f"{path} {state}. {note}".strip())

        cause = RevisionCause(
            RevisionReason.RETRACTION_UNDONE if undo else RevisionReason.RETRACTION, format_path(path)
        )
        with engine.begin() as connection:
            acquire_advisory_lock(connection, PUBLISH_LOCK)
            deliveries.set_retracted(connection, stored.id, not undo)
            identity.update_path(connection, stored, path)
            affected_days = deliveries.get_delivery(connection, stored.id).days
            return replace(reaggregate_open_days(connection, affected_days, cause), note=note)


def _describe_alternatives(alternatives: Sequence[StoredDelivery]) -> str:
    if not alternatives:
        return ""
    options = ", ".join(
        f"--id {delivery.id} ({DateRange(delivery.days[0], delivery.days[-1])})"
        for delivery in alternatives[:MAX_LISTED_DELIVERIES]
    )
    return f"This path has also held other deliveries, which are unchanged. To select one, add {options}."
