"""Write a day's counts to every aggregate table."""

import io
import struct
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Table, text

from core.enums import MASK_CLASSES, QUALITY_DEFECTS, VERDICTS
from db.aggregates import hourly_pairs, rollups
from db.aggregates.aggregate_schema import AGGREGATE_TABLES, HOURS_PER_DAY
from db.queries import execute_copy
from db.schema.counts import HOURLY_COUNTS, MODEL_COUNTS, VEHICLE_COUNTS
from db.schema.line_service import HOURLY_PAIRS

if TYPE_CHECKING:
    from core.schemas import LocatedEventTable

BIN_COUNT = HOURS_PER_DAY * len(VERDICTS)
# PostgreSQL's binary COPY format, which avoids formatting and parsing BIN_COUNT numbers for each row.
COPY_HEADER, COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
INT4_OID = 23
# The field's size in bytes, dimension count, null flag and element type; then each dimension's length and lower bound.
ARRAY_HEADER = struct.pack(">8i", 28 + 8 * BIN_COUNT, 2, 0, INT4_OID, HOURS_PER_DAY, 1, len(VERDICTS), 1)
BINARY_DTYPES = {"hexagon": ">i8", "pairs": ">f4", "links": ">f4"}  # the other columns are 4-byte integers
POSTGRES_EPOCH = date(2000, 1, 1)
ROWS_PER_COPY = 5_000


class DayCounts:
    """The counts of one day, summed over partitions of its events. All of a vehicle's events are in one partition."""

    def __init__(self, day: date) -> None:
        self._day = day
        self._hourly_counts = {name: _HourlyCounts(["day", *keys]) for name, keys in AGGREGATE_TABLES.items()}
        self._vehicle_counts = _GroupCounts(["day", "vehicle", "line"], len(VERDICTS) + len(QUALITY_DEFECTS))
        self._model_counts = _GroupCounts(["day", "model"], len(VERDICTS))

    def add_events(self, events: LocatedEventTable) -> None:
        if events.empty:
            return
        events = events.assign(day=(self._day - POSTGRES_EPOCH).days)
        verdict_codes = pd.Categorical(events["verdict"], VERDICTS).codes
        vehicle_indices = pd.factorize(events["vehicle"])[0]
        for hourly_counts in self._hourly_counts.values():
            hourly_counts.add_events(events, verdict_codes, vehicle_indices)

        weights = events["n"].to_numpy()
        self._model_counts.add_counts(self._model_counts.assign_groups(events), verdict_codes, weights)
        group_indices = self._vehicle_counts.assign_groups(events)
        self._vehicle_counts.add_counts(group_indices, verdict_codes, weights)
        defect_codes = pd.Index(QUALITY_DEFECTS).get_indexer(pd.Index(events["quality"]))  # -1 is no defect
        self._vehicle_counts.add_counts(group_indices, len(VERDICTS) + defect_codes, weights * (defect_codes >= 0))

    def replace_stored_counts(self, connection: Connection) -> None:
        rollups.invalidate_rollups(connection, self._day)
        for table in (*HOURLY_COUNTS.values(), VEHICLE_COUNTS, MODEL_COUNTS, HOURLY_PAIRS):
            connection.execute(table.delete().where(table.c.day == self._day))
        if not len(self._model_counts.counts):
            return
        for table_name, hourly_counts in self._hourly_counts.items():
            _write_hourly_counts(connection, table_name, self._day, hourly_counts)
        _write_daily_counts(connection, VEHICLE_COUNTS, self._day, self._vehicle_counts)
        _write_daily_counts(connection, MODEL_COUNTS, self._day, self._model_counts)


def replace_counts(connection: Connection, day: date, events: LocatedEventTable) -> None:
    """Replace the counts of `day` with those of `events`."""
    day_counts = DayCounts(day)
    day_counts.add_events(events)
    day_counts.replace_stored_counts(connection)


def finalize_aggregates(connection: Connection) -> None:
    """Refresh the rollups and the planner's statistics. A short-lived server stops before autovacuum would."""
    rollups.refresh_rollups(connection)
    targets = ", ".join(f"{table_name} (day)" for table_name in AGGREGATE_TABLES)
    connection.execute(text(f"ANALYZE (SKIP_LOCKED) {targets}"))


class _GroupCounts:
    """Counts of events by group and bin. A group is a distinct value of `key_columns`."""

    def __init__(self, key_columns: list[str], bin_count: int) -> None:
        self.key_columns = key_columns
        self.keys = pd.DataFrame()  # a row for each group, in order of first appearance
        self.counts = np.zeros((0, bin_count), np.int32)  # (groups, bins)

    def assign_groups(self, events: pd.DataFrame) -> np.ndarray:
        """Return each event's group index, adding the groups that are new."""
        known_count = len(self.keys)
        keys = pd.concat([self.keys, events[self.key_columns]]) if known_count else events[self.key_columns]
        group_indices = keys.groupby(self.key_columns, sort=False).ngroup().to_numpy()
        self.keys = keys.iloc[np.unique(group_indices, return_index=True)[1]].reset_index(drop=True)
        self.counts.resize((len(self.keys), self.counts.shape[1]), refcheck=False)  # appends zeros, without a copy
        return group_indices[known_count:]

    def add_counts(self, group_indices: np.ndarray, bin_indices: np.ndarray, weights: np.ndarray) -> None:
        flat_indices = group_indices * self.counts.shape[1] + bin_indices
        np.add.at(self.counts.reshape(-1), flat_indices, weights.astype(np.int32))

    def sort_keys(self) -> pd.DataFrame:
        """Return `keys` in ascending order, indexed by group index."""
        return self.keys.sort_values(self.key_columns)


