"""Share one embedded PostgreSQL server among the commands that run at the same time.

Each command holds a shared lock on `users.lock`, and passes it to a watchdog process. The watchdog restarts the
server if it fails. When the command exits or is killed, the watchdog stops the server unless another holds the lock.
"""

import fcntl
import select
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from db.embedded.cluster import CLUSTER_DIRECTORY_NAME, OWNER_ROLE, Cluster, open_socket_directory, try_exclusive_lock
from db.errors import DatabaseError

CLIENT_LOCK_NAME = "users.lock"
WATCHDOG_INTERVAL_SECONDS = 5


@contextmanager
def run_embedded_server(data_directory: Path) -> Iterator[str]:
    """Yield the URL of the server in `data_directory`, starting it if it is not running."""
    from db.embedded.postgres_installer import install_postgres  # not at module level, for the watchdog's start-up

    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    cluster = Cluster(data_directory.resolve(), install_postgres(data_directory / CLUSTER_DIRECTORY_NAME))
    with (data_directory / CLIENT_LOCK_NAME).open("a") as lock_file, _start_watchdog(cluster, lock_file.fileno()):
        with cluster.hold_control_lock():
            fcntl.flock(lock_file, fcntl.LOCK_SH)
            cluster.start_server()
            socket_directory = cluster.get_socket_directory()
        with open_socket_directory(socket_directory) as host:
            yield f"postgresql://{OWNER_ROLE}:{cluster.password_path.read_text()}@/postgres?host={quote(str(host))}"


def update_embedded_programs(data_directory: Path) -> None:
    """Install the newest minor releases of PostgreSQL and PostGIS for the server in `data_directory`."""
    from db.embedded.postgres_installer import install_postgres

    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data_directory / CLIENT_LOCK_NAME).open("a") as lock_file:
        if not try_exclusive_lock(lock_file):
            raise DatabaseError(f"Another maskmap command is using the database in {data_directory}. Stop it first.")
        install_postgres(data_directory / CLUSTER_DIRECTORY_NAME, update=True)


def _start_watchdog(cluster: Cluster, lock_descriptor: int) -> subprocess.Popen[bytes]:
    arguments = [str(cluster.data_directory), str(cluster.binary_directory), str(lock_descriptor)]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[lock_descriptor],
        start_new_session=True,
    )


def _wait_for_command_exit(timeout_seconds: float) -> bool:
    """Return True once the command has closed the watchdog's stdin, or False after `timeout_seconds`."""
    readable, _, _ = select.select([sys.stdin], [], [], timeout_seconds)
    return bool(readable)


def _run_watchdog(cluster: Cluster, lock_descriptor: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # systemd signals every process, and this one must exit last
    while not _wait_for_command_exit(WATCHDOG_INTERVAL_SECONDS):
        with suppress(DatabaseError, OSError), cluster.hold_control_lock():  # the command reports the outage itself
            if cluster.directory.exists():
                cluster.start_server()
    with cluster.hold_control_lock():
        if try_exclusive_lock(lock_descriptor):  # no other command uses the server
            cluster.stop_server()
        fcntl.flock(lock_descriptor, fcntl.LOCK_UN)


if __name__ == "__main__":
    _run_watchdog(Cluster(Path(sys.argv[1]), Path(sys.argv[2])), int(sys.argv[3]))
