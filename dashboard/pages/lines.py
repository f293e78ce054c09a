"""The Lines page: a ranking of all lines, and a chart that compares a few."""

from dataclasses import replace
from typing import Any

import dash_mantine_components as dmc
import pandas as pd
from dash import ClientsideFunction, Dash, Input, html

from analysis.name_resolution import resolve_names
from analysis.presentation import formatters, trend_text
from analysis.presentation.estimates import rank_lowest_first
from analysis.rate_repository import RateRepositoryProvider
from analysis.statistics.period_comparison import get_preceding_period
from core.i18n.translator import gettext_noop
from dashboard import card_outputs
from dashboard.components import cards, controls, grids, notices
from dashboard.components.cards import Heading
from dashboard.components.html_attributes import build_html_attributes
from dashboard.figures import time_series_figures
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext

MAX_COMPARED_LINES = len(time_series_figures.SERIES_STYLES)
DEFAULT_COMPARED_LINES = 3


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    name_column, *numeric_columns = grids.build_ranking_columns(context, t("Line"))
    columns = [
        name_column | {"flex": 0, "width": 90, "minWidth": 90, "pinned": "left"},
        *numeric_columns,
        {
            "field": "sparkline",
            "headerName": t("Trend"),
            "cellRenderer": "Sparkline",
            "sortable": False,
            "minWidth": 140,
        },
        {"field": "route", "headerName": t("Route"), "flex": 3, "minWidth": 220} | grids.WRAPPED_TEXT,
    ]
    if len(context.city_metadata.operator_lines) > 1:
        columns.append({"field": "operator", "headerName": t("Operator"), "minWidth": 150} | grids.WRAPPED_TEXT)
    columns = [column | {"getQuickFilterText": {"function": "getSearchText(params)"}} for column in columns]
    search_label = t("Search lines")
    search_box = dmc.TextInput(
        id="line-search", placeholder=search_label, **build_html_attributes(aria_label=search_label)
    )
    line_select = controls.build_line_select(
        context, "compare", t("Lines to compare"), t("The three lowest"), w=340, maw="100%"
    )
    return [
        html.Div(id="lines-warnings", className="warnings span-12"),
        cards.build_card("all-lines", grids.build_grid(context, "all-lines", columns, 480), toolbar=search_box),
        cards.build_chart_card(context, "compared", cards.build_graph(context, "compared", 380), toolbar=line_select),
    ]


def _get_sparkline_rates(context: PageContext) -> dict[str, list[float]]:
    """Return each line's rates by day, week or month, depending on the length of the selection."""
    days = context.get_days()
    period = "day" if len(days) <= 14 else "week" if len(days) <= 200 else "month"
    rates = context.get_rates("line", period).pivot(index="line", columns=period, values="corrected").round(3)
    if period == "day":
        rates = rates.reindex(columns=[str(day) for day in days])
    return dict(zip(rates.index, rates.to_numpy().tolist(), strict=True))


def _build_grid_rows(context: PageContext, ranking: pd.DataFrame) -> list[dict[str, Any]]:
    sparkline_rates = _get_sparkline_rates(context)
    min_range = trend_text.get_min_axis_range(context)
    operators = {line: name for name, lines in context.city_metadata.operator_lines.items() for line in lines}
    grid_rows = grids.build_ranking_rows(context, ranking, "line")
    for grid_row in grid_rows:
        # A publish between two queries can leave a ranked line out of the metadata or the sparklines.
        line = grid_row["name"]
        grid_row["route"] = context.city_metadata.line_names.get(line, "")
        grid_row["operator"] = operators.get(line, "")
        grid_row["sparkline"] = sparkline_rates.get(line, [])
        grid_row["minRange"] = min_range
        grid_row["href"] = context.build_page_url("/line", focus=line)
    return grid_rows


def _render_comparison_card(context: PageContext, ranking: pd.DataFrame) -> CallbackOutputs:
    t = context.translator
    requested_lines = resolve_names(context.query_params.get("compare", ()), context.city_metadata.line_names)
    lines = requested_lines or context.selection.named_lines or tuple(ranking["line"].head(DEFAULT_COMPARED_LINES))
    note = ""
    if omitted_lines := lines[MAX_COMPARED_LINES:]:
        names = formatters.format_name_list(omitted_lines)
        note = t("Only {limit} lines fit. Not drawn: {names}.", limit=MAX_COMPARED_LINES, names=names)
    subjects = {line: replace(context.selection, lines=(line,)) for line in lines[:MAX_COMPARED_LINES]}
    return card_outputs.render_trend_card(context, "compared", t("Lines compared"), subjects, note)


def render_page(context: PageContext) -> CallbackOutputs:
    card_outputs.prefetch_trend(context, context.selection.without_scope())
    baseline = get_preceding_period(context.selection)
    ranking = rank_lowest_first(context.rate_repository.get_changes(baseline, context.selection, "line"), "line")
    title = context.translator("All lines, lowest first")
    return {
        "lines-warnings": notices.build_missing_lines_notice(context, context.selection),
        "all-lines-heading": Heading(title, formatters.describe_ranking(context, baseline), ranking),
        "all-lines": _build_grid_rows(context, ranking),
        **_render_comparison_card(context, ranking),
    }


def register_callbacks(app: Dash, _: RateRepositoryProvider) -> None:
    search_lines = ClientsideFunction("grids", "searchLines")
    app.clientside_callback(search_lines, Input("line-search", "value"), prevent_initial_call=True)


PAGE = Page(
    name="lines",
    path="/lines",
    title=gettext_noop("Lines"),
    build_layout=build_layout,
    render=render_page,
    option_params=("compare",),
    callback_outputs=declare_outputs(children=["lines-warnings"], grid_card=["all-lines"], figure_card=["compared"]),
    register_callbacks=register_callbacks,
)
