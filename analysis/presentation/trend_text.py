"""What a chart of the rate over time shows, on a page or in a report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import pandas as pd

from analysis.presentation.context import PresentationContext
from core.selection import Selection


def get_history_selection(context: PresentationContext) -> Selection:
    """Return the selection extended to the city's first day, unless the user has chosen its start."""
    if context.query_params.get("from") or context.query_params.get("period"):
        return context.selection
    return replace(context.selection, start_date=context.city_metadata.earliest_day)


def get_min_axis_range(context: PresentationContext) -> float:
    """Return the least extent of a rate axis, which keeps sampling noise from looking like a trend."""
    breaks = context.rate_scale.breaks
    return min(0.2, (breaks[-1] - breaks[0]) / 2)


def concatenate_series(series: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the tables of a figure, with each one's name in the column `series`."""
    return pd.concat(series, names=["series"]).reset_index("series").reset_index(drop=True)


def list_markers(context: PresentationContext, selection: Selection, days: Sequence[date]) -> list[tuple[date, str]]:
    """Return the day and name of each policy and each break in the series, within the ascending `days`."""
    t = context.translator
    markers = [(policy.first_day, policy.name) for policy in context.get_policies(selection)]
    markers += [(day, t("New model")) for day in context.city_metadata.get_change_days("model")]
    if selection.regions:
        markers += [(day, t("New regions")) for day in context.city_metadata.get_change_days("division")]
    return sorted((day, name) for day, name in markers if days[0] <= day <= days[-1])
