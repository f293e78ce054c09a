"""The Briefing page: the document of `analysis.reports.briefing`, laid out as HTML."""

import base64
from typing import Any

from dash import html

from analysis.reports.briefing import FIGURE_NAMES, TABLE_NAMES, build_briefing
from analysis.reports.document import Column, Figure, LegendItem, Section
from analysis.reports.report_service import REPORT_PARAMS
from core.i18n.translator import gettext_noop
from dashboard.components import cards, metric_tiles, tables
from dashboard.components.cards import Heading
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext, build_url

CARD_NAMES = {name: f"brief-{name}" for name in (*FIGURE_NAMES, *TABLE_NAMES)}


def build_layout(context: PageContext) -> list[Any]:
    figure_cards = [cards.build_card(CARD_NAMES[name], html.Div(id=CARD_NAMES[name])) for name in FIGURE_NAMES]
    downloads = html.Div(id="brief-downloads", className="toolbar")
    return [
        html.Div([html.H2(id="brief-subject"), downloads], className="subtitle span-12"),
        html.P(id="brief-summary", className="summary span-12"),
        html.Div(id="brief-warnings", className="warnings span-12"),
        html.Div(id="brief-tiles", className="tiles span-12"),
        html.Div(figure_cards, className="brief-figures span-12"),
        *(cards.build_table_card(CARD_NAMES[name]) for name in TABLE_NAMES),
        html.P(id="brief-noise", className="source span-12"),
    ]


def _build_download_links(context: PageContext) -> list[html.A]:
    t = context.translator
    params = {name: context.query_params.get(name) for name in REPORT_PARAMS} | {"lang": [t.tag]}
    labels = {"pdf": t("Download {kind}", kind="PDF"), "xlsx": t("Download {kind}", kind="Excel")}
    return [
        html.A(label, href=build_url(f"/api/report.{file_format}", params), download="", className="button")
        for file_format, label in labels.items()
    ]


def _build_legend_item(item: LegendItem) -> html.Span:
    return html.Span(item.label, className=f"symbol-{item.symbol}", style={"--swatch": item.colour})


def _build_figure(figure: Figure) -> list[Any]:
    source = "data:image/svg+xml;base64," + base64.b64encode(figure.svg.encode()).decode()
    elements: list[Any] = [html.Img(src=source, alt=figure.description)]
    if bar := figure.colour_bar:
        elements.append(html.Div([html.I(style={"background": colour}) for colour in bar.colours], className="classes"))
        elements.append(html.Div([html.Span(label) for label in bar.break_labels], className="breaks"))
    return [*elements, html.Div([_build_legend_item(item) for item in figure.legend], className="brief-legend")]


def _build_cells(column: Column) -> list[Any]:
    if column.colours:
        cells = zip(column.texts, column.colours, strict=True)
        return [html.Span(text, className="rate", style={"--swatch": colour}) for text, colour in cells]
    return list(column.texts)


def _build_table(context: PageContext, section: Section) -> Any:
    columns = [_build_cells(column) for column in section.columns]
    if section.grouping in ("line", "region"):
        columns[0] = [
            tables.build_name_cell(context, section.grouping, name) for name in section.rows[section.grouping]
        ]
    headers = [column.header for column in section.columns]
    return tables.build_table(headers, list(zip(*columns, strict=True)), section.empty_message, "rates")


def render_page(context: PageContext) -> CallbackOutputs:
    briefing = build_briefing(context)
    outputs: CallbackOutputs = {
        "brief-subject": briefing.title,
        "brief-downloads": _build_download_links(context),
        "brief-summary": briefing.summary,
        "brief-warnings": [html.P(warning) for warning in briefing.warnings],
        "brief-noise": briefing.noise_notice,
        "brief-tiles": [metric_tiles.build_tile(context, metric) for metric in briefing.metrics],
    }
    for name, card_name in CARD_NAMES.items():
        section = briefing.sections.get(name)
        outputs |= {f"{card_name}-card": section is None, f"{card_name}-heading": None, card_name: None}
        if section:
            outputs[f"{card_name}-heading"] = Heading(section.title, section.note, section.rows)
            outputs[card_name] = _build_figure(section.figure) if section.figure else _build_table(context, section)
    return outputs


PAGE = Page(
    name="briefing",
    path="/briefing",
    title=gettext_noop("Briefing"),
    build_layout=build_layout,
    render=render_page,
    callback_outputs=declare_outputs(
        children=["brief-subject", "brief-downloads", "brief-summary", "brief-warnings", "brief-tiles", "brief-noise"],
        table_card=list(CARD_NAMES.values()),
        hidden=[f"{card_name}-card" for card_name in CARD_NAMES.values()],
    ),
    option_params=("teams",),
    is_printable=True,
)
