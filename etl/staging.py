"""Compare a delivery with the stored events: which need classifying, and which only amend a stored row."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine

from core.enums import Verdict
from core.identifiers import normalize_repeated_identifiers
from db.repositories import city, days, events
from db.retention.erasure import fetch_erased_keys
from etl.delivery.delivery_reader import Delivery
from etl.delivery.diagnostics import describe_unknown_lines
from etl.delivery.gps_matching import create_position_resolver
from etl.delivery.partitioned_delivery import PartitionedDelivery, list_distinct_days
from etl.delivery.timezone_history import TimezoneHistory
from etl.parsing.input_options import InputOptions
from etl.parsing.spill import SpillList
from etl.run_tracking import Run, RunCounts

AMENDABLE_COLUMNS = ["longitude", "latitude", "line"]


@dataclass(frozen=True)
class RunOptions:
    input_options: InputOptions
    reclassify: bool = False  # replace the verdicts of other models
    replaced_days: frozenset[date] = frozenset()  # sealed days whose counts the deliveries replace entirely
    force: bool = False  # accept a replacement that loses data, and load a retracted delivery as a new one


class PlannedPartition(NamedTuple):
    """What inference needs of a partition."""

    delivery: Delivery  # without erased events
    unclassified_events: pd.DataFrame  # event rows that lack only a verdict and a quality


class StagedPartition(NamedTuple):
    """What publishing needs of a partition."""

    keys: np.ndarray  # of the events on open days
    amendments: pd.DataFrame  # key and AMENDABLE_COLUMNS, where they differ from this delivery's stored rows
    new_times: pd.DataFrame  # key, day and hour, of events that may be stored under an earlier time zone


@dataclass
class StagingPlan:
    """The totals of a delivery's partitions, and the partitions themselves, which are not in memory."""

    run: Run
    event_count: int
    rejects: pd.DataFrame
    is_resumed: bool  # an earlier run has left staged rows
    planned_partitions: SpillList[PlannedPartition] = field(default_factory=SpillList)
    staged_partitions: SpillList[StagedPartition] = field(default_factory=SpillList)
    known_count: int = 0
    sealed_count: int = 0
    erased_count: int = 0
    new_count: int = 0  # events for which the delivery has no published verdict
    unclassified_count: int = 0
    days: set[date] = field(default_factory=set)  # the open ones that have events
    gaining_days: set[date] = field(default_factory=set)  # that gain events
    offset_days: set[date] = field(default_factory=set)  # that have timestamps with UTC offsets
    former_days: set[date] = field(default_factory=set)  # on which an earlier time zone may have stored some events
    sealed_days: set[date] = field(default_factory=set)
    line_counts: Counter[str] = field(default_factory=Counter)  # of the events on open days
    unknown_lines: str = ""  # a description of the lines that no feed has

    @property
    def counts(self) -> RunCounts:
        return RunCounts(self.event_count, self.known_count, self.sealed_count, len(self.rejects))


def plan_staging(
    engine: Engine, run: Run, delivery: PartitionedDelivery, model_id: str, options: RunOptions
) -> StagingPlan:
    """Build the delivery's event rows, and stage those whose verdict another delivery already has."""
    with engine.begin() as connection:
        bounds = city.fetch_bounds(connection)
        sealed_days = set(days.list_days(connection, sealed=True)) - options.replaced_days
        model_row_id = events.get_or_create_model_id(connection, model_id)
        erased_keys = np.asarray(fetch_erased_keys(connection), "int64")
        is_resumed = events.has_staged_events(connection, run.delivery_id)
    resolver = create_position_resolver(delivery.directory, delivery.iterate_events(), options.input_options, bounds)
    plan = StagingPlan(run, delivery.event_count, pd.concat([delivery.rejects, *resolver.rejects]), is_resumed)
    planner = _PartitionPlanner(plan, sealed_days, erased_keys, model_row_id, options.reclassify)
    for index, (partition, history) in enumerate(delivery.partitions):
        rows = _build_event_rows(partition, resolver.resolve_partition(index, partition.events))
        with engine.begin() as connection:
            planner.add_partition(connection, partition, rows, history)
    with engine.connect() as connection:
        plan.unknown_lines = describe_unknown_lines(connection, plan.line_counts)
    return plan


