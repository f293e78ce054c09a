"""From counts to the table of estimates. Small rows are withheld here, once for every page, download and endpoint."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from analysis import disclosure_control
from analysis.city_metadata import CityMetadata
from analysis.estimation.missing_lines import compute_represented_shares
from analysis.statistics.derived_columns import compute_cautions
from analysis.statistics.error_models import ErrorModel
from analysis.statistics.misclassification_correction import correct_counts
from analysis.statistics.rates import compute_design_effects, compute_wilson_interval
from core.enums import MASK_CLASSES
from core.selection import Selection
from db.aggregates.aggregate_queries import GROUPINGS, CountSnapshot
from db.aggregates.count_sql import Weighting

if TYPE_CHECKING:
    from core.schemas import CountTable, EstimateTable

STATUS_DTYPE = pd.CategoricalDtype(pd.Index(["too_few", "ok"], dtype=object))
AUDIT_DTYPE = pd.CategoricalDtype(pd.Index(["unaudited", "audited"], dtype=object))
# For each of MASK_CLASSES, the columns of its corrected share and of that share's lower and upper bound.
SHARE_COLUMNS = (
    ("corrected", "corrected_low", "corrected_high"),
    ("incorrect_share", "incorrect_low", "incorrect_high"),
    ("none_share", "none_low", "none_high"),
)


@dataclass(frozen=True)
class WeightedCounts:
    """The verdict counts that the corrected rate is computed from."""

    counts: np.ndarray | None  # (rows, error models, verdicts); None for one model's unweighted counts
    error_models: Sequence[ErrorModel]
    design_effects: np.ndarray | float = 1.0  # from unequal weights


@dataclass(frozen=True)
class Estimates:
    table: EstimateTable
    design_effects: np.ndarray  # of each row, from shared vehicles


@dataclass(frozen=True, eq=False)
class RateEstimator:
    metadata: CityMetadata
    min_judged_count: int
    noise_key: bytes | None = None  # if set, every count is perturbed before it is used

    def query_estimates(self, selection: Selection, by: Sequence[str]) -> Estimates:
        line_weights = self.get_line_weights(selection, by)
        with self.metadata.count_reader.open_snapshot() as snapshot:
            weighting, error_models = self.plan_weighting(snapshot, selection, line_weights)
            counts = snapshot.query_counts(selection, by, weighting)
        return self.estimate_rates(counts, extract_weighted_counts(counts, weighting, error_models), selection)

    def iterate_estimates(
        self, selections: Sequence[Selection], by: Sequence[str], limit: int | None, line_weights: dict[int, float]
    ) -> Generator[EstimateTable]:
        """Yield the table of each of `selections` in chunks, all from one snapshot."""
        with self.metadata.count_reader.open_snapshot() as snapshot:
            for selection in selections:
                weighting, error_models = self.plan_weighting(snapshot, selection, line_weights)
                for counts in snapshot.iterate_counts(selection, by, weighting, limit):
                    weighted = extract_weighted_counts(counts, weighting, error_models)
                    yield self.estimate_rates(counts, weighted, selection).table

    def get_line_weights(self, selection: Selection, by: Sequence[str]) -> dict[int, float]:
        """Return the weights from imported boardings, or none if each row has one line or vehicle."""
        if "line" in by or "vehicle" in by or len(selection.lines) == 1:
            return {}
        return self.metadata.line_activity.compute_line_weights(selection)

    def plan_weighting(
        self, snapshot: CountSnapshot, selection: Selection, line_weights: dict[int, float]
    ) -> tuple[Weighting | None, list[ErrorModel]]:
        """Return the error models of `selection`, and the `Weighting` for them, or None if plain counts suffice."""
        days_by_model = self.metadata.group_days_by_error_model(snapshot.source.list_days(selection))
        if len(days_by_model) == 1 and not line_weights:
            return None, list(days_by_model)
        return Weighting(list(days_by_model.values()), line_weights), list(days_by_model)

    def estimate_rates(self, counts: CountTable, weighted: WeightedCounts, selection: Selection) -> Estimates:
        """Return the columns that docs/exports.md describes, for the exact `counts` of `selection`."""
        columns: dict[str, Any] = {name: counts[name].array for name in counts.columns if name in GROUPINGS}
        exact_counts = {name: counts[name].to_numpy() for name in ("events", *MASK_CLASSES)}
        shown_counts = exact_counts
        if self.noise_key:
            shown_counts = disclosure_control.perturb_counts(exact_counts, self.noise_key)
        judged_counts = shown_counts["mask"] + shown_counts["incorrect"] + shown_counts["none"]
        is_shown = judged_counts >= max(1, self.min_judged_count)
        stored_variances = np.asarray(counts.get("noise_variance", 0.0))
        is_shown &= np.sqrt(stored_variances) <= disclosure_control.MAX_RATE_NOISE * judged_counts
        columns["events"] = shown_counts["events"]
        columns["judged"] = judged_counts
        for verdict in MASK_CLASSES:
            columns[verdict] = pd.arrays.IntegerArray(shown_counts[verdict], ~is_shown)

        denominators = np.where(is_shown, judged_counts, np.nan)
        rates = shown_counts["mask"] / denominators
        companions = counts["companions"].to_numpy()
        if self.noise_key:  # it is proportional to the exact judged count, which the interval must not disclose
            exact_judged_counts = sum(exact_counts[verdict] for verdict in MASK_CLASSES)
            companions = companions * judged_counts / np.maximum(exact_judged_counts, 1)
        design_effects = compute_design_effects(companions, self.metadata.intraclass_correlation)
        sample_sizes = self.discount_for_noise(denominators / design_effects, rates, denominators, stored_variances)
        columns["rate"] = rates
        columns["rate_low"], columns["rate_high"] = compute_wilson_interval(rates, sample_sizes)
        columns["status"] = pd.Categorical.from_codes(is_shown.astype("int8"), dtype=STATUS_DTYPE, validate=False)

        if weighted.counts is None:
            model_counts = _stack_verdicts(shown_counts)[:, None]
        else:
            model_counts = self.perturb_array(weighted.counts)
        shares = np.full((3, len(counts), len(MASK_CLASSES)), np.nan)  # the estimate, the lower and the upper bound
        weighted_sizes = sample_sizes / weighted.design_effects
        corrected = correct_counts(model_counts[is_shown] + 1e-9, weighted.error_models, weighted_sizes[is_shown])
        shares[:, is_shown] = corrected.compute_intervals()
        if self.noise_key:  # the same noise is a larger part of a rarer verdict's variance
            for class_index, verdict in enumerate(MASK_CLASSES):
                class_rates = shown_counts[verdict] / denominators
                class_sizes = self.discount_for_noise(
                    denominators / design_effects, class_rates, denominators, stored_variances
                )
                margins = shares[1:, :, class_index] - shares[0, :, class_index]
                bounds = shares[0, :, class_index] + margins * np.sqrt(sample_sizes / class_sizes)
                shares[1:, :, class_index] = bounds.clip(0, 1)
        for class_index, names in enumerate(SHARE_COLUMNS):
            columns |= dict(zip(names, shares[:, :, class_index], strict=True))

        columns["audit"] = _get_audit_labels(weighted, len(counts))
        columns["represented"] = compute_represented_shares(self.metadata, selection, columns)
        columns["caution"] = compute_cautions(columns, selection, self.metadata.flagged_days)
        if "stop" in columns:
            stops = self.metadata.stops.reindex(columns["stop"])
            columns["stop"] = stops["name"].fillna("").array
            columns |= {name: stops[name].to_numpy() for name in ("longitude", "latitude")}
            columns["stop_id"] = stops["code"].fillna("").array
        return Estimates(pd.DataFrame(columns | self.metadata.simulation_marker, copy=False), design_effects)

    def perturb_array(self, counts: np.ndarray) -> np.ndarray:
        """Return reweighted `counts` (..., verdicts), rounded and perturbed if there is a noise key."""
        if not self.noise_key:
            return counts
        rows = counts.reshape(-1, len(MASK_CLASSES)).round().clip(0).astype("int64")
        columns = {"events": rows.sum(axis=1), **dict(zip(MASK_CLASSES, rows.T, strict=True))}
        return _stack_verdicts(disclosure_control.perturb_counts(columns, self.noise_key)).reshape(counts.shape)

    def discount_for_noise(
        self, sample_sizes: np.ndarray, rates: np.ndarray, judged_counts: np.ndarray, stored_variances: np.ndarray
    ) -> np.ndarray:
        """Return the effective `sample_sizes`, reduced for the noise. `stored_variances` is each `noise_variance`."""
        if not self.noise_key:
            return sample_sizes
        smoothed_rates = (rates * judged_counts + 2) / (judged_counts + 4)
        noise_variances = disclosure_control.compute_noise_variance(smoothed_rates, judged_counts, stored_variances)
        discounted_sizes: np.ndarray = 1 / (
            1 / sample_sizes + noise_variances / (smoothed_rates * (1 - smoothed_rates))
        )
        return discounted_sizes


def extract_weighted_counts(
    counts: CountTable, weighting: Weighting | None, error_models: Sequence[ErrorModel]
) -> WeightedCounts:
    """Return the columns of `counts` that `weighting` asked for, scaled to each row's judged count."""
    if weighting is None:
        return WeightedCounts(None, error_models)
    judged_counts = _stack_verdicts(counts).sum(axis=1).clip(1)
    weighted_counts = counts[weighting.columns].to_numpy().clip(0)
    mean_weights = weighted_counts.sum(axis=1).clip(1e-9) / judged_counts
    design_effects = (counts["squared_weights"].to_numpy() / judged_counts / mean_weights**2).clip(1)
    scaled_counts = (weighted_counts / mean_weights[:, None]).reshape(len(counts), len(error_models), len(MASK_CLASSES))
    return WeightedCounts(scaled_counts, error_models, design_effects)


def _stack_verdicts(counts: pd.DataFrame | dict[str, Any]) -> np.ndarray:
    return np.column_stack([np.asarray(counts[verdict], float) for verdict in MASK_CLASSES])


def _get_audit_labels(weighted: WeightedCounts, row_count: int) -> pd.Categorical:
    """Label a row `audited` if every model that contributes to it has been audited."""
    is_unaudited_model = np.array([not model.is_audited for model in weighted.error_models])
    is_audited = np.full(row_count, not is_unaudited_model.all())
    if weighted.counts is not None:
        is_audited &= weighted.counts[:, is_unaudited_model].sum(axis=(1, 2)) < 1e-6
    return pd.Categorical.from_codes(is_audited.astype("int8"), dtype=AUDIT_DTYPE, validate=False)
