"""The revision log: each change to the published counts, with the city's daily totals before and after it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import NamedTuple

import pandas as pd
from sqlalchemy import Connection, func, select, text

from core.actor import get_actor
from db.queries import read_dataframe
from db.retention.deletions import ERASURE_REASON, DataKind
from db.schema.counts import MODEL_COUNTS
from db.schema.revisions import REVISION_DAYS, REVISIONS

# An erasure is recorded before the day is recounted: at once for an open day, and on replacement for a sealed one.
ERASED_DAYS_QUERY = text("""SELECT day FROM unnest(CAST(:days AS date[])) AS revised (day)
    JOIN deletions ON subject = to_char(day, 'YYYY-MM-DD') AND kind = :kind AND deletions.reason = :reason
    WHERE NOT EXISTS (SELECT FROM revision_days JOIN revisions ON revisions.id = revision
        WHERE revision_days.day = revised.day AND created_at > deleted_at)""")


class RevisionReason(StrEnum):
    """Why days were aggregated. The values are stored and exported."""

    DELIVERY = "delivery"
    RECLASSIFICATION = "reclassification"
    REPLACEMENT = "replacement"
    RETRACTION = "retraction"
    RETRACTION_UNDONE = "retraction undone"
    EXCLUSION = "exclusion"
    EXCLUSION_UNDONE = "exclusion undone"
    ERASURE = "erasure"
    CITY_UPDATE = "city update"


@dataclass(frozen=True)
class RevisionCause:
    reason: RevisionReason
    detail: str = ""  # such as a delivery's path, or a vehicle
    actor: str | None = None  # by default, the account that runs the command


class DailyTotals(NamedTuple):
    events: int = 0
    judged: int = 0
    mask: int = 0


def fetch_daily_totals(connection: Connection, days: Collection[date]) -> dict[date, DailyTotals]:
    """Return the city's published totals on each of `days`; zeros for a day with no counts."""
    counts = MODEL_COUNTS.c
    judged = counts.mask + counts.incorrect + counts.none
    events = judged + counts.no_face + counts.unreadable
    query = select(counts.day, func.sum(events), func.sum(judged), func.sum(counts.mask))
    rows = connection.execute(query.where(counts.day.in_(days)).group_by(counts.day))
    return dict.fromkeys(days, DailyTotals()) | {day: DailyTotals(*totals) for day, *totals in rows}


def record_revision(connection: Connection, cause: RevisionCause, totals_before: Mapping[date, DailyTotals]) -> None:
    """Log a revision of the days of `totals_before`, which have just been aggregated. The caller holds PUBLISH_LOCK."""
    detail = cause.detail.encode(errors="backslashreplace").decode()
    statement = REVISIONS.insert().values(reason=cause.reason.value, detail=detail, actor=cause.actor or get_actor())
    revision_id = connection.execute(statement.returning(REVISIONS.c.id)).scalar_one()
    parameters = {"days": list(totals_before), "kind": DataKind.EVENT_ROWS.value, "reason": ERASURE_REASON}
    erased_days = set(connection.scalars(ERASED_DAYS_QUERY, parameters))
    totals_after = fetch_daily_totals(connection, list(totals_before))
    rows = [(revision_id, day, *totals_before[day], *totals_after[day]) for day in totals_before]
    connection.execute(REVISION_DAYS.insert().values(rows))
    if erased_days:  # any earlier total, minus the new one, would give the erased events' verdicts
        clear_totals = REVISION_DAYS.update().where(REVISION_DAYS.c.day.in_(erased_days))
        connection.execute(clear_totals.values(mask_before=None))
        connection.execute(clear_totals.where(REVISION_DAYS.c.revision < revision_id).values(mask_after=None))


def fetch_revisions(connection: Connection, limit: int | None = None, *, first_loads: bool = True) -> pd.DataFrame:
    """Return a row for each day of each revision, newest first: at most `limit` rows.

    The columns are revision, created_at, reason, detail, actor and day; then events, judged, mask and rate, each with
    the suffixes `_before` and `_after`. Without `first_loads`, a day's first publication is omitted. Mask and
    rate are null where they predate an erasure.
    """
    days = REVISION_DAYS.c
    columns = [days.revision, *REVISIONS.c["created_at", "reason", "detail", "actor"], *list(days)[1:]]
    query = select(*columns).join_from(REVISION_DAYS, REVISIONS).order_by(days.revision.desc(), days.day.desc())
    if not first_loads:
        query = query.where((days.events_before > 0) | (REVISIONS.c.reason != RevisionReason.DELIVERY.value))
    table = read_dataframe(connection, query.limit(limit))
    for suffix in ("before", "after"):
        table[f"rate_{suffix}"] = table[f"mask_{suffix}"].astype(float) / table[f"judged_{suffix}"].astype(float)
    return table.astype({"mask_before": "Int64", "mask_after": "Int64"})