@dataclass(frozen=True)
class _PartitionPlanner:
    plan: StagingPlan
    sealed_days: set[date]
    erased_keys: np.ndarray
    model_row_id: int
    reclassify: bool

    def add_partition(
        self, connection: Connection, partition: Delivery, rows: pd.DataFrame, history: TimezoneHistory
    ) -> None:
        """Add `partition` to the plan. `rows` has an event row for each of its events."""
        plan, run = self.plan, self.plan.run
        is_erased = rows["key"].isin(self.erased_keys).to_numpy()
        is_sealed, skipped_days = _find_sealed_events(rows["day"], history, self.sealed_days)
        is_loaded = ~is_sealed & ~is_erased
        new_times = rows.loc[history.affected & is_loaded, ["key", "day", "hour"]]
        rows = rows[is_loaded].assign(delivery=run.delivery_id, run=run.id, model=self.model_row_id)
        plan.erased_count += int(is_erased.sum())
        plan.sealed_count += int((is_sealed & ~is_erased).sum())
        plan.sealed_days.update(skipped_days)
        plan.days.update(list_distinct_days(rows["day"]))
        plan.offset_days.update(list_distinct_days(rows["day"][rows["has_offset"]]))
        plan.former_days.update(history.former_days.keys() - self.sealed_days)
        plan.line_counts.update({str(line): count for line, count in rows["line"].value_counts().items()})

        unclassified_events, amendments = self._compare_with_stored_rows(connection, rows)
        plan.unclassified_count += len(unclassified_events)
        plan.staged_partitions.append(StagedPartition(rows["key"].to_numpy(), amendments, new_times))
        partition = replace(partition, events=partition.events[~is_erased])
        plan.planned_partitions.append(PlannedPartition(partition, unclassified_events))

    def _compare_with_stored_rows(
        self, connection: Connection, rows: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return those of `rows` that need classifying, and the amendments."""
        plan, run, keys = self.plan, self.plan.run, rows["key"].to_numpy()
        stored_days = sorted(plan.days | plan.former_days)
        column_names = ("quality", "model", "delivery", *AMENDABLE_COLUMNS)
        published_rows = events.fetch_published_events(connection, stored_days, *column_names, keys=keys)
        final_rows = _select_final_verdicts(published_rows, self.model_row_id if self.reclassify else None)
        is_known = rows["key"].isin(published_rows["key"])
        new_rows = rows[~rows["key"].isin(final_rows["key"][final_rows["delivery"] == run.delivery_id])]
        plan.known_count += int(is_known.sum())
        plan.gaining_days.update(list_distinct_days(rows["day"][~is_known]))
        plan.new_count += len(new_rows)

        own_rows = published_rows[published_rows["delivery"] == run.delivery_id]
        if plan.is_resumed:
            resumed_rows = events.resume_staged_events(connection, run.delivery_id, run.id, self.model_row_id, keys)
            new_rows = new_rows[~new_rows["key"].isin(resumed_rows["key"])]
            own_rows = pd.concat([own_rows, resumed_rows], join="inner")
        return _stage_known_verdicts(connection, new_rows, final_rows), _find_amendments(rows, own_rows)


def _build_event_rows(delivery: Delivery, positions: pd.DataFrame) -> pd.DataFrame:
    local_times = delivery.events["local"].dt
    return delivery.events.drop(columns=["event", "time", "local", "fold"]).assign(
        day=local_times.normalize(),
        hour=local_times.hour,
        vehicle=normalize_repeated_identifiers(delivery.events["vehicle"]),
        **{name: positions[name] for name in positions.columns},
    )


def _find_sealed_events(
    event_days: pd.Series, history: TimezoneHistory, sealed_days: set[date]
) -> tuple[np.ndarray, list[date]]:
    """Return whether each event is on a sealed day, in the current or an earlier time zone; and those days."""
    is_sealed = event_days.isin(pd.to_datetime(list(sealed_days))).to_numpy().copy()
    skipped_days = set(list_distinct_days(event_days[is_sealed]))
    for day in sealed_days.intersection(history.former_days):
        is_sealed[history.former_days[day]] = True
        skipped_days.add(day)
    return is_sealed, sorted(skipped_days)


def _find_amendments(rows: pd.DataFrame, stored_rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` whose position or line is known and differs from that in `stored_rows`."""
    columns = ["key", *AMENDABLE_COLUMNS]
    if stored_rows.empty:
        return stored_rows[columns]
    pairs = rows[columns].merge(stored_rows[columns], on="key", suffixes=("", "_stored"))
    has_moved = (pairs["longitude"] != pairs["longitude_stored"]) | (pairs["latitude"] != pairs["latitude_stored"])
    has_new_position = pairs["longitude"].notna() & has_moved
    has_new_line = (pairs["line"] != "") & (pairs["line"] != pairs["line_stored"])
    return pairs.loc[has_new_position | has_new_line, columns].drop_duplicates("key")


def _select_final_verdicts(published_rows: pd.DataFrame, required_model: int | None) -> pd.DataFrame:
    """Return the `published_rows` that need no new verdict: those that are readable, and by any `required_model`."""
    is_final = published_rows["verdict"] != Verdict.UNREADABLE
    if required_model is not None:
        is_final &= published_rows["best"] & (published_rows["model"] == required_model)
    return published_rows[is_final]


def _stage_known_verdicts(connection: Connection, rows: pd.DataFrame, final_rows: pd.DataFrame) -> pd.DataFrame:
    """Stage those of `rows` that have a verdict in `final_rows`, with that verdict. Return the others."""
    if final_rows.empty:
        return rows
    verdicts = final_rows.loc[final_rows["best"], ["key", "verdict", "quality", "model"]]
    known_rows = rows.drop(columns="model").merge(verdicts, on="key")
    events.stage_events(connection, known_rows)
    return rows[~rows["key"].isin(known_rows["key"])]
