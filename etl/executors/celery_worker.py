"""The Celery worker: test the device, then run inference tasks from the broker."""

import secrets
import socket
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from core.errors import describe_error
from etl.errors import WorkerError
from etl.executors.broker import QUEUE_NAME, TASK_ADAPTER, TASK_NAME, create_celery_app, get_result_adapter
from etl.executors.self_test import run_isolated_self_test
from inference.profiles import Profile
from inference.runtime.devices import Device, choose_device, fall_back_to_cpu


def select_working_device(device_name: str, model_directory: Path) -> Device:
    """Return a device that has passed the self-test. Under `auto`, the CPU replaces a GPU that fails it."""
    device = choose_device(device_name)
    error_message = run_isolated_self_test(model_directory, device.name)
    if error_message is None:
        return device
    if device.name == "cpu":
        raise WorkerError(error_message)
    return select_working_device(fall_back_to_cpu(device_name, error_message).name, model_directory)


def run_worker(broker_url: str, model_directory: Path, device_name: str, process_count: int | None) -> None:
    """Consume tasks until SIGINT or SIGTERM. Each task returns `worker`, and either `results` or `error`."""
    from etl.executors.inference_task import run_task

    app = create_celery_app(broker_url)
    device = select_working_device(device_name, model_directory)
    worker_name = f"maskmap-{device.name}-{secrets.token_hex(4)}@{socket.gethostname()}"
    get_model_id = cache(lambda profile: profile.compute_model_id(model_directory))

    @app.task(name=TASK_NAME, shared=False)
    def run_inference_task(
        delivery_path: str, task_json: str, profile_fields: dict[str, Any], model_id: str
    ) -> dict[str, str]:
        try:
            profile = replace(Profile(**profile_fields), detectors=tuple(profile_fields["detectors"]))
            if get_model_id(profile) != model_id:
                raise WorkerError(f"It has other models than the runner: {get_model_id(profile)}, not {model_id}.")
            task = TASK_ADAPTER.validate_json(task_json)
            results = run_task(Path(delivery_path), task, model_directory, profile, device.name)
        except Exception as error:  # the runner logs it, and retries on another worker
            return {"worker": worker_name, "error": describe_error(error)}
        return {"worker": worker_name, "results": get_result_adapter(task).dump_json(results).decode()}

    options = [
        f"--concurrency={process_count or device.process_count}",
        f"--hostname={worker_name}",
        f"--queues={QUEUE_NAME},{worker_name}",  # the second receives the tasks that are addressed to this worker
        "--without-gossip",
        "--without-mingle",
    ]
    app.worker_main(["worker", *options])
