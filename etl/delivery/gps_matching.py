"""Give each event a position and a line: its own, or else its vehicle's from the GPS log."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from core.identifiers import strip_cell_formatting
from etl.delivery.delivery_reader import Delivery
from etl.delivery.events.time_matching import find_nearest_rows
from etl.delivery.table_roles import find_gps_log
from etl.errors import InputError
from etl.parsing.input_options import InputOptions
from etl.parsing.partitioning import NARROW_ROWS_PER_EVENT, PartitionedTable, count_partitions
from etl.parsing.row_validation import build_rejects_table, check_rejected_share, get_first_reasons
from etl.parsing.table_files import TablePath
from etl.parsing.vehicle_table import (
    COORDINATE_COLUMNS,
    parse_vehicle_chunks,
    read_column_names,
    read_vehicle_chunks,
    validate_rows,
)

MAX_FIX_TIME_GAP = pd.Timedelta(minutes=3)  # between an event and its fix
BOUNDS_MARGIN_DEGREES = 0.5  # around the regions; a fix beyond that is a receiver error

type Bounds = tuple[float, float, float, float]  # west, south, east, north

log = logging.getLogger("maskmap")


@dataclass(frozen=True)
class PositionResolver:
    bounds: Bounds
    partition_count: int  # of the events
    # Vehicle, local, line, longitude and latitude, in a multiple of `partition_count` partitions; or in none.
    fixes: PartitionedTable = field(default_factory=lambda: PartitionedTable(0))
    rejects: list[pd.DataFrame] = field(default_factory=list)  # one table, if a GPS log was read

    def resolve_partition(self, partition_index: int, events: pd.DataFrame) -> pd.DataFrame:
        """Return the longitude, latitude (NaN if unknown) and line of each of `events`."""
        resolved = _select_plausible_positions(events, self.bounds).assign(line=events["line"])
        for fix_partition_index in range(partition_index, len(self.fixes), self.partition_count):
            fixes = self.fixes[fix_partition_index]
            for columns, is_missing, is_usable in (
                (COORDINATE_COLUMNS, resolved["longitude"].isna(), fixes["longitude"].notna()),
                (("line",), resolved["line"] == "", fixes["line"] != ""),
            ):
                usable_fixes = fixes.loc[is_usable, ["vehicle", "local", *columns]]
                queries = events.loc[is_missing, ["vehicle", "local"]]
                fix_positions = find_nearest_rows(queries, usable_fixes, MAX_FIX_TIME_GAP)
                is_matched = fix_positions >= 0
                for column in columns:
                    values = usable_fixes[column].array[fix_positions[is_matched]]
                    resolved.loc[queries.index[is_matched], column] = values
        return resolved


def resolve_positions(delivery: Delivery, options: InputOptions, bounds: Bounds) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the positions and lines of a whole delivery's events; and its rejects, including the GPS log's."""
    resolver = create_position_resolver(delivery.directory, [delivery.events], options, bounds)
    return resolver.resolve_partition(0, delivery.events), pd.concat([delivery.rejects, *resolver.rejects])


def create_position_resolver(
    delivery_path: Path, event_partitions: Iterable[pd.DataFrame], options: InputOptions, bounds: Bounds
) -> PositionResolver:
    """Read the delivery's GPS log, if it has one and some event lacks a position or a line."""
    partition_count, lacks_position, lacks_line = 0, False, False
    for events in event_partitions:
        partition_count += 1
        lacks_position |= bool(_select_plausible_positions(events, bounds)["longitude"].isna().any())
        lacks_line |= bool((events["line"] == "").any())
    try:
        table = find_gps_log(delivery_path, options) if lacks_position or lacks_line else None
        if table and (lacks_position or "line" in read_column_names(table, options)):
            return _read_gps_log(table, options, bounds, partition_count)
    except InputError as error:
        if lacks_position:
            raise
        log.warning("%s The GPS log is not used for the events that have no line.", error)
    return PositionResolver(bounds, partition_count)


def _read_gps_log(table: TablePath, options: InputOptions, bounds: Bounds, partition_count: int) -> PositionResolver:
    text_chunks = read_vehicle_chunks(table, options, COORDINATE_COLUMNS, ["line"])
    chunks, row_count = parse_vehicle_chunks(text_chunks, options, table, ["line"])
    fix_table = PartitionedTable(
        partition_count * count_partitions(row_count / NARROW_ROWS_PER_EVENT / partition_count)
    )
    row_reason_parts, position_reason_parts = [], []
    for rows, row_reasons in map(validate_rows, chunks):
        fixes = _select_plausible_positions(rows, bounds)
        fixes = fixes.assign(vehicle=rows["vehicle"], local=rows["local"], line=strip_cell_formatting(rows["line"]))
        fix_table.append(fixes)
        row_reason_parts.append(row_reasons)
        position_reason_parts.append(get_first_reasons({"it has no position near the city": fixes["longitude"].isna()}))
    reasons = pd.concat(row_reason_parts)
    check_rejected_share(table, reasons, row_count)
    reasons = reasons.combine_first(pd.concat(position_reason_parts))
    return PositionResolver(bounds, partition_count, fix_table, [build_rejects_table(table, reasons)])


def _select_plausible_positions(rows: pd.DataFrame, bounds: Bounds) -> pd.DataFrame:
    """Return the coordinates that are near `bounds`, as given or swapped, and NaN for the rest. 0,0 means no fix."""
    longitude, latitude = rows["longitude"].to_numpy(), rows["latitude"].to_numpy()
    west, south = np.subtract(bounds[:2], BOUNDS_MARGIN_DEGREES)
    east, north = np.add(bounds[2:], BOUNDS_MARGIN_DEGREES)

    def is_within_bounds(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (west <= x) & (x <= east) & (south <= y) & (y <= north) & ((x != 0) | (y != 0))

    conditions = [is_within_bounds(longitude, latitude), is_within_bounds(latitude, longitude)]
    columns = {
        "longitude": np.select(conditions, [longitude, latitude], np.nan),
        "latitude": np.select(conditions, [latitude, longitude], np.nan),
    }
    return pd.DataFrame(columns, rows.index)
