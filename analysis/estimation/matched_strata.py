"""Query two periods' counts in strata of line, hour and type of day, reading as few rows as their mix allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from analysis.cache import ResultCache
from analysis.city_metadata import CityMetadata
from analysis.statistics.error_models import ErrorModel
from analysis.statistics.standardisation import DAY_TYPES, get_day_type_index, match_strata, sum_by_group
from core.enums import MASK_CLASSES
from core.selection import Selection
from db.aggregates.aggregate_queries import CountSnapshot
from db.aggregates.line_strata import add_unknown_names

# Strata are pooled unless their mix could move a change by more than this, and by more than chance would.
MAX_POOLED_MIX_EFFECT = 0.005
MAX_POOLED_STANDARD_ERRORS = 0.5  # of a line's change, for its mix of times
MAX_POOLED_VOLUME_SCORE = 4  # in standard errors of a line's share of the passengers
MIN_RATE_GAP = 0.1  # assumed between a line and the other lines of a hexagon
MIN_DAYS_FOR_SUBTRACTION = 15
POOLED_LINES = -1  # in place of a line id


@dataclass(frozen=True)
class StratumCounts:
    """Both periods' counts in cells of one line and the other `keys`."""

    keys: dict[str, np.ndarray]  # each (cells,), as in `Strata`
    counts: np.ndarray  # (cells, hours or 1, 2 periods, error models, verdicts)

    def select_cells(self, indices: np.ndarray) -> StratumCounts:
        return StratumCounts({name: values[indices] for name, values in self.keys.items()}, self.counts[indices])

    def add_share_offsets(self, offsets: np.ndarray) -> StratumCounts:
        """Return the counts whose verdict shares are higher by `offsets` (cells, periods, error models, verdicts)."""
        return replace(self, counts=self.counts + offsets[:, None] * self.counts.sum(axis=(3, 4), keepdims=True))


@dataclass(frozen=True)
class StrataQuery:
    """The days of two periods, and the queries for their strata."""

    snapshot: CountSnapshot
    cache: ResultCache
    scope: Selection  # without dates
    days_by_group: dict[tuple[int, int, int], tuple[date, ...]]  # by period, index of the error model and type of day
    error_models: list[ErrorModel]

    @classmethod
    def from_selections(cls, metadata: CityMetadata, snapshot: CountSnapshot, selections: Sequence[Selection]) -> Self:
        """Group the days of `selections`. A type of day that one period lacks is left out, as it cannot match."""
        period_days = [snapshot.source.list_days(selection) for selection in selections]
        shared_day_types = set.intersection(*(set(map(get_day_type_index, days)) for days in period_days))
        error_models: list[ErrorModel] = []
        days_by_group = {}
        for period, days in enumerate(period_days):
            for model, model_days in metadata.group_days_by_error_model(days).items():
                if model not in error_models:
                    error_models.append(model)
                for day_type in sorted(shared_day_types):
                    if typed_days := tuple(day for day in model_days if get_day_type_index(day) == day_type):
                        days_by_group[period, error_models.index(model), day_type] = typed_days
        scope = replace(selections[1], start_date=None, end_date=None, weekdays=())
        return cls(add_unknown_names(snapshot), metadata.cache, scope, days_by_group or {(0, 0, 0): ()}, error_models)

    def get_counts(self, key_names: Sequence[str], *, by_time: bool) -> StratumCounts:
        """Return `query_counts`, cached, since the changes of several groupings share it."""
        cache_key = ("strata", self.scope, tuple(self.days_by_group.items()), tuple(key_names), by_time)
        return self.cache.get_or_compute(cache_key, lambda: self.query_counts(key_names, by_time=by_time))

    def restrict_to_lines(self, line_ids: np.ndarray) -> StrataQuery:
        lines = tuple(self.snapshot.get_labels("line", line_ids).tolist())
        return replace(self, scope=replace(self.scope, lines=lines))

    def query_counts(self, key_names: Sequence[str], *, by_time: bool) -> StratumCounts:
        """Return the counts by `key_names`; if `by_time`, by hour and type of day too."""
        # Rollups cover a long period in fewer rows than its weekdays, so those are the period less its weekends.
        day_count = max(map(len, self.days_by_group.values()))
        subtracts_weekends = by_time and day_count >= MIN_DAYS_FOR_SUBTRACTION and "weekday" not in key_names
        days_by_group: dict[tuple[int, int, int], list[date]] = {}
        for (period, model_index, day_type), days in self.days_by_group.items():
            days_by_group.setdefault((period, model_index, day_type * by_time), []).extend(days)
            if subtracts_weekends and day_type:
                days_by_group.setdefault((period, model_index, 0), []).extend(days)
        day_groups = [sorted(days) for days in days_by_group.values()]
        strata = self.snapshot.query_strata(self.scope, key_names, hourly=by_time, day_groups=day_groups)

        periods, model_indices, day_types = np.array(list(days_by_group))[strata.keys["day_group"]].T
        row_indices, cell_indices = _index_cells([strata.keys[name] for name in key_names])
        day_type_count = len(DAY_TYPES) if by_time else 1
        cell_shape = (strata.counts.shape[1], 2, len(self.error_models), len(MASK_CLASSES))
        counts = np.zeros((len(row_indices), day_type_count, *cell_shape))
        counts[cell_indices, day_types, :, periods, model_indices] = strata.counts
        if subtracts_weekends:
            counts[:, 0] -= counts[:, 1:].sum(axis=1)
        keys = {name: strata.keys[name][row_indices].repeat(day_type_count) for name in key_names}
        return StratumCounts(keys, counts.reshape(-1, *cell_shape))


