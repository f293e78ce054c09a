"""A parsed delivery of any size, of which one partition of vehicles is in memory at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd
from sqlalchemy import Connection

from etl.delivery.delivery_reader import Delivery, read_partitions
from etl.delivery.photo_listing import DeliverySource
from etl.delivery.timezone_history import TimezoneHistory, apply_stored_keys
from etl.parsing.input_options import InputOptions
from etl.parsing.spill import SpillList


@dataclass(frozen=True)
class PartitionedDelivery:
    directory: Path  # or a zip
    partitions: SpillList[tuple[Delivery, TimezoneHistory]]
    rejects: pd.DataFrame
    event_count: int
    days: set[date]

    def iterate_events(self) -> Iterator[pd.DataFrame]:
        return (partition.events for partition, _ in self.partitions)


def read_partitioned_delivery(
    connection: Connection, source: DeliverySource, options: InputOptions
) -> PartitionedDelivery:
    """Read a delivery, giving each event the key under which an earlier run would have stored it."""
    parsed_partitions, rejects = read_partitions(source, options)
    partitions = SpillList[tuple[Delivery, TimezoneHistory]]()
    event_count, days = 0, set()
    for partition in parsed_partitions:
        partitions.append(apply_stored_keys(connection, partition, options.timezone))
        event_count += len(partition.events)
        days.update(list_distinct_days(partition.events["local"].dt.normalize()))
    return PartitionedDelivery(source.path, partitions, rejects, event_count, days)


def list_distinct_days(midnights: pd.Series) -> list[date]:
    return sorted(midnight.date() for midnight in midnights.unique())
