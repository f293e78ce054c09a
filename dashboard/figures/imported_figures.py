"""Draw imported data beside maskmap's rates: an earlier system's rates, and a series under the trend."""

import textwrap
from datetime import date, datetime, time, timedelta

import pandas as pd

from analysis.presentation import colours, formatters
from analysis.presentation.estimates import list_rows
from dashboard.figures.charts import AXIS_DEFAULTS, Figure, escape_text, format_hover_text
from dashboard.figures.date_axis import DAY_MILLISECONDS, LEGEND_LINE_LENGTH
from dashboard.page_context import PageContext

EARLIER_SYSTEM_COLOURS = ("#5d3a9b", "#a6611a", "#cc79a7")
SERIES_COLOUR = "#8b98a5"
# Fractions of the figure's height. The space between them holds the series' name.
RATE_DOMAIN = (0.34, 1)
SERIES_DOMAIN = (0, 0.24)
MAX_TITLE_LENGTH = 40  # fits a 360 px screen


def build_earlier_traces(context: PageContext, earlier_rates: pd.DataFrame) -> list[Figure]:
    """Build unconnected crosses for each system of `get_earlier_rates`, so that none is taken for maskmap's line."""
    t = context.translator
    traces = []
    for index, (system, table) in enumerate(earlier_rates.dropna(subset="rate").groupby("system")):
        name = t("Earlier system: {name}", name=system)
        rows = list_rows(table)
        descriptions = [
            t(
                "{rate} of {count} judged, uncorrected",
                rate=t.format_percent(row.rate),
                count=t.format_number(row.judged),
            )
            for row in rows
        ]
        colour = EARLIER_SYSTEM_COLOURS[index % len(EARLIER_SYSTEM_COLOURS)]
        trace = {
            "x": [row.day for row in rows],
            "y": [round(row.rate, 5) for row in rows],
            "name": "<br>".join(map(escape_text, textwrap.wrap(name, LEGEND_LINE_LENGTH))),
            "mode": "markers",
            "marker": {"symbol": "x-thin", "size": 4, "line": {"color": colour, "width": 1}},
            "hovertext": [
                format_hover_text(t.format_date(row.day, "yMMMEd"), name, description)
                for row, description in zip(rows, descriptions, strict=True)
            ],
            "hoverinfo": "text",
        }
        traces.append(trace)
    return traces


def _build_series_bars(context: PageContext, title: str, series: pd.DataFrame) -> Figure:
    """Build a bar across each period. A date on the axis is the middle of its day."""
    t = context.translator
    centres, widths, hover_texts = [], [], []
    for row in list_rows(series):
        first_day, last_day = date.fromisoformat(row.first_day), date.fromisoformat(row.last_day)
        centres.append(str(datetime.combine(first_day, time()) + (last_day - first_day) / 2))
        widths.append(0.9 * DAY_MILLISECONDS * ((last_day - first_day) / timedelta(days=1) + 1))
        value = formatters.format_imported_value(context, row.value)
        hover_texts.append(format_hover_text(t.format_date_range(first_day, last_day), f"{title}: {value}"))
    return {
        "type": "bar",
        "x": centres,
        "y": series["value"].tolist(),
        "width": widths,
        "yaxis": "y3",
        "marker": {"color": SERIES_COLOUR},
        "hovertext": hover_texts,
        "hoverinfo": "text",
        "showlegend": False,
    }


def add_series_panel(context: PageContext, figure: Figure, title: str, series: pd.DataFrame) -> Figure:
    """Return the date figure `figure` above a panel of `series`. They share the date axis, and no value axis."""
    layout = figure["layout"]
    annotation = {
        "text": escape_text(formatters.truncate_text(title, MAX_TITLE_LENGTH)),
        "x": 0,
        "xref": "paper",
        "xanchor": "left",
        "y": SERIES_DOMAIN[1],
        "yref": "paper",
        "yanchor": "bottom",
        "showarrow": False,
        "bgcolor": "white",
        "font": {"color": colours.TEXT_COLOUR, "size": 11},
    }
    panel_layout = {
        "xaxis": layout["xaxis"] | {"anchor": "y3"},
        "yaxis": layout["yaxis"] | {"domain": RATE_DOMAIN},
        "yaxis3": AXIS_DEFAULTS | {"domain": SERIES_DOMAIN, "nticks": 4, "tickformat": ",~r"},
        "annotations": [*layout.get("annotations", ()), annotation],
    }
    return {"data": [*figure["data"], _build_series_bars(context, title, series)], "layout": layout | panel_layout}
