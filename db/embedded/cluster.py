"""Create, start, probe and stop the PostgreSQL cluster in a data directory.

The socket is in the cluster's own directory, so every process that can reach the data finds it, whatever its /tmp.
"""

import fcntl
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import IO

from db.errors import DatabaseError

OWNER_ROLE = "maskmap"
CLUSTER_DIRECTORY_NAME = "postgres"
SOCKET_NAME = ".s.PGSQL.5432"
MAX_SOCKET_PATH_BYTES = 103
TIMEOUT_SECONDS = 600  # for start-up, which includes crash recovery, and for shutdown
POLL_INTERVAL_SECONDS = 0.1
PID_FILE_POLL_INTERVAL_SECONDS = 0.005  # `pg_ctl --wait` polls every 0.1 s, which every command would pay twice
MAX_LOG_BYTES = 10_000_000  # a larger log is rotated at the next start
SERVER_OPTIONS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",  # the server's working directory is the cluster's
    "shared_buffers": "128MB",  # the kernel's page cache holds the rest
    "max_wal_size": "2GB",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "wal_recycle": "off",  # a recycled segment would keep the contents of purged rows
    "log_error_verbosity": "terse",  # this and the next keep row values and statements out of the log
    "log_min_error_statement": "panic",
}


class ProbeResult(IntEnum):
    """The exit codes of `pg_isready`."""

    ACCEPTING = 0
    REJECTING = 1
    NO_RESPONSE = 2
    NOT_ATTEMPTED = 3


@contextmanager
def open_socket_directory(directory: Path) -> Iterator[Path]:
    """Yield a path of `directory` that libpq accepts as a host, for as long as the block runs.

    A socket's path has a length limit, and a comma separates hosts. Such paths are reached through a file descriptor.
    """
    path_text = str(directory / SOCKET_NAME)
    if path_text.isascii() and len(path_text) <= MAX_SOCKET_PATH_BYTES and "," not in path_text:
        yield directory
        return
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    finally:
        os.close(descriptor)


