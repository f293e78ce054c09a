"""Plotly figures by hour, and the layout that all figures share.

Figures are plain dicts, because validating a `plotly.graph_objects.Figure` takes longer than its query.
"""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import pandas as pd

from analysis.presentation import colours, formatters, trend_text
from analysis.presentation.estimates import Estimate, get_rate, list_rows
from dashboard.page_context import PageContext

type Figure = dict[str, Any]

AXIS_DEFAULTS = {
    "fixedrange": True,
    "automargin": True,
    "gridcolor": colours.GRID_COLOUR,
    "zeroline": False,
    "ticklabelstandoff": 4,
}
LAYOUT_DEFAULTS = {
    "font": {"family": "Inter, system-ui, Helvetica, Arial, sans-serif", "size": 12, "color": colours.MUTED_COLOUR},
    "margin": {"l": 44, "r": 10, "t": 12, "b": 28},
    "showlegend": False,
    "legend": {
        "orientation": "h",
        "x": 0,
        "xref": "container",
        "y": 0,
        "yref": "container",
        "yanchor": "bottom",
        "traceorder": "normal",
        "font": {"size": 11},
    },
    "hoverlabel": {
        "bgcolor": "white",
        "bordercolor": colours.GRID_COLOUR,
        "font": {"color": colours.TEXT_COLOUR, "size": 11},
        "align": "left",
    },
}
PERCENT_TICK_FORMAT = ".1~%"
TARGET_LINE = {"color": colours.TEXT_COLOUR, "width": 1.2, "dash": "6px,4px"}


def escape_text(text: str) -> str:
    """Escape `text` for Plotly, which interprets a subset of HTML."""
    return escape(text, quote=False)


def format_hover_text(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{escape_text(title)}</b>", *map(escape_text, lines)])


def build_figure(
    context: PageContext, traces: Sequence[Figure] = (), x_axis: Figure = {}, y_axis: Figure = {}, **layout: Any
) -> Figure:
    axis = AXIS_DEFAULTS | {"visible": bool(traces)}
    return {
        "data": list(traces),
        "layout": {
            **LAYOUT_DEFAULTS,
            "separators": context.translator.separators,
            "xaxis": axis | {"showgrid": False} | x_axis,
            "yaxis": axis | y_axis,
            **layout,
        },
    }


def build_rate_axis(context: PageContext, rates: Iterable[float | None]) -> Figure:
    """Build an axis that spans `rates`, which may include None and NaN."""
    values = [rate for rate in rates if rate is not None and not math.isnan(rate)]
    lowest, highest = min(values, default=0), max(values, default=1)
    min_range = trend_text.get_min_axis_range(context)
    padding = max(min_range / 10, (min_range - highest + lowest) / 2)
    return {"tickformat": PERCENT_TICK_FORMAT, "range": [max(0, lowest - padding), min(1.005, highest + padding)]}


def build_target_traces(context: PageContext, rate_axis: str, **extent: Sequence[Any]) -> list[Figure]:
    """Return a line at the target, if one is set. `extent` has its two ends on the axis that is not `rate_axis`."""
    target = context.rate_repository.target
    if target is None:
        return []
    name = context.translator("Target {target}", target=formatters.format_target(context))
    style = {"mode": "lines", "line": TARGET_LINE, "hoverinfo": "skip", "legendrank": 2000}  # last in the legend
    return [{rate_axis: [target, target], **extent, "name": name, **style}]


def build_error_bars(rates: Sequence[Estimate]) -> Figure:
    return {
        "array": [rate.high - rate.value for rate in rates],
        "arrayminus": [rate.value - rate.low for rate in rates],
        "color": colours.TEXT_COLOUR,
        "thickness": 1,
        "width": 0,
    }


def build_hourly_chart(context: PageContext, table: pd.DataFrame) -> Figure:
    """Build a bar for the rate in each hour, with its interval. A withheld hour has a full-height grey bar."""
    t = context.translator
    rows = list_rows(table)
    rates = [get_rate(row) for row in rows]
    highest_bound = max((rate.high for rate in rates if rate.is_known), default=1)
    highest_bound = max(highest_bound, context.rate_repository.target or 0)
    axis_maximum = 1 if highest_bound > 0.5 else max(1, math.ceil(20 * highest_bound)) / 20
    bars = {
        "type": "bar",
        "x": [row.hour for row in rows],
        "y": [rate.value if rate.is_known else axis_maximum for rate in rates],
        "marker": {
            "color": [context.rate_scale.get_colour(rate.value) for rate in rates],
            "opacity": [1 if rate.is_known else 0.35 for rate in rates],
            "line": {"color": colours.NO_DATA_COLOUR, "width": 0.5},
        },
        "error_y": build_error_bars(rates),
        "hovertext": [
            format_hover_text(t.format_hour_range(row.hour, row.hour), *formatters.describe_rate(context, row))
            for row in rows
        ],
        "hoverinfo": "text",
        "showlegend": False,
    }
    target_traces = build_target_traces(context, "y", x=[rows[0].hour - 0.5, rows[-1].hour + 0.5]) if rows else []
    x_axis = {"ticksuffix": "h", "dtick": 3}
    y_axis = {"tickformat": PERCENT_TICK_FORMAT, "range": [0, axis_maximum]}
    return build_figure(context, [bars, *target_traces], x_axis, y_axis, bargap=0.15, showlegend=bool(target_traces))


def build_weekday_hour_heatmap(context: PageContext, table: pd.DataFrame) -> Figure:
    """Build a heatmap of the rate by weekday and hour, in the colours of the maps."""
    if table.empty:
        return build_figure(context)
    t = context.translator
    scale = context.rate_scale
    rows_by_cell = {(row.weekday, row.hour): row for row in list_rows(table)}
    weekday_names = {number: t.get_weekday_names()[number - 1] for number in context.selection.weekdays or range(1, 8)}
    service_hours = range(table["hour"].min(), table["hour"].max() + 1)
    hours = [hour for hour in context.selection.selected_hours if hour in service_hours]

    class_indices, labels, hover_texts = [], [], []
    for hour in hours:
        rows = [rows_by_cell.get((weekday, hour)) for weekday in weekday_names]
        rates = [get_rate(row) for row in rows]
        titles = [f"{name} {t.format_hour_range(hour, hour)}" for name in weekday_names.values()]
        descriptions = [formatters.describe_rate(context, row) for row in rows]
        class_indices.append([scale.get_class_index(rate.value) + 1 if rate.is_known else 0 for rate in rates])
        labels.append([t.format_percent(rate.value, 0) if rate.is_known else "" for rate in rates])
        hover_texts.append(
            [format_hover_text(title, *lines) for title, lines in zip(titles, descriptions, strict=True)]
        )

    palette = (colours.NO_DATA_COLOUR, *scale.colours)
    heatmap = {
        "type": "heatmap",
        "x": list(weekday_names.values()),
        "y": [f"{hour}h" for hour in hours],
        "z": class_indices,
        "zmin": 0,
        "zmax": len(palette) - 1,
        "colorscale": [(index / (len(palette) - 1), colour) for index, colour in enumerate(palette)],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "text": labels,
        "texttemplate": "%{text}",
        "textfont": {"size": 11},
        "hovertext": hover_texts,
        "hoverinfo": "text",
    }
    y_axis = {"autorange": "reversed", "showgrid": False}
    return build_figure(context, [heatmap], {"side": "top"}, y_axis, margin={"l": 36, "r": 0, "t": 24, "b": 0})
