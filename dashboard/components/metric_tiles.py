"""The three tiles that head a page: the rate, its change, and the share of each verdict."""

from collections.abc import Sequence
from typing import Any

from dash import dcc, html

from analysis.presentation.metrics import Metric, Note, Share, build_metrics
from core.selection import Selection
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page_context import PageContext


def _build_note(context: PageContext, note: Note) -> html.P:
    if note.kind == "plain":
        return html.P(note.text)
    if note.kind == "caution":
        return html.P(html.Span(note.text, className="caution"))
    return html.P(dcc.Link(note.text, href=context.build_page_url("/methods"), className=note.kind))


def _build_shares(context: PageContext, shares: Sequence[Share]) -> list[Any]:
    t = context.translator
    segments = [html.Span(style={"flex": share.value, "background": share.colour}) for share in shares]
    elements: list[Any] = [html.Div(segments, className="share-bar")]
    for share in shares:
        children: list[Any] = [share.label, html.B(share.text), html.Span(share.interval, title=t("95% interval"))]
        elements.append(html.P(children, className="share", style={"--swatch": share.colour}))
    return elements


def build_tile(context: PageContext, metric: Metric) -> html.Section:
    if metric.shares:
        body = _build_shares(context, metric.shares)
    else:
        value: Any = [metric.value, html.Small(metric.unit)] if metric.unit else metric.value
        body = [html.Strong(value, className=f"value {metric.change_class}")]
    notes = [_build_note(context, note) for note in metric.notes]
    attributes = build_html_attributes(data_figure=metric.name)
    return html.Section([html.H2(metric.title), *body, *notes], className="card tile", **attributes)


def build_metric_tiles(context: PageContext, baseline: Selection, selection: Selection) -> list[html.Section]:
    return [build_tile(context, metric) for metric in build_metrics(context, baseline, selection)]
