"""Render the cards that several pages share. Each function returns the outputs of the card `name`."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from analysis.presentation import formatters, trend_text
from analysis.presentation.estimates import rank_lowest_first
from core.selection import Selection
from dashboard.components import tables
from dashboard.components.cards import Heading
from dashboard.figures import charts, time_series_figures
from dashboard.page import CallbackOutputs
from dashboard.page_context import PageContext

LOWEST_RATE_COUNT = 5


def prefetch_trend(context: PageContext, selection: Selection) -> None:
    """Start to cache the trend of `selection`, which is a page's longest query if it has an hour filter."""
    executor = ThreadPoolExecutor(1)
    executor.submit(context.rate_repository.get_trend, selection)  # the card's own call raises any error again
    executor.shutdown(wait=False)


def render_trend_card(
    context: PageContext,
    name: str,
    title: str,
    subjects: Mapping[str, Selection],
    note: str = "",
    other_traces: Sequence[charts.Figure] = (),
) -> CallbackOutputs:
    """Render the seven-day average of each of `subjects`, and of the whole city unless that is the subject."""
    t = context.translator
    selections = dict(subjects)
    first_selection = next(iter(subjects.values()), context.selection)
    city_selection = first_selection.without_scope()
    reference_name = ""
    if city_selection not in subjects.values():
        reference_name = t("Whole city")
        selections[reference_name] = city_selection
    series = {label: context.rate_repository.get_trend(selection) for label, selection in selections.items()}
    marker_selection = replace(first_selection, lines=tuple(line for each in subjects.values() for line in each.lines))
    method = t("Seven-day average, like for like. The band is the 95% interval.")
    if len(series) > time_series_figures.MAX_SERIES_WITH_BANDS:
        method = t("Seven-day average, like for like. Point at a line for its 95% interval.")
    return {
        f"{name}-heading": Heading(title, f"{method} {note}".rstrip(), trend_text.concatenate_series(series)),
        name: time_series_figures.build_rate_trend(context, series, marker_selection, reference_name, other_traces),
    }


def render_hourly_card(context: PageContext, name: str, selection: Selection) -> CallbackOutputs:
    t = context.translator
    hourly_rates = context.get_rates("hour", selection=selection)
    return {
        f"{name}-heading": Heading(t("Hour by hour"), t("Grey bars had too few passengers."), hourly_rates),
        name: charts.build_hourly_chart(context, hourly_rates),
    }


def render_ranking_card(
    context: PageContext,
    name: str,
    title: str,
    grouping: str,
    selection: Selection,
    limit: int | None = LOWEST_RATE_COUNT,
) -> CallbackOutputs:
    """Render the `limit` lines, regions or stops with the lowest rates, or all of them if `limit` is None."""
    ranking = rank_lowest_first(context.get_rates(grouping, selection=selection), grouping)[:limit]
    return {
        f"{name}-heading": Heading(title, formatters.describe_ranking(context), ranking),
        name: tables.build_ranking_table(context, ranking, grouping),
    }
