"""The layout of figures with a date axis: shaded gaps, and markers for policies and breaks in the series."""

import textwrap
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from analysis.presentation import colours, trend_text
from core.selection import Selection
from dashboard.figures.charts import Figure, build_figure, escape_text, format_hover_text
from dashboard.page_context import PageContext

DAY_MILLISECONDS = 86_400_000
# Markers are labelled by name, each on its own row, only if that fits a 360 px screen. Otherwise they are numbered.
MAX_LABEL_ROWS = 3
MAX_LABEL_LENGTH = 22
LABEL_ROW_HEIGHT = 15  # pixels
LEGEND_LINE_LENGTH = 36
MARKER_LINE = {"color": colours.TEXT_COLOUR, "width": 1, "dash": "dot"}


def _build_marker_labels(markers: Sequence[tuple[date, str]], middle_day: date) -> tuple[list[Figure], list[Figure]]:
    """Return the annotations of `markers`, and the legend entries that explain them if they are numbered."""
    is_numbered = len(markers) > MAX_LABEL_ROWS or any(len(name) > MAX_LABEL_LENGTH for _, name in markers)
    annotations, legend_entries = [], []
    for index, (day, name) in enumerate(markers):
        annotation = {
            "x": day,
            "xanchor": "right" if day > middle_day else "left",
            "y": 1,
            "yref": "paper",
            "yanchor": "bottom",
            "yshift": LABEL_ROW_HEIGHT * (index % MAX_LABEL_ROWS),
            "text": str(index + 1) if is_numbered else escape_text(name),
            "showarrow": False,
            "borderpad": 0,
            "font": {"color": colours.TEXT_COLOUR, "size": 11},
        }
        annotations.append(annotation)
        if is_numbered:
            lines = textwrap.wrap(f"{index + 1}: {name}", LEGEND_LINE_LENGTH)
            legend_name = "<br>".join(map(escape_text, lines))
            legend_entries.append({"x": [None], "y": [None], "mode": "lines", "line": MARKER_LINE, "name": legend_name})
    return annotations, legend_entries


def _build_gap_trace(context: PageContext, gaps: Mapping[str, str]) -> Figure:
    t = context.translator
    return {
        "type": "bar",
        "x": list(gaps),
        "y": [1] * len(gaps),
        "yaxis": "y2",
        "width": DAY_MILLISECONDS,
        "marker": {"color": colours.NO_DATA_COLOUR, "opacity": 0.35},
        "hovertext": [format_hover_text(t.format_date(day, "yMMMEd"), reason) for day, reason in gaps.items()],
        "hoverinfo": "text",
        "name": t("Too little data"),
    }


def get_axis_range(days: Sequence[date]) -> list[str]:
    """Return the ends of a date axis, half a day beyond the first and the last of `days`."""
    return [f"{days[0] - timedelta(days=1)} 12:00", f"{days[-1]} 12:00"]


def build_date_figure(
    context: PageContext,
    selection: Selection,
    days: Sequence[date],
    traces: list[Figure],
    gaps: Mapping[str, str],
    y_axis: Figure,
    **layout: Any,
) -> Figure:
    """Build a figure over `days`, with the markers of `selection`. `gaps` says why each ISO day has no value."""
    if not days:
        return build_figure(context)
    markers = trend_text.list_markers(context, selection, days)
    annotations, legend_entries = _build_marker_labels(markers, days[0] + (days[-1] - days[0]) / 2)
    day_count = (days[-1] - days[0]).days + 1
    x_axis: Figure = {
        "type": "date",
        "range": get_axis_range(days),
        "tickformat": "%-d %b" if day_count < 300 else "%b %Y",
        "tickangle": 0,
    }
    if day_count < 5:
        x_axis["dtick"] = DAY_MILLISECONDS
    gap_traces = [_build_gap_trace(context, gaps)] if gaps else []
    label_height = LABEL_ROW_HEIGHT * min(len(markers), MAX_LABEL_ROWS)
    return build_figure(
        context,
        [*traces, *gap_traces, *legend_entries],
        x_axis,
        y_axis,
        yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        shapes=[
            {"type": "line", "x0": day, "x1": day, "y0": 0, "y1": 1, "yref": "paper", "line": MARKER_LINE}
            for day, _ in markers
        ],
        annotations=annotations,
        margin={"l": 44, "r": 18, "t": 8 + label_height, "b": 28},
        hovermode="closest" if len(traces) > 5 else "x",
        showlegend=True,
        **layout,
    )
