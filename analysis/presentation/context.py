"""The inputs of a page or a report: the current estimates, the query parameters and the language."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import pandas as pd

from analysis.city_metadata import CityMetadata
from analysis.presentation.colours import RATE_COLOURS, ColourScale
from analysis.query_params import QueryParams, parse_selection
from analysis.rate_repository import RateRepository
from core.i18n.translator import Translator
from core.selection import Selection
from db.repositories.policies import Policy

DEFAULT_PERIOD = "30"  # days


def _filters_overlap(names: Sequence[str], other_names: Sequence[str]) -> bool:
    """Return whether two filters have a name in common. An empty filter matches every name."""
    return not names or not other_names or not set(names).isdisjoint(other_names)


@dataclass(frozen=True)
class PresentationContext:
    rate_repository: RateRepository
    query_params: QueryParams
    translator: Translator

    @property
    def city_metadata(self) -> CityMetadata:
        return self.rate_repository.city_metadata

    @cached_property
    def selection(self) -> Selection:
        """The selection in the query parameters, with both dates set."""
        earliest_day = self.city_metadata.earliest_day
        latest_day = self.city_metadata.latest_day
        assert earliest_day
        assert latest_day
        requested = parse_selection({"period": [DEFAULT_PERIOD], **self.query_params}, self.city_metadata)
        end_date = requested.end_date or max(latest_day, requested.start_date or latest_day)
        return replace(requested, start_date=requested.start_date or min(earliest_day, end_date), end_date=end_date)

    @cached_property
    def city_selection(self) -> Selection:
        """`selection` for the whole city."""
        return self.selection.without_scope()

    @cached_property
    def rate_scale(self) -> ColourScale:
        return ColourScale(self.rate_repository.get_colour_breaks().rate, RATE_COLOURS)

    def get_rates(self, *groupings: str, selection: Selection | None = None) -> pd.DataFrame:
        return self.rate_repository.get_rates(selection or self.selection, *groupings)

    def get_days(self, selection: Selection | None = None) -> list[date]:
        """Return the selected days between the city's first and last day with data."""
        selection = selection or self.selection
        return [day for day in self.city_metadata.daily_event_counts.index if selection.contains_day(day)]

    def get_policies(self, selection: Selection | None = None) -> list[Policy]:
        """Return the policies that apply to any selected line and region."""
        selection = selection or self.selection
        return [
            policy
            for policy in self.city_metadata.policies
            if _filters_overlap(policy.lines, selection.lines) and _filters_overlap(policy.regions, selection.regions)
        ]
