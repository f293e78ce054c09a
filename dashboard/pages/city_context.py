"""The Context page: the rate by quintile of a region attribute, and the trend above an imported series."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from dash import html

from analysis import external_data
from analysis.presentation import formatters
from analysis.presentation.estimates import Row, list_rows
from analysis.query_params import get_last_value
from core.i18n.translator import gettext_noop
from dashboard.components import cards, controls, notices
from dashboard.components.cards import Heading
from dashboard.figures import interval_chart, legends, maps
from dashboard.imported_trend import render_imported_trend
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext

QUINTILE_COLOURS = ("#fcc5c0", "#fa9fb5", "#f768a1", "#c51b8a", "#7a0177")  # ColorBrewer's RdPu


def _build_name_select(context: PageContext, param: str, label: str, names: Sequence[str]) -> Any:
    """Build a select of imported names, unless there is no choice to make."""
    if len(names) < 2:
        return None
    choices = {name: formatters.format_imported_name(name) for name in names}
    return controls.build_required_select(context, param, label, choices)


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    attributes = external_data.list_attributes(context.rate_repository)
    series_names = external_data.list_series(context.rate_repository)
    layers = {"rate": t("Rate"), "quintile": t("Quintile")}
    quintile_card = cards.build_chart_card(
        context,
        "quintiles",
        cards.build_graph(context, "quintiles", 400),
        html.Div(html.P(id="quintile-caveat"), className="caveats"),
        column_span=6,
        toolbar=_build_name_select(context, "attribute", t("Attribute"), attributes),
    )
    map_card = cards.build_chart_card(
        context,
        "attribute",
        maps.build_map("attribute", t("Map")),
        html.Div(id="attribute-legend"),
        column_span=6,
        toolbar=controls.build_segmented_control(context, "colour", t("Colour"), layers, shows_label=False),
    )
    trend_card = cards.build_chart_card(
        context,
        "context-trend",
        cards.build_graph(context, "context-trend", 480),
        html.Div(id="context-trend-imports", className="caveats"),
        toolbar=_build_name_select(context, "series", t("Series"), series_names),
    )
    missing_kinds = [kind for kind, names in (("regions", attributes), ("series", series_names)) if not names]
    return [
        html.Div(notices.build_import_notice(t, missing_kinds), className="span-12", hidden=not missing_kinds),
        html.Div([quintile_card, map_card], className="cards span-12", hidden=not attributes),
        trend_card,
    ]


def _format_quintile(context: PageContext, row: Row) -> str:
    low, high = (formatters.format_imported_value(context, value) for value in (row.value_low, row.value_high))
    values = low if low == high else context.translator("{low} to {high}", low=low, high=high)
    return f"Q{row.quintile}: {values}"


def _render_quintile_map(context: PageContext, attribute: str, quintiles: pd.DataFrame) -> CallbackOutputs:
    t = context.translator
    title = formatters.format_imported_name(attribute)
    regions = external_data.get_region_quintiles(context.rate_repository, attribute)
    if context.selection.regions:
        regions = regions[regions["region"].isin(context.selection.regions)]
    styles = {
        row.region: [
            QUINTILE_COLOURS[row.quintile - 1],
            row.region,
            f"{title}: {formatters.format_imported_value(context, row.value)} (Q{row.quintile})",
        ]
        for row in list_rows(regions)
    }
    swatches = [
        legends.build_swatch(_format_quintile(context, row), QUINTILE_COLOURS[row.quintile - 1])
        for row in list_rows(quintiles)
    ]
    return {
        "attribute-heading": Heading(title, t("Grey regions have no value, or are not selected."), regions),
        "attribute": maps.build_region_map(context, styles, t("No value, or not selected")),
        "attribute-legend": html.Div(swatches, className="legend"),
    }


def _render_rate_map(context: PageContext) -> CallbackOutputs:
    rates = maps.select_named_rows(context.get_rates("region"), "region")
    title = context.translator("Where masks are worn")
    return {
        "attribute-heading": Heading(title, formatters.format_period(context), rates),
        "attribute": maps.build_choropleth(context, rates, "region", context.selection),
        "attribute-legend": legends.build_rate_legend(context, context.city_selection),
    }


def _render_attribute(context: PageContext) -> CallbackOutputs:
    t = context.translator
    layer = context.get_option("colour", "rate", "quintile")
    default = next(iter(external_data.list_attributes(context.rate_repository)), "")
    attribute = get_last_value(context.query_params, "attribute") or default
    if not attribute:
        return {}
    quintiles = external_data.estimate_quintiles(context.rate_repository, context.selection, attribute)
    rows_by_label = {_format_quintile(context, row): row for row in list_rows(quintiles)}
    note = t(
        "{period}. Q1 is the fifth of the regions with the lowest values. Each bar is a 95% interval.",
        period=formatters.format_period(context),
    )
    if quintiles.empty:
        note = t("No selected region has a value.")
    title = t("The rate by quintile: {name}", name=formatters.format_imported_name(attribute))
    return {
        "quintiles-heading": Heading(title, note, quintiles),
        "quintiles": interval_chart.build_interval_chart(context, rows_by_label),
        "quintile-caveat": t(
            "Passengers count where they board, which may not be where they live. A difference does not show a cause."
        ),
        **(_render_rate_map(context) if layer == "rate" else _render_quintile_map(context, attribute, quintiles)),
    }


def render_page(context: PageContext) -> CallbackOutputs:
    return _render_attribute(context) | render_imported_trend(context, "context-trend")


PAGE = Page(
    name="context",
    path="/context",
    title=gettext_noop("Context"),
    build_layout=build_layout,
    render=render_page,
    option_params=("attribute", "colour", "series"),
    callback_outputs=declare_outputs(
        children=["quintile-caveat", "attribute-legend", "context-trend-imports"],
        figure_card=["quintiles", "context-trend"],
        map_card=["attribute"],
    ),
)
