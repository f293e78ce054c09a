"""The Overview page: the latest week, the long-term trend, and the lines and regions that need attention."""

from typing import Any

from dash import html

from analysis.anomalies.anomaly_detection import detect_rate_changes, get_baseline_selection
from analysis.presentation import formatters, summary_text, trend_text
from analysis.presentation.estimates import get_change, list_rows
from core.i18n.translator import gettext_noop
from dashboard import card_outputs
from dashboard.components import cards, controls, metric_tiles, notices, tables
from dashboard.components.cards import Heading
from dashboard.figures import legends, maps, time_series_figures
from dashboard.imported_trend import render_imported_trend
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext

CAUSE_LABELS = {
    "behaviour": gettext_noop("Behaviour"),
    "camera": gettext_noop("A failing camera"),
    "model": gettext_noop("The new model"),
}


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    measures = {"rate": t("Rate"), "counts": t("Passengers")}
    measure_control = controls.build_segmented_control(context, "measure", t("Measure"), measures, shows_label=False)
    trend_graph = cards.build_graph(context, "trend", 460)
    trend_caveats = html.Div(id="trend-imports", className="caveats")
    return [
        html.P(id="summary", className="summary span-12"),
        html.Div(id="warnings", className="warnings span-12"),
        html.Div(id="tiles", className="tiles span-12"),
        cards.build_chart_card(context, "trend", trend_graph, trend_caveats, column_span=6, toolbar=measure_control),
        cards.build_chart_card(
            context, "where", maps.build_map("where", t("Map")), html.Div(id="where-legend"), column_span=6
        ),
        cards.build_table_card("changes"),
        cards.build_table_card("worst-regions", column_span=6),
        cards.build_table_card("worst-lines", column_span=6),
    ]


def _shows_rate(context: PageContext) -> bool:
    return context.get_option("measure", "rate", "counts") == "rate"


def _render_trend_card(context: PageContext) -> CallbackOutputs:
    t = context.translator
    if _shows_rate(context):
        return render_imported_trend(context, "trend")
    history = trend_text.get_history_selection(context)
    daily_counts = context.get_rates("day", selection=history)
    return {
        "trend-heading": Heading(t("Day by day"), t("Passengers, as the model judged them."), daily_counts),
        "trend": time_series_figures.build_verdict_count_chart(context, daily_counts, history),
        "trend-imports": [],
    }


def _render_map_card(context: PageContext) -> CallbackOutputs:
    t = context.translator
    selection = context.selection
    regional_rates = context.get_rates("region")
    map_state = maps.build_choropleth(context, regional_rates, "region", selection, selection.named_lines)
    note = t("{period}. Click a region for more.", period=formatters.format_period(context))
    return {
        "where-heading": Heading(t("Where masks are worn"), note, maps.select_named_rows(regional_rates, "region")),
        "where": map_state | {"clickUrl": context.build_page_url("/map")},
        "where-legend": legends.build_rate_legend(context, context.city_selection),
    }


def _render_changes_card(context: PageContext) -> CallbackOutputs:
    t = context.translator
    day = summary_text.get_latest_day(context)
    changes = detect_rate_changes(context.rate_repository, context.selection, day)
    rows = []
    for row in list_rows(changes):
        name = tables.build_name_cell(context, row.kind, row.name) if row.name else t("This selection")
        change = html.Span(
            t("{change} points", change=t.format_points(get_change(row).value)),
            title=" · ".join(formatters.describe_change(context, row)),
            className="increase" if row.direction == "rose" else "decrease",
        )
        rows.append([name, change, *tables.build_rate_cells(context, row), t(CAUSE_LABELS[row.cause])])
    headers = [t("Line or region"), t("Change"), *tables.get_rate_headers(context), t("Likely cause")]
    if changes.attrs["tested_count"]:
        empty_message = t(
            "No line or region rose or fell by more than chance explains. "
            "A change among few passengers can go unnoticed."
        )
    else:
        empty_message = t("Nothing could be compared: there is too little data on this day or in the weeks before.")
    note = t("{day}, against the same weekday of the four weeks before.", day=t.format_date(day, "MMMEd"))
    baseline_gap = formatters.describe_baseline_gap(context, get_baseline_selection(context.selection, day))
    drawn_table = changes[["kind", "name", *changes.columns.drop(["kind", "name"])]]
    return {
        "changes-heading": Heading(t("What changed"), f"{note} {baseline_gap}".rstrip(), drawn_table),
        "changes": tables.build_table(headers, rows, empty_message, "rates"),
    }


def render_page(context: PageContext) -> CallbackOutputs:
    t = context.translator
    if _shows_rate(context):
        card_outputs.prefetch_trend(context, trend_text.get_history_selection(context))
    baseline, week = summary_text.get_latest_weeks(context)
    selection = context.selection
    return {
        "summary": " ".join(summary_text.build_summary_sentences(context)),
        "warnings": notices.build_missing_lines_notice(context, week),
        "tiles": metric_tiles.build_metric_tiles(context, baseline, week),
        **_render_map_card(context),
        **_render_changes_card(context),
        **card_outputs.render_ranking_card(
            context, "worst-regions", t("Regions that most need attention"), "region", selection
        ),
        **card_outputs.render_ranking_card(
            context, "worst-lines", t("Lines that most need attention"), "line", selection
        ),
        **_render_trend_card(context),
    }


PAGE = Page(
    name="overview",
    path="/",
    title=gettext_noop("Overview"),
    build_layout=build_layout,
    render=render_page,
    option_params=("measure",),
    callback_outputs=declare_outputs(
        children=["summary", "warnings", "tiles", "where-legend", "trend-imports"],
        table_card=["changes", "worst-regions", "worst-lines"],
        figure_card=["trend"],
        map_card=["where"],
    ),
)
