"""Partition tables by vehicle, so that memory does not grow with the size of a day.

Every step from photos to counts compares only the rows of one vehicle. A rule that depends on a whole table, such as
the share of its rejected rows, sums its statistics over the partitions, so their number never changes a result.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from core.identifiers import normalize_identifiers
from etl.parsing.spill import SpillFile

PARTITION_EVENT_COUNT = 60_000  # the mean; a vehicle is never split
NARROW_ROWS_PER_EVENT = 4  # photo paths, or GPS fixes, that take as much memory as an event
MAX_BUFFERED_ROWS = 200_000  # that are split at once, since a piece of a partition has a fixed cost


def count_partitions(event_count: float) -> int:
    return max(1, math.ceil(event_count / PARTITION_EVENT_COUNT))


def assign_partitions(vehicles: pd.Series, partition_count: int) -> np.ndarray:
    """Return each of `vehicles`' partition index: a hash of its canonical spelling, modulo `partition_count`."""
    if partition_count == 1:
        return np.zeros(len(vehicles), np.int64)
    indices, spellings = pd.factorize(vehicles)
    hashes = pd.util.hash_array(normalize_identifiers(pd.Series(spellings, dtype=str)).to_numpy())
    return (hashes % partition_count).astype(np.int64)[indices]


class PartitionedTable:
    """A table that is written in chunks and read one partition at a time. Rows keep their order and their index."""

    def __init__(self, partition_count: int) -> None:
        self._file = SpillFile()
        self._offsets: list[list[int]] = [[] for _ in range(partition_count)]
        self._buffer: list[tuple[pd.DataFrame, np.ndarray]] = []

    def append(self, chunk: pd.DataFrame, partition_indices: np.ndarray | None = None) -> None:
        """Distribute the rows of `chunk`, by default by its `vehicle` column."""
        if partition_indices is None:
            partition_indices = assign_partitions(chunk["vehicle"], len(self))
        self._buffer.append((chunk, partition_indices))
        if sum(len(indices) for _, indices in self._buffer) >= MAX_BUFFERED_ROWS:
            self._flush_buffer()

    def _flush_buffer(self) -> None:
        rows = pd.concat(chunk for chunk, _ in self._buffer)
        partition_indices = np.concatenate([indices for _, indices in self._buffer])
        self._buffer.clear()
        rows = rows.take(np.argsort(partition_indices, kind="stable"))
        bounds = pairwise([0, *np.bincount(partition_indices, minlength=len(self)).cumsum()])
        for offsets, (start, stop) in zip(self._offsets, bounds, strict=True):
            if start < stop or not offsets:  # an empty partition still has the columns
                offsets.append(self._file.write_value(rows.iloc[start:stop]))

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> pd.DataFrame:
        if self._offsets == [[]]:  # a small table, in one partition
            return pd.concat(chunk for chunk, _ in self._buffer)
        if self._buffer:
            self._flush_buffer()
        return pd.concat(map(self._file.read_value, self._offsets[index]))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return map(self.__getitem__, range(len(self)))