@dataclass(frozen=True)
class TimeEffects:
    """How each line's mix of hours and types of day affects its change. The arrays are indexed by line id."""

    offsets: np.ndarray  # (lines, periods, error models, verdicts): matched shares less pooled shares
    is_split: np.ndarray  # the effect is too large for an offset
    is_pooled: np.ndarray  # if neither this nor `is_split`, no stratum of the line matches

    @classmethod
    def from_query(cls, query: StrataQuery) -> Self:
        table = query.get_counts(["line"], by_time=True)
        line_ids, line_count = table.keys["line"], max(query.snapshot.source.line_names) + 1
        strata_counts = table.counts.reshape(-1, *table.counts.shape[2:])
        stratum_lines = line_ids.repeat(table.counts.shape[1])
        matched_sums = match_strata(strata_counts, np.ones(len(strata_counts)), stratum_lines, line_count)
        line_counts = sum_by_group(table.counts.sum(axis=1), line_ids, line_count)
        judged_counts = line_counts.sum(axis=(2, 3))
        offsets = matched_sums.compute_shares() - line_counts / judged_counts.clip(1)[:, :, None, None]

        mix_effects = np.diff(offsets[..., 0].sum(axis=2), axis=1)[:, 0]
        rates = (line_counts[..., 0].sum(axis=(1, 2)).clip(0) + 1) / (judged_counts.sum(axis=1) + 2)
        standard_errors = np.sqrt((rates * (1 - rates)).clip(0) * (1 / judged_counts.clip(1)).sum(axis=1))
        max_mix_effects = np.maximum(MAX_POOLED_MIX_EFFECT, MAX_POOLED_STANDARD_ERRORS * standard_errors)
        is_split = np.abs(mix_effects) > max_mix_effects
        return cls(np.nan_to_num(offsets), is_split, ~is_split & ~np.isnan(mix_effects))


def query_area_strata(query: StrataQuery, key_names: Sequence[str], *, pools_lines: bool) -> list[StratumCounts]:
    """Return strata by `key_names`, which include the line, split by time only for the lines where that matters.

    Splitting every line would multiply the size of the query by sixty. The other lines' small time effects are
    removed as offsets. With `pools_lines`, the lines whose share of the passengers is stable form one stratum.
    """
    effects = TimeEffects.from_query(query)
    if pools_lines:
        pool, line_table = _query_with_pooled_lines(query, effects)
        tables = [pool]
    else:
        tables, line_table = [], query.get_counts(key_names, by_time=False)
    line_table = line_table.select_cells(effects.is_pooled[line_table.keys["line"]])
    tables.append(line_table.add_share_offsets(effects.offsets[line_table.keys["line"]]))
    if effects.is_split.any():
        tables.append(query.restrict_to_lines(np.flatnonzero(effects.is_split)).get_counts(key_names, by_time=True))
    return tables


