"""Which events are sampled for the profile that small cameras share."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from etl.delivery.delivery_reader import read_delivery
from etl.executors.camera_profiling import MIN_SHARED_EVENT_COUNT, SAMPLE_SIZE, profile_cameras, profile_small_cameras
from etl.parsing.input_options import InputOptions
from inference.cascade.camera_profile import UNKNOWN_CAMERA, CameraProfile
from inference.profiles import DEFAULT_PROFILE
from tests.fixtures.factories import build_captures

SHARED_PROFILE, OWN_PROFILE = CameraProfile(is_shared=True), CameraProfile(90)


@pytest.fixture
def executor():
    """Return an executor that records its tasks, and answers each with a fixed profile."""
    tasks = []

    def run_tasks(_, new_tasks):
        for task in new_tasks:
            tasks.append(task)
            yield [SHARED_PROFILE if task.is_shared else OWN_PROFILE] * len(task.photo_paths)

    return SimpleNamespace(profile=DEFAULT_PROFILE, run_tasks=run_tasks, tasks=tasks)


def read_fleet(directory, small_event_count):
    """Return a delivery of one large camera, and of small cameras with five events each."""
    vehicles = ["large"] * 40 + [f"small{index // 5}" for index in range(small_event_count)]
    photo_names = [f"{vehicle}-{index}" for index, vehicle in enumerate(vehicles)]
    build_captures(photo_names, vehicle=vehicles).to_csv(directory / "captures.csv", index=False)
    return read_delivery(directory, InputOptions())


@pytest.mark.parametrize(
    ("small_event_count", "expected"),
    [(MIN_SHARED_EVENT_COUNT, SHARED_PROFILE), (MIN_SHARED_EVENT_COUNT - 1, UNKNOWN_CAMERA)],
)
def test_small_cameras_share_a_profile_if_they_have_enough_events(tmp_path, executor, small_event_count, expected):
    profiles = profile_cameras(read_fleet(tmp_path, small_event_count), executor).table.set_index("vehicle")["profile"]
    assert profiles["large"] == OWN_PROFILE
    assert set(profiles.drop("large")) == {expected}


def test_shared_sample_is_of_small_cameras_and_independent_of_partitions(tmp_path, executor):
    delivery = read_fleet(tmp_path, 200)
    vehicle_groups = delivery.events.groupby(delivery.events["vehicle"].astype(str).str[-1])
    profile_small_cameras([delivery], executor)
    profile_small_cameras([replace(delivery, events=events) for _, events in vehicle_groups], executor)
    whole_task, partitioned_task = executor.tasks
    assert whole_task == partitioned_task
    assert ["small" in path for path in whole_task.photo_paths[0]] == [True] * SAMPLE_SIZE
