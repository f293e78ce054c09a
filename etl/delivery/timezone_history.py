"""Give events the keys under which earlier runs stored them.

A key hashes the local time, so a timestamp with a UTC offset would get another key after a time zone change. Such an
event is therefore keyed in the first zone in which its day was loaded.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from db.repositories import days, events
from db.retention.erasure import fetch_erased_keys
from etl.delivery.delivery_reader import Delivery, read_delivery
from etl.delivery.events.event_grouping import compute_keys
from etl.parsing.input_options import InputOptions
from etl.parsing.timestamps.timestamp_parsing import convert_times


class TimezoneHistory(NamedTuple):
    """The days and hours to which earlier time zones may have assigned a delivery's events."""

    affected: np.ndarray  # for each event, whether it may be stored under another zone's day and hour
    former_days: dict[date, np.ndarray]  # for each such day, the indices of the events that it may hold


def read_with_stored_keys(
    connection: Connection, path: Path, input_options: InputOptions
) -> tuple[Delivery, TimezoneHistory]:
    """Read a whole delivery into memory, with `apply_stored_keys`."""
    return apply_stored_keys(connection, read_delivery(path, input_options), input_options.timezone)


def apply_stored_keys(connection: Connection, delivery: Delivery, timezone: str) -> tuple[Delivery, TimezoneHistory]:
    """Give each event of `delivery`, which may be a partition, the key under which an earlier run stored it."""
    keys = delivery.events["key"].copy()
    if len(delivery.former_keys):
        midnights = delivery.events["local"].dt.normalize().unique()
        is_stored = _find_stored_alternatives(connection, keys, delivery.former_keys, midnights)
        keys.loc[is_stored.index[is_stored]] = delivery.former_keys[is_stored].to_numpy()
    delivery = replace(delivery, events=delivery.events.assign(key=keys))

    history = TimezoneHistory(np.zeros(len(keys), bool), {})
    loads = days.read_timezones(connection)
    if set(loads["timezone"]) <= {timezone}:
        return delivery, history
    keys = _apply_former_timezones(connection, delivery.events, loads, timezone, history)
    return replace(delivery, events=delivery.events.assign(key=keys)), history


def _apply_former_timezones(
    connection: Connection, delivery_events: pd.DataFrame, loads: pd.DataFrame, timezone: str, history: TimezoneHistory
) -> pd.Series:
    """Return the events' keys given the time zones of earlier `loads`, and record the affected events in `history`."""
    keys = delivery_events["key"].copy()
    first_load_ids = pd.Series(np.inf, delivery_events.index)
    for load_timezone, zone_loads in loads.groupby("timezone"):
        times = convert_times(delivery_events, timezone, str(load_timezone))
        zone_days = times["local"].dt.normalize()
        load_ids = zone_days.map(zone_loads["id"].set_axis(pd.to_datetime(zone_loads["day"]))).astype(float)
        candidates = delivery_events[["vehicle", "event"]].assign(**times)[load_ids.notna()]
        zone_keys = pd.Series(compute_keys(candidates), candidates.index)
        is_affected = delivery_events["has_offset"] & load_ids.notna()
        if load_timezone != timezone and not is_affected[candidates.index].all():
            # A local time may be that of an event that was first sent with an offset.
            midnights = zone_days[candidates.index].unique()
            is_stored = _find_stored_alternatives(connection, delivery_events["key"], zone_keys, midnights)
            is_affected |= is_stored.reindex(keys.index, fill_value=False)
        is_first_load = is_affected & (load_ids < first_load_ids)
        first_load_ids = first_load_ids.mask(is_first_load, load_ids)
        keys[is_first_load] = zone_keys[is_first_load[candidates.index]].to_numpy()
        if load_timezone == timezone:
            continue
        history.affected[is_affected.to_numpy()] = True
        for day in zone_days[is_affected].unique():
            indices = np.flatnonzero(is_affected & (zone_days == day))
            history.former_days[day.date()] = np.union1d(history.former_days.get(day.date(), indices), indices)
    return keys


def _find_stored_alternatives(
    connection: Connection, keys: pd.Series, alternative_keys: pd.Series, midnights: Collection[pd.Timestamp]
) -> pd.Series:
    """Return a mask of the `alternative_keys` that replace `keys`: those stored, where the event's own key is not.

    A key is stored if it is published on a day of `midnights` or next to one, or if it was erased.
    """
    nearby_days = {(midnight + pd.Timedelta(days=shift)).date() for midnight in midnights for shift in (-1, 0, 1)}
    candidate_keys = np.union1d(keys.loc[alternative_keys.index], alternative_keys)
    published_keys = events.fetch_published_events(connection, sorted(nearby_days), keys=candidate_keys)["key"]
    stored_keys = np.concatenate([published_keys.to_numpy("int64"), np.asarray(fetch_erased_keys(connection), "int64")])
    is_unclaimed = ~alternative_keys.isin(keys)
    return is_unclaimed & alternative_keys.isin(stored_keys) & ~keys.loc[alternative_keys.index].isin(stored_keys)
