"""Classify the events of a delivery in batches, on an executor."""

import logging
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from core.enums import Verdict
from core.progress import ProgressCallback
from etl.delivery.delivery_reader import Delivery
from etl.errors import PhotoReadError
from etl.executors.camera_profiling import FleetProfiles, profile_cameras
from etl.executors.executor import InferenceExecutor
from etl.executors.tasks import ClassificationTask
from inference.predictions import EventPrediction

CHECKPOINT_INTERVAL_SECONDS = 5  # bounds the work that is lost when a run is killed
VERDICT_TABLE_COLUMNS = ["event", "time", "vehicle", "verdict", "confidence"]

log = logging.getLogger("maskmap")


def _get_directory_devices(delivery_directory: Path) -> dict[str, int]:
    """Return the device number of `delivery_directory` (as ".") and of each directory directly in it."""
    if delivery_directory.is_file():  # a zip
        return {".": delivery_directory.stat().st_dev}
    with os.scandir(delivery_directory) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return {name: (delivery_directory / name).stat().st_dev for name in (".", *names)}


def _check_storage(delivery: Delivery, unreadable_events: pd.DataFrame, initial_devices: dict[str, int]) -> None:
    """Raise PhotoReadError if a directory of `unreadable_events` was removed or unmounted during the run.

    To a worker, such photos look like ones that were never uploaded.
    """
    names = {"."}
    for (photos,) in replace(delivery, events=unreadable_events).iterate_photo_batches(1):
        names.update(os.path.normpath(photo).partition("/")[0] for photo in photos)
    for name in names & initial_devices.keys():
        directory = delivery.directory / name
        if not directory.exists() or directory.stat().st_dev != initial_devices[name]:
            raise PhotoReadError(f"{directory} was removed or unmounted during the run. Restore it and run again.")


def _iterate_tasks(delivery: Delivery, cameras: np.ndarray, batch_size: int) -> Iterator[ClassificationTask]:
    for batch_index, photo_paths in enumerate(delivery.iterate_photo_batches(batch_size)):
        start = batch_index * batch_size
        yield ClassificationTask(photo_paths, cameras[start : start + batch_size].tolist())


def classify_in_chunks(
    delivery: Delivery, executor: InferenceExecutor, progress: ProgressCallback, fleet: FleetProfiles | None = None
) -> Iterator[pd.DataFrame]:
    """Yield the events of `delivery` with the fields of EventPrediction, about every CHECKPOINT_INTERVAL_SECONDS.

    If `delivery` is part of a larger one, pass that one's `fleet`, so that a verdict does not depend on the part.
    """
    if delivery.events.empty:
        return
    initial_devices = _get_directory_devices(delivery.directory)
    fleet = fleet or profile_cameras(delivery, executor)
    events = delivery.events.sort_values("vehicle", kind="stable")  # photos that are stored together are read together
    tasks = _iterate_tasks(
        replace(delivery, events=events), fleet.get_event_profiles(events.index), executor.batch_size
    )
    yielded_count, next_checkpoint = 0, time.monotonic() + CHECKPOINT_INTERVAL_SECONDS
    predictions: list[EventPrediction] = []
    for batch_predictions in executor.run_tasks(delivery.directory.resolve(), tasks):
        predictions += batch_predictions
        completed_count = yielded_count + len(predictions)
        progress(completed_count, len(events))
        if time.monotonic() > next_checkpoint or completed_count == len(events):
            chunk = events.iloc[yielded_count:completed_count]
            chunk = chunk.join(pd.DataFrame(predictions, chunk.index))
            _check_storage(delivery, chunk[chunk["verdict"] == Verdict.UNREADABLE], initial_devices)
            yield chunk
            yielded_count, predictions = completed_count, []
            next_checkpoint = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS


def build_verdict_table(delivery: Delivery, executor: InferenceExecutor, progress: ProgressCallback) -> pd.DataFrame:
    """Return VERDICT_TABLE_COLUMNS in the order of the delivery's rows.

    The events of a camera that is not classifiable are `unreadable`, so that they are in no rate computed from it.
    """
    if delivery.events.empty:
        return pd.DataFrame(columns=VERDICT_TABLE_COLUMNS)
    fleet = profile_cameras(delivery, executor)
    chunks = [chunk[VERDICT_TABLE_COLUMNS] for chunk in classify_in_chunks(delivery, executor, progress, fleet)]
    table = pd.concat(chunks).sort_index().astype({"confidence": float})
    excluded_rows = fleet.table[[not profile.is_classifiable for profile in fleet.table["profile"]]]
    for vehicle, day in zip(excluded_rows["vehicle"], excluded_rows["day"], strict=True):
        log.warning(
            "The models cannot classify the photos of vehicle %s on %s; they are unreadable.", vehicle, day.date()
        )
    table.loc[fleet.row_indices.isin(excluded_rows.index), ["verdict", "confidence"]] = Verdict.UNREADABLE.value, np.nan
    return table
