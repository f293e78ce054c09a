"""Like-for-like changes: two periods compared at one mix of line, hour and type of day."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from analysis.estimation.matched_strata import StrataQuery, StratumCounts, query_area_strata
from analysis.estimation.rate_estimator import Estimates, RateEstimator
from analysis.statistics.error_models import ErrorModel
from analysis.statistics.period_comparison import compute_changes
from analysis.statistics.standardisation import MatchedSums, match_strata
from core.enums import MASK_CLASSES
from core.selection import Selection

if TYPE_CHECKING:
    from core.schemas import ChangeTable

# The key of the strata from which a grouping is derived, if that is not the grouping itself.
STRATUM_KEY_BY_GROUPING = {"district": "region", "operator": "line", "group": "line"}
BASELINE_DEFAULTS = {"events": 0, "judged": 0, "rate": np.nan, "rate_low": np.nan, "rate_high": np.nan}

type FactorizedColumn = tuple[np.ndarray, Any]  # each row's index into the distinct labels, and those labels


def estimate_changes(
    estimator: RateEstimator,
    selections: tuple[Selection, Selection],
    estimates: tuple[Estimates, Estimates],
    by: Sequence[str],
) -> ChangeTable:
    """Return the later period's table with the earlier one's figures and the changes.

    `selections` must differ in their days only, and `estimates` are their tables grouped by `by`.
    """
    before, after = (estimate.table for estimate in estimates)
    # A row that the earlier period lacks has the index -1, which selects the appended default.
    before_indices = _find_rows(before, {name: pd.factorize(after[name]) for name in by}, len(after))
    columns: dict[str, Any] = {name: after[name].array for name in after.columns}
    for name, default in (BASELINE_DEFAULTS | {"corrected": np.nan}).items():
        columns[f"{name}_before"] = np.append(before[name].to_numpy(), default)[before_indices]

    sums, error_models = _sum_matched_strata(estimator, selections, by, after)
    counts = estimator.perturb_array(np.nan_to_num(sums.compute_shares()) * sums.judged_counts[:, :, None, None])
    judged_counts = counts.sum(axis=(2, 3))
    is_shown = (judged_counts.round() >= max(1, estimator.min_judged_count)).all(axis=1)
    is_shown &= ~np.isnan(columns["rate"]) & ~np.isnan(columns["rate_before"])

    design_effects_before = np.append(estimates[0].design_effects, 1)[before_indices]
    sample_sizes = sums.compute_sample_sizes() / np.column_stack([design_effects_before, estimates[1].design_effects])
    counts, judged_counts = counts[is_shown], judged_counts[is_shown]
    rates = (counts[..., 0].sum(axis=2) / judged_counts).clip(0, 1)
    stored_variances = _query_noise_per_event(estimator, selections, by, after)[is_shown] * judged_counts
    sample_sizes = estimator.discount_for_noise(sample_sizes[is_shown], rates, judged_counts, stored_variances)
    for name, values in compute_changes(counts.swapaxes(0, 1), sample_sizes.T, error_models).items():
        columns[name] = np.full(len(after), np.nan)
        columns[name][is_shown] = values
    difference = np.asarray(columns["corrected"]) - columns["corrected_before"]
    columns["mix_change"] = difference - columns["corrected_change"]
    return pd.DataFrame(columns, copy=False)


def _find_rows(table: pd.DataFrame, columns: Mapping[str, FactorizedColumn], row_count: int) -> np.ndarray:
    """Return the index in `table` of each of the `row_count` rows of `columns`, or -1 if `table` lacks it."""
    table_codes, row_codes = np.zeros(len(table), int), np.zeros(row_count, int)
    for name, (label_indices, labels) in columns.items():
        table_indices, table_labels = pd.factorize(table[name])
        index_by_label = {label: index for index, label in enumerate(table_labels.tolist(), 1)}
        label_codes = np.array([index_by_label.get(label, 0) for label in labels.tolist()], int)
        table_codes = table_codes * (len(table_labels) + 1) + table_indices + 1
        row_codes = row_codes * (len(table_labels) + 1) + label_codes[label_indices]
    return pd.Index(table_codes).get_indexer(pd.Index(row_codes))


def _query_noise_per_event(
    estimator: RateEstimator, selections: tuple[Selection, Selection], by: Sequence[str], rows: pd.DataFrame
) -> np.ndarray:
    """Return the variance of the stored noise for each judged event, as (`rows`, periods); 0 for exact counts."""
    variances = np.zeros((len(rows), len(selections)))
    if not estimator.metadata.count_reader.is_perturbed:
        return variances
    with estimator.metadata.count_reader.open_snapshot() as snapshot:
        for period, selection in enumerate(selections):
            # Naming the lines selects the table that the strata come from, which has more noise than a coarser one.
            lines = selection.lines or (() if list(by) == ["hexagon"] else tuple(estimator.metadata.line_names))
            counts = snapshot.query_counts(replace(selection, lines=lines), by)
            judged_counts = counts[list(MASK_CLASSES)].to_numpy().sum(axis=1).clip(1)
            indices = _find_rows(counts, {name: pd.factorize(rows[name]) for name in by}, len(rows))
            variances[:, period] = np.append(counts["noise_variance"].to_numpy() / judged_counts, 0)[indices]
    return variances


def _sum_matched_strata(
    estimator: RateEstimator, selections: tuple[Selection, Selection], by: Sequence[str], rows: pd.DataFrame
) -> tuple[MatchedSums, list[ErrorModel]]:
    """Return the sums for each of `rows`, and the error models along their third axis."""
    selection = selections[1]
    line_weights = estimator.get_line_weights(selection, by)
    groupings = [name for name in by if name != "hour"]
    key_names = list(dict.fromkeys(["line", *(STRATUM_KEY_BY_GROUPING.get(name, name) for name in groupings)]))
    with estimator.metadata.count_reader.open_snapshot() as snapshot:
        query = StrataQuery.from_selections(estimator.metadata, snapshot, selections)
        if key_names == ["line"] or {"hour", "weekday"}.intersection(by):
            tables = [query.get_counts(key_names, by_time=True)]
        else:
            pools_lines = list(by) == ["hexagon"] and not selection.lines and not line_weights
            tables = query_area_strata(query, key_names, pools_lines=pools_lines)

    counts, multipliers, row_indices = [], [], []
    for line_table in tables:
        table = _expand_line_sets(query, line_table, by)
        cell_count, hour_count = table.counts.shape[:2]
        labels: dict[str, FactorizedColumn] = {}
        for name in groupings:
            key_indices, keys = pd.factorize(table.keys[name if name in table.keys else STRATUM_KEY_BY_GROUPING[name]])
            labels[name] = (key_indices.repeat(hour_count), snapshot.get_labels(name, keys))
        if "hour" in by:
            labels["hour"] = (np.tile(np.arange(hour_count), cell_count), np.array(selection.selected_hours))
        row_indices.append(_find_rows(rows, labels, cell_count * hour_count))
        counts.append(table.counts.reshape(-1, *table.counts.shape[2:]))
        cell_weights = [line_weights.get(line_id, 1.0) for line_id in table.keys["line"].tolist()]
        multipliers.append(np.repeat(cell_weights, hour_count))
    sums = match_strata(np.concatenate(counts), np.concatenate(multipliers), np.concatenate(row_indices), len(rows))
    return sums, query.error_models


def _expand_line_sets(query: StrataQuery, table: StratumCounts, by: Sequence[str]) -> StratumCounts:
    """Add the keys operator and group if they are in `by`. A cell is repeated for each set that has its line."""
    for grouping in ("operator", "group"):
        if grouping in by:
            selected_names = query.scope.operators if grouping == "operator" else query.scope.groups
            line_ids, set_indices = query.snapshot.source.line_sets[grouping].list_members(selected_names)
            cells = pd.DataFrame({"line": table.keys["line"]}).reset_index(names="cell")
            members = cells.merge(pd.DataFrame({"line": line_ids, "set": set_indices}))
            table = table.select_cells(members["cell"].to_numpy())
            table = StratumCounts(table.keys | {grouping: members["set"].to_numpy()}, table.counts)
    return table
