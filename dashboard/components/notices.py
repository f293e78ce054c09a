"""Messages that replace a page's content, or qualify it."""

from collections.abc import Sequence
from typing import Any

from dash import html

from analysis.errors import SelectionError
from analysis.presentation import caveats
from core.i18n.translator import Translator
from core.selection import Selection
from dashboard.page_context import PageContext


def build_notice(title: str, *paragraphs: Any) -> html.Div:
    return html.Div([html.H2(title), *(html.P(paragraph) for paragraph in paragraphs)], className="notice")


def build_not_found_notice(t: Translator) -> html.Div:
    return build_notice(t("There is no such page"), html.A(t("Go to the overview"), href="/"))


def build_forbidden_notice(t: Translator) -> html.Div:
    return build_notice(t("This page is for analysts"), html.A(t("Go to the overview"), href="/"))


def build_setup_notice(t: Translator, *, is_city_loaded: bool) -> html.Div:
    paragraphs: list[Any] = []
    if not is_city_loaded:
        city_command = html.Code("maskmap city --gtfs FEED.zip --regions REGIONS.geojson")
        paragraphs += [t("Load the city's lines and regions:"), city_command]
    paragraphs += [t("Judge a day's photos, then reload this page:"), html.Code("maskmap run DELIVERY")]
    paragraphs += [t("Or look around a simulated city:"), html.Code("maskmap demo")]
    return build_notice(t("There are no figures yet"), *paragraphs)


def build_no_target_notice(t: Translator) -> html.Div:
    advice = t("The scorecard shows who is below the rate that the city aims for. To set one, start maskmap with:")
    return build_notice(t("No target is set"), advice, html.Code("MASKMAP_TARGET=0.9 maskmap serve"))


def build_import_notice(t: Translator, kinds: Sequence[str]) -> html.Div:
    """Explain `maskmap import KIND` for each of `kinds`."""
    hints = {
        "regions": t("To see the rate by an attribute of the regions, such as income, run:"),
        "series": t("To see cases or admissions under the trend, run:"),
    }
    paragraphs = [part for kind in kinds for part in (hints[kind], html.Code(f"maskmap import {kind} FILE"))]
    return build_notice(t("Add the city's own data"), *paragraphs)


def build_database_error_notice(t: Translator) -> html.Div:
    advice = t("Reload in a minute. If this goes on, tell whoever runs maskmap.")
    return build_notice(t("The database is not answering"), advice)


def build_empty_selection_notice(t: Translator) -> html.Div:
    return build_notice(t("No passengers in this selection"), t("Try more dates, hours, lines or regions."))


def build_invalid_link_notice(t: Translator, error: SelectionError) -> html.Div:
    home_link = html.A(t("Start again"), href=f"/?lang={t.tag}")
    return build_notice(t("This link cannot be shown"), t(error.template, **error.values), home_link)


def build_missing_lines_notice(context: PageContext, selection: Selection) -> list[Any]:
    """Name the lines without data on any day of `selection`. The names are collapsed if little is missing."""
    sentences = caveats.describe_missing_lines(context, selection)
    if not sentences:
        return []
    summary, details = sentences
    if caveats.has_notable_gap(context, selection):
        return [html.P(f"{summary} {details}")]
    return [html.Details([html.Summary(summary), details], className="muted")]
