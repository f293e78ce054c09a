"""The Reports page: a preview and downloads of the selection under any grouping."""

from contextlib import closing
from typing import Any

import dash_mantine_components as dmc
import pandas as pd
from dash import dcc, html

from analysis.errors import SelectionError
from analysis.export import writers
from analysis.export.export_service import blank_withheld_denominators
from analysis.presentation import formatters
from analysis.presentation.estimates import Row, get_rate, list_rows
from analysis.query_params import parse_grouping, to_query_params
from core.i18n.translator import gettext_noop
from dashboard.components import controls, grids
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import SCOPE_PARAMS, PageContext, build_url

PREVIEW_ROW_COUNT = 200
MAX_BRIEFING_LINKS = 10  # for each filter
AVAILABLE_GROUPINGS = tuple(formatters.GROUPING_LABELS)
RATE_LABELS = {
    "corrected": gettext_noop("Rate"),
    "corrected_low": gettext_noop("95% low"),
    "corrected_high": gettext_noop("95% high"),
    "rate": gettext_noop("Before correction"),
}
COUNT_LABELS = {"events": gettext_noop("Passengers"), "judged": gettext_noop("Judged"), **formatters.VERDICT_LABELS}
ROW_LIMITS = {"xlsx": writers.MAX_SHEET_ROWS, "geojson": writers.MAX_FEATURES, "gpkg": writers.MAX_FEATURES}
FORMAT_NAMES = {"csv": "CSV", "xlsx": "Excel", "parquet": "Parquet", "geojson": "GeoJSON", "gpkg": "GeoPackage"}


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    chips = [
        dmc.Chip(t(formatters.GROUPING_LABELS[name]), value=name, variant="outline")
        for name in context.list_groupings(AVAILABLE_GROUPINGS)
    ]
    selected_groupings = list(context.query_params.get("by", ()))
    chip_group = dmc.ChipGroup(chips, id=controls.build_control_id("by"), multiple=True, value=selected_groupings)
    table_section = [
        html.H2(t("Table")),
        html.Fieldset([html.Legend(t("Group by"), className="label"), chip_group], className="chips"),
        html.Div(id="downloads", className="buttons"),
        html.P(id="download-error", className="caution", role="alert"),
        html.P(id="preview-note", className="muted"),
        grids.build_grid(context, "preview", [], 420, eventListeners={"sortChanged": ["writeSortToUrl(params)"]}),
    ]
    briefing_hint = t(
        "A report to read, print or download. Choose a line, an operator or a place above for a briefing about it."
    )
    briefing_section = [
        html.H2(t("Briefing")),
        html.P(briefing_hint, className="muted"),
        html.Div(id="briefings", className="buttons"),
    ]
    return [html.Section(section, className="card span-12") for section in (table_section, briefing_section)]


