"""Join the passengers seen in photos to the rows of a fare table, by vehicle and nearest timestamp."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from etl.delivery.events.event_grouping import EventGrouper
from etl.delivery.events.passenger_ids import check_rounded_identifiers
from etl.delivery.events.time_matching import find_nearest_rows
from etl.errors import InputError
from etl.parsing.input_options import InputOptions
from etl.parsing.partitioning import PartitionedTable
from etl.parsing.row_validation import build_rejects_table, check_rejected_share
from etl.parsing.spill import SpillList
from etl.parsing.table_files import TablePath
from etl.parsing.vehicle_table import parse_vehicle_chunks, read_vehicle_chunks, validate_rows

MAX_FARE_TIME_GAP = pd.Timedelta(seconds=60)
MATCHING_ROUNDS = 4  # a passenger whose nearest fare is taken tries the nearest remaining one

log = logging.getLogger("maskmap")


def read_fares(
    table: TablePath, options: InputOptions, partition_count: int
) -> tuple[SpillList[pd.DataFrame], pd.DataFrame]:
    """Return the events of a fare table in `partition_count` partitions, and its rejects."""
    chunks, row_count = parse_vehicle_chunks(read_vehicle_chunks(table, options), options, table)
    partitions = PartitionedTable(partition_count)
    for chunk in chunks:
        partitions.append(chunk)
    check_rounded_identifiers(table, ((rows, np.ones(len(rows), int)) for rows in partitions))
    valid_partitions, reason_parts = SpillList[pd.DataFrame](), []
    for valid_rows, partition_reasons in map(validate_rows, partitions):
        valid_partitions.append(valid_rows)
        reason_parts.append(partition_reasons)
    reasons = pd.concat(reason_parts).sort_index()
    check_rejected_share(table, reasons, row_count)
    grouper = EventGrouper(lambda: valid_partitions)
    return SpillList(grouper.group_rows(rows)[0] for rows in valid_partitions), build_rejects_table(table, reasons)


@dataclass
class FareJoiner:
    """Joins one partition at a time. Call `check_totals` after the last."""

    table: TablePath
    is_one_to_one: bool  # each passenger is a different person; otherwise several may be photos of one fare
    passenger_count: int = 0
    unmatched_count: int = 0
    distant_count: int = 0  # passengers with no fare within MAX_FARE_TIME_GAP
    distant_example: str = ""

    def join_fares(self, fares: pd.DataFrame, passengers: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """Return `fares` followed by the `passengers` that match none, and each passenger's index in that table."""
        nearest_fares = find_nearest_rows(passengers, fares, MAX_FARE_TIME_GAP)
        distant_passengers = passengers[nearest_fares < 0]
        if len(distant_passengers) and not self.distant_example:
            self.distant_example = "vehicle {vehicle} at {local}".format_map(distant_passengers.iloc[0].to_dict())
        events, event_indices = _join_nearest(fares, passengers, nearest_fares, is_one_to_one=self.is_one_to_one)
        self.passenger_count += len(passengers)
        self.unmatched_count += len(events) - len(fares)
        self.distant_count += len(distant_passengers)
        return events, event_indices

    def check_totals(self) -> None:
        """Raise InputError if most passengers have no fare nearby, and otherwise warn about the unmatched ones."""
        if self.distant_count > self.passenger_count / 2:
            raise InputError(
                f"{self.table} has no row within {MAX_FARE_TIME_GAP.seconds} s for most photos, such as that of "
                f"{self.distant_example}. Check that both use the same vehicle ids and time zone."
            )
        if self.unmatched_count:
            message = "%s has no row for %s photographed passengers. They still count."
            log.warning(message, self.table, f"{self.unmatched_count:,}")


def _join_nearest(
    fares: pd.DataFrame, passengers: pd.DataFrame, nearest_fares: np.ndarray, *, is_one_to_one: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    has_nearest = nearest_fares >= 0
    # A camera's clock differs from the fare validator's by a constant, which is estimated for each vehicle.
    matched = passengers[has_nearest]
    differences = fares["local"].to_numpy()[nearest_fares[has_nearest]] - matched["local"]
    offsets = differences.groupby(matched["vehicle"]).transform("median").dt.as_unit("us")
    aligned = matched[["vehicle"]].assign(local=matched["local"] + offsets)
    event_indices = np.full(len(passengers), -1)
    if is_one_to_one:
        event_indices[has_nearest] = _match_one_to_one(aligned, fares)
    else:
        event_indices[has_nearest] = find_nearest_rows(aligned, fares, MAX_FARE_TIME_GAP)

    is_matched = event_indices >= 0
    path_lines = passengers["line"][is_matched].groupby(event_indices[is_matched]).first()
    fares = fares.assign(line=fares["line"].mask(fares["line"] == "", path_lines.reindex(fares.index, fill_value="")))
    unmatched = passengers[~is_matched]
    if len(unmatched):
        fare_lines = fares["line"].reindex(nearest_fares[~is_matched], fill_value="").set_axis(unmatched.index)
        unmatched = unmatched.assign(line=unmatched["line"].mask(unmatched["line"] == "", fare_lines))
        event_indices[~is_matched] = len(fares) + np.arange(len(unmatched))
    return pd.concat([fares, unmatched], ignore_index=True), event_indices


def _match_one_to_one(passengers: pd.DataFrame, fares: pd.DataFrame) -> np.ndarray:
    """Return each passenger's fare index, or -1. Of passengers that compete for a fare, the nearest takes it."""
    passengers = passengers.reset_index(drop=True)
    fares = fares[["vehicle", "local"]]
    fare_indices = np.full(len(passengers), -1)
    for _ in range(MATCHING_ROUNDS):
        positions = find_nearest_rows(passengers, fares, MAX_FARE_TIME_GAP)
        passengers, nearest = passengers[positions >= 0], fares.iloc[positions[positions >= 0]]
        pairs = pd.DataFrame({"fare": nearest.index, "gap": (passengers["local"] - nearest["local"].to_numpy()).abs()})
        winners = pairs.sort_values("gap", kind="stable").drop_duplicates("fare")["fare"]
        fare_indices[winners.index] = winners
        passengers, fares = passengers.drop(winners.index), fares.drop(winners)
    return fare_indices
