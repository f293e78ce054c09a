"""The Map page's detail panel: the trend, hours and lines of the region or district in focus."""

from dataclasses import replace

from dash import html

from analysis.name_resolution import resolve_names
from analysis.presentation import formatters
from analysis.presentation.estimates import get_single_row
from analysis.query_params import get_last_value
from dashboard import card_outputs
from dashboard.components import cards
from dashboard.page import CallbackOutputs, declare_outputs
from dashboard.page_context import PageContext

GRAPH_HEIGHTS = {"focus-trend": 240, "focus-hours": 180}
OUTPUTS = declare_outputs(table_card=[*GRAPH_HEIGHTS, "focus-lines"], children=["focus-rate"], hidden=["detail-panel"])


def list_area_names(context: PageContext) -> list[str]:
    """Return the names of all regions, followed by those of all districts."""
    return list(context.city_metadata.region_districts | context.city_metadata.district_regions)


def build_panel(context: PageContext) -> html.Div:
    """Build the panel without its graphs, so that the page loads Plotly only when the panel opens."""
    panel_cards = [
        cards.build_chart_card(context, "focus-trend", html.Div(id="focus-rate"), html.Div(id="focus-trend")),
        cards.build_chart_card(context, "focus-hours", html.Div(id="focus-hours")),
        cards.build_table_card("focus-lines"),
    ]
    return html.Div(panel_cards, id="detail-panel", className="column sidebar", hidden=True)


def render_panel(context: PageContext, level: str) -> CallbackOutputs:
    t = context.translator
    focus = get_last_value(context.query_params, "focus")
    if not focus:
        return {"detail-panel": True}
    (name,) = resolve_names([focus], list_area_names(context))
    region_districts = context.city_metadata.region_districts
    district_regions = context.city_metadata.district_regions.get(name, ())
    is_district = bool(district_regions) and (level == "district" or name not in region_districts)
    unplaced_selection = replace(context.selection, regions=(), districts=(), implied_regions=())
    selection = replace(unplaced_selection, regions=district_regions if is_district else (name,))

    total = get_single_row(context.get_rates(selection=selection))
    rate_lines = [
        *formatters.describe_rate(context, total),
        formatters.format_selection(context, unplaced_selection),
    ]
    outputs = {
        "detail-panel": False,
        "focus-rate": [html.P(line) for line in rate_lines],
        **card_outputs.render_trend_card(context, "focus-trend", name, {name: selection}),
        **card_outputs.render_hourly_card(context, "focus-hours", selection),
        **card_outputs.render_ranking_card(context, "focus-lines", t("Its lines, lowest first"), "line", selection),
    }
    for card_name, height in GRAPH_HEIGHTS.items():
        outputs[card_name] = cards.build_graph(context, f"{card_name}-graph", height, outputs[card_name])
    return outputs