class _HourlyCounts(_GroupCounts):
    """Counts by hour and verdict, and counts of ordered pairs of judged passengers on one vehicle."""

    def __init__(self, key_columns: list[str]) -> None:
        super().__init__(key_columns, BIN_COUNT)
        self.pair_counts = np.zeros(0)  # for each group: both passengers are in it
        self.link_counts = np.zeros(0)  # for each group: the first passenger is in it, and the second in any
        self.same_hour_pair_count = 0.0  # both passengers are in the same group and hour

    def add_events(self, events: pd.DataFrame, verdict_codes: np.ndarray, vehicle_indices: np.ndarray) -> None:
        group_indices = self.assign_groups(events)
        hours, weights = events["hour"].to_numpy(np.int64), events["n"].to_numpy()
        self.add_counts(group_indices, hours * len(VERDICTS) + verdict_codes, weights)

        judged_counts = weights * (verdict_codes < len(MASK_CLASSES))
        cluster_indices = pd.factorize(group_indices * (vehicle_indices.max() + 1) + vehicle_indices)[0]
        hour_cluster_indices = pd.factorize(cluster_indices * HOURS_PER_DAY + hours)[0]

        def count_pairs(peer_indices: np.ndarray) -> np.ndarray:
            """Return, for each group, the pairs whose second passenger has the first one's value of `peer_indices`."""
            peer_counts = np.bincount(peer_indices, judged_counts)[peer_indices] - 1
            return np.bincount(group_indices, judged_counts * peer_counts, len(self.keys))

        padding = (0, len(self.keys) - len(self.pair_counts))
        self.pair_counts = np.pad(self.pair_counts, padding) + count_pairs(cluster_indices)
        self.link_counts = np.pad(self.link_counts, padding) + count_pairs(vehicle_indices)
        self.same_hour_pair_count += float(count_pairs(hour_cluster_indices).sum())


def _write_hourly_counts(connection: Connection, table_name: str, day: date, hourly_counts: _HourlyCounts) -> None:
    sorted_keys = hourly_counts.sort_keys()
    expected_pair_count = 0.0
    for start in range(0, len(sorted_keys), ROWS_PER_COPY):
        keys = sorted_keys.iloc[start : start + ROWS_PER_COPY]
        pair_counts = hourly_counts.pair_counts[keys.index]
        groups = keys.assign(pairs=pair_counts, links=hourly_counts.link_counts[keys.index])
        counts = hourly_counts.counts[keys.index].reshape(-1, HOURS_PER_DAY, len(VERDICTS))
        stream = _encode_binary_copy(groups, counts.cumsum(axis=1))
        execute_copy(connection, f"COPY {table_name} FROM STDIN (FORMAT binary)", stream)
        judged_counts = counts[:, :, : len(MASK_CLASSES)].sum(axis=2)
        expected_pair_count += hourly_pairs.compute_expected_pairs(pair_counts, judged_counts)
    hourly_pairs.save_hourly_pairs(connection, day, table_name, hourly_counts.same_hour_pair_count, expected_pair_count)


def _encode_binary_copy(groups: pd.DataFrame, cumulative_counts: np.ndarray) -> io.BytesIO:
    """Encode each row of `groups`, followed by its (hours, verdicts) array of `cumulative_counts`."""
    row_count = len(groups)

    def encode_values(values: np.ndarray, dtype: str) -> np.ndarray:
        records = np.empty(values.shape, [("size", ">i4"), ("value", dtype)])
        records["size"] = np.dtype(dtype).itemsize
        records["value"] = values
        return records.reshape(row_count, -1).view(np.uint8)

    def repeat_bytes(content: bytes) -> np.ndarray:
        return np.tile(np.frombuffer(content, np.uint8), (row_count, 1))

    fields = [encode_values(groups[name].to_numpy(), BINARY_DTYPES.get(name, ">i4")) for name in groups.columns]
    field_count = repeat_bytes(struct.pack(">h", len(fields) + 1))
    rows = np.hstack([field_count, *fields, repeat_bytes(ARRAY_HEADER), encode_values(cumulative_counts, ">i4")])
    return io.BytesIO(b"".join([COPY_HEADER, rows.data, COPY_TRAILER]))


def _write_daily_counts(connection: Connection, table: Table, day: date, group_counts: _GroupCounts) -> None:
    rows = group_counts.sort_keys().assign(day=day).join(pd.DataFrame(group_counts.counts))
    stream = io.BytesIO(rows.to_csv(header=False, index=False).encode())
    execute_copy(connection, f"COPY {table.name} FROM STDIN (FORMAT csv)", stream)
