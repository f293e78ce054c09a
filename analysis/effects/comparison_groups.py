"""Divide a city's lines and regions into treated and control groups that other policies reached alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from analysis.city_metadata import CityMetadata
from core.date_range import DateRange
from core.selection import Selection
from db.repositories.policies import Policy

MAX_GROUP_COUNT = 4  # with a control; each costs several queries
# Each side of a group is read as selections of lines and regions, largest first, up to either of these limits.
MAX_SELECTION_COUNT, SUFFICIENT_PASSENGER_SHARE = 3, 0.9


@dataclass(frozen=True)
class ComparisonGroup:
    """Disjoint selections, without dates, that the same other policies reached. Each side's largest is first."""

    treated: list[Selection]
    control: list[Selection] = field(default_factory=list)
    treated_count: float = 0  # judged events
    is_exposed: bool = False  # to any other policy


def is_local(policy: Policy) -> bool:
    return bool(policy.lines or policy.regions)


def reaches_selection(policy: Policy, selection: Selection) -> bool:
    """Return whether `policy` applies to any line and region of `selection`."""
    scopes = ((policy.lines, selection.lines), (policy.regions, selection.regions))
    return all(not names or not selected or not set(names).isdisjoint(selected) for names, selected in scopes)


@dataclass(frozen=True, eq=False)
class PassengerGrid:
    """The judged events of each named line and region. An axis that no policy restricts has one blank name."""

    lines: np.ndarray
    regions: np.ndarray
    judged_counts: np.ndarray  # (lines, regions)

    @classmethod
    def from_database(cls, metadata: CityMetadata, window: DateRange, policies: Sequence[Policy]) -> Self:
        names = {
            "line": sorted(metadata.line_names) if any(policy.lines for policy in policies) else [],
            "region": sorted(metadata.region_districts) if any(policy.regions for policy in policies) else [],
        }
        by = [grouping for grouping in names if names[grouping]]
        with metadata.count_reader.open_snapshot() as snapshot:
            strata = snapshot.query_strata(Selection().replace_dates(window), by)
        indices = {grouping: np.zeros(len(strata.counts), int) for grouping in names}
        for grouping in by:
            labels = snapshot.get_labels(grouping, strata.keys[grouping])
            indices[grouping] = pd.Index(names[grouping]).get_indexer(pd.Index(labels))
        line_indices, region_indices = indices.values()
        lines, regions = (np.array(axis_names or [""], object) for axis_names in names.values())
        is_named = (line_indices >= 0) & (region_indices >= 0)
        judged_counts = np.zeros((len(lines), len(regions)))
        cells = (line_indices[is_named], region_indices[is_named])
        np.add.at(judged_counts, cells, strata.counts.sum(axis=(1, 2))[is_named])
        return cls(lines, regions, judged_counts)

    def build_comparison_groups(self, policy: Policy, other_policies: Sequence[Policy]) -> list[ComparisonGroup]:
        """Return the largest groups that have a control, and the unexposed group, by descending `treated_count` > 0."""
        is_treated = self._build_scope_mask(policy)
        exposures = np.zeros(is_treated.shape, int)  # equal where the same policies apply, and 0 where none does
        for other in other_policies:
            is_reached = self._build_scope_mask(other)
            exposures[is_reached] = exposures.max() + 1 + pd.factorize(exposures[is_reached])[0]

        treated_counts = np.bincount(exposures[is_treated], self.judged_counts[is_treated])
        controlled_exposures = set(np.unique(exposures[~is_treated & (self.judged_counts > 0)]).tolist())
        order = np.argsort(-treated_counts, kind="stable")[: np.count_nonzero(treated_counts)].tolist()
        largest_controlled = [exposure for exposure in order if exposure in controlled_exposures][:MAX_GROUP_COUNT]
        return [
            ComparisonGroup(
                treated=self._list_selections((exposures == exposure) & is_treated),
                control=self._list_selections((exposures == exposure) & ~is_treated),
                treated_count=float(treated_counts[exposure]),
                is_exposed=exposure > 0,
            )
            for exposure in order
            if exposure == 0 or exposure in largest_controlled
        ]

    def _build_scope_mask(self, policy: Policy) -> np.ndarray:
        line_mask, region_mask = (
            np.fromiter(map(set(scope).__contains__, names), bool) if scope else np.ones(len(names), bool)
            for scope, names in ((policy.lines, self.lines), (policy.regions, self.regions))
        )
        return np.outer(line_mask, region_mask)

    def _list_selections(self, cell_mask: np.ndarray) -> list[Selection]:
        """Return selections for the main parts of `cell_mask`. Regions that have the same lines in it share one."""
        region_counts = self.judged_counts.sum(axis=0, where=cell_mask)
        regions_by_lines: dict[bytes, list[int]] = {}
        for region_index in np.flatnonzero(cell_mask.any(axis=0)).tolist():
            regions_by_lines.setdefault(cell_mask[:, region_index].tobytes(), []).append(region_index)
        parts = sorted(regions_by_lines.values(), key=lambda region_indices: -region_counts[region_indices].sum())

        selections: list[Selection] = []
        required_count = SUFFICIENT_PASSENGER_SHARE * region_counts.sum()
        for region_indices in parts[:MAX_SELECTION_COUNT]:
            if required_count <= 0:
                break
            required_count -= region_counts[region_indices].sum()
            lines, regions = self.lines[cell_mask[:, region_indices[0]]], self.regions[region_indices]
            selections.append(
                Selection(
                    lines=tuple(lines) if len(lines) < len(self.lines) else (),
                    regions=tuple(regions) if len(regions) < len(self.regions) else (),
                )
            )
        return selections
