"""Run inference tasks on a pool of local processes."""

from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from etl.executors.executor import InferenceExecutor, PendingResult
from etl.executors.process_pool import ProcessPool
from etl.executors.self_test import run_self_test
from etl.executors.tasks import Task
from inference.profiles import Profile
from inference.runtime.devices import BATCH_SIZES, Device, choose_device, fall_back_to_cpu


# These two import on demand, so that only the workers load OpenCV and ONNX Runtime.
def _run_task(delivery_path: Path, task: Task, model_directory: Path, profile: Profile, device_name: str) -> list[Any]:
    from etl.executors.inference_task import run_task

    return run_task(delivery_path, task, model_directory, profile, device_name)


def _preload_models(model_directory: Path) -> None:
    from etl.executors.inference_task import preload_models

    preload_models(model_directory)


class LocalExecutor(InferenceExecutor):
    """Worker processes on this machine. They load their libraries and networks while the caller reads its delivery."""

    def __init__(self, model_directory: Path, profile: Profile, device_name: str = "cpu") -> None:
        super().__init__(model_directory, profile)
        self._start_pool(choose_device(device_name))
        if self.device.name == "cuda" and profile.supports_gpu and (error_message := self._test_workers()):
            self.pool.close()
            self._start_pool(fall_back_to_cpu(device_name, error_message))
        if self.device.name == "cpu" and profile.supports_gpu:
            self.pool.warm_up(_preload_models, self.model_directory)  # the first task raises any loading error again

    def _start_pool(self, device: Device) -> None:
        self.device = device
        self.batch_size = BATCH_SIZES[device.name]
        self.max_pending_batches = 8 * device.process_count
        self.pool = ProcessPool(device.process_count, "etl.executors.inference_task")

    def _test_workers(self) -> str | None:
        """Return the error of the self-test, or None. It runs once per process, so that they start CUDA together."""
        arguments = (self.model_directory, self.device.name)
        try:
            futures = [self.pool.submit(run_self_test, *arguments) for _ in range(self.device.process_count)]
            return next(filter(None, (future.result() for future in futures)), None)
        except BrokenProcessPool:
            return f"The self-test on {self.device.name} crashed with {self.pool.describe_crash()}."

    def __exit__(self, *_: object) -> None:
        self.pool.close()

    def describe_crash(self) -> str:
        return self.pool.describe_crash()

    def submit(self, delivery_path: Path, task: Task) -> PendingResult:
        future = self.pool.submit(_run_task, delivery_path, task, self.model_directory, self.profile, self.device.name)
        return lambda: None if isinstance(future.exception(), BrokenProcessPool) else future.result()
