"""Verdict counts by day, line and hour, as dense arrays for like-for-like trends."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from core.enums import MASK_CLASSES
from core.selection import Selection
from db.aggregates.aggregate_queries import STRATUM_KEY_EXPRESSIONS, CountSnapshot
from db.queries import fetch_tuples

UNKNOWN_NAME = ""  # of line 0 and region 0


def add_unknown_names(snapshot: CountSnapshot) -> CountSnapshot:
    """Return a view of `snapshot` in which a selection can filter on UNKNOWN_NAME."""
    source = snapshot.source
    line_names, region_names = ({0: UNKNOWN_NAME} | names for names in (source.line_names, source.region_names))
    return replace(snapshot, source=replace(source, line_names=line_names, region_names=region_names))


def query_day_line_counts(snapshot: CountSnapshot, selection: Selection, days: Sequence[date]) -> np.ndarray:
    """Return the counts of `selection` on the ascending `days`, as (days, line ids, verdicts)."""
    if selection.regions:
        strata = snapshot.query_strata(selection, ["day", "line"], day_groups=[days])
        day_ordinals, line_ids, row_counts = strata.keys["day"], strata.keys["line"], strata.counts[:, 0]
    else:
        day_ordinals, line_ids, *verdict_counts = _fetch_line_rows(snapshot, selection, days)
        row_counts = np.column_stack(verdict_counts)
    counts = np.zeros((len(days), _count_line_ids(snapshot), len(MASK_CLASSES)))
    counts[_find_day_indices(days, day_ordinals), line_ids] = row_counts
    return counts


def query_day_hour_counts(snapshot: CountSnapshot, selection: Selection, days: Sequence[date]) -> np.ndarray:
    """Return the counts of `selection` on the ascending `days`, as (days, selected hours, verdicts)."""
    strata = snapshot.query_strata(selection, ["day"], hourly=True, day_groups=[days])
    counts = np.zeros((len(days), *strata.counts.shape[1:]))
    counts[_find_day_indices(days, strata.keys["day"])] = strata.counts
    return counts


def query_line_hour_counts(snapshot: CountSnapshot, selection: Selection, days: Sequence[date]) -> np.ndarray:
    """Return the counts of `selection` summed over `days`, as (line ids, selected hours, verdicts)."""
    strata = snapshot.query_strata(selection, ["line"], hourly=True, day_groups=[days])
    counts = np.zeros((_count_line_ids(snapshot), *strata.counts.shape[1:]))
    counts[strata.keys["line"]] = strata.counts
    return counts


def _fetch_line_rows(snapshot: CountSnapshot, selection: Selection, days: Sequence[date]) -> list[np.ndarray]:
    """Return the columns day (an ordinal), line and each of MASK_CLASSES, for a selection without regions.

    Its table has one row for each day and line, so this omits the GROUP BY, which would more than double the time.
    """
    expressions = [STRATUM_KEY_EXPRESSIONS["day"], "line"]
    for verdict_index in range(1, len(MASK_CLASSES) + 1):
        terms = [f"tally[{end + 1}][{verdict_index}]" for _, end in selection.hour_ranges]
        terms += [f"-tally[{start}][{verdict_index}]" for start, _ in selection.hour_ranges if start]
        expressions.append(" + ".join(terms))
    columns_sql = ", ".join(f"string_agg(int4send({expression}), '')" for expression in expressions)
    rows_sql = snapshot.source.build_rows_sql(selection, ["day", "line"], [days])
    (encoded_columns,) = fetch_tuples(snapshot.connection, f"SELECT {columns_sql} FROM {rows_sql}")
    return [np.frombuffer(column or b"", ">i4").astype(np.int64) for column in encoded_columns]


def _count_line_ids(snapshot: CountSnapshot) -> int:
    return max(snapshot.source.line_names, default=0) + 1


def _find_day_indices(days: Sequence[date], day_ordinals: np.ndarray) -> np.ndarray:
    return np.searchsorted([day.toordinal() for day in days], day_ordinals)
