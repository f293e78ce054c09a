"""The lines that are missing from a selection, and the share of its usual passengers that each row represents."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from analysis.city_metadata import CityMetadata
from analysis.statistics.standardisation import sum_by_group
from core.selection import Selection

PERIOD_LABELS: dict[str, Callable[[date], str | int]] = {  # as in a table of counts, finest first
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(days=day.weekday())).isoformat(),
    "month": lambda day: f"{day:%Y-%m}",
    "weekday": date.isoweekday,
}


def list_missing_lines(metadata: CityMetadata, selection: Selection) -> pd.DataFrame:
    """Return the lines that are missing on any day of `selection`, the largest `share` first.

    The columns are line, since (the start of its latest gap), days (missing, within the selection), usual_passengers
    (a day) and share (of the selection's usual passengers that were lost).
    """
    activity = metadata.line_activity
    day_mask = activity.get_day_mask(selection)
    is_missing = activity.is_missing & day_mask[:, None] & activity.get_line_mask(selection)
    usual_counts = np.zeros_like(activity.usual_counts)
    if is_missing.any():
        _, line_shares = _compute_line_shares(metadata, selection, None)
        usual_counts = activity.usual_counts * day_mask[:, None] * line_shares[:, 0]
    lost_counts = usual_counts.sum(axis=0, where=is_missing)
    has_reported = (activity.judged_counts > 0) & ~activity.is_missing

    rows = []
    for line_id in np.flatnonzero(lost_counts).tolist():
        missing_indices = np.flatnonzero(is_missing[:, line_id])
        last_report_index = np.flatnonzero(has_reported[: missing_indices[-1], line_id]).max(initial=-1)
        gap_index = last_report_index + 1 + activity.is_missing[last_report_index + 1 :, line_id].argmax()
        rows.append(
            (
                activity.source.line_names[line_id],
                activity.source.days[gap_index],
                len(missing_indices),
                round(lost_counts[line_id] / len(missing_indices)),
                lost_counts[line_id] / usual_counts.sum(),
            )
        )
    table = pd.DataFrame(rows, columns=["line", "since", "days", "usual_passengers", "share"])
    return table.sort_values(["share", "line"], ascending=[False, True], ignore_index=True)


def compute_represented_shares(metadata: CityMetadata, selection: Selection, columns: Mapping[str, Any]) -> np.ndarray:
    """Return, for each row of `columns`, the share of its usual passengers whose lines were not missing."""
    activity = metadata.line_activity
    row_count = len(columns["events"])
    day_mask = activity.get_day_mask(selection)
    is_missing = activity.is_missing[day_mask]
    if not is_missing.any() or not is_missing[:, activity.get_line_mask(selection)].any():
        return np.ones(row_count)

    usual_counts = activity.usual_counts[day_mask]
    counts = np.stack([usual_counts * is_missing, usual_counts], axis=1)  # (days, lost or usual, lines)
    period_indices = np.zeros(row_count, int)
    if period := next((name for name in PERIOD_LABELS if name in columns), None):
        labels = pd.Index([PERIOD_LABELS[period](day) for day in activity.source.list_days(selection)])
        day_periods, period_labels = labels.factorize()
        counts = sum_by_group(counts, day_periods, len(period_labels))
        period_indices = pd.Index(period_labels).get_indexer(columns[period])
    else:
        counts = counts.sum(axis=0, keepdims=True)

    if "line" in columns:
        name_indices, names = pd.factorize(columns["line"])
        line_ids = np.array([activity.line_id_by_name.get(name, 0) for name in names.tolist()], int)
        group_indices = line_ids[name_indices]
    elif grouping := next((name for name in activity.source.line_sets if name in columns), None):
        line_sets = activity.source.line_sets[grouping]
        _, line_shares = _compute_line_shares(metadata, selection, None)
        memberships = np.zeros((len(line_shares), len(line_sets.names)))
        memberships[line_sets.list_members()] = 1
        counts = counts @ (line_shares * memberships)
        group_indices = pd.Index(line_sets.names).get_indexer(columns[grouping])
    else:
        area = next((name for name in ("region", "district") if name in columns), None)
        area_names, line_shares = _compute_line_shares(metadata, selection, area)
        counts = counts @ line_shares
        group_indices = area_names.get_indexer(columns[area]) if area else np.zeros(row_count, int)
    lost_counts, row_usual_counts = counts[period_indices, :, group_indices].T
    shares: np.ndarray = (1 - lost_counts / row_usual_counts.clip(1e-9)).round(3)
    return shares


def _compute_line_shares(metadata: CityMetadata, selection: Selection, area: str | None) -> tuple[pd.Index, np.ndarray]:
    """Return the names of the regions or districts, and the share (line ids, names) of each line's passengers in each.

    Only the selected lines, regions and hours count. The shares are over the whole history. Without `area`, there is
    one column.
    """
    activity = metadata.line_activity
    line_mask = activity.get_line_mask(selection)
    if area is None and not selection.regions and selection.hours == Selection.hours:
        return pd.Index([""]), line_mask[:, None].astype(float)

    history = Selection(hours=selection.hours, regions=selection.regions)

    def query_shares() -> tuple[pd.Index, np.ndarray]:
        with metadata.count_reader.open_snapshot() as snapshot:
            days = replace(history, end_date=activity.source.days[-1])
            strata = snapshot.query_strata(days, ["line", area] if area else ["line"])
            labels = snapshot.get_labels(area, strata.keys[area]) if area else np.full(len(strata.counts), "")
        area_indices, area_names = pd.Index(labels).factorize()
        counts = np.zeros((len(line_mask), max(1, len(area_names))))
        is_known = strata.keys["line"] < len(line_mask)
        np.add.at(
            counts, (strata.keys["line"][is_known], area_indices[is_known]), strata.counts.sum(axis=(1, 2))[is_known]
        )
        return area_names, counts / activity.judged_counts.sum(axis=0).clip(1)[:, None]

    area_names, shares = metadata.cache.get_or_compute(("line shares", history, area), query_shares)
    return area_names, shares * line_mask[:, None]
