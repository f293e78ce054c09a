"""Estimate a profile for each camera and day of a delivery."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import cast

import numpy as np
import pandas as pd

from core.identifiers import normalize_repeated_identifiers
from etl.delivery.delivery_reader import Delivery
from etl.executors.executor import InferenceExecutor
from etl.executors.tasks import ProfilingTask
from inference.cascade.camera_profile import UNKNOWN_CAMERA, CameraProfile

MIN_EVENT_COUNT = 16  # of a camera's day, for a profile of its own
MIN_SHARED_EVENT_COUNT = 100  # of all the other cameras; fewer are searched one by one, which is then faster
SAMPLE_SIZE = 24  # events
CAMERAS_PER_TASK = 4


@dataclass(frozen=True)
class FleetProfiles:
    table: pd.DataFrame  # a row for each vehicle and day: vehicle, day, event_count and profile
    row_indices: pd.Series  # each event's row of `table`, indexed like Delivery.events

    def get_event_profiles(self, event_index: pd.Index) -> np.ndarray:
        """Return the CameraProfile of each event of `event_index`, as an object array."""
        return self.table["profile"].to_numpy()[self.row_indices.loc[event_index].to_numpy()]


def _count_camera_days(events: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return a table of vehicle, day and event_count, and each event's row of it."""
    vehicles = normalize_repeated_identifiers(events["vehicle"]).rename("vehicle")
    camera_days = events.groupby([vehicles, events["local"].dt.normalize().rename("day")], observed=True)
    return camera_days.size().reset_index(name="event_count"), camera_days.ngroup().astype("int32")


def profile_small_cameras(partitions: Iterable[Delivery], executor: InferenceExecutor) -> CameraProfile:
    """Estimate the profile shared by the cameras that have too few events for their own, over a whole delivery."""
    if not executor.profile.uses_cascade:
        return UNKNOWN_CAMERA
    photo_by_key: dict[int, str] = {}
    event_count = 0
    for partition in partitions:
        table, row_indices = _count_camera_days(partition.events)
        is_small = table.groupby("vehicle", observed=True)["event_count"].transform("max") < MIN_EVENT_COUNT
        events = partition.events[is_small.to_numpy()[row_indices]]
        event_count += len(events)
        sample = events.nsmallest(SAMPLE_SIZE, "key")
        photo_by_key |= dict(_list_middle_photos(partition, sample, sample["key"]))
    if event_count < MIN_SHARED_EVENT_COUNT:
        return UNKNOWN_CAMERA
    task = ProfilingTask([[photo_by_key[key] for key in sorted(photo_by_key)[:SAMPLE_SIZE]]], is_shared=True)
    ((profile,),) = executor.run_tasks(partition.directory.resolve(), [task])
    return cast("CameraProfile", profile)


def profile_cameras(
    delivery: Delivery, executor: InferenceExecutor, shared_profile: CameraProfile | None = None
) -> FleetProfiles:
    """Estimate each camera's profile for each day. The sample is chosen by event key, so row order has no effect.

    A vehicle's day with too few events, such as those just after midnight, takes the profile of its busiest day, or
    else the shared one. If `delivery` is a partition, pass the `shared_profile` of the whole delivery.
    """
    table, row_indices = _count_camera_days(delivery.events)
    table["profile"] = np.full(len(table), shared_profile or profile_small_cameras([delivery], executor))
    is_sampled = (table["event_count"] >= MIN_EVENT_COUNT) & executor.profile.uses_cascade
    if is_sampled.any():
        samples = _sample_photos(delivery, row_indices[is_sampled.to_numpy()[row_indices]])
        tasks = (ProfilingTask(list(batch)) for batch in batched(samples, CAMERAS_PER_TASK, strict=False))
        profiles = chain.from_iterable(executor.run_tasks(delivery.directory.resolve(), tasks))
        table.loc[is_sampled, "profile"] = list(profiles)
        busiest_rows = table.groupby("vehicle", observed=True)["event_count"].transform("idxmax")
        table["profile"] = table["profile"].to_numpy()[np.where(is_sampled, table.index, busiest_rows)]
    return FleetProfiles(table, row_indices)


def _list_middle_photos(delivery: Delivery, events: pd.DataFrame, labels: Iterable[int]) -> list[tuple[int, str]]:
    """Pair the item of `labels` of each of `events` with its middle photo. An event without photos is omitted."""
    photo_paths = chain.from_iterable(replace(delivery, events=events).iterate_photo_batches(SAMPLE_SIZE))
    return [(label, paths[len(paths) // 2]) for label, paths in zip(labels, photo_paths, strict=True) if paths]


def _sample_photos(delivery: Delivery, row_indices: pd.Series) -> list[list[str]]:
    """Return, in ascending order of `row_indices`, the middle photo of each camera's events with the lowest keys."""
    sorted_index = delivery.events["key"].loc[row_indices.index].sort_values().index
    row_indices = row_indices.loc[sorted_index]
    sampled_rows = row_indices.groupby(row_indices).head(SAMPLE_SIZE)
    samples: dict[int, list[str]] = {row_index: [] for row_index in sorted(sampled_rows.unique())}
    for row_index, photo in _list_middle_photos(delivery, delivery.events.loc[sampled_rows.index], sampled_rows):
        samples[row_index].append(photo)
    return list(samples.values())
