"""Decide which stored delivery a path holds. docs/corrections.md gives the rules."""

import hashlib
import math
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, Engine

from db.repositories import days, deliveries, events, runs
from db.repositories.deliveries import DeliveryVersion, StoredDelivery, StoredVersion, format_path
from etl.aggregation import apply_city_timezone
from etl.delivery.delivery_files import find_table
from etl.delivery.image_reader import UnreadablePhotoError, read_photo_file
from etl.delivery.partitioned_delivery import PartitionedDelivery, read_partitioned_delivery
from etl.delivery.photo_listing import DeliverySource
from etl.delivery.table_roles import describe_missing_captures
from etl.errors import InputError
from etl.parsing.input_options import InputOptions
from etl.parsing.table_files import iterate_byte_blocks

HASHED_PHOTO_COUNT = 64
HASHED_PHOTO_BYTES = 65_536


class RetractedDeliveryError(InputError):
    """A run was asked for a delivery that is retracted and has not been corrected."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is retracted, so it was not run. `maskmap retract --undo` counts it again as it was; "
            "`maskmap run --force` loads it as a new delivery, for example after its photos were corrected."
        )


def hash_content(source: DeliverySource, prefix_sizes: set[int]) -> list[DeliveryVersion]:
    """Hash the uncompressed captures table at each of `prefix_sizes` that it reaches. The whole table comes last.

    A delivery with no captures table has one version, the hash of its photos.
    """
    table = find_table(source.path, "captures")
    if table is None:
        return [_hash_photos(source)]
    hasher, size, versions = hashlib.sha256(), 0, []
    pending_sizes = sorted(prefix_sizes, reverse=True)
    for block in iterate_byte_blocks(table):
        remainder = memoryview(block)
        while pending_sizes and pending_sizes[-1] <= size + len(remainder):
            length = pending_sizes.pop() - size
            hasher.update(remainder[:length])
            remainder, size = remainder[length:], size + length
            versions.append(DeliveryVersion(hasher.hexdigest(), size))
        hasher.update(remainder)
        size += len(remainder)
    return [*versions, DeliveryVersion(hasher.hexdigest(), size)]


def _hash_photos(source: DeliverySource) -> DeliveryVersion:
    """Hash the photos' paths, and a sample of their content, since paths with no timestamp may recur every day."""
    chunks, photo_count, _ = source.photo_listing
    if not photo_count:
        raise InputError(describe_missing_captures(source.path))
    # Without their common directory, so that a zip of the delivery has the same hash.
    common_directory = posixpath.commonpath([posixpath.dirname(chunks[index].iloc[index]) for index in (0, -1)])
    prefix_length = len(common_directory) + 1 if common_directory else 0
    sampling_interval = math.ceil(photo_count / HASHED_PHOTO_COUNT)
    hasher, sampled_paths = hashlib.sha256(), []
    for photo_paths in chunks:
        hasher.update("\0".join([*photo_paths.str[prefix_length:].tolist(), ""]).encode())
        sampled_paths += photo_paths[photo_paths.index % sampling_interval == 0].tolist()
    for photo_path in sampled_paths:
        with suppress(UnreadablePhotoError):
            hasher.update(read_photo_file(source.path, photo_path, HASHED_PHOTO_BYTES))
    return DeliveryVersion(hasher.hexdigest(), photo_count)


def match_content(
    connection: Connection, path: Path, source: DeliverySource | None = None
) -> tuple[DeliveryVersion, StoredDelivery | None]:
    """Return the current version of `path`, and the delivery that had this content or a prefix of it.

    A caller that also parses `path` passes its `source`.
    """
    versions = hash_content(source or DeliverySource(path), deliveries.list_version_sizes(connection))
    current = versions[-1]
    for stored in deliveries.list_versions(connection, path, [version.digest for version in versions]):
        if _is_same_delivery(stored, current):
            return current, deliveries.get_delivery(connection, stored.delivery_id)
    return current, _match_unmodified(connection, path, current)


def _is_same_delivery(stored: StoredVersion, current: DeliveryVersion) -> bool:
    """Decide whether `current`, which equals or extends `stored`, belongs to the same delivery."""
    is_equal = stored.digest == current.digest
    if stored.retracted:
        # Reverting a retracted delivery in place to an earlier version is a correction.
        return stored.is_latest or (is_equal and not stored.has_had_path)
    return is_equal or stored.has_had_path or not Path(stored.path).exists()


