"""Run a sequence of deliveries, each isolated from the others' failures, and publish small ones in batches.

Publishing aggregates each changed day from all of its events. With a delivery for each of 2,000 buses, doing so after
every delivery would take quadratic time. A batch gives the same counts, since a delivery that shares an event or a
history with it is parsed only after the batch has been published.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from sqlalchemy import Engine

from db.connection import CONNECTION_ERRORS
from db.leases import lock_delivery
from db.repositories import deliveries, runs
from etl.aggregation import apply_city_timezone
from etl.classification import StagedDelivery
from etl.delivery.identity import RetractedDeliveryError
from etl.errors import is_permanent
from etl.executors.executor import InferenceExecutor
from etl.pipeline import commit_deliveries, stage_delivery
from etl.run_tracking import ParsedDelivery, RunTracker
from etl.scheduling.job_listener import JobListener
from etl.staging import RunOptions

MAX_BATCH_DELIVERIES = 100
MAX_BATCH_EVENTS = 50_000
MAX_BATCH_SECONDS = 60  # after which a batch takes no further delivery

log = logging.getLogger("maskmap")


class _BatchEntry(NamedTuple):
    delivery: StagedDelivery
    options: RunOptions
    signature: str | None


@dataclass
class _Batch:
    entries: list[_BatchEntry] = field(default_factory=list)
    leases: ExitStack = field(default_factory=ExitStack)
    keys: set[int] = field(default_factory=set)

    def is_full(self) -> bool:
        plans = [entry.delivery.plan for entry in self.entries]
        if len(plans) >= MAX_BATCH_DELIVERIES or sum(plan.event_count for plan in plans) >= MAX_BATCH_EVENTS:
            return True
        return bool(plans) and time.monotonic() - plans[0].run.start_time > MAX_BATCH_SECONDS

    def overlaps_delivery(self, parsed: ParsedDelivery) -> bool:
        """Return True if `parsed` may be one of the batch's deliveries, or has one of their events."""
        if not self.entries:
            return False
        partitions = (partition for partition, _ in parsed.content.partitions)
        key_columns = (keys for each in partitions for keys in (each.events["key"], each.former_keys))
        return parsed.stored is not None or not all(map(self.keys.isdisjoint, key_columns))


@dataclass
class DeliveryRunner:
    """A context manager, which publishes the last batch on exit. Failures go to `listener`, and are not raised."""

    engine: Engine
    options: RunOptions
    get_executor: Callable[[], InferenceExecutor]
    listener: JobListener
    needs_retry: bool = False  # some delivery was not run, for a reason that may be temporary
    _batch: _Batch = field(default_factory=_Batch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self._publish_batch()
        else:  # the staged rows stay, for the next run to resume
            self._batch.leases.close()

    def run_delivery(self, path: Path, signature: str | None = None) -> None:
        """Stage the delivery at `path`, and publish it now or with later ones.

        Args:
            signature: The scheduler's, which is stored on success. With one, the delivery is skipped if it is
                retracted, or if another process holds its lease or has run it since.
        """
        executor = self.get_executor()
        try:
            with ExitStack() as lease:
                if self._acquire_lease(lease, path, signature):
                    self._stage_delivery(path, executor, signature)
                    self._batch.leases.enter_context(lease.pop_all())
        except Exception as error:
            self.report_failure(path, error, signature)
        if self._batch.is_full():
            self._publish_batch()

    def report_failure(self, path: Path, error: Exception, signature: str | None) -> None:
        if isinstance(error, RetractedDeliveryError) and signature is not None:
            log.info("%s", error)
            return
        if isinstance(error, CONNECTION_ERRORS):
            self.engine.connect().close()  # raises if the database is down, which is no fault of this delivery
        self.needs_retry |= not is_permanent(error)
        self.listener.report_delivery_failure(path, error, signature)

    def _acquire_lease(self, stack: ExitStack, path: Path, signature: str | None) -> bool:
        """Enter the lease of `path` on `stack`. Return False if the delivery is to be skipped."""
        if not stack.enter_context(lock_delivery(self.engine, path, wait=False)):
            if signature is not None:
                log.info("%s is being run by another process.", path)
                self.needs_retry = True
                return False
            self._publish_batch()  # waiting while holding the batch's leases could deadlock
            stack.enter_context(lock_delivery(self.engine, path))
        if signature is None:
            return True
        with self.engine.connect() as connection:
            scan = runs.get_scan(connection, path)
        return scan is None or scan.signature != signature

    def _stage_delivery(self, path: Path, executor: InferenceExecutor, signature: str | None) -> None:
        with self.engine.connect() as connection:
            options = replace(self.options, input_options=apply_city_timezone(self.options.input_options, connection))
            has_history = bool(self._batch.entries and deliveries.list_at_path(connection, path))
        if has_history or any(entry.options != options for entry in self._batch.entries[:1]):
            self._publish_batch()
        with RunTracker(self.engine) as tracker:
            parsed = tracker.parse_delivery(path, options.input_options, force=options.force)
            if self._batch.overlaps_delivery(parsed):
                self._publish_batch()
                parsed = tracker.parse_delivery(path, options.input_options, force=options.force)
            is_large = parsed.content.event_count >= MAX_BATCH_EVENTS
            if is_large:
                self._publish_batch()  # which would otherwise wait for this delivery's inference
            name = deliveries.format_path(path).rpartition("/")[2]
            with self.listener.show_progress(f"Classifying {name}") as progress:
                delivery = stage_delivery(tracker, parsed, executor, options, progress)
        self._batch.entries.append(_BatchEntry(delivery, options, signature))
        if not is_large:  # a large delivery fills the batch
            for events in parsed.content.iterate_events():
                self._batch.keys.update(events["key"].tolist())

    def _publish_batch(self) -> None:
        batch, self._batch = self._batch, _Batch()
        with batch.leases:
            if batch.entries:
                self._publish_entries(batch.entries)

    def _publish_entries(self, entries: list[_BatchEntry]) -> None:
        """Publish `entries` together or, if that fails, one by one."""
        run = entries[0].delivery.plan.run
        try:
            with RunTracker(self.engine, [run.id] if len(entries) == 1 else []):
                summaries = commit_deliveries(self.engine, [entry.delivery for entry in entries], entries[0].options)
        except Exception as error:
            if len(entries) == 1:
                self.report_failure(run.path, error, entries[0].signature)
            else:
                for entry in entries:
                    self._publish_entries([entry])
            return
        for entry, summary in zip(entries, summaries, strict=True):
            try:
                if entry.signature is not None:
                    with self.engine.begin() as connection:
                        runs.save_scan(connection, summary.path, summary.delivery_id, entry.signature)
                self.listener.report_run(summary, summary.crashed_photos)
            except Exception as error:
                self.report_failure(summary.path, error, entry.signature)
