"""Identify and parse a delivery, and record the start and the outcome of its run."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from sqlalchemy import Connection, Engine

from db.connection import CONNECTION_ERRORS, RUN_LOCK, acquire_advisory_lock
from db.repositories import deliveries, runs
from db.repositories.deliveries import DeliveryVersion, StoredDelivery
from etl.delivery import identity
from etl.delivery.partitioned_delivery import PartitionedDelivery, read_partitioned_delivery
from etl.delivery.photo_listing import DeliverySource
from etl.parsing.input_options import InputOptions


@dataclass(frozen=True)
class Run:
    id: int
    delivery_id: int
    path: Path
    version: DeliveryVersion
    is_repeat: bool  # this version has been published before
    start_time: float  # time.monotonic()


@dataclass(frozen=True)
class ParsedDelivery:
    content: PartitionedDelivery
    version: DeliveryVersion
    stored: StoredDelivery | None  # the delivery that had this content or a prefix of it
    start_time: float  # time.monotonic()


class RunCounts(NamedTuple):
    """The fields are named for the columns of `runs`."""

    events: int
    known: int  # counted before, so not classified again
    sealed: int  # on sealed days, so omitted
    rejected: int  # rows


class RunTracker:
    """A context manager that records each of its runs as failed if the block raises."""

    def __init__(self, engine: Engine, run_ids: Iterable[int] = ()) -> None:
        self.engine = engine
        self.run_ids = list(run_ids)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        if not isinstance(error, Exception):  # after a signal, the runs show as interrupted
            return
        with suppress(*CONNECTION_ERRORS), self.engine.begin() as connection:
            for run_id in self.run_ids:
                runs.record_failure(connection, run_id, str(getattr(error, "orig", error)))

    def parse_delivery(self, path: Path, input_options: InputOptions, *, force: bool) -> ParsedDelivery:
        """Parse the delivery at `path`, and match its content to a stored delivery.

        Raises:
            RetractedDeliveryError: It is retracted, and `force` is false.
        """
        start_time, source = time.monotonic(), DeliverySource(path)
        try:
            with self.engine.begin() as connection:
                version, stored = identity.match_content(connection, path, source)
            if stored is not None and stored.retracted and not force:
                raise identity.RetractedDeliveryError(path)
            with self.engine.connect() as connection:
                delivery = read_partitioned_delivery(connection, source, input_options)
        except identity.RetractedDeliveryError:
            raise
        except Exception:  # an unreadable delivery gets a run too, so that `status` shows the error
            with suppress(*CONNECTION_ERRORS), self.engine.begin() as connection:
                self.run_ids.append(runs.start_run(connection, path).run)
            raise
        return ParsedDelivery(delivery, version, stored, start_time)

    def start_run(self, parsed: ParsedDelivery, *, force: bool) -> Run:
        """Match `parsed` to a stored delivery or create one, and start its run. It raises as `parse_delivery` does."""
        with self.engine.begin() as connection:
            acquire_advisory_lock(connection, RUN_LOCK)  # concurrent runs of two copies must find each other's version
            stored = parsed.stored or deliveries.find_by_version(connection, parsed.version)
            stored = stored or identity.match_events(connection, parsed.content, parsed.version)
            if stored is not None and stored.retracted and not force:
                connection.commit()  # keeps the version that match_events recorded
                raise identity.RetractedDeliveryError(parsed.content.directory)
            run = _record_start(connection, parsed, stored)
        self.run_ids.append(run.id)
        return run


def record_success(connection: Connection, run: Run, counts: RunCounts) -> None:
    """Record the success of `run`, in the transaction that publishes it."""
    runs.finish_run(connection, run.id, **counts._asdict())
    if counts.events:
        deliveries.save_version(connection, run.delivery_id, run.version, published=True)


def _record_start(connection: Connection, parsed: ParsedDelivery, stored: StoredDelivery | None) -> Run:
    path, version = parsed.content.directory, parsed.version
    if stored is None or stored.retracted:
        delivery_id = deliveries.create_delivery(connection, path)
    else:
        delivery_id = stored.id
        identity.update_path(connection, stored, path)
    is_repeat = deliveries.is_published(connection, delivery_id, version)
    if parsed.content.event_count:  # a table with only a header is a prefix of every other
        deliveries.save_version(connection, delivery_id, version, published=False)
    run_id = runs.start_run(connection, path, delivery_id).run
    return Run(run_id, delivery_id, path, version, is_repeat, parsed.start_time)
