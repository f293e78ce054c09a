"""A line's page: its rates by stop, by weekday and hour, over time, and by region."""

from dataclasses import replace
from typing import Any

from dash import dcc, html

from analysis.errors import SelectionError
from analysis.name_resolution import narrow_selection, resolve_names
from analysis.presentation import formatters
from analysis.query_params import get_last_value
from analysis.statistics.period_comparison import get_preceding_period
from core.i18n.translator import gettext_noop
from core.selection import Selection
from dashboard import card_outputs
from dashboard.components import cards, metric_tiles, notices
from dashboard.components.cards import Heading
from dashboard.figures import charts, legends, maps
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext


def get_line_selection(context: PageContext) -> Selection:
    """Return the selection with its line filter replaced by the query parameter `focus`."""
    lines = resolve_names([get_last_value(context.query_params, "focus")], context.city_metadata.line_names)
    if not lines:
        raise SelectionError("The link names no line.")
    return narrow_selection(replace(context.selection, lines=lines), context.city_metadata)


def build_layout(context: PageContext) -> list[Any]:
    map_body = [maps.build_map("stops", context.translator("Map")), html.Div(id="stops-legend")]
    return [
        html.Div(id="line-name", className="subtitle span-12"),
        html.Div(id="line-warnings", className="warnings span-12"),
        html.Div(id="line-tiles", className="tiles span-12"),
        cards.build_chart_card(context, "stops", *map_body, column_span=6),
        cards.build_table_card("worst-stops", column_span=6),
        cards.build_chart_card(context, "line-trend", cards.build_graph(context, "line-trend", 420), column_span=6),
        cards.build_chart_card(context, "week", cards.build_graph(context, "week", 420), column_span=6),
        cards.build_table_card("line-regions"),
    ]


def render_page(context: PageContext) -> CallbackOutputs:
    t = context.translator
    selection = get_line_selection(context)
    (line,) = selection.lines
    card_outputs.prefetch_trend(context, selection.without_scope())
    stop_rates = context.get_rates("stop", selection=selection).dropna(subset="longitude")
    weekday_rates = context.get_rates("weekday", "hour", selection=selection)
    briefing_link = dcc.Link(t("Briefing for this line"), href=context.build_page_url("/briefing", line=line))
    return {
        "line-name": [html.H2(formatters.format_line_name(context, line)), briefing_link],
        "line-warnings": notices.build_missing_lines_notice(context, selection),
        "line-tiles": metric_tiles.build_metric_tiles(context, get_preceding_period(selection), selection),
        "stops-heading": Heading(
            t("Stop by stop"), t("Each stop has the colour of those who boarded there."), stop_rates
        ),
        "stops": maps.build_route_map(context, line, stop_rates, selection),
        "stops-legend": legends.build_rate_legend(context, context.city_selection),
        "week-heading": Heading(t("Hour by weekday"), t("Grey cells had too few passengers."), weekday_rates),
        "week": charts.build_weekday_hour_heatmap(context, weekday_rates),
        **card_outputs.render_ranking_card(
            context, "worst-stops", t("Its stops, lowest first"), "stop", selection, None
        ),
        **card_outputs.render_ranking_card(
            context, "line-regions", t("Where its passengers board"), "region", selection, None
        ),
        **card_outputs.render_trend_card(context, "line-trend", t("Against the city"), {line: selection}),
    }


PAGE = Page(
    name="line",
    path="/line",
    title=gettext_noop("Line"),
    build_layout=build_layout,
    render=render_page,
    option_params=("focus",),
    callback_outputs=declare_outputs(
        children=["line-name", "line-warnings", "line-tiles", "stops-legend"],
        table_card=["worst-stops", "line-regions"],
        figure_card=["week", "line-trend"],
        map_card=["stops"],
    ),
    parent_tab="lines",
    get_selection=get_line_selection,
    hidden_filters=("line",),
)
