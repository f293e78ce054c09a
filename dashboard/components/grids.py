"""Sortable AG Grid tables. A cell sorts by its raw value, and displays text that is localised on the server."""

from typing import Any

import dash_ag_grid
import pandas as pd

from analysis.presentation import formatters
from analysis.presentation.estimates import Row, get_change, get_rate, list_rows
from dashboard.page_context import PageContext

type ColumnDefinition = dict[str, Any]

WRAPPED_TEXT = {"wrapText": True, "autoHeight": True, "cellClass": "wrapped-cell"}
DEFAULT_COLUMN = {
    "flex": 1,
    "minWidth": 110,
    "resizable": False,
    "suppressMovable": True,
    "cellDataType": False,
    "wrapHeaderText": True,
    "autoHeaderHeight": True,
}


def build_grid(
    context: PageContext, name: str, columns: list[ColumnDefinition], height: int, **props: Any
) -> dash_ag_grid.AgGrid:
    t = context.translator
    options: Any = {
        "localeText": {"noRowsToShow": t("Nothing to show"), "noMatchingRows": t("Nothing matches")},
        "animateRows": False,
        "suppressContentVisibilityAuto": True,  # otherwise a grid outside the viewport is empty to a screen reader
        "suppressMultiSort": True,
        "enableCellTextSelection": True,
        "rowBuffer": 3,
        "tooltipShowDelay": 200,
    }
    return dash_ag_grid.AgGrid(
        id=name,
        columnDefs=columns,
        rowData=[],
        defaultColDef=DEFAULT_COLUMN,
        dashGridOptions=options,
        style={"height": height},
        **props,
    )


def build_formatted_column(field: str, header: str, **overrides: Any) -> ColumnDefinition:
    """Define a right-aligned column that sorts by `field` and displays `{field}_text`."""
    return {
        "field": field,
        "headerName": header,
        "type": "rightAligned",
        "comparator": {"function": "compareNullsLast"},
        "valueFormatter": {"function": f"params.data.{field}_text"},
        **overrides,
    }


def build_leading_columns(context: PageContext, name_header: str) -> list[ColumnDefinition]:
    """Define the name and the rate of `build_rate_row`."""
    t = context.translator
    name_column = {"field": "name", "headerName": name_header, "cellRenderer": "PageLink", "flex": 2, "minWidth": 130}
    return [
        name_column | WRAPPED_TEXT,
        build_formatted_column("rate", t("Rate"), cellRenderer="RateCell", tooltipField="rate_tooltip", minWidth=95),
    ]


def build_uncertainty_columns(context: PageContext) -> list[ColumnDefinition]:
    """Define the interval and the count of `build_rate_row`."""
    t = context.translator
    return [
        build_formatted_column("interval", t("95% interval"), minWidth=125),
        build_formatted_column("judged", t("Passengers judged"), minWidth=120),
    ]


def build_ranking_columns(context: PageContext, name_header: str) -> list[ColumnDefinition]:
    t = context.translator
    return [
        *build_leading_columns(context, name_header),
        build_formatted_column("ranking_value", t("Rate + margin"), initialSort="asc", minWidth=110),
        *build_uncertainty_columns(context),
        build_formatted_column("change", t("Change, in points"), tooltipField="change_tooltip", minWidth=120),
    ]


def build_rate_row(context: PageContext, row: Row, name: str) -> dict[str, Any]:
    """Convert a row of estimates to a grid row. The caller adds `href`. NaN is serialised as null."""
    rate = get_rate(row)
    return {
        "name": name,
        "colour": context.rate_scale.get_colour(rate.value),
        "rate": rate.value,
        "rate_text": formatters.format_short_rate(context, row),
        "rate_tooltip": " · ".join(formatters.describe_rate(context, row)),
        "interval": rate.high,
        "interval_text": context.translator.format_interval(rate.low, rate.high) if rate.is_known else "",
        "judged": row.judged if rate.is_known else None,
        "judged_text": formatters.format_judged_count(context, row),
    }


def build_ranking_rows(context: PageContext, ranking: pd.DataFrame, grouping: str) -> list[dict[str, Any]]:
    """Convert a ranked table of changes to grid rows."""
    t = context.translator
    grid_rows = []
    for row in list_rows(ranking):
        change = get_change(row)
        ranking_fields = {
            "ranking_value": row.ranking_value,
            "ranking_value_text": t.format_percent(row.ranking_value) if get_rate(row).is_known else "",
            "change": change.value,
            "change_text": t.format_points(change.value) if change.is_known else formatters.MISSING_VALUE,
            "change_tooltip": " · ".join(formatters.describe_change(context, row)),
        }
        grid_rows.append(build_rate_row(context, row, getattr(row, grouping)) | ranking_fields)
    return grid_rows
