"""Profile the cameras of a planned delivery, and classify and stage its events, one partition at a time."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import pandas as pd
from sqlalchemy import Engine

from core.enums import Verdict
from core.progress import ProgressCallback
from db.repositories import cameras, events
from etl.delivery.diagnostics import UnreadableSample
from etl.executors.batch_inference import classify_in_chunks
from etl.executors.camera_profiling import FleetProfiles, profile_cameras, profile_small_cameras
from etl.executors.executor import InferenceExecutor
from etl.staging import StagingPlan


@dataclass(frozen=True)
class StagedDelivery:
    plan: StagingPlan
    unusual_profiles: pd.DataFrame  # cameras.PROFILE_COLUMNS
    unreadable_reasons: str
    crashed_photos: list[str]  # skipped, since they crash a worker
    elapsed_seconds: float  # since its run started


def classify_delivery(
    engine: Engine, plan: StagingPlan, executor: InferenceExecutor, progress: ProgressCallback
) -> StagedDelivery:
    """Stage a verdict for each unclassified event of `plan`."""
    unreadable_sample = UnreadableSample(plan.run.path)
    profile_rows, crashed_photos, previous_count = [], [], 0

    def report_progress(completed_count: int, _partition_total: int) -> None:
        progress(previous_count + completed_count, plan.unclassified_count)

    partitions = plan.planned_partitions if plan.new_count else ()
    shared_profile = profile_small_cameras((partition.delivery for partition in partitions), executor)
    for delivery, unclassified_events in partitions:
        if delivery.events.empty:
            continue
        fleet = profile_cameras(delivery, executor, shared_profile)
        profile_rows += _list_unusual_profiles(fleet, plan.days)
        for rows in classify_in_chunks(replace(delivery, events=unclassified_events), executor, report_progress, fleet):
            with engine.begin() as connection:
                events.stage_events(connection, rows)
            unreadable_sample.add_events(delivery, rows[rows["verdict"] == Verdict.UNREADABLE])
        crashed_photos += executor.crashed_photos.pop(delivery.directory.resolve(), [])
        previous_count += len(unclassified_events)
    unusual_profiles = pd.DataFrame(profile_rows, columns=cameras.PROFILE_COLUMNS)
    unreadable_reasons = unreadable_sample.describe_reasons()
    elapsed_seconds = time.monotonic() - plan.run.start_time
    return StagedDelivery(plan, unusual_profiles, unreadable_reasons, crashed_photos, elapsed_seconds)


def _list_unusual_profiles(fleet: FleetProfiles, open_days: Collection[date]) -> list[dict[str, Any]]:
    """Return the unusual profiles of `fleet` on `open_days`, with the keys `cameras.PROFILE_COLUMNS`."""
    table = fleet.table
    return [
        {
            "day": day,
            "vehicle": vehicle,
            "event_count": event_count,
            "rotation_degrees": profile.rotation_degrees,
            "aspect_correction": profile.aspect_correction,
            "has_region": profile.region is not None,
            "static_face_count": len(profile.static_faces),
            "is_classifiable": profile.is_classifiable,
        }
        for day, vehicle, event_count, profile in zip(
            table["day"].dt.date, table["vehicle"], table["event_count"], table["profile"], strict=True
        )
        if profile.is_unusual and day in open_days
    ]
