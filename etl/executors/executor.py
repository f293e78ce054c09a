"""The interface through which tasks are sent to inference workers, and the retry policy for crashed workers."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from etl.errors import WorkerError
from etl.executors.tasks import ClassificationTask, ProfilingTask, Task
from inference.cascade.camera_profile import UNKNOWN_CAMERA
from inference.profiles import Profile

type PendingResult = Callable[[], list[Any] | None]  # waits for a task's results; returns None if its worker crashed

MAX_CRASHING_IMAGES = 100  # beyond this count, the fault is attributed to the workers and not to the photos

log = logging.getLogger("maskmap")


class InferenceExecutor(ABC):
    """Runs tasks on workers. A worker's crash costs only a retry."""

    batch_size: int  # events in a classification task
    max_pending_batches: int  # enough to keep every worker busy, with bounded memory

    def __init__(self, model_directory: Path, profile: Profile) -> None:
        profile.list_model_files(model_directory)  # raises at once if a file is missing
        self.model_directory, self.profile = model_directory.resolve(), profile
        self.crashed_photos: dict[Path, list[str]] = {}  # by delivery: the photos skipped in its last run

    @cached_property
    def model_id(self) -> str:
        return self.profile.compute_model_id(self.model_directory)

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def submit(self, delivery_path: Path, task: Task) -> PendingResult: ...

    @abstractmethod
    def describe_crash(self) -> str:
        """Return what is known about how the worker of the last task exited."""

    def run_tasks(self, delivery_path: Path, tasks: Iterable[Task]) -> Iterator[list[Any]]:
        """Yield the results of each of `tasks`, in order."""
        self.crashed_photos.pop(delivery_path, None)
        pending: deque[tuple[Task, PendingResult]] = deque()
        for task in tasks:
            pending.append((task, self.submit(delivery_path, task)))
            if len(pending) >= self.max_pending_batches:
                yield self._collect_results(delivery_path, *pending.popleft())
        while pending:
            yield self._collect_results(delivery_path, *pending.popleft())

    def _collect_results(self, delivery_path: Path, task: Task, wait_for_results: PendingResult) -> list[Any]:
        """Wait for `task`. Retry it once after a crash, and then bisect it to isolate the item that crashes."""
        if results := wait_for_results() or self.submit(delivery_path, task)():
            return results
        if len(task.photo_paths) > 1:
            middle = len(task.photo_paths) // 2
            results = []
            for half in (task[:middle], task[middle:]):
                results += self._collect_results(delivery_path, half, self.submit(delivery_path, half))
            return results
        if isinstance(task, ProfilingTask):
            self._check_workers(delivery_path)
            return [UNKNOWN_CAMERA]  # classification finds and reports the photo
        return self._classify_without_crashing_photos(delivery_path, task)

    def _check_workers(self, delivery_path: Path) -> None:
        if not self.submit(delivery_path, ClassificationTask([[]], [UNKNOWN_CAMERA]))():
            raise WorkerError(f"Worker processes crash even with no photo to read ({self.describe_crash()}).")

    def _classify_without_crashing_photos(self, delivery_path: Path, task: ClassificationTask) -> list[Any]:
        """Try each photo of the one event of `task` alone, and classify the event from those that do not crash."""
        crashed_photos = self.crashed_photos.setdefault(delivery_path, [])
        safe_photos = []
        for photo in task.photo_paths[0]:
            if self.submit(delivery_path, replace(task, photo_paths=[[photo]]))():
                safe_photos.append(photo)
                continue
            cause = self.describe_crash()
            self._check_workers(delivery_path)
            crashed_photos.append(photo)
            if len(crashed_photos) > MAX_CRASHING_IMAGES:
                raise WorkerError(
                    f"Worker processes crashed on more than {MAX_CRASHING_IMAGES} photos of {delivery_path} ({cause})."
                )
            log.warning("Skipped %s, which crashes its worker process (%s).", delivery_path / photo, cause)
        if results := self.submit(delivery_path, replace(task, photo_paths=[safe_photos]))():
            return results
        raise WorkerError(
            f"Worker processes crash on the photos {safe_photos} of {delivery_path} ({self.describe_crash()})."
        )
