"""Stored deliveries: their last known paths, the versions of their content, and whether they are retracted."""

import os
import re
from dataclasses import dataclass
from datetime import date, datetime
from itertools import starmap
from pathlib import Path

from sqlalchemy import ARRAY, ColumnElement, Connection, Text, any_, exists, func, literal, select, true
from sqlalchemy.dialects.postgresql import insert

from db.schema.deliveries import DELIVERIES, DELIVERY_DAYS, DELIVERY_SCANS, DELIVERY_VERSIONS, RUNS


@dataclass(frozen=True)
class StoredDelivery:
    id: int
    path: str  # last known, as `format_path` gives it
    retracted: bool
    days: list[date]  # to which it has added events
    last_run_at: datetime | None  # start of the last successful run
    event_count: int | None  # in that run


@dataclass(frozen=True)
class DeliveryVersion:
    """The content of a delivery's captures table at one time."""

    digest: str
    size: int


@dataclass(frozen=True)
class StoredVersion(DeliveryVersion):
    delivery_id: int
    path: str
    retracted: bool
    is_latest: bool  # of this delivery's versions
    has_had_path: bool  # the one given to `list_versions`


def format_path(path: Path) -> str:
    """Return the absolute path as valid UTF-8, with any other bytes escaped."""
    return os.fsencode(path.resolve()).decode(errors="backslashreplace")


def parse_path(formatted_path: str) -> Path:
    """Return the path that `format_path` formatted as `formatted_path`."""
    path_bytes = re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes([int(match[1], 16)]), formatted_path.encode())
    return Path(os.fsdecode(path_bytes))


def _build_path_condition(path: Path) -> ColumnElement[bool]:
    """Return the condition that a delivery is at `path`, or was ever run there."""
    formatted_path = format_path(path)
    ids_run_at_path = select(RUNS.c.delivery).where(RUNS.c.folder == formatted_path)
    return (DELIVERIES.c.folder == formatted_path) | DELIVERIES.c.id.in_(ids_run_at_path)


DAY_ARRAY = func.array(
    select(DELIVERY_DAYS.c.day)
    .where(DELIVERY_DAYS.c.delivery == DELIVERIES.c.id)
    .order_by(DELIVERY_DAYS.c.day)
    .scalar_subquery()
)
LAST_SUCCESSFUL_RUN = (
    select(*RUNS.c["started_at", "events"])
    .where(RUNS.c.delivery == DELIVERIES.c.id, RUNS.c.finished_at.is_not(None), RUNS.c.error.is_(None))
    .order_by(RUNS.c.id.desc())
    .limit(1)
    .lateral()
)


def _select_deliveries(connection: Connection, *conditions: ColumnElement[bool]) -> list[StoredDelivery]:
    """Return the matching deliveries: those not retracted first, then the newest first."""
    query = select(DELIVERIES, DAY_ARRAY, LAST_SUCCESSFUL_RUN).outerjoin_from(DELIVERIES, LAST_SUCCESSFUL_RUN, true())
    query = query.where(*conditions).order_by(DELIVERIES.c.retracted, DELIVERIES.c.id.desc())
    return [StoredDelivery(*row) for row in connection.execute(query)]


def get_delivery(connection: Connection, delivery_id: int) -> StoredDelivery:
    return _select_deliveries(connection, DELIVERIES.c.id == delivery_id)[0]


def find_by_version(connection: Connection, version: DeliveryVersion) -> StoredDelivery | None:
    """Return a delivery that is not retracted and has had exactly this content."""
    matching_ids = select(DELIVERY_VERSIONS.c.delivery).where(DELIVERY_VERSIONS.c.digest == version.digest)
    matches = _select_deliveries(connection, ~DELIVERIES.c.retracted, DELIVERIES.c.id.in_(matching_ids))
    return matches[0] if matches else None


def list_at_path(connection: Connection, path: Path) -> list[StoredDelivery]:
    """Return the deliveries that `path` holds or has held."""
    return _select_deliveries(connection, _build_path_condition(path))


def list_unversioned(connection: Connection) -> list[StoredDelivery]:
    """Return the deliveries that were published before format 0003, and whose files have not been seen since."""
    versioned_ids = select(DELIVERY_VERSIONS.c.delivery)
    return _select_deliveries(connection, LAST_SUCCESSFUL_RUN.c.events > 0, DELIVERIES.c.id.not_in(versioned_ids))


def list_version_sizes(connection: Connection) -> set[int]:
    return set(connection.scalar(select(func.array_agg(DELIVERY_VERSIONS.c.size.distinct()))) or ())


def list_versions(connection: Connection, path: Path, digests: list[str]) -> list[StoredVersion]:
    """Return the versions with one of `digests`: the largest first, then those not retracted, then the newest."""
    versions, siblings = DELIVERY_VERSIONS.c, DELIVERY_VERSIONS.alias().c
    is_latest = ~exists().where(siblings.delivery == versions.delivery, siblings.seen_at > versions.seen_at)
    query = (
        select(*versions["digest", "size"], DELIVERIES, is_latest, _build_path_condition(path))
        .join_from(DELIVERY_VERSIONS, DELIVERIES)
        .where(versions.digest == any_(literal(digests, ARRAY(Text))))
        .order_by(versions.size.desc(), DELIVERIES.c.retracted, versions.delivery.desc())
    )
    return list(starmap(StoredVersion, connection.execute(query)))


def create_delivery(connection: Connection, path: Path) -> int:
    statement = DELIVERIES.insert().values(folder=format_path(path)).returning(DELIVERIES.c.id)
    return int(connection.execute(statement).scalar_one())


def set_path(connection: Connection, delivery_id: int, path: Path) -> None:
    connection.execute(DELIVERIES.update().where(DELIVERIES.c.id == delivery_id).values(folder=format_path(path)))


def save_version(connection: Connection, delivery_id: int, version: DeliveryVersion, *, published: bool) -> None:
    """Record `version` as the delivery's latest. Once published, a version stays so."""
    statement = insert(DELIVERY_VERSIONS).values(
        delivery=delivery_id, digest=version.digest, size=version.size, published=published
    )
    updates = {
        "seen_at": func.clock_timestamp(),
        "published": DELIVERY_VERSIONS.c.published | statement.excluded.published,
    }
    connection.execute(statement.on_conflict_do_update(index_elements=["delivery", "digest"], set_=updates))


def is_published(connection: Connection, delivery_id: int, version: DeliveryVersion) -> bool:
    versions = DELIVERY_VERSIONS.c
    query = select(versions.published).where(versions.delivery == delivery_id, versions.digest == version.digest)
    return bool(connection.scalar(query))


def set_retracted(connection: Connection, delivery_id: int, retracted: bool) -> None:
    connection.execute(DELIVERIES.update().where(DELIVERIES.c.id == delivery_id).values(retracted=retracted))
    if not retracted:  # the scheduler must now run whatever arrived while it was retracted
        connection.execute(DELIVERY_SCANS.delete().where(DELIVERY_SCANS.c.delivery == delivery_id))
