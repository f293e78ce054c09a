import os
import signal
from pathlib import Path

import pytest

from core.paths import BUNDLED_MODEL_DIRECTORY
from etl.errors import WorkerError
from etl.executors import local_executor
from etl.executors.local_executor import LocalExecutor, _run_task
from etl.executors.tasks import ClassificationTask
from inference.cascade.camera_profile import UNKNOWN_CAMERA
from inference.profiles import DEFAULT_PROFILE
from tests.fixtures import factories

RUN_TASK = _run_task


def build_task(photo_paths):
    return ClassificationTask(photo_paths, [UNKNOWN_CAMERA] * len(photo_paths))


def classify_or_crash(delivery, task, *rest):
    """Simulate a decoder that crashes the worker process on one file."""
    if any("crash.jpg" in names for names in task.photo_paths):
        os.kill(os.getpid(), signal.SIGKILL)
    return RUN_TASK(delivery, task, *rest)


def test_only_the_photo_that_crashes_a_worker_is_skipped(photo_directory, monkeypatch):
    monkeypatch.setattr(local_executor, "_run_task", classify_or_crash)
    batches = [[["mask.jpg"], ["crash.jpg", "none.jpg"], ["crash.jpg"]], [["none.jpg"]]]
    with LocalExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE) as executor:
        verdicts = [
            prediction.verdict
            for batch in executor.run_tasks(photo_directory, map(build_task, batches))
            for prediction in batch
        ]
    assert verdicts == ["mask", "none", "unreadable", "none"]
    assert executor.crashed_photos == {photo_directory: ["crash.jpg", "crash.jpg"]}


def exit_with_code_7(*_):
    os._exit(7)


def test_workers_that_always_crash_are_reported_with_their_exit_code(photo_directory, monkeypatch):
    monkeypatch.setattr(local_executor, "_run_task", exit_with_code_7)
    with (
        LocalExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE) as executor,
        pytest.raises(WorkerError, match=r"no photo .*exit code 7"),
    ):
        list(executor.run_tasks(photo_directory, [build_task([["mask.jpg"]])]))


def test_workers_ignore_modules_in_the_working_directory(maskmap, photo_directory, tmp_path):
    delivery = factories.write_delivery(tmp_path / "delivery", factories.build_captures(["mask"]), photo_directory)
    (tmp_path / "etl").mkdir()
    for name in ("etl/__init__.py", "random.py", "numpy.py"):
        (tmp_path / name).write_text("raise RuntimeError('imported from the working directory')")
    maskmap.environment.pop("PYTHONSAFEPATH", None)
    with maskmap.start_process("judge", delivery, cwd=tmp_path) as process:
        output, errors = process.communicate()
    assert ",mask," in output, errors


def test_missing_delivery_mount_raises_worker_error(executor):
    with pytest.raises(WorkerError, match="cannot see"):
        list(executor.run_tasks(Path("/no/such/mount"), [build_task([["a.jpg"]])]))
