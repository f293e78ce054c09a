"""A process pool that restarts after a crash, and whose workers exit with their parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import connection, forkserver
from multiprocessing.context import ForkServerContext, ForkServerProcess
from typing import Any, Self


def _initialize_worker(gc_thresholds: tuple[int, int, int]) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does, even if it is killed."""

    def exit_with_parent(parent_sentinel: int) -> None:
        connection.wait([parent_sentinel])
        os._exit(0)

    gc.freeze()  # a collection would copy the pages that are shared with the fork server
    gc.set_threshold(*gc_thresholds)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=exit_with_parent, args=[parent.sentinel], daemon=True).start()


class _RecordingContext(ForkServerContext):
    """Keeps the processes that it creates, because ProcessPoolExecutor does not expose their exit codes."""

    def __init__(self) -> None:
        self.processes: list[ForkServerProcess] = []

    def Process(self, **options: Any) -> ForkServerProcess:  # type: ignore[override]  # noqa: N802
        self.processes.append(ForkServerProcess(**options))
        return self.processes[-1]


class ProcessPool:
    """When a worker crashes, pending tasks fail with BrokenProcessPool, and the next `submit` starts new workers.

    loky is not used: each of its workers imports the libraries again, whereas a fork server imports them once.
    """

    def __init__(self, process_count: int, preloaded_module: str) -> None:
        """Start the fork server, which imports `preloaded_module` while the caller continues."""
        # The fork server is started with `python -c`, which would import modules from the working directory.
        os.environ["PYTHONSAFEPATH"] = "1"
        forkserver.set_forkserver_preload([preloaded_module])
        forkserver.ensure_running()
        self.process_count = process_count
        self._restart_lock = threading.Lock()
        self._warm_up_threads: list[threading.Thread] = []
        self._executor = self._create_executor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create_executor(self) -> ProcessPoolExecutor:
        self._context = _RecordingContext()
        return ProcessPoolExecutor(self.process_count, self._context, _initialize_worker, (gc.get_threshold(),))

    def describe_crash(self) -> str:
        """Return how a process exited. Call this after a BrokenProcessPool, before the next `submit`."""
        self._executor.shutdown()  # waits until every exit code is known
        exit_codes = [process.exitcode for process in self._context.processes if process.exitcode]
        self._executor = self._create_executor()
        # After a crash the executor ends the other processes with SIGTERM.
        exit_code = min(exit_codes, key=lambda code: code == -signal.SIGTERM, default=0)
        if exit_code >= 0:
            return f"exit code {exit_code}; the worker's error is on stderr"
        hint = ", which the kernel sends when memory runs out" if exit_code == -signal.SIGKILL else ""
        return f"signal {signal.Signals(-exit_code).name}{hint}"

    def warm_up(self, function: Callable[..., object], *arguments: Any) -> None:
        """Submit `function` once for each worker, without blocking. Its results and exceptions are discarded."""

        def submit_all() -> None:
            for _ in range(self.process_count):
                self.submit(function, *arguments)

        thread = threading.Thread(target=submit_all)
        self._warm_up_threads.append(thread)
        thread.start()

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        with self._restart_lock:
            try:
                return self._executor.submit(function, *arguments)
            except BrokenProcessPool:
                self._executor = self._create_executor()
                return self._executor.submit(function, *arguments)

    def run_with_retry[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return the result of `function` in a worker. If a worker crashes, retry once on new workers."""
        try:
            return self.submit(function, *arguments).result()
        except BrokenProcessPool:
            return self.submit(function, *arguments).result()

    def close(self) -> None:
        for thread in self._warm_up_threads:
            thread.join()
        self._executor.shutdown(cancel_futures=True)
