"""The pipeline: parse each delivery, profile its cameras, classify and stage its events, and publish the counts."""

import time
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from sqlalchemy import Engine

from core.progress import ProgressCallback
from db.aggregates.revisions import RevisionCause, RevisionReason
from db.repositories.deliveries import format_path
from etl.aggregation import aggregate_days, apply_city_timezone
from etl.classification import StagedDelivery, classify_delivery
from etl.executors.executor import InferenceExecutor
from etl.parsing.input_options import InputOptions
from etl.publishing import publish_deliveries
from etl.run_summary import RunSummary, summarize_run
from etl.run_tracking import ParsedDelivery, RunTracker, record_success
from etl.staging import RunOptions, plan_staging

MAX_LISTED_PATHS = 5  # in the detail of a revision


def run_deliveries(
    engine: Engine,
    paths: Sequence[Path],
    executor: InferenceExecutor,
    input_options: InputOptions,
    progress: ProgressCallback,
    *,
    reclassify: bool = False,
    replaced_days: Sequence[date] = (),
    force: bool = False,
) -> list[RunSummary]:
    """Run the deliveries at `paths`, and publish them in one transaction. The caller holds their leases.

    `RunOptions` describes the keyword arguments.
    """
    with engine.connect() as connection:
        input_options = apply_city_timezone(input_options, connection)
    options = RunOptions(input_options, reclassify, frozenset(replaced_days), force)
    with RunTracker(engine) as tracker:
        deliveries = []
        for path in paths:
            parsed = tracker.parse_delivery(path, input_options, force=force)
            deliveries.append(stage_delivery(tracker, parsed, executor, options, progress))
        return commit_deliveries(engine, deliveries, options)


def stage_delivery(
    tracker: RunTracker,
    parsed: ParsedDelivery,
    executor: InferenceExecutor,
    options: RunOptions,
    progress: ProgressCallback,
) -> StagedDelivery:
    """Start a run of `parsed`, and stage an event row for each of its new events."""
    run = tracker.start_run(parsed, force=options.force)
    plan = plan_staging(tracker.engine, run, parsed.content, executor.model_id, options)
    return classify_delivery(tracker.engine, plan, executor, progress)


def commit_deliveries(engine: Engine, deliveries: Sequence[StagedDelivery], options: RunOptions) -> list[RunSummary]:
    """Publish `deliveries`, aggregate their days and finish their runs, in one transaction."""
    start_time = time.monotonic()
    cause = _describe_cause([delivery.plan.run.path for delivery in deliveries], options)
    with engine.begin() as connection:
        changed_days, gaining_days = publish_deliveries(connection, deliveries, options)
        aggregate_days(connection, changed_days, cause, gaining_days=gaining_days)
        for delivery in deliveries:
            record_success(connection, delivery.plan.run, delivery.plan.counts)
        publishing_seconds = time.monotonic() - start_time
        return [summarize_run(connection, delivery, publishing_seconds) for delivery in deliveries]


def _describe_cause(paths: Sequence[Path], options: RunOptions) -> RevisionCause:
    reason = RevisionReason.DELIVERY
    if options.replaced_days:
        reason = RevisionReason.REPLACEMENT
    elif options.reclassify:
        reason = RevisionReason.RECLASSIFICATION
    names = list(map(format_path, paths[:MAX_LISTED_PATHS]))
    if len(paths) > MAX_LISTED_PATHS:
        names.append(f"and {len(paths) - MAX_LISTED_PATHS:,} more")
    return RevisionCause(reason, ", ".join(names))