def _get_sort_key(column: pd.Series) -> pd.Series:
    """Return text without case and accents, and other columns unchanged."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.astype(str).str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True).str.casefold()


def _fetch_preview(
    context: PageContext, groupings: tuple[str, ...], sort_column: str, is_ascending: bool
) -> pd.DataFrame:
    """Return up to `PREVIEW_ROW_COUNT + 1` rows. Sorting scans the whole table, one chunk at a time."""
    row_limit = PREVIEW_ROW_COUNT + 1
    preview = None
    chunks = context.rate_repository.iterate_chunks(context.selection, groupings, None if sort_column else row_limit)
    with closing(chunks):
        for chunk in chunks:
            rows = blank_withheld_denominators(chunk, blank_events=context.rate_repository.is_perturbed)
            preview = pd.concat([preview, rows], ignore_index=True)
            if sort_column:
                preview = preview.sort_values(sort_column, ascending=is_ascending, kind="stable", key=_get_sort_key)
            preview = preview.head(row_limit)
            if len(preview) == row_limit and not sort_column:
                break
    assert preview is not None
    return preview


def _format_grouping(context: PageContext, row: Row, grouping: str) -> str:
    t = context.translator
    value = getattr(row, grouping)
    match grouping:
        case "day" | "week":
            return t.format_date(value)
        case "month":
            return t.format_date(value, "yMMM")
        case "weekday":
            return t.get_weekday_names()[value - 1]
        case "hour":
            return t.format_hour_range(value, value)
        case "stop":
            return formatters.format_stop_name(context, row) or t("Unknown")
        case "group":
            return value or t("In no group")
    return value or t("Unknown")


def _build_grid_row(context: PageContext, row: Row, groupings: tuple[str, ...]) -> dict[str, str]:
    t = context.translator
    grid_row = {grouping: _format_grouping(context, row, grouping) for grouping in groupings}
    for columns, format_value in ((RATE_LABELS, t.format_percent), (COUNT_LABELS, t.format_number)):
        for column in columns:
            value = getattr(row, column)
            grid_row[column] = "" if pd.isna(value) else format_value(value)
    grid_row["corrected"] = formatters.format_short_rate(context, row)
    grid_row["caution"] = "; ".join(formatters.format_quality_flags(context, row)) if get_rate(row).is_known else ""
    return grid_row


def _build_columns(
    context: PageContext, groupings: tuple[str, ...], sort_column: str, order: str
) -> list[grids.ColumnDefinition]:
    t = context.translator
    columns: list[grids.ColumnDefinition] = [
        {"field": name, "headerName": t(formatters.GROUPING_LABELS[name]), "minWidth": 130} | grids.WRAPPED_TEXT
        for name in groupings
    ]
    columns += [
        {"field": name, "headerName": t(label), "type": "rightAligned", "minWidth": 112}
        for name, label in (RATE_LABELS | COUNT_LABELS).items()
    ]
    for column in columns:
        column["comparator"] = {"function": "preserveOrder"}
        column["sort"] = order if column["field"] == sort_column else None
    caution_column = {"field": "caution", "headerName": t("Note"), "sortable": False, "flex": 2, "minWidth": 200}
    return [*columns, caution_column | grids.WRAPPED_TEXT]


def _build_download_link(context: PageContext, groupings: tuple[str, ...], file_format: str) -> html.A:
    t = context.translator
    locale = t.tag if file_format == "csv" else None
    params = {"by": ",".join(groupings), **to_query_params(context.selection), "locale": locale}
    attributes = {}
    if row_limit := ROW_LIMITS.get(file_format):
        message = t(
            "This format takes at most {limit} rows. Select less, or use CSV.", limit=t.format_number(row_limit)
        )
        attributes = build_html_attributes(data_limit_message=message)
    label = t("Download {kind}", kind=FORMAT_NAMES[file_format])
    return html.A(
        label, href=build_url(f"/api/counts.{file_format}", params), download="", className="button", **attributes
    )


def _build_briefing_links(context: PageContext) -> list[dcc.Link]:
    t = context.translator
    city_params = dict.fromkeys(SCOPE_PARAMS, "")
    selected_names = to_query_params(context.selection)
    subjects = [(t("Whole city"), city_params)]
    for param in SCOPE_PARAMS:
        for name in selected_names.get(param, [])[:MAX_BRIEFING_LINKS]:
            subjects.append((f"{t('Line')} {name}" if param == "line" else name, city_params | {param: name}))
    return [
        dcc.Link(label, href=context.build_page_url("/briefing", **params), className="button")
        for label, params in subjects
    ]


def render_page(context: PageContext) -> CallbackOutputs:
    t = context.translator
    requested_groupings = parse_grouping(context.query_params.get("by", ()))
    groupings = tuple(name for name in AVAILABLE_GROUPINGS if name in requested_groupings)
    sort_column = context.get_option("sort", "", *AVAILABLE_GROUPINGS, *RATE_LABELS, *COUNT_LABELS)
    if sort_column in AVAILABLE_GROUPINGS and sort_column not in groupings:
        sort_column = ""
    order = context.get_option("order", "asc", "desc")
    outputs = {
        "preview.columns": _build_columns(context, groupings, sort_column, order),
        "briefings": _build_briefing_links(context),
    }
    try:
        preview = _fetch_preview(context, groupings, sort_column, order == "asc")
    except SelectionError as error:  # shown beside the chips, so that the user can choose other groupings
        message = html.Span(t(error.template, **error.values), className="caution", role="alert")
        return outputs | {"downloads": [], "preview-note": message, "preview": []}
    if len(preview) > PREVIEW_ROW_COUNT:
        size_note = t("The first {count} rows.", count=PREVIEW_ROW_COUNT)
    else:
        size_note = t("Rows: {count}.", count=len(preview))
    min_judged_count = context.rate_repository.min_judged_count
    withheld_note = t("A row with fewer than {least} judged passengers is withheld.", least=min_judged_count)
    if "group" in groupings:
        size_note += " " + t("A line counts in each of its groups.")
    return outputs | {
        "downloads": [_build_download_link(context, groupings, file_format) for file_format in FORMAT_NAMES],
        "preview-note": f"{size_note} {withheld_note}",
        "preview": [_build_grid_row(context, row, groupings) for row in list_rows(preview.head(PREVIEW_ROW_COUNT))],
    }


PAGE = Page(
    name="reports",
    path="/reports",
    title=gettext_noop("Reports"),
    build_layout=build_layout,
    render=render_page,
    option_params=("by", "sort", "order"),
    callback_outputs=declare_outputs(
        children=["downloads", "preview-note", "briefings"], rowData=["preview"], columnDefs=["preview.columns"]
    ),
    expands_filters=True,
)
