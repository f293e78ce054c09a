"""The daily job: run the given deliveries or an inbox's new ones, then purge expired personal data."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from core.settings import Settings
from db.leases import lock_deliveries
from db.repositories import city, runs
from db.repositories.deliveries import format_path
from etl.delivery.identity import is_up_to_date
from etl.errors import InputError
from etl.executors.executor import InferenceExecutor
from etl.maintenance import retention
from etl.maintenance.camera_exclusion import apply_exclusion_requests
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from etl.scheduling.delivery_runner import DeliveryRunner
from etl.scheduling.inbox import SkippedEntry, list_inbox
from etl.scheduling.job_listener import JobListener
from etl.scheduling.upload_state import UploadState, get_idle_time, get_top_level_signature, read_upload_state
from etl.staging import RunOptions

if TYPE_CHECKING:
    from etl.scheduling.scheduler import DailySchedule  # imports APScheduler, which `run` does not need

type ExecutorFactory = Callable[[], InferenceExecutor]

STALL_TIMEOUT_HOURS = 6  # after which an idle upload with a partial file is reported

log = logging.getLogger("maskmap")


@dataclass
class DailyJob:
    engine: Engine
    settings: Settings
    input_options: InputOptions
    listener: JobListener

    def process_paths(
        self,
        paths: Sequence[Path],
        executor: InferenceExecutor,
        *,
        reclassify: bool = False,
        replaced_days: Sequence[date] = (),
        force: bool = False,
    ) -> None:
        """Run the deliveries at `paths` independently or, with `replaced_days`, all or none. Then purge."""
        options = RunOptions(self.input_options, reclassify, frozenset(replaced_days), force)
        with self._run_maintenance_afterwards():
            if replaced_days:
                self._replace_days(paths, executor, options)
            else:
                self.run_paths(paths, executor, options)
        self.listener.report_job_success(None)

    def process_inbox(
        self, inbox: Path, quiet_period: timedelta, create_executor: ExecutorFactory, schedule: DailySchedule
    ) -> bool:
        """Run `inbox` once, and then purge. A failure is reported, not raised. Return False to be retried soon."""
        start_time = datetime.now(UTC)
        try:
            with self._run_maintenance_afterwards():
                is_complete = self.run_inbox(inbox, quiet_period, create_executor)
            due_day = schedule.get_due_day(start_time, is_uploading=not is_complete)
            are_alerts_delivered = self.listener.report_job_success(due_day)
        except Exception as error:
            self.listener.report_job_failure(error)
            return False
        return is_complete and are_alerts_delivered

    def run_paths(self, paths: Sequence[Path], executor: InferenceExecutor, options: RunOptions | None = None) -> None:
        """Run the deliveries at `paths`, with no maintenance. A failure is reported, not raised."""
        options = options or RunOptions(self.input_options)
        with DeliveryRunner(self.engine, options, lambda: executor, self.listener) as runner:
            for path in paths:
                runner.run_delivery(path)

    def run_inbox(self, inbox: Path, quiet_period: timedelta, create_executor: ExecutorFactory) -> bool:
        """Run each finished delivery that is new or has changed. Return False if some should be retried soon."""
        if not inbox.is_dir():
            raise InputError(f"The inbox {inbox} is not a directory.")
        listing = list_inbox(inbox, accepts_photos_alone=bool(self.input_options.photo_name_pattern))
        skipped_entries = list(self._select_finished(listing.skipped, quiet_period))
        is_complete = len(skipped_entries) == len(listing.skipped)
        with self.engine.connect() as connection:
            scans = runs.list_scans(connection)
        with ExitStack() as stack:
            stack.callback(self.listener.report_skipped, skipped_entries)
            get_executor = cache(lambda: stack.enter_context(create_executor()))  # an idle pass starts no workers
            runner = DeliveryRunner(self.engine, RunOptions(self.input_options), get_executor, self.listener)
            stack.enter_context(runner)
            for path in listing.deliveries:
                try:
                    state = self._read_state_if_changed(path, scans.get(format_path(path)))
                except Exception as error:
                    runner.report_failure(path, error, signature="")
                    continue
                if state is None:
                    continue
                if self._is_finished(state, quiet_period):
                    runner.run_delivery(path, state.signature)
                elif self._is_stalled(state):
                    reason = f"it still has a partial file, and has not changed for {STALL_TIMEOUT_HOURS} hours"
                    skipped_entries.append(SkippedEntry(path, reason, signature=state.signature))
                else:
                    log.info("%s is still being uploaded.", path)
                    is_complete = False
        return is_complete and not runner.needs_retry

    @contextmanager
    def _run_maintenance_afterwards(self) -> Iterator[None]:
        """Call `run_maintenance` after the block, even if it fails, but not if a signal interrupts it."""
        try:
            yield
        except Exception:
            self.run_maintenance()
            raise
        self.run_maintenance()

    def run_maintenance(self) -> None:
        """Apply the dashboard's pending exclusions, and purge expired personal data."""
        with self.engine.begin() as connection:
            city.save_retention_days(connection, self.settings.retention_days)
        try:
            apply_exclusion_requests(self.engine)
        finally:
            retention.purge_expired_data(self.engine, self.settings)

    def _replace_days(self, paths: Sequence[Path], executor: InferenceExecutor, options: RunOptions) -> None:
        with lock_deliveries(self.engine, paths):
            with self.listener.show_progress("Classifying") as progress:
                summaries = run_deliveries(
                    self.engine,
                    paths,
                    executor,
                    self.input_options,
                    progress,
                    reclassify=options.reclassify,
                    replaced_days=sorted(options.replaced_days),
                    force=options.force,
                )
            for summary in summaries:
                self.listener.report_run(summary, summary.crashed_photos)

    def _read_state_if_changed(self, path: Path, scan: runs.Scan | None) -> UploadState | None:
        """Return None if `path` needs no run. If it still matches its last `scan`, the database is not queried."""
        # Past the retention period its days are sealed, so late photos cannot count, and the tree is not walked.
        is_expired = scan and datetime.now(UTC) - scan.scanned_at > timedelta(self.settings.retention_days)
        if scan and is_expired and scan.signature.startswith(get_top_level_signature(path)):
            return None
        state = read_upload_state(path)
        if scan and scan.signature == state.signature:
            return None
        return None if is_up_to_date(self.engine, path, state.signature) else state

    def _get_idle_time(self, state: UploadState) -> timedelta:
        return get_idle_time(state, self.settings.data_directory / "uploads")

    def _is_finished(self, state: UploadState, quiet_period: timedelta) -> bool:
        if state.is_marked:
            return True
        return not state.has_partial_file and self._get_idle_time(state) >= quiet_period

    def _is_stalled(self, state: UploadState) -> bool:
        timeout = timedelta(hours=STALL_TIMEOUT_HOURS)
        return state.has_partial_file and self._get_idle_time(state) > timeout

    def _select_finished(self, entries: list[SkippedEntry], quiet_period: timedelta) -> Iterator[SkippedEntry]:
        """Yield `entries` with their signatures, except uploads in progress, which may yet become deliveries."""
        for entry in entries:
            try:
                state = read_upload_state(entry.path)
            except InputError, OSError:
                yield entry
                continue
            if self._is_finished(state, quiet_period) or self._is_stalled(state):
                yield replace(entry, signature=state.signature)
