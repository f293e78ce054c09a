"""Aggregate days from their event rows. Every change to the rows or to the city ends with this step."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

import pandas as pd
from sqlalchemy import Connection

from db.aggregates import aggregate_writer, revisions
from db.aggregates.revisions import RevisionCause, RevisionReason
from db.repositories import cameras, city, days, events
from etl.errors import InputError
from etl.line_matching import resolve_line_ids
from etl.parsing.input_options import InputOptions
from etl.parsing.partitioning import assign_partitions, count_partitions
from etl.spatial_join import SpatialJoiner

if TYPE_CHECKING:
    from core.schemas import EventTable

AGGREGATION_COLUMNS = ("hour", "vehicle", "line", "longitude", "latitude", "quality", "model")
CITY_UPDATE = RevisionCause(RevisionReason.CITY_UPDATE)
# Of a vehicle's events on a day. A few events after midnight, from before a repair, do not exclude the whole day.
MIN_UNCLASSIFIABLE_SHARE = 0.5


def require_city(connection: Connection) -> city.City:
    stored_city = city.fetch_city(connection)
    if stored_city is None:
        raise InputError("No city is loaded yet. Run `maskmap city --gtfs FEED --regions FILE` first.")
    return stored_city


def apply_city_timezone(input_options: InputOptions, connection: Connection) -> InputOptions:
    return replace(input_options, timezone=require_city(connection).timezone)


def load_spatial_joiner(connection: Connection) -> SpatialJoiner:
    boundaries = city.fetch_boundaries(connection, require_city(connection).boundary_version)
    return SpatialJoiner(boundaries, city.fetch_line_stops(connection))


def aggregate_days(
    connection: Connection,
    changed_days: Sequence[date],
    cause: RevisionCause = CITY_UPDATE,
    *,
    gaining_days: Collection[date] = (),
) -> None:
    """Replace the counts of `changed_days`, and log a revision. The caller holds PUBLISH_LOCK.

    The retention period of `gaining_days` restarts.
    """
    if not changed_days:
        return
    totals_before = revisions.fetch_daily_totals(connection, changed_days)
    spatial_joiner = load_spatial_joiner(connection)
    for day in changed_days:
        _aggregate_day(connection, day, spatial_joiner, is_gaining=day in gaining_days)
    city.remove_unused_lines(connection)
    aggregate_writer.finalize_aggregates(connection)
    revisions.record_revision(connection, cause, totals_before)
    city.invalidate_cache(connection)


def _aggregate_day(connection: Connection, day: date, spatial_joiner: SpatialJoiner, *, is_gaining: bool) -> None:
    """Replace the counts of `day`, reading one partition of its vehicles at a time."""
    row_counts = events.count_published_rows(connection, day)
    line_names, vehicles = row_counts["line"].drop_duplicates(), row_counts["vehicle"].drop_duplicates()
    line_ids = resolve_line_ids(connection, line_names, day).set_axis(line_names)
    excluded_vehicles = _update_exclusions(connection, day)

    day_counts = aggregate_writer.DayCounts(day)
    duplicate_count = excluded_count = 0
    partition_indices = assign_partitions(vehicles, count_partitions(row_counts["row_count"].sum()))
    for _, partition_vehicles in vehicles.groupby(partition_indices):
        rows, partition_duplicate_count = _read_distinct_events(connection, day, partition_vehicles.tolist())
        is_excluded = rows["vehicle"].isin(excluded_vehicles)
        duplicate_count += partition_duplicate_count
        excluded_count += int(is_excluded.sum())
        rows = rows.assign(line=rows["line"].map(line_ids), n=1)[~is_excluded]
        day_counts.add_events(spatial_joiner.join_events(rows))
    day_counts.replace_stored_counts(connection)
    days.record_day(connection, day, loaded=is_gaining, duplicate=duplicate_count, excluded=excluded_count)


def _update_exclusions(connection: Connection, day: date) -> list[str]:
    """Update the automatic exclusions of `day`, and return all of its excluded vehicles."""
    unclassifiable_vehicles = []
    if unclassifiable_counts := cameras.fetch_unclassifiable_counts(connection, day):
        for vehicle, event_count in events.count_vehicle_events(connection, day, unclassifiable_counts).items():
            if unclassifiable_counts[vehicle] >= MIN_UNCLASSIFIABLE_SHARE * event_count:
                unclassifiable_vehicles.append(vehicle)
    cameras.replace_automatic_exclusions(connection, day, unclassifiable_vehicles)
    return cameras.fetch_excluded_vehicles(connection, day)


def _read_distinct_events(connection: Connection, day: date, vehicles: list[str]) -> tuple[EventTable, int]:
    """Return one row for each event of `vehicles` on `day`, and the number of duplicate rows.

    A blank position or line is filled from the latest duplicate that has one.
    """
    rows = events.fetch_published_events(connection, [day], *AGGREGATION_COLUMNS, vehicles=vehicles)
    if rows["best"].all():
        return rows, 0
    distinct_rows = rows[rows["best"]]
    duplicates = rows.loc[~rows["best"], ["key", "run", "longitude", "latitude", "line"]]
    located_duplicates = duplicates[duplicates["longitude"].notna()]
    _fill_blanks(distinct_rows, distinct_rows["longitude"].isna(), located_duplicates, ["longitude", "latitude"])
    _fill_blanks(distinct_rows, distinct_rows["line"] == "", duplicates[duplicates["line"] != ""], ["line"])
    return distinct_rows, len(duplicates)


def _fill_blanks(rows: pd.DataFrame, is_blank: pd.Series, source_rows: pd.DataFrame, columns: list[str]) -> None:
    """Where `is_blank`, set `columns` of `rows` in place from the latest of `source_rows` with the same key."""
    blank_keys = rows["key"][is_blank]
    source_rows = source_rows[source_rows["key"].isin(blank_keys)]
    latest_rows = source_rows.sort_values("run").drop_duplicates("key", keep="last").set_index("key")
    filled_keys = blank_keys[blank_keys.isin(latest_rows.index)]
    for column in columns:
        rows.loc[filled_keys.index, column] = filled_keys.map(latest_rows[column])
