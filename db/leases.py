"""Give one process at a time the right to run a delivery path.

A lease is a row that its holder renews. Unlike a session-level advisory lock, it works behind a transaction pooler,
and survives a restart of the database.
"""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, Engine, func, select

from db.connection import CONNECTION_ERRORS, RUN_LOCK, acquire_advisory_lock
from db.repositories.deliveries import format_path
from db.schema.deliveries import DELIVERY_LEASES

LEASE_DURATION = timedelta(seconds=60)  # how long a killed holder on another host blocks its paths
RENEWAL_INTERVAL_SECONDS = 10.0
POLL_INTERVAL_SECONDS = 0.5

log = logging.getLogger("maskmap")


def lock_delivery(engine: Engine, path: Path, *, wait: bool = True) -> AbstractContextManager[bool]:
    """Hold the lease of `path`. Without `wait`, yield False if another process holds it."""
    return lock_deliveries(engine, [path], wait=wait)


@contextmanager
def lock_deliveries(engine: Engine, paths: Iterable[Path], *, wait: bool = True) -> Iterator[bool]:
    """Hold the leases of `paths`. They are acquired all together or not at all, so callers cannot deadlock."""
    formatted_paths = set(map(format_path, paths))
    token = uuid.uuid4()
    while not _acquire_leases(engine, formatted_paths, token):
        if not wait:
            yield False
            return
        time.sleep(POLL_INTERVAL_SECONDS)
    released = threading.Event()
    threading.Thread(target=_renew_until_released, args=(engine, token, released), daemon=True).start()
    try:
        yield True
    finally:
        released.set()
        with suppress(*CONNECTION_ERRORS), engine.begin() as connection:  # without a database, the leases expire
            connection.execute(DELIVERY_LEASES.delete().where(DELIVERY_LEASES.c.token == token))


def list_leased_paths(connection: Connection) -> list[str]:
    """Return the paths whose lease has not expired and whose holder is not known to have exited."""
    query = select(DELIVERY_LEASES).where(DELIVERY_LEASES.c.expires_at > func.clock_timestamp())
    return [lease.path for lease in connection.execute(query) if not _has_exited(lease.host, lease.process_id)]


def _acquire_leases(engine: Engine, paths: Collection[str], token: uuid.UUID) -> bool:
    with engine.begin() as connection:
        acquire_advisory_lock(connection, RUN_LOCK)
        leased_paths = list_leased_paths(connection)
        if not set(leased_paths).isdisjoint(paths):
            return False
        connection.execute(DELIVERY_LEASES.delete().where(DELIVERY_LEASES.c.path.in_(paths)))
        statement = DELIVERY_LEASES.insert().values(
            token=token, host=_get_host_id(), process_id=os.getpid(), expires_at=func.clock_timestamp() + LEASE_DURATION
        )
        connection.execute(statement, [{"path": path} for path in paths])
        return True


def _renew_until_released(engine: Engine, token: uuid.UUID, released: threading.Event) -> None:
    statement = DELIVERY_LEASES.update().where(DELIVERY_LEASES.c.token == token)
    statement = statement.values(expires_at=func.clock_timestamp() + LEASE_DURATION)
    while not released.wait(RENEWAL_INTERVAL_SECONDS):
        with suppress(*CONNECTION_ERRORS), engine.begin() as connection:
            if not connection.execute(statement).rowcount and not released.is_set():
                # Publishing is serialised and idempotent, so two holders only duplicate work.
                log.warning("This run's lease expired, and another process has acquired it.")
                return


@cache
def _get_host_id() -> str:
    """Return an identifier of the scope in which process ids are unique: a PID namespace, during one boot."""
    parts = [socket.gethostname()]
    with suppress(OSError):  # /proc exists only on Linux
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")]
    return " ".join(parts)


def _has_exited(host_id: str, process_id: int) -> bool:
    """Return True if `process_id` was a process of this host, and no longer exists."""
    if host_id != _get_host_id():
        return False
    try:
        os.getpgid(process_id)
    except ProcessLookupError:
        return True
    return False
