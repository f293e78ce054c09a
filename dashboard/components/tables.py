"""Static HTML tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from dash import dcc, html

from analysis.presentation import formatters
from analysis.presentation.estimates import Row, get_rate, list_rows
from dashboard.page_context import PageContext


def _build_element(tag: str, children: Any, attributes: dict[str, str]) -> dict[str, Any]:
    """Return the serialised form of a `dash.html` component. Constructing thousands of components is slow."""
    return {"namespace": "dash_html_components", "type": tag, "props": {"children": children, **attributes}}


def build_table(
    headers: Sequence[str],
    rows: Sequence[Sequence[Any]],
    empty_message: str,
    class_name: str = "plain",
    caption: str = "",
) -> Any:
    """Build a table, or a paragraph of `empty_message` if `rows` is empty.

    Each cell carries its header in `data-label`, which narrow screens display in place of the header row.
    """
    if not rows:
        return html.P(empty_message, className="muted")
    body: list[Any] = []
    for row in rows:
        cells = [_build_element("Td", cell, {"data-label": header}) for cell, header in zip(row, headers, strict=True)]
        body.append(_build_element("Tr", cells, {}))
    header_rows = [html.Tr([html.Th(header) for header in headers])]
    if caption:  # a row of the header, so that it is repeated on every printed page
        header_rows.insert(0, html.Tr(html.Th(caption, colSpan=len(headers), className="table-caption")))
    return html.Table([html.Thead(header_rows), html.Tbody(body)], className=class_name)


def get_rate_headers(context: PageContext) -> list[str]:
    t = context.translator
    return [t("Rate"), t("95% interval"), t("Judged")]


def build_rate_cells(context: PageContext, row: Row) -> list[Any]:
    """Build the cells that correspond to `get_rate_headers`."""
    t = context.translator
    rate = get_rate(row)
    rate_cell = html.Span(
        formatters.format_short_rate(context, row),
        className="rate",
        title=" · ".join(formatters.describe_rate(context, row)),
        style={"--swatch": context.rate_scale.get_colour(rate.value)},
    )
    interval = t.format_interval(rate.low, rate.high) if rate.is_known else ""
    return [rate_cell, interval, formatters.format_judged_count(context, row)]


def build_subject_url(context: PageContext, grouping: str, name: str) -> str:
    """Return the URL of the page about the row `name`, or an empty string if `grouping` has no page."""
    match grouping:
        case "line":
            return context.build_page_url("/line", focus=name)
        case "region":
            return context.build_page_url("/map", focus=name)
        case "operator" | "group" | "district":
            return context.build_page_url("/", **{grouping: name})
    return ""


def build_name_cell(context: PageContext, grouping: str, name: str) -> Any:
    url = build_subject_url(context, grouping, name)
    label = formatters.format_line_name(context, name) if grouping == "line" else name
    return dcc.Link(label, url) if url else label


def build_ranking_table(context: PageContext, ranking: pd.DataFrame, grouping: str) -> Any:
    """Build a table from the result of `rank_lowest_first`."""
    t = context.translator
    headers = [
        t(formatters.GROUPING_LABELS[grouping]),
        *get_rate_headers(context),
        t("Rate + margin") + "\N{NO-BREAK SPACE}↑",
    ]
    rows = []
    for row in list_rows(ranking):
        name = formatters.format_stop_name(context, row) if grouping == "stop" else getattr(row, grouping)
        ranking_value = t.format_percent(row.ranking_value) if get_rate(row).is_known else ""
        rows.append([build_name_cell(context, grouping, name), *build_rate_cells(context, row), ranking_value])
    return build_table(headers, rows, t("No passengers in this selection"), "rates")
