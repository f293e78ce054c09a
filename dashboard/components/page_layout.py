"""The layout that all pages share: header, navigation, title, filter bar and footer."""

from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from analysis.presentation import caveats, formatters
from analysis.query_params import SELECTION_PARAMS
from core.i18n.translator import Translator
from dashboard.components import controls
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page import Page
from dashboard.page_context import PageContext

THEME: Any = {"fontFamily": "inherit", "primaryColor": "blue", "primaryShade": 9, "defaultRadius": 6}


def _build_logo() -> html.Span:
    return html.Span("maskmap", className="brand")


def build_message_page(t: Translator, notice: html.Div) -> list[Any]:
    """Build a page that consists of `notice` alone."""
    return [
        html.Header(_build_logo(), className="navbar"),
        html.Main([html.H1("maskmap", className="visually-hidden"), notice], lang=t.tag),
    ]


def build_selection_summary(context: PageContext, page: Page) -> list[Any]:
    """Describe the filters that `page` applies, or say that it applies none of those in the URL."""
    if not page.uses_selection:
        return [context.translator("The filters do not apply to this page.")] if context.has_filters else []
    summary = formatters.format_selection(context, page.get_selection(context))
    if not context.has_filters:
        return [summary]
    reset_url = context.build_current_url(page.path, **dict.fromkeys(SELECTION_PARAMS))
    return [summary, dcc.Link(context.translator("Reset"), href=reset_url, className="reset")]


def _build_title_bar(context: PageContext, page: Page) -> list[Any]:
    """Build the title, and the filter bar, which is collapsed until it is in use so that findings come first."""
    t = context.translator
    title = html.Div([html.H1(t(page.title)), html.P(id=f"{page.name}-scope")], className="title")
    if not page.uses_selection:
        return [title]
    is_expanded = page.expands_filters or (context.has_filters and not page.is_printable)
    toggle_attributes = build_html_attributes(aria_expanded=str(is_expanded).lower(), aria_controls="filters")
    toggle = html.Button(t("Filters"), className="filter-toggle", **toggle_attributes)
    rows = [
        html.Div([control for param, control in filters.items() if param not in page.hidden_filters])
        for filters in (controls.build_time_filters(context), controls.build_scope_filters(context))
    ]
    return [title, toggle, html.Div(rows, id="filters", className="filters")]


def _build_footer(context: PageContext) -> html.Footer:
    sentences = [caveats.describe_last_update(context), caveats.describe_rate_definition(context)]
    return html.Footer([html.P(sentence) for sentence in sentences], className="footer")


def build_page(context: PageContext, page: Page) -> list[Any]:
    t = context.translator
    header: list[Any] = [html.Div([_build_logo(), html.Nav(id=f"{page.name}-tabs")], className="navbar")]
    if warning := caveats.describe_simulation(context):
        header.append(html.P(warning, className="simulated"))
    main = html.Main(
        [
            html.Div(_build_title_bar(context, page), className="title-bar"),
            html.Div(id=f"{page.name}-notice", role="status"),
            html.Div(page.build_layout(context), id=f"{page.name}-body", className="cards"),
        ],
        className=f"page-{page.name} printable" if page.is_printable else f"page-{page.name}",
    )
    page_info = {
        "language": t.tag,
        "title": f"{t(page.title)} · maskmap",
        "offlineMessage": t(
            "The server is not answering, so these figures may not match the filters. Reload to try again."
        ),
    }
    children = [
        html.Header(header),
        main,
        _build_footer(context),
        dcc.Store("page-info", data=page_info),
        dcc.Store(f"{page.name}-refresh"),  # a callback that changes stored data writes this to render the page again
    ]
    return [dmc.DatesProvider(children, settings={"locale": t.tag[:2]})]
