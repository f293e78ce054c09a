"""Which lines reported on each day, how many passengers they usually carry, and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from analysis.statistics.standardisation import DAY_TYPES, get_day_type_index
from core.selection import Selection
from db.aggregates.aggregate_queries import CountSnapshot
from db.aggregates.count_source import CountSource
from db.aggregates.line_strata import query_day_line_counts

MISSING_THRESHOLD = 0.1  # of a line's usual judged count, scaled by the day's overall level
MIN_USUAL_COUNT = 10  # a smaller line can have no passengers by chance
MIN_REPORTING_DAYS = 3  # before a line is expected to report
SMOOTHING_WEIGHT = 0.25  # of each reporting day, in the exponential moving average of a line's judged count


@dataclass(frozen=True, eq=False)
class LineActivity:
    """Each array is (`source.days`, line ids), unless stated."""

    source: CountSource
    counts: np.ndarray  # (days, line ids, verdicts)
    judged_counts: np.ndarray
    usual_counts: np.ndarray  # the passengers expected, whether or not the line reported
    is_missing: np.ndarray
    boardings: np.ndarray | None  # imported, on the scale of the judged counts; NaN where unknown

    @classmethod
    def from_database(
        cls, snapshot: CountSnapshot, boardings: pd.DataFrame, retirement_days: Mapping[str, date], latest_day: date
    ) -> Self:
        """`boardings` has line, day_type and boardings. A line is not expected from its day in `retirement_days` on."""
        source = snapshot.source
        counts = query_day_line_counts(snapshot, Selection(), source.days)
        judged_counts = np.einsum("dlv->dl", counts)
        day_types = np.array([get_day_type_index(day) for day in source.days], int)
        usual_counts, is_missing = _detect_missing_lines(judged_counts, day_types)

        scaled_boardings = None
        if len(boardings):
            scaled_boardings = _scale_boardings(boardings, np.where(is_missing, 0, judged_counts), day_types)
            usual_counts = np.where(np.isnan(scaled_boardings), usual_counts, scaled_boardings)
            is_missing |= (scaled_boardings > 0) & (judged_counts == 0)

        days = np.array(source.days, object)
        is_expected = np.repeat((days <= latest_day)[:, None], counts.shape[1], axis=1)
        for line_id, name in source.line_names.items():
            if name in retirement_days:
                is_expected[days >= retirement_days[name], line_id] = False
        is_missing &= is_expected
        is_missing[:, 0] = False
        usual_counts = np.where(is_missing | (judged_counts > 0), usual_counts, 0)
        return cls(source, counts, judged_counts, usual_counts, is_missing, scaled_boardings)

    def get_day_mask(self, selection: Selection) -> np.ndarray:
        return np.fromiter(map(selection.contains_day, self.source.days), bool)

    def get_line_mask(self, selection: Selection) -> np.ndarray:
        line_mask = np.full(self.counts.shape[1], not selection.lines)
        line_mask[[self.line_id_by_name[name] for name in selection.lines if name in self.line_id_by_name]] = True
        return line_mask

    @cached_property
    def line_id_by_name(self) -> dict[str, int]:
        return {name: line_id for line_id, name in self.source.line_names.items()}

    def compute_line_weights(self, selection: Selection) -> dict[int, float]:
        """Return boardings per judged event for each line id that has both, over the selected days if possible."""
        if self.boardings is None:
            return {}
        judged_counts = self.judged_counts
        is_known = ~np.isnan(self.boardings) & ~self.is_missing & (judged_counts > 0)
        is_selected = is_known & self.get_day_mask(selection)[:, None]
        is_used = np.where(is_selected.any(axis=0), is_selected, is_known)
        total_boardings = self.boardings.sum(axis=0, where=is_used)
        total_judged = judged_counts.sum(axis=0, where=is_used)
        line_ids = np.flatnonzero(total_boardings > 0).tolist()
        return {line_id: float(total_boardings[line_id] / total_judged[line_id]) for line_id in line_ids}


def _detect_missing_lines(judged_counts: np.ndarray, day_types: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each line's usual count on each day's type, and whether it is missing, both as (days, lines).

    The usual count is not updated while a line is missing, so the line stays missing until it reports again.
    """
    usual_counts = np.zeros_like(judged_counts)
    is_missing = np.zeros(judged_counts.shape, bool)
    averages = np.zeros((len(DAY_TYPES), judged_counts.shape[1]))
    reporting_day_counts = np.zeros(judged_counts.shape[1], int)
    for day_index, (counts, day_type) in enumerate(zip(judged_counts, day_types, strict=True)):
        average = averages[day_type]
        is_comparable = (average > 0) & (counts > 0)
        level = min(1, np.median(counts[is_comparable] / average[is_comparable])) if is_comparable.any() else 1
        is_expected = (average >= MIN_USUAL_COUNT) & (reporting_day_counts >= MIN_REPORTING_DAYS)
        is_missing[day_index] = is_expected & (counts < MISSING_THRESHOLD * level * average)

        is_reporting = (counts > 0) & ~is_missing[day_index]
        updated_average = np.where(average > 0, average + SMOOTHING_WEIGHT * (counts - average), counts)
        averages[day_type] = np.where(is_reporting, updated_average, average)
        usual_counts[day_index] = averages[day_type]
        reporting_day_counts += is_reporting
    return usual_counts, is_missing


def _scale_boardings(boardings: pd.DataFrame, judged_counts: np.ndarray, day_types: np.ndarray) -> np.ndarray:
    """Return boardings as (days, line ids), scaled within each type of day to the observed lines' judged total."""
    scaled_boardings = np.full(judged_counts.shape, np.nan)
    for day_type_index, day_type in enumerate(DAY_TYPES):
        rows = boardings[boardings["day_type"] == day_type]
        line_boardings = rows.set_index("line")["boardings"].reindex(range(judged_counts.shape[1])).to_numpy(float)
        type_counts = judged_counts[day_types == day_type_index]
        is_observed = (type_counts > 0) & (line_boardings > 0)
        if is_observed.any():
            scale = type_counts[is_observed].sum() / np.where(is_observed, line_boardings, 0).sum()
            scaled_boardings[day_types == day_type_index] = scale * line_boardings
    return scaled_boardings
