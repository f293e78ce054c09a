"""After the runner, a worker or the database is killed, the counts equal those of an uninterrupted run."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import redis

from core.paths import BUNDLED_MODEL_DIRECTORY
from db.connection import CONNECTION_ERRORS, open_database
from db.embedded.postgres_installer import ensure_installed
from etl.executors.broker import list_workers
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from tests.fixtures import factories
from tests.fixtures.commands import CommandRunner
from tests.fixtures.databases import dump_aggregates
from tests.fixtures.polling import wait_until

EVENT_COUNT = 1500


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, photo_directory, create_database, executor):
    """Return a directory with the deliveries `whole`, `early` and `late`, and the aggregates of `whole`."""
    directory, rng = tmp_path_factory.mktemp("deliveries"), np.random.default_rng(0)
    rows = factories.build_captures(
        rng.choice(["mask", "none", "missing"], EVENT_COUNT),
        vehicle=rng.integers(9, size=EVENT_COUNT),
        line=rng.choice(list(factories.LINES), EVENT_COUNT),
        longitude=rng.uniform(-38.54, -38.5, EVENT_COUNT),
    )
    for name, delivery_rows in {"whole": rows, "early": rows[:900], "late": rows[600:]}.items():
        factories.write_delivery(directory / name, delivery_rows, photo_directory)
    with create_database() as engine:
        factories.load_test_city(engine)
        run_deliveries(engine, [directory / "whole"], executor, InputOptions(), lambda *_: None)
        return directory, dump_aggregates(engine)


@pytest.fixture(scope="module")
def broker():
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    server = ensure_installed("valkey", ["valkey-server"]) / "valkey-server"
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--requirepass", "hunter2"]
    with subprocess.Popen([server, *options], stdout=subprocess.DEVNULL) as valkey:
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        yield f"valkey://:hunter2@127.0.0.1:{port}/0"
        valkey.kill()


@contextmanager
def run_workers(broker, home, worker_count=2, *options):
    log = (home / "workers.log").open("w")
    command = CommandRunner(home, broker_url=broker)
    workers = [
        command.start_process("worker", "--processes", 1, *options, stdout=log, stderr=log, start_new_session=True)
        for _ in range(worker_count)
    ]
    try:
        wait_until(lambda: len(list_workers(broker)) == worker_count)
        yield workers
    finally:
        for worker in workers:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.communicate()
    assert "hunter2" not in (home / "workers.log").read_text()


def list_child_processes(pid):
    return [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]


def execute_sql(engine, query):
    with engine.connect() as connection:
        return connection.exec_driver_sql(query).scalar()


def is_database_reachable(engine):
    with suppress(*CONNECTION_ERRORS):
        return execute_sql(engine, "SELECT true")


@contextmanager
def block_publishing(engine):
    """Block a run midway through its last transaction. Yield a function that waits until one is blocked."""
    with engine.connect() as connection:
        connection.exec_driver_sql("LOCK model_counts IN SHARE MODE")
        yield lambda: wait_until(lambda: execute_sql(engine, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        with suppress(*CONNECTION_ERRORS):
            connection.rollback()


def test_run_completes_after_one_worker_crashes_and_another_is_killed(
    reference_run, engine, create_runner, broker, tmp_path
):
    directory, expected_aggregates = reference_run
    maskmap = create_runner(engine)
    maskmap.update_settings(broker_url=broker, worker_patience=8)
    queue = redis.from_url(broker.replace("valkey", "redis"))
    with (
        run_workers(broker, tmp_path) as (crashing_worker, killed_worker),
        maskmap.start_process("run", directory / "early", directory / "late") as runner,
    ):
        queued_messages = wait_until(lambda: queue.lrange("maskmap", 0, -1))
        os.kill(list_child_processes(crashing_worker.pid)[0], signal.SIGKILL)
        os.killpg(killed_worker.pid, signal.SIGKILL)
        stderr = runner.communicate(timeout=400)[1]
    assert runner.returncode == 0, stderr
    assert dump_aggregates(engine) == expected_aggregates
    photo_size = (directory / "whole/photos/mask.jpg").stat().st_size
    assert max(map(len, queued_messages)) < photo_size  # messages carry paths only


def test_worker_with_mismatched_models_rejects_tasks(reference_run, engine, create_runner, broker, tmp_path):
    shutil.copyfile(BUNDLED_MODEL_DIRECTORY / "masknet.onnx", tmp_path / "classifier.onnx")
    maskmap = create_runner(engine)
    maskmap.update_settings(broker_url=broker)
    with run_workers(broker, tmp_path, 1, "--models", tmp_path):
        assert "has other models than the runner" in maskmap("run", reference_run[0] / "early", expect_failure=True)


def test_rerun_completes_after_kills_during_classification_and_publishing(reference_run, engine, create_runner):
    directory, expected_aggregates = reference_run
    maskmap = create_runner(engine)
    with maskmap.start_process("run", directory / "whole") as runner:
        wait_until(lambda: execute_sql(engine, "SELECT count(*) FROM runs"))
        runner.kill()
    with block_publishing(engine) as wait_until_blocked, maskmap.start_process("run", directory / "whole") as runner:
        wait_until_blocked()
        assert "running" in maskmap("status")
        runner.kill()
    assert execute_sql(engine, "SELECT count(*) FROM city_counts") == 0
    assert execute_sql(engine, "SELECT count(*) FROM staged_events") == EVENT_COUNT
    with (
        maskmap.start_process("run", directory / "late") as late_runner,
        maskmap.start_process("run", directory / "whole") as whole_runner,
    ):
        assert (late_runner.wait(300), whole_runner.wait(300)) == (0, 0)
    assert dump_aggregates(engine) == expected_aggregates
    assert maskmap("status").count("interrupted") == 2


def test_task_of_a_killed_local_worker_is_retried(reference_run, engine, create_runner):
    directory, expected_aggregates = reference_run
    with create_runner(engine).start_process("run", directory / "whole") as runner:
        worker_pids = wait_until(
            lambda: [pid for child in list_child_processes(runner.pid) for pid in list_child_processes(child)]
        )
        os.kill(worker_pids[0], signal.SIGKILL)
        assert runner.wait(300) == 0
    assert dump_aggregates(engine) == expected_aggregates


def test_rerun_completes_after_database_is_killed_during_publishing(reference_run, maskmap):
    directory, expected_aggregates = reference_run
    with open_database(maskmap.data_directory) as engine:
        factories.load_test_city(engine)
        with (
            block_publishing(engine) as wait_until_blocked,
            maskmap.start_process("run", directory / "whole") as runner,
        ):
            wait_until_blocked()
            postmaster = int((maskmap.data_directory / "postgres/postmaster.pid").read_text().split()[0])
            for pid in (postmaster, *list_child_processes(postmaster)):
                os.kill(pid, signal.SIGKILL)
            stderr = runner.communicate(timeout=300)[1]
        assert (runner.returncode, "Traceback" in stderr, "Cannot use the database" in stderr) == (1, False, True)
        wait_until(lambda: is_database_reachable(engine))  # the watchdog restarts it on the same socket
        maskmap("run", directory / "whole")
        assert dump_aggregates(engine) == expected_aggregates
