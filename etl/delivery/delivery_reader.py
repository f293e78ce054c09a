"""Read a delivery into events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from core.identifiers import strip_cell_formatting
from etl.delivery.delivery_files import get_member_prefix
from etl.delivery.events.capture_validation import (
    GroupedCaptures,
    group_captures,
    validate_listed_captures,
    validate_photo_captures,
)
from etl.delivery.events.captures import read_captures_table, read_photo_captures
from etl.delivery.events.event_grouping import compute_keys
from etl.delivery.events.fare_matching import FareJoiner, read_fares
from etl.delivery.photo_listing import DeliverySource
from etl.delivery.table_roles import find_captures_table, find_fare_table
from etl.parsing.input_options import InputOptions
from etl.parsing.path_validation import PhotoPathValidator
from etl.parsing.spill import SpillList
from etl.parsing.table_files import TablePath

if TYPE_CHECKING:
    from core.schemas import DeliveryEventTable

MAX_PHOTOS_PER_EVENT = 16  # further photos are ignored


@dataclass(frozen=True)
class Delivery:
    """The events of a whole delivery, or those of one partition of its vehicles."""

    directory: Path  # or a zip
    events: DeliveryEventTable
    photo_paths: pa.Array  # contiguous, since `take` on a chunked array concatenates it every time
    rejects: pd.DataFrame = field(default_factory=pd.DataFrame)  # line, reason, file; a partition has none
    # By event index: another key under which an earlier run may have stored the event.
    former_keys: pd.Series = field(default_factory=lambda: pd.Series(dtype="int64"))

    def iterate_photo_batches(self, batch_size: int) -> Iterator[list[list[str]]]:
        """Yield each event's photo paths, in the order taken, for `batch_size` events at a time."""
        spans = self.events[["photo_start", "photo_stop"]].to_numpy()
        for offset in range(0, len(spans), batch_size):
            batch_spans = spans[offset : offset + batch_size].tolist()
            indices = np.array([index for start, stop in batch_spans for index in range(start, stop)], np.int64)
            paths = iter(self.photo_paths.take(indices).to_pylist())
            yield [[next(paths) for _ in range(start, stop)] for start, stop in batch_spans]


def read_delivery(delivery_path: Path, options: InputOptions) -> Delivery:
    """Read a whole delivery into memory, with its events in the order of its rows."""
    (delivery,), rejects = read_partitions(DeliverySource(delivery_path), options, is_partitioned=False)
    return replace(delivery, rejects=rejects)


def read_partitions(
    source: DeliverySource, options: InputOptions, *, is_partitioned: bool = True
) -> tuple[Iterable[Delivery], pd.DataFrame]:
    """Read a directory or a zip, from its captures table or else from its photos' paths.

    Returns its partitions, to be iterated once and in the order of `assign_partitions`; and its rejects.
    """
    if table := find_captures_table(source.path, options):
        return _read_listed_delivery(source.path, table, options, is_partitioned=is_partitioned)
    return _read_photo_delivery(source, options, is_partitioned=is_partitioned)


def _read_listed_delivery(
    delivery_path: Path, table: TablePath, options: InputOptions, *, is_partitioned: bool
) -> tuple[Iterable[Delivery], pd.DataFrame]:
    partitions = read_captures_table(table, options, is_partitioned=is_partitioned)
    validator = PhotoPathValidator(delivery_path)
    validator.scan_links()
    valid_partitions, rejects = validate_listed_captures(table, partitions, validator)
    prefix = get_member_prefix(table)
    return (_build_delivery(delivery_path, grouped, prefix) for grouped in group_captures(valid_partitions)), rejects


def _read_photo_delivery(
    source: DeliverySource, options: InputOptions, *, is_partitioned: bool
) -> tuple[Iterable[Delivery], pd.DataFrame]:
    pattern, listing = str(options.photo_name_pattern), source.photo_listing
    partitions = read_photo_captures(source.path, listing, options, is_partitioned=is_partitioned)
    valid_partitions, rejects = validate_photo_captures(source.path, partitions, listing.validator, pattern)
    grouped_partitions = group_captures(valid_partitions)
    fare_table = find_fare_table(source.path, options)
    if fare_table is None:
        return (_build_delivery(source.path, grouped) for grouped in grouped_partitions), rejects

    fare_partitions, fare_rejects = read_fares(fare_table, options, len(partitions))
    joiner = FareJoiner(fare_table, is_one_to_one=any(name in pattern.lower() for name in ("{shot}", "{event}")))
    deliveries = SpillList[Delivery]()
    for (passengers, photo_paths, passenger_indices), fares in zip(grouped_partitions, fare_partitions, strict=True):
        events, fare_indices = joiner.join_fares(fares, passengers)
        joined = GroupedCaptures(events, photo_paths, np.append(fare_indices, -1)[passenger_indices])
        # The events have these keys if the photos were run before the fares arrived.
        former_keys = pd.Series(compute_keys(passengers), fare_indices).groupby(level=0).first()
        deliveries.append(replace(_build_delivery(source.path, joined), former_keys=former_keys))
    joiner.check_totals()
    return deliveries, pd.concat([rejects, fare_rejects])


def _build_delivery(delivery_path: Path, grouped: GroupedCaptures, path_prefix: str = "") -> Delivery:
    events, former_keys = _assign_keys(grouped.events)
    photo_paths = path_prefix + grouped.photo_paths if path_prefix else grouped.photo_paths
    events, sorted_paths = _assign_photos(events, photo_paths, grouped.event_indices)
    return Delivery(delivery_path, events, sorted_paths, former_keys=former_keys)


def _assign_keys(events: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Strip cell formatting from the ids and add `key`. Also return the keys of the ids as they were formatted."""
    cleaned = events.assign(**{name: strip_cell_formatting(events[name]) for name in ("vehicle", "event", "line")})
    formatted = events[(cleaned["vehicle"] != events["vehicle"]) | (cleaned["event"] != events["event"])]
    former_keys = pd.Series(compute_keys(formatted) if len(formatted) else [], formatted.index, "int64")
    return cleaned.assign(key=compute_keys(cleaned)), former_keys


def _assign_photos(
    events: pd.DataFrame, photo_paths: pd.Series, event_indices: np.ndarray
) -> tuple[pd.DataFrame, pa.Array]:
    """Sort `photo_paths` by event, and add each event's span of them as `photo_start` and `photo_stop`."""
    photo_counts = np.bincount(event_indices + 1, minlength=len(events) + 1)  # the first counts the rejected photos
    starts = photo_counts.cumsum()[:-1]
    events = events.assign(photo_start=starts, photo_stop=starts + photo_counts[1:].clip(max=MAX_PHOTOS_PER_EVENT))
    chunked_paths = pa.chunked_array(photo_paths)
    paths = chunked_paths.chunk(0) if chunked_paths.num_chunks == 1 else chunked_paths.combine_chunks()
    if (event_indices[1:] >= event_indices[:-1]).all():
        return events, paths
    return events, paths.take(np.argsort(event_indices, kind="stable"))
