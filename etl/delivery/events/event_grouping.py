"""Group the rows of a vehicle table into events, and compute the events' keys."""

from collections.abc import Callable, Iterable
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from core.identifiers import factorize_identifiers, normalize_digits

# A camera may stamp each photo of a passenger with its own time. These bounds recognise such a burst.
MAX_COUNTER_BURST_DURATION = pd.Timedelta(seconds=10)
MIN_COUNTER_REUSE_GAP = pd.Timedelta(minutes=10)  # a counter value that recurs sooner does not identify passengers
MAX_SHOT_GAP = pd.Timedelta(seconds=3)  # between consecutively numbered shots
MAX_SHOT_NUMBER = 16  # a higher one is a running file number
MIN_PASSENGER_GAP = pd.Timedelta(seconds=1)
MIN_SUBSECOND_GAP_SHARE = 0.2  # below this, sub-second gaps are passengers at different turnstiles
KEY_BATCH_SIZE = 50_000  # events


class _BurstRules(NamedTuple):
    """What a whole table shows about its cameras."""

    counter_pattern: str  # matches the event ids that are neither blank nor one placeholder throughout, such as NULL
    has_shot_numbers: bool
    has_subsecond_bursts: bool


class EventGrouper:
    """Groups the partitions of one table, which `iterate_partitions` yields. They may have a `shot` column."""

    def __init__(self, iterate_partitions: Callable[[], Iterable[pd.DataFrame]]) -> None:
        self._iterate_partitions = iterate_partitions

    def group_rows(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """Return one row per event of the partition `rows`, in order of first appearance, and each row's event index.

        An event takes the timestamp of its earliest row.
        """
        timestamps, timestamp_indices = _list_timestamps(rows)
        starts_event = ~self._find_continuations(timestamps, rows["event"]).to_numpy()
        event_indices, sorted_indices = pd.factorize((starts_event.cumsum() - 1)[timestamp_indices])
        earliest_rows = timestamps["first_row"].to_numpy()[starts_event][sorted_indices]
        events = rows.iloc[earliest_rows].drop(columns="shot", errors="ignore").reset_index(drop=True)

        # A bus may obtain its line or its position only by the second photo.
        has_position = (rows["latitude"].abs() + rows["longitude"].abs() > 0).to_numpy()
        has_line = (rows["line"] != "").to_numpy()
        for columns, is_known in ((["latitude", "longitude"], has_position), (["line"], has_line)):
            if not is_known[earliest_rows].all():
                known_events, known_rows = np.unique(event_indices[is_known], return_index=True)
                for column in columns:
                    events.loc[known_events, column] = rows[column][is_known].iloc[known_rows].to_numpy()
        return events, event_indices

    def _find_continuations(self, timestamps: pd.DataFrame, event_ids: pd.Series) -> pd.Series:
        """Return a mask of the `timestamps` that belong to the same passenger as the previous one."""
        gaps = timestamps["gap"]
        is_repeat = gaps < MIN_COUNTER_REUSE_GAP
        if not is_repeat.any():
            return is_repeat
        runs = timestamps["local"].groupby((~is_repeat).cumsum())
        is_brief = runs.transform("max") - runs.transform("min") <= MAX_COUNTER_BURST_DURATION
        has_counter = event_ids.str.contains(self._rules.counter_pattern).to_numpy()[timestamps["first_row"]]
        shares_counter = is_repeat & is_brief & has_counter
        if self._rules.has_shot_numbers:
            return shares_counter | ((gaps <= MAX_SHOT_GAP) & (timestamps["shot"].diff() > 0))
        return shares_counter | ((gaps < MIN_PASSENGER_GAP) & self._rules.has_subsecond_bursts)

    @cached_property
    def _rules(self) -> _BurstRules:
        """Take a pass over the table. One whose photos of a passenger share a timestamp seldom needs it."""
        extreme_ids = set()
        timestamp_count = subsecond_count = 0
        max_counted_shot = 2 * MAX_SHOT_NUMBER + 1  # clipping to this keeps the median on its side of MAX_SHOT_NUMBER
        shot_histogram = np.zeros(max_counted_shot + 1, np.int64)
        for rows in self._iterate_partitions():
            if rows.empty:
                continue
            timestamps, _ = _list_timestamps(rows)
            extreme_ids.update([rows["event"].min(), rows["event"].max()])
            timestamp_count += len(timestamps)
            subsecond_count += int((timestamps["gap"] < MIN_PASSENGER_GAP).sum())
            if "shot" in timestamps:
                shots = timestamps["shot"].clip(upper=max_counted_shot)
                shot_histogram += np.bincount(shots, minlength=len(shot_histogram))
        middle_shots = shot_histogram.cumsum().searchsorted([(timestamp_count - 1) // 2, timestamp_count // 2], "right")
        return _BurstRules(
            counter_pattern="[1-9]" if len(extreme_ids) == 1 else ".",
            has_shot_numbers=bool(shot_histogram.any() and middle_shots.mean() <= MAX_SHOT_NUMBER),
            has_subsecond_bursts=subsecond_count / timestamp_count >= MIN_SUBSECOND_GAP_SHARE,
        )


def _list_timestamps(rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the distinct values of vehicle, event, fold and local, sorted in that order; and each row's index in them.

    The added columns are `first_row`, a position in `rows`; `gap`, the time since the previous timestamp of the same
    vehicle, event and fold; and the lowest `shot`, if `rows` has that column.
    """
    identities = rows[["fold", "local"]].assign(
        vehicle=factorize_identifiers(rows["vehicle"]), event=factorize_identifiers(rows["event"])
    )
    timestamp_indices = identities.groupby(["vehicle", "event", "fold", "local"]).ngroup().to_numpy()
    first_rows = np.unique(timestamp_indices, return_index=True)[1]
    timestamps = identities.iloc[first_rows].reset_index(drop=True).assign(first_row=first_rows)
    series_columns = timestamps[["vehicle", "event", "fold"]]
    timestamps["gap"] = timestamps["local"].diff().where((series_columns == series_columns.shift()).all(axis=1))
    if "shot" in rows:
        timestamps["shot"] = rows["shot"].groupby(timestamp_indices).min().to_numpy()
    return timestamps, timestamp_indices


def compute_keys(events: pd.DataFrame) -> np.ndarray:
    """Hash each event's identity to 64 bits. Stored rows are matched by key, so the hash input must never change."""
    columns = {
        "vehicle": normalize_digits(events["vehicle"]),
        "microseconds": events["local"].astype("int64"),
        "fold": events["fold"],
        "event": normalize_digits(events["event"]),
    }
    identities = pa.Table.from_pandas(pd.DataFrame(columns, copy=False), preserve_index=False)
    digests = bytearray()
    for batch in identities.to_batches(KEY_BATCH_SIZE):
        for vehicle, microseconds, fold, event_id in zip(*batch.to_pydict().values(), strict=True):
            digests += blake2b(f"{vehicle}\n{microseconds}\n{fold:d}\n{event_id}".encode(), digest_size=8).digest()
    return np.frombuffer(digests, "<i8")