def try_exclusive_lock(lock_file: IO[str] | int) -> bool:
    """Lock `lock_file` exclusively and return True, or return False at once if another process holds it."""
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@dataclass(frozen=True)
class Cluster:
    data_directory: Path
    binary_directory: Path

    @property
    def directory(self) -> Path:
        return self.data_directory / CLUSTER_DIRECTORY_NAME

    @property
    def password_path(self) -> Path:
        return self.data_directory / "password"

    @contextmanager
    def hold_control_lock(self) -> Iterator[None]:
        """Exclude other processes from starting or stopping the server."""
        with (self.data_directory / "control.lock").open("a") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    def start_server(self) -> None:
        """Return once the server accepts connections. Create, start or restart it as needed."""
        if not self.directory.exists():
            self._create_cluster()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (probe_result := self._probe_server()) != ProbeResult.ACCEPTING:
            with self._open_liveness_lock() as lock_file:
                if probe_result != ProbeResult.REJECTING and try_exclusive_lock(lock_file):
                    self._launch_server(lock_file)
                    return
            if time.monotonic() > deadline:
                raise DatabaseError(f"The database in {self.directory} has not responded for {TIMEOUT_SECONDS} s.")
            # After SIGTERM, PostgreSQL refuses new connections but waits for the open ones indefinitely.
            status = self._read_pid_file().get("status")
            if status == "stopping" or (status == "ready" and not self._get_socket_path().exists()):
                self._shut_down_server()
            time.sleep(POLL_INTERVAL_SECONDS)

    def stop_server(self) -> None:
        if not self.directory.exists():
            return
        if self._has_processes() or self._probe_server() != ProbeResult.NO_RESPONSE:
            self._shut_down_server()

    def _has_processes(self) -> bool:
        with self._open_liveness_lock() as lock_file:
            return not try_exclusive_lock(lock_file)

    def _is_ready(self) -> bool:
        return self._read_pid_file().get("status") == "ready"

    def _open_liveness_lock(self) -> IO[str]:
        """Open the file that is locked for as long as any of the server's processes lives.

        They inherit the lock when they start. The PID in postmaster.pid proves nothing, since it may have been reused.
        """
        return (self.data_directory / "server.lock").open("a")

    def _read_pid_file(self) -> dict[str, str]:
        try:
            lines = (self.directory / "postmaster.pid").read_text(errors="surrogateescape").splitlines()
        except FileNotFoundError:
            return {}
        fields = ("pid", "directory", "start_time", "port", "socket_directory", "address", "shared_memory", "status")
        return dict(zip(fields, map(str.strip, lines), strict=False))

    def _get_socket_path(self) -> Path:
        return self.directory / self._read_pid_file().get("socket_directory", "") / SOCKET_NAME

    def get_socket_directory(self) -> Path:
        return self._get_socket_path().parent

    def _probe_server(self) -> ProbeResult:
        socket_path = self._get_socket_path()
        if not socket_path.exists():
            return ProbeResult.NO_RESPONSE
        with open_socket_directory(socket_path.parent) as host:
            command = [str(self.binary_directory / "pg_isready"), "-q", "-h", str(host), "-U", OWNER_ROLE, "-t", "30"]
            exit_code = subprocess.run(command, env={}, start_new_session=True, check=False).returncode
        return ProbeResult(exit_code) if exit_code in ProbeResult else ProbeResult.NOT_ATTEMPTED

    def _create_cluster(self) -> None:
        """Run `initdb` in a temporary directory and rename it, so that a partial cluster is never opened."""
        temporary_directory = self.directory.with_suffix(".new")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(mode=0o700)
        _chown_to_server_user(temporary_directory)
        self.password_path.touch(mode=0o600)
        self.password_path.write_text(secrets.token_hex(16))
        with tempfile.NamedTemporaryFile(dir="/tmp") as password_copy:
            shutil.copyfile(self.password_path, password_copy.name)
            _chown_to_server_user(Path(password_copy.name))
            options = f"-U {OWNER_ROLE} -A scram-sha-256 -E UTF8 --locale=C --pwfile={password_copy.name}"
            result = self._run_program("initdb", temporary_directory, options.split())
        if result.returncode:
            raise DatabaseError(f"Cannot create the database in {self.directory}: {result.stderr.strip()}")
        temporary_directory.rename(self.directory)

    def _launch_server(self, liveness_lock_file: IO[str]) -> None:
        """Start the server, given that none of its processes lives."""
        for stale_name in ("postmaster.pid", f"{SOCKET_NAME}.lock"):
            (self.directory / stale_name).unlink(missing_ok=True)
        log_path = self.directory / "server.log"
        log_offset = log_path.stat().st_size if log_path.exists() else 0
        if log_offset > MAX_LOG_BYTES:
            log_path.replace(log_path.with_suffix(".log.1"))
            log_offset = 0
        options = " ".join(f"--{name}={value}" for name, value in SERVER_OPTIONS.items())
        arguments = ["start", "--no-wait", "-l", log_path.name, "-o", options]
        result = self._run_program("pg_ctl", self.directory, arguments, [liveness_lock_file.fileno()])
        liveness_lock_file.close()  # only the server's processes hold the lock from here on
        _wait_until(lambda: self._is_ready() or not self._has_processes())
        if not self._is_ready():
            new_log = log_path.read_bytes()[log_offset:] if log_path.exists() else b""
            cause = new_log[-1000:].decode(errors="replace") or result.stderr
            raise DatabaseError(f"The database in {self.directory} did not start:\n{cause.strip()}")

    def _shut_down_server(self) -> None:
        # A server that an earlier release started does not hold the liveness lock, so pg_ctl must wait for it.
        wait_options = ["--no-wait"] if self._has_processes() else ["--wait", "-t", str(TIMEOUT_SECONDS)]
        if not self._run_program("pg_ctl", self.directory, ["stop", *wait_options, "-m", "fast"]).returncode:
            _wait_until(lambda: not self._has_processes())

    def _run_program(
        self, program: str, cluster_directory: Path, arguments: Sequence[str], inherited_descriptors: Sequence[int] = ()
    ) -> subprocess.CompletedProcess[str]:
        """Run one of PostgreSQL's programs on `cluster_directory`.

        They refuse to run as root, so root runs them as `nobody`. That user cannot traverse a private home
        directory, but can reach its working directory as /proc/self/cwd.
        """
        user = _get_unprivileged_user()
        return subprocess.run(
            [self.binary_directory / program, "-D", "/proc/self/cwd" if user else cluster_directory, *arguments],
            cwd=cluster_directory,
            env={"PATH": os.defpath, "LC_ALL": "C", "PROJ_DATA": str(self.binary_directory.parent / "share/proj")},
            user=user.pw_uid if user else None,
            group=user.pw_gid if user else None,
            extra_groups=[] if user else None,
            pass_fds=inherited_descriptors,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
            check=False,
        )


def _wait_until(is_done: Callable[[], bool]) -> None:
    """Return once `is_done` returns True, or after TIMEOUT_SECONDS."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_done() and time.monotonic() < deadline:
        time.sleep(PID_FILE_POLL_INTERVAL_SECONDS)


def _get_unprivileged_user() -> pwd.struct_passwd | None:
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _chown_to_server_user(path: Path) -> None:
    if user := _get_unprivileged_user():
        os.chown(path, user.pw_uid, user.pw_gid)
