"""Run one task. This is all that a worker does, whether it is local or remote."""

import socket
from functools import cache, partial
from pathlib import Path

import cv2

from etl.delivery.image_reader import read_image_bytes
from etl.errors import WorkerError
from etl.executors.tasks import ProfilingTask, Task
from inference.cascade.camera_estimation import estimate_camera_profile, estimate_shared_profile
from inference.cascade.camera_profile import CameraProfile
from inference.event_classification import classify_events
from inference.predictions import EventPrediction
from inference.profiles import Profile
from inference.runtime.devices import supports_gpu_decoding
from inference.runtime.model_directory import FIRST_STAGE_NETWORKS
from inference.runtime.model_registry import ModelRegistry


@cache
def _get_model_registry(model_directory: Path, *, use_gpu: bool) -> ModelRegistry:
    cv2.setNumThreads(1)  # there is one worker process for each core
    if use_gpu:
        from inference.runtime.cuda_session import create_gpu_registry

        return create_gpu_registry(model_directory, decode_on_gpu=supports_gpu_decoding())
    return ModelRegistry(model_directory)


def preload_models(model_directory: Path) -> None:
    """Create the CPU sessions of the cascade's networks."""
    models = _get_model_registry(model_directory, use_gpu=False)
    for name in (*FIRST_STAGE_NETWORKS, "detector", "classifier", "expert"):
        _ = models.get_model(name).session


def run_task(
    delivery_path: Path, task: Task, model_directory: Path, profile: Profile, device_name: str
) -> list[EventPrediction] | list[CameraProfile]:
    """Return a result for each item of `task`."""
    if not delivery_path.exists():  # otherwise every photo would count as unreadable
        raise WorkerError(
            f"The worker on {socket.gethostname()} cannot see {delivery_path}. Mount it at that same path."
        )
    read_images = partial(read_image_bytes, delivery_path)
    if isinstance(task, ProfilingTask):
        models = _get_model_registry(model_directory, use_gpu=False)  # so that a profile is the same on every worker
        estimate_profile = estimate_shared_profile if task.is_shared else estimate_camera_profile
        return [estimate_profile(read_images(paths), models) for paths in task.photo_paths]
    models = _get_model_registry(model_directory, use_gpu=device_name == "cuda" and profile.supports_gpu)
    return classify_events(task.photo_paths, models, profile, task.cameras, read_images)
