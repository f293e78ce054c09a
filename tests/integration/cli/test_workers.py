"""A broken device or a broken Celery worker does not fail a run."""

import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from core.paths import BUNDLED_MODEL_DIRECTORY
from db.embedded.postgres_installer import ensure_installed
from etl.errors import WorkerError
from etl.executors.broker import get_queue_length, list_workers
from etl.executors.celery_executor import CeleryExecutor
from etl.executors.celery_worker import select_working_device
from etl.executors.local_executor import LocalExecutor
from etl.executors.tasks import ClassificationTask
from inference.cascade.camera_profile import UNKNOWN_CAMERA
from inference.errors import InferenceError
from inference.profiles import DEFAULT_PROFILE
from inference.runtime import devices
from tests.fixtures.commands import CommandRunner
from tests.fixtures.polling import wait_until

TASK = ClassificationTask([["mask.jpg"]], [UNKNOWN_CAMERA])


@pytest.fixture
def broken_gpu(monkeypatch):
    """Report a GPU that the installed CPU runtime cannot use."""
    if devices.has_gpu_runtime():
        pytest.skip("needs the CPU runtime")
    monkeypatch.setattr(devices, "has_gpu_runtime", lambda: True)
    monkeypatch.setattr(devices, "_probe_gpu", lambda: devices.Device("cuda", 1))


@pytest.fixture
def broker_url():
    """A Valkey server on a Unix socket."""
    program = ensure_installed("valkey", ["valkey-server"]) / "valkey-server"
    with tempfile.TemporaryDirectory() as directory:
        socket_path = Path(directory) / "valkey.sock"
        command = [program, "--port", "0", "--unixsocket", socket_path, "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            wait_until(socket_path.exists)
            yield f"redis+socket://{socket_path}"
            server.kill()


@contextmanager
def run_worker(maskmap, broker_url, working_directory):
    """Start a worker, yield its name, and check that SIGTERM stops it with exit code 0."""
    other_names = set(list_workers(broker_url))
    options = {"cwd": working_directory, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with maskmap.start_process("worker", "--processes", 1, **options) as worker:
        try:
            yield wait_until(lambda: set(list_workers(broker_url)) - other_names).pop()
        finally:
            worker.terminate()
        assert worker.wait(60) == 0


def test_auto_falls_back_to_the_cpu_and_logs_the_cause(broken_gpu, photo_directory, caplog):
    with LocalExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE, "auto") as executor:
        assert executor.submit(photo_directory, TASK)()[0].verdict == "mask"
    assert "Using the CPU, because the GPU is unusable. The self-test on cuda failed" in caplog.text


def test_worker_tests_its_device_before_consuming(broken_gpu):
    assert select_working_device("auto", BUNDLED_MODEL_DIRECTORY).name == "cpu"
    with pytest.raises(InferenceError, match="self-test on cuda failed"):
        select_working_device("cuda", BUNDLED_MODEL_DIRECTORY)


def test_failed_batch_goes_to_another_worker(broker_url, photo_directory, tmp_path, caplog):
    maskmap = CommandRunner(tmp_path, broker_url=broker_url)
    # A relative path, so that only the worker that is started beside the photos can read them.
    delivery_path = Path(photo_directory.name)
    with ExitStack() as stack:
        broken_name = stack.enter_context(run_worker(maskmap, broker_url, tmp_path))
        executor = stack.enter_context(CeleryExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE, broker_url, 120))
        with pytest.raises(WorkerError, match=f"{broken_name} failed.*cannot see"):
            executor.submit(delivery_path, TASK)()
        pending_results = [executor.submit(delivery_path, TASK) for _ in range(3)]
        stack.enter_context(run_worker(maskmap, broker_url, photo_directory.parent))
        assert [wait_for_results()[0].verdict for wait_for_results in pending_results] == ["mask"] * 3
        assert f"@{socket.gethostname()}" in maskmap("doctor", "--only", "local-worker")
    assert f"The worker {broken_name} failed, and gets no more batches" in caplog.text


def test_queue_length_counts_unconsumed_batches(broker_url, photo_directory):
    with CeleryExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE, broker_url, 120) as executor:
        for _ in range(2):
            executor.submit(photo_directory, TASK)
    assert get_queue_length(broker_url) == 2
    assert get_queue_length(f"{broker_url}.absent") is None
