"""Distribute inference tasks to Celery workers on any number of machines.

Only photo paths and verdicts pass through the broker. The runner retries, not the broker, so that a photo that
crashes workers is not redelivered indefinitely.
"""

import logging
import time
from collections import deque
from dataclasses import asdict
from pathlib import Path
from typing import Any

from celery import exceptions

from etl.errors import WorkerError
from etl.executors.broker import (
    BROKER_ERRORS,
    QUEUE_NAME,
    TASK_ADAPTER,
    TASK_NAME,
    create_celery_app,
    get_result_adapter,
    list_workers,
)
from etl.executors.executor import InferenceExecutor, PendingResult
from etl.executors.tasks import Task
from inference.profiles import Profile
from inference.runtime.devices import BATCH_SIZES

MAX_ATTEMPTS = 4  # for a batch without a response; the timeout doubles with each
# A queued task expires this long after its timeout. Expiry compares two machines' clocks, so the margin is wide.
EXPIRY_MARGIN_SECONDS = 3600
NO_RESPONSE_ERRORS = (
    exceptions.TimeoutError,
    exceptions.TimeLimitExceeded,
    exceptions.TaskRevokedError,
    *BROKER_ERRORS,
)

log = logging.getLogger("maskmap")


class CeleryExecutor(InferenceExecutor):
    def __init__(self, model_directory: Path, profile: Profile, broker_url: str, timeout_seconds: float) -> None:
        """A batch that has no response after `timeout_seconds` is sent again."""
        super().__init__(model_directory, profile)
        self.app = create_celery_app(broker_url)
        self.timeout_seconds = timeout_seconds
        self._broker_url = broker_url
        self._last_crash = ""
        self._errors_by_worker: dict[str, str] = {}
        self._queue_names = deque([QUEUE_NAME])  # used in rotation
        devices = list_workers(broker_url).values()
        self.batch_size = max((BATCH_SIZES[device.name] for device in devices), default=BATCH_SIZES["cpu"])
        self.max_pending_batches = 4 * max(2, sum(device.process_count for device in devices))

    def __exit__(self, *_: object) -> None:
        self.app.close()

    def describe_crash(self) -> str:
        return self._last_crash

    def submit(self, delivery_path: Path, task: Task, attempt_index: int = 0) -> PendingResult:
        timeout_seconds = self.timeout_seconds * 2**attempt_index
        deadline = time.monotonic() + timeout_seconds
        self._queue_names.rotate()
        try:
            async_result = self.app.send_task(
                TASK_NAME,
                [str(delivery_path), TASK_ADAPTER.dump_json(task).decode(), asdict(self.profile), self.model_id],
                queue=self._queue_names[0],
                expires=timeout_seconds + EXPIRY_MARGIN_SECONDS,
                time_limit=2 * timeout_seconds,  # frees a hung worker process
            )
        except (*BROKER_ERRORS, RuntimeError) as error:
            raise WorkerError(f"Cannot reach the broker in MASKMAP_BROKER_URL: {error}") from error

        def wait_for_results() -> list[Any] | None:
            try:
                response = async_result.get(max(0.5, deadline - time.monotonic()))
                async_result.forget()
            except exceptions.WorkerLostError as error:
                self._last_crash = str(error)
                return None
            except NO_RESPONSE_ERRORS:
                if attempt_index + 1 == MAX_ATTEMPTS:
                    raise WorkerError(
                        f"No worker on MASKMAP_BROKER_URL responded in {MAX_ATTEMPTS} attempts, the last of "
                        f"{timeout_seconds:g} s. Start one with `maskmap worker`."
                    ) from None
                log.warning("No response from a worker in %.0f s. Sending the batch again.", timeout_seconds)
                if self._errors_by_worker:
                    self._route_to_healthy_workers()
                return self.submit(delivery_path, task, attempt_index + 1)()
            if "error" in response:
                self._exclude_worker(response["worker"], response["error"])
                return self.submit(delivery_path, task, attempt_index)()
            return get_result_adapter(task).validate_json(response["results"])

        return wait_for_results

    def _exclude_worker(self, worker_name: str, error_message: str) -> None:
        if worker_name not in self._errors_by_worker:
            log.warning("The worker %s failed, and gets no more batches. %s", worker_name, error_message)
            self._errors_by_worker[worker_name] = error_message
            self._route_to_healthy_workers()

    def _route_to_healthy_workers(self) -> None:
        """Address further tasks to the workers that have not failed. Raise WorkerError if there are none."""
        queue_names: deque[str] = deque()
        for name, device in list_workers(self._broker_url).items():
            if name not in self._errors_by_worker:
                queue_names.extend([name] * device.process_count)
        self._queue_names = queue_names or deque([QUEUE_NAME])
        if not queue_names:
            causes = [f"The worker {name} failed. {message}" for name, message in self._errors_by_worker.items()]
            self._errors_by_worker = {}  # the cause may be this delivery, so the next one tries every worker again
            raise WorkerError("\n".join(causes))