def _match_unmodified(connection: Connection, path: Path, current: DeliveryVersion) -> StoredDelivery | None:
    """Match an unversioned delivery at `path` without parsing it, if its captures table predates its last run."""
    candidates = deliveries.list_at_path(connection, path)
    if not candidates or candidates[0] not in deliveries.list_unversioned(connection):
        return None
    stored, table = candidates[0], find_table(path, "captures")
    if stored.last_run_at is None or not isinstance(table, Path):
        return None
    if table.stat().st_ctime >= stored.last_run_at.timestamp():
        return None
    deliveries.save_version(connection, stored.id, current, published=True)
    return stored


def match_events(
    connection: Connection, delivery: PartitionedDelivery, version: DeliveryVersion
) -> StoredDelivery | None:
    """Match a delivery whose content is not recorded: one edited in place, or one stored before format 0003."""
    candidates = deliveries.list_at_path(connection, delivery.directory)
    match = None
    for stored in candidates:
        if not stored.retracted and stored.days and any(_count_shared_events(connection, stored, delivery)):
            match = stored
            break
    for stored in deliveries.list_unversioned(connection):
        if match in (None, stored) and _has_events_of(connection, stored, delivery):
            is_published = stored.event_count == delivery.event_count
            deliveries.save_version(connection, stored.id, version, published=is_published)
            return stored
    # A delivery with no events, such as one whose run failed, is continued.
    return match or next((stored for stored in candidates if not stored.retracted and not stored.days), None)


def _count_shared_events(
    connection: Connection, stored: StoredDelivery, delivery: PartitionedDelivery
) -> Iterator[int]:
    """Yield, for each partition of `delivery`, the number of its events that `stored` has."""
    for delivery_events in delivery.iterate_events():
        yield events.count_delivery_rows(connection, stored.id, stored.days, delivery_events["key"].to_numpy())


def _has_events_of(connection: Connection, stored: StoredDelivery, delivery: PartitionedDelivery) -> bool:
    """Decide whether `delivery` is the unversioned delivery `stored`, from what earlier formats recorded."""
    has_same_name = Path(stored.path).name == Path(format_path(delivery.directory)).name
    has_same_count = stored.event_count == delivery.event_count
    if not (has_same_name or has_same_count) or not delivery.days.issuperset(stored.days):
        return False
    if stored_count := events.count_delivery_rows(connection, stored.id, stored.days):
        return sum(_count_shared_events(connection, stored, delivery)) == stored_count
    return has_same_count and (has_same_name or bool(stored.days))  # its rows have been purged


def find_delivery(connection: Connection, path: Path, input_options: InputOptions) -> StoredDelivery | None:
    """Return the delivery that `path` holds or, if its files are missing or unrecognised, the last that it held."""
    source, stored = DeliverySource(path), None
    with suppress(InputError, OSError):
        version, stored = match_content(connection, path, source)
        if stored is None:
            delivery = read_partitioned_delivery(connection, source, apply_city_timezone(input_options, connection))
            stored = match_events(connection, delivery, version)
    return stored or next(iter(deliveries.list_at_path(connection, path)), None)


def update_path(connection: Connection, stored: StoredDelivery, path: Path) -> None:
    """Record `path` as the delivery's own if it has moved there. A copy does not change the path."""
    if not Path(stored.path).exists():
        deliveries.set_path(connection, stored.id, path)


def is_up_to_date(engine: Engine, path: Path, signature: str) -> bool:
    """Return True if the scheduler has no reason to run `path`, whose files now have this `signature`."""
    with engine.begin() as connection:
        scan = runs.get_scan(connection, path)
        if scan is not None and scan.signature == signature:
            return True
        stored = None
        with suppress(InputError):  # the run reports it
            version, stored = match_content(connection, path)
        if stored is None:
            return False
        update_path(connection, stored, path)
        if not stored.retracted:
            is_published = deliveries.is_published(connection, stored.id, version)
            is_sealed = bool(stored.days) and set(stored.days) <= set(days.list_days(connection, sealed=True))
            if not (is_published and (is_sealed or runs.has_signature(connection, stored.id, signature))):
                return False
        runs.save_scan(connection, path, stored.id, signature)
        return True