def _query_with_pooled_lines(query: StrataQuery, effects: TimeEffects) -> tuple[StratumCounts, StratumCounts]:
    """Return the stable lines' total by region and hexagon, offsets included; then the other lines' own counts.

    The total is read from the table without lines, which has about a tenth of the rows.
    """
    regions = query.get_counts(["line", "region"], by_time=False)
    line_ids = regions.keys["line"]
    is_separate = ~effects.is_pooled[line_ids] | _detect_unstable_cells(regions)
    separate_line_ids = np.unique(line_ids[is_separate])
    totals = query.query_counts(["region", "hexagon"], by_time=False)
    separate = StratumCounts(dict.fromkeys(["line", *totals.keys], np.array([], int)), totals.counts[:0])
    if len(separate_line_ids):
        separate = query.restrict_to_lines(separate_line_ids).query_counts(["line", "region", "hexagon"], by_time=False)

    keys = {name: np.concatenate([totals.keys[name], separate.keys[name]]) for name in totals.keys}
    row_indices, cell_indices = _index_cells(list(keys.values()))
    pool = StratumCounts(
        {name: values[row_indices] for name, values in keys.items()}
        | {"line": np.full(len(row_indices), POOLED_LINES)},
        sum_by_group(np.concatenate([totals.counts, -separate.counts]), cell_indices, len(row_indices)),
    )

    # A hexagon gets the mean offset of its region's stable lines.
    region_count = regions.keys["region"].max(initial=0) + 1
    stable = regions.select_cells(~np.isin(line_ids, separate_line_ids))
    weights = stable.counts.sum(axis=(1, 3, 4))[:, :, None, None]
    offset_sums = sum_by_group(effects.offsets[stable.keys["line"]] * weights, stable.keys["region"], region_count)
    region_offsets = offset_sums / sum_by_group(weights, stable.keys["region"], region_count).clip(1)
    return pool.add_share_offsets(region_offsets[pool.keys["region"]]), separate


def _detect_unstable_cells(regions: StratumCounts) -> np.ndarray:
    """Return whether the passengers of each line and region, or of its whole line, changed enough to bias a pool."""
    judged_counts = regions.counts.sum(axis=(1, 3, 4))  # (cells, periods)
    mask_counts = regions.counts[..., 0].sum(axis=(1, 2, 3))
    line_ids, line_indices = np.unique(regions.keys["line"], return_inverse=True)
    line_counts = sum_by_group(judged_counts, line_indices, len(line_ids))
    matched_counts = line_counts[line_counts.all(axis=1)]
    if not len(matched_counts):
        return np.ones(len(judged_counts), bool)
    usual_ratio = np.median(matched_counts[:, 1] / matched_counts[:, 0])

    cell_totals, region_ids = judged_counts.sum(axis=1).clip(1), regions.keys["region"]
    region_rates = np.bincount(region_ids, mask_counts) / np.bincount(region_ids, cell_totals).clip(1)
    rate_gaps = np.abs(mask_counts / cell_totals - region_rates[region_ids]).clip(MIN_RATE_GAP)

    is_unstable = np.zeros(len(judged_counts), bool)
    for before, after in (judged_counts.T, line_counts[line_indices].T):
        excess_counts = np.abs(after - usual_ratio * before)
        scores = excess_counts / np.sqrt(usual_ratio * (before + after).clip(1))
        # The line's share of a hexagon moves furthest if it is one half, and then by this much.
        share_changes = excess_counts / (after + usual_ratio * before).clip(1e-9) / 2
        is_unstable |= (scores > MAX_POOLED_VOLUME_SCORE) & (share_changes * rate_gaps > MAX_POOLED_MIX_EFFECT)
    return is_unstable


def _index_cells(key_columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return a row index for each distinct combination of `key_columns`, and each row's index into those."""
    cell_indices = np.zeros(len(key_columns[0]), int)
    for keys in key_columns:
        key_codes, distinct_keys = pd.factorize(keys)
        cell_indices = pd.factorize(cell_indices * len(distinct_keys) + key_codes)[0]
    row_indices = np.zeros(cell_indices.max(initial=-1) + 1, int)
    row_indices[cell_indices] = np.arange(len(cell_indices))
    return row_indices, cell_indices
