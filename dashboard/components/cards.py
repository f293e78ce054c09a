"""Cards: the titled containers of charts, maps and tables."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from dash import html
from dash.development.base_component import Component

from dashboard.components.html_attributes import build_html_attributes
from dashboard.figures import charts
from dashboard.page_context import PageContext


@dataclass(frozen=True, eq=False)
class Heading:
    """The value of the output `{card_name}-heading`."""

    title: str
    note: str = ""
    table: pd.DataFrame | None = None  # the rows that the card draws; chart_data_routes serves them
    data_url: str = ""  # a REST endpoint to link to, for a card without `table`


class Chart(Component):
    """A Plotly figure, which assets/libraries.js draws. Unlike `dcc.Graph`, it loads Plotly after the page's maps."""

    _namespace = "maskmap"
    _type = "Chart"

    def __init__(self, component_id: str, figure: charts.Figure | None, config: dict[str, Any], height: int) -> None:
        self._prop_names = ["id", "figure", "config", "height"]
        self._valid_wildcard_attributes = []
        super().__init__(id=component_id, figure=figure, config=config, height=height)


def build_heading(context: PageContext, heading: Heading, page_name: str, card_name: str) -> list[Any]:
    t = context.translator
    data_url = heading.data_url
    if heading.table is not None:
        data_url = context.build_current_url(f"/api/charts/{page_name}/{card_name}.csv", lang=t.tag)
    link = None
    if data_url:
        link_attributes = build_html_attributes(aria_label=t("Data: {title}", title=heading.title))
        link = html.A(t("Data"), href=data_url, download="", className="data", **link_attributes)
    return [html.H2(heading.title), link, html.P(heading.note)]


def build_card(name: str, *body: Any, column_span: int = 12, toolbar: Any = None) -> html.Section:
    """Build a card that spans `column_span` of twelve columns."""
    header = html.Div([html.Div(id=f"{name}-heading", className="heading"), toolbar], className="card-header")
    return html.Section([header, *body], id=f"{name}-card", className=f"card span-{column_span}")


def build_table_card(name: str, *body: Any, column_span: int = 12) -> html.Section:
    """Build a card whose output `name` is a scrollable table."""
    return build_card(name, html.Div(id=name, className="scrollable", tabIndex=0), *body, column_span=column_span)


def build_chart_card(context: PageContext, name: str, *body: Any, **card_options: Any) -> html.Section:
    """Build a card for a chart or a map, with a source line and a button that assets/image_export.js handles."""
    t = context.translator
    latest_day = context.city_metadata.latest_day
    assert latest_day
    if context.city_metadata.city.simulated:
        source = t("Source: maskmap, simulated data to {day}", day=t.format_date(latest_day))
    else:
        source = t("Source: maskmap, bus turnstile photos to {day}", day=t.format_date(latest_day))
    footer = html.P([html.Span(source), html.Button(t("Image"), className="image-download")], className="source")
    return build_card(name, *body, footer, **card_options)


def build_graph(context: PageContext, name: str, height: int, figure: charts.Figure | None = None) -> Chart:
    t = context.translator
    date_format = {"shortMonths": t.get_month_names(), "months": t.get_month_names("wide")}
    config: Any = {
        "displayModeBar": False,
        "locale": "xx",  # a locale that Plotly does not bundle, defined by `locales`
        "locales": {"xx": {"dictionary": {}, "format": date_format}},
    }
    return Chart(name, figure, config, height)
