"""Render the trend of a page's selection together with imported data: earlier systems' rates, and one series."""

from dataclasses import replace

from dash import html

from analysis import external_data
from analysis.presentation import formatters, trend_text
from analysis.query_params import get_last_value, to_query_params
from analysis.rate_repository import DEFAULT_TREND_WINDOW_DAYS
from core.selection import Selection
from dashboard import card_outputs
from dashboard.figures import imported_figures
from dashboard.page import CallbackOutputs
from dashboard.page_context import PageContext, build_url


def _get_series_name(context: PageContext) -> str:
    """Return the query parameter `series`, which defaults to the first imported series, or else an empty string."""
    default = next(iter(external_data.list_series(context.rate_repository)), "")
    return get_last_value(context.query_params, "series") or default


def _build_download_link(
    context: PageContext, label: str, table_name: str, selection: Selection, series: str = ""
) -> html.A:
    params = {**to_query_params(selection), "series": series, "locale": context.translator.tag}
    return html.A(label, href=build_url(f"/api/{table_name}.csv", params), download="", className="data")


def render_imported_trend(context: PageContext, name: str) -> CallbackOutputs:
    """Return the outputs of the card `name`, and `{name}-imports`, which qualifies and links the imported data."""
    t = context.translator
    repository = context.rate_repository
    history = trend_text.get_history_selection(context)
    period = get_last_value(context.query_params, "period")
    is_unbounded = period in ("", "all") and not context.query_params.get("from")
    imported_selection = replace(history, start_date=None) if is_unbounded else history
    earlier_rates = external_data.get_earlier_rates(repository, imported_selection, DEFAULT_TREND_WINDOW_DAYS)
    earlier_traces = imported_figures.build_earlier_traces(context, earlier_rates)
    subject = t("This selection") if history.lines or history.regions else t("Whole city")
    outputs = card_outputs.render_trend_card(context, name, t("Over time"), {subject: history}, "", earlier_traces)

    notes = []
    if earlier_traces:
        caveat = t("The earlier system counted in its own way. Its rates are uncorrected, and never pooled with these.")
        link = _build_download_link(context, t("Its data"), "earlier-counts", imported_selection)
        notes.append(html.P([caveat, " ", link]))
    if series_name := _get_series_name(context):
        drawn_selection = Selection(history.start_date, history.end_date)
        if earlier_traces:
            drawn_selection = replace(drawn_selection, start_date=imported_selection.start_date)
        series = external_data.get_series(repository, drawn_selection, series_name)
        title = formatters.format_imported_name(series_name)
        if series.empty:
            notes.append(html.P(t("“{name}” has no values on these dates.", name=title)))
        else:
            outputs[name] = imported_figures.add_series_panel(context, outputs[name], title, series)
            caveat = t("The bars are imported, and cover the whole city. Moving together does not show a cause.")
            link = _build_download_link(context, t("Their data"), "series", drawn_selection, series_name)
            notes.append(html.P([caveat, " ", link]))
    return outputs | {f"{name}-imports": notes}
