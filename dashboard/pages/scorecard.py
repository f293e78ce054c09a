"""The Scorecard page: the operators, groups, districts, lines, regions or vehicles that are below the target."""

from dataclasses import replace
from typing import Any

import pandas as pd
from dash import html

from analysis.errors import SelectionError
from analysis.name_resolution import narrow_selection
from analysis.presentation import formatters, scorecard_text
from analysis.presentation.estimates import Row, get_rate, list_rows
from analysis.scorecard import SCORECARD_GROUPINGS, choose_default_grouping
from core.i18n.translator import gettext_noop
from core.selection import Selection
from dashboard import card_outputs
from dashboard.components import cards, controls, grids, notices, tables
from dashboard.components.cards import Heading
from dashboard.figures import interval_chart
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext

MAX_CHART_ROWS = 10
MAX_TREND_COUNT = 5
# Pixels.
CHART_HEIGHT = 400
MAX_GRID_HEIGHT = 480
GRID_HEADER_HEIGHT = 90  # includes a horizontal scroll bar
GRID_ROW_HEIGHT = 56  # of a name that wraps once


def _build_columns(context: PageContext) -> list[grids.ColumnDefinition]:
    t = context.translator
    name_column, rate_column = grids.build_leading_columns(context, t("Name"))
    standing_classes = {"decrease": "params.data.standing == 'below'", "increase": "params.data.standing == 'above'"}
    return [
        name_column,
        rate_column,
        grids.build_formatted_column("rank", t("Result"), type=None, minWidth=160, cellClassRules=standing_classes),
        grids.build_formatted_column("gap", t("Points from the target")),
        grids.build_formatted_column("days_below", t("Days significantly below"), minWidth=150),
        *grids.build_uncertainty_columns(context),
    ]


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    choices = {name: t(formatters.GROUPING_LABELS[name]) for name in context.list_groupings(SCORECARD_GROUPINGS)}
    default = choose_default_grouping(context.city_metadata)
    toolbar = controls.build_segmented_control(context, "by", t("Compare"), choices, default=default)
    interval_graph, trend_graph = (cards.build_graph(context, name, CHART_HEIGHT) for name in ("gaps", "lowest-trend"))
    charts = [
        html.Div(cards.build_chart_card(context, "gaps", interval_graph), className="column"),
        html.Div(cards.build_chart_card(context, "lowest-trend", trend_graph), id="trend-column", className="column"),
    ]
    results = [
        html.Div(id="scorecard-warnings", className="warnings"),
        html.Div(charts, className="columns"),
        cards.build_card("standings", grids.build_grid(context, "standings", _build_columns(context), MAX_GRID_HEIGHT)),
    ]
    has_target = context.rate_repository.target is not None
    return [
        html.Div(toolbar if has_target else notices.build_no_target_notice(t), className="span-12"),
        html.P(id="scorecard-summary", className="summary span-12"),
        html.Div(results, id="scorecard-results", className="column span-12", hidden=True),
    ]


def _build_grid_row(context: PageContext, row: Row, rank: int, grouping: str) -> dict[str, Any]:
    t = context.translator
    name = getattr(row, grouping)
    return grids.build_rate_row(context, row, name) | {
        "href": tables.build_subject_url(context, grouping, name),
        "standing": row.standing,
        "rank": rank,
        "rank_text": t(scorecard_text.STANDING_LABELS[row.standing]),
        "gap": row.gap,
        "gap_text": t.format_points(row.gap) if get_rate(row).is_known else "",
        "days_below": row.days_below,
        "days_below_text": scorecard_text.format_days_below(context, row),
    }


def _select_subject(context: PageContext, grouping: str, name: str) -> Selection:
    """Return the part of the page's selection that the row `name` counts."""
    narrowing_field = {f"{grouping}s": (name,)}
    if grouping in ("line", "region"):
        return replace(context.selection, **narrowing_field)  # type: ignore[arg-type]
    return narrow_selection(context.selection, context.city_metadata, **narrowing_field)


def _render_charts(context: PageContext, scorecard: pd.DataFrame, grouping: str) -> CallbackOutputs:
    t = context.translator
    drawn_table = scorecard.dropna(subset="corrected").head(MAX_CHART_ROWS)
    names = drawn_table[grouping].tolist()
    note = t("Each dot is a rate, and its bar the 95% interval.")
    if (drawn_table["audit"] != "audited").any():
        note += " " + t("An audit can narrow the intervals.")
    if len(drawn_table) < len(scorecard):
        note += " " + t("The first {count} of the table below.", count=len(drawn_table))
    outputs = {
        "gaps-heading": Heading(t("Against the target"), note, drawn_table),
        "gaps": interval_chart.build_interval_chart(context, dict(zip(names, list_rows(drawn_table), strict=True))),
        "trend-column": grouping == "vehicle",  # a selection cannot name a vehicle
    }
    if grouping == "vehicle":
        return outputs
    subjects = {name: _select_subject(context, grouping, name) for name in names[:MAX_TREND_COUNT]}
    return outputs | card_outputs.render_trend_card(context, "lowest-trend", t("The lowest, over time"), subjects)


def render_page(context: PageContext) -> CallbackOutputs:
    t = context.translator
    if context.rate_repository.target is None:
        return {}
    grouping = context.get_option("by", choose_default_grouping(context.city_metadata), *SCORECARD_GROUPINGS)
    try:
        scorecard = context.rate_repository.get_scorecard(context.selection, grouping)
    except SelectionError as error:  # shown beside the control, so that the user can choose another grouping
        return {"scorecard-summary": t(error.template, **error.values), "scorecard-results": True}
    note = t(
        "{period}. Below or above means that the whole 95% interval is. Each day is tested by itself.",
        period=formatters.format_period(context),
    )
    return {
        "scorecard-summary": scorecard_text.describe_scorecard(context, scorecard, grouping),
        "scorecard-results": False,
        "scorecard-warnings": notices.build_missing_lines_notice(context, context.selection),
        "standings-heading": Heading(t("All, worst first"), note, scorecard),
        "standings": [_build_grid_row(context, row, rank, grouping) for rank, row in enumerate(list_rows(scorecard))],
        "standings.style": {"height": min(MAX_GRID_HEIGHT, GRID_HEADER_HEIGHT + GRID_ROW_HEIGHT * len(scorecard))},
        **_render_charts(context, scorecard, grouping),
    }


PAGE = Page(
    name="scorecard",
    path="/scorecard",
    title=gettext_noop("Scorecard"),
    build_layout=build_layout,
    render=render_page,
    option_params=("by",),
    callback_outputs=declare_outputs(
        children=["scorecard-summary", "scorecard-warnings"],
        hidden=["scorecard-results", "trend-column"],
        figure_card=["gaps", "lowest-trend"],
        style=["standings.style"],
        grid_card=["standings"],
    ),
)
