"""Publish staged deliveries as event rows, within the caller's transaction."""

from collections.abc import Collection
from datetime import date

import pandas as pd
from sqlalchemy import Connection

from db.aggregates.day_totals import DayTotals, fetch_counted_totals, fetch_event_totals
from db.connection import PUBLISH_LOCK, acquire_advisory_lock
from db.repositories import cameras, days, events
from etl.classification import StagedDelivery
from etl.errors import InputError
from etl.staging import RunOptions

MAX_LISTED_LOSSES = 6


def publish_deliveries(
    connection: Connection, deliveries: Collection[StagedDelivery], options: RunOptions
) -> tuple[list[date], set[date]]:
    """Take PUBLISH_LOCK and publish the rows. Return the days to aggregate, and those of them that gained events.

    Raises:
        InputError: A replaced day has no event in `deliveries`, or it would lose data and `options.force` is false.
    """
    if absent_days := options.replaced_days.difference(*(delivery.plan.days for delivery in deliveries)):
        paths = ", ".join(str(delivery.plan.run.path) for delivery in deliveries)
        raise InputError(f"Cannot replace {min(absent_days)}: no event of {paths} is on that day.")
    acquire_advisory_lock(connection, PUBLISH_LOCK)
    reopened_days = sorted(options.replaced_days.intersection(days.list_days(connection, sealed=True)))
    for day in reopened_days:
        days.reopen_day(connection, day)

    changed_days, gaining_days = set(reopened_days), set(reopened_days)
    for delivery in deliveries:
        changed_days.update(_publish_delivery(connection, delivery))
        gaining_days.update(delivery.plan.gaining_days)
        days.save_timezone(connection, sorted(delivery.plan.offset_days), options.input_options.timezone)
    if not options.force:
        for day in reopened_days:
            _check_no_loss(connection, day)
    # A concurrent purge may have sealed a day since it was staged, and aggregating it would delete its counts.
    return sorted(changed_days.difference(days.list_days(connection, sealed=True))), gaining_days


def _publish_delivery(connection: Connection, delivery: StagedDelivery) -> set[date]:
    """Return the days that changed."""
    plan, delivery_id = delivery.plan, delivery.plan.run.delivery_id
    if plan.is_resumed:
        events.delete_stale_staged_events(connection, delivery_id, plan.run.id)
    changed_days = set()
    for partition in plan.staged_partitions:
        changed_days.update(events.update_times(connection, partition.new_times, sorted(plan.days | plan.former_days)))
    changed_days.update(cameras.save_profiles(connection, delivery_id, delivery.unusual_profiles))
    changed_days.update(events.publish_events(connection, delivery_id))
    for partition in plan.staged_partitions:
        changed_days.update(events.amend_events(connection, delivery_id, partition.amendments, sorted(plan.days)))
    return changed_days


def _check_no_loss(connection: Connection, day: date) -> None:
    """Raise InputError if the event rows of `day` fall short of its stored counts."""
    timezones = days.read_timezones(connection)
    has_one_timezone = (timezones["day"] == day).sum() <= 1  # another time zone moves events to other hours
    before, after = fetch_counted_totals(connection, day), fetch_event_totals(connection, day)
    losses = _describe_losses(before, after, compare_hours=has_one_timezone)
    if not losses:
        return
    if len(losses) > MAX_LISTED_LOSSES:
        losses[MAX_LISTED_LOSSES:] = [f"and {len(losses) - MAX_LISTED_LOSSES:,} more"]
    raise InputError(
        f"--replace {day} would lose data, so nothing was published: {'; '.join(losses)}. Name every delivery that "
        "has events on that day, with its photos and GPS log, or add --force to accept the loss."
    )


def _describe_losses(before: DayTotals, after: DayTotals, *, compare_hours: bool) -> list[str]:
    """Describe each count that fell. Counts by vehicle and by hour keep new events from offsetting missing ones."""

    def describe_decreases(label: str, counts_before: pd.Series, counts_after: pd.Series) -> list[str]:
        counts_after = counts_after.reindex(counts_before.index, fill_value=0)
        decreased_keys = counts_before.index[counts_after < counts_before]
        return [f"{label.format(key)} {counts_before[key]:,} -> {counts_after[key]:,}" for key in decreased_keys]

    def compute_totals(totals: DayTotals) -> pd.Series:
        return pd.Series(
            {
                "events": totals.event_count,
                "with a readable photo": int(totals.by_vehicle["readable"].sum()),
                "with a position": totals.located_count,
            }
        )

    losses = describe_decreases("{}", compute_totals(before), compute_totals(after))
    for column, label in (("events", "vehicle {}: events"), ("readable", "vehicle {}: with a readable photo")):
        losses += describe_decreases(label, before.by_vehicle[column], after.by_vehicle[column])
    if compare_hours:
        losses += describe_decreases("hour {}: events", before.by_hour, after.by_hour)
    return losses
