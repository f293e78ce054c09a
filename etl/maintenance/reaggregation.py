"""Aggregate the open days that a retraction, an exclusion or an erasure affects."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from db.aggregates.revisions import RevisionCause
from db.repositories import days
from etl.aggregation import aggregate_days


@dataclass(frozen=True)
class ReaggregationResult:
    days: list[date]
    sealed_days: list[date]  # affected, but unchanged
    note: str = ""

    def __str__(self) -> str:
        sentences = [f"Recounted: {', '.join(map(str, self.days)) or 'no day so far'}."]
        if self.sealed_days:
            sentences.append(f"Sealed, so unchanged: {', '.join(map(str, self.sealed_days))}.")
            sentences.append("To change such a day, run its deliveries again with `--replace DAY`.")
        if self.note:
            sentences.append(self.note)
        return " ".join(sentences)


def reaggregate_open_days(
    connection: Connection, affected_days: Iterable[date], cause: RevisionCause
) -> ReaggregationResult:
    """Aggregate those of `affected_days` that are open. The caller holds PUBLISH_LOCK."""
    affected_day_set = set(affected_days)
    open_days = sorted(affected_day_set.intersection(days.list_days(connection, sealed=False)))
    sealed_days = sorted(affected_day_set.intersection(days.list_days(connection, sealed=True)))
    aggregate_days(connection, open_days, cause)
    return ReaggregationResult(open_days, sealed_days)
