"""Plotly figures by day."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import cycle, groupby

import pandas as pd

from analysis.presentation import colours, formatters
from analysis.presentation.estimates import Estimate, Row, get_rate, list_rows
from core.selection import Selection
from dashboard.figures import charts
from dashboard.figures.charts import Figure, escape_text, format_hover_text
from dashboard.figures.date_axis import build_date_figure, get_axis_range
from dashboard.page_context import PageContext

MAX_DAYS_WITH_MARKERS = 45
RING_MARKER = {"symbol": "circle-open", "size": 10, "color": colours.SERIES_COLOURS[1], "line": {"width": 1.5}}
REFERENCE_LINE = {"color": colours.MUTED_COLOUR, "width": 1.5, "dash": "dot"}
SERIES_STYLES = tuple(
    {"color": colour, "width": 2, "dash": dash}
    for dash in ("solid", "dash", "longdashdot")
    for colour in colours.SERIES_COLOURS
)
MAX_SERIES_WITH_BANDS = 6  # more bands would hide the lines


def _align_rows_to_days(table: pd.DataFrame, days: Sequence[str]) -> list[Row | None]:
    rows_by_day = {row.day: row for row in list_rows(table)}
    return [rows_by_day.get(day) for day in days]


def _choose_trace_mode(rates: Sequence[Estimate]) -> str:
    """Omit the markers of a long series, which are slow to draw, unless a point has no neighbour to connect to."""
    run_lengths = [len(list(run)) for is_known, run in groupby(rate.is_known for rate in rates) if is_known]
    return "lines+markers" if len(rates) < MAX_DAYS_WITH_MARKERS or 1 in run_lengths else "lines"


def _build_interval_band(days: Sequence[str], rates: Sequence[Estimate], colour: str) -> Figure:
    """Build one polygon for each run of consecutive days with a rate."""
    x_values: list[str | None] = []
    y_values: list[float | None] = []
    for is_known, points in groupby(zip(days, rates, strict=True), lambda point: point[1].is_known):
        if is_known:
            run_days, run_rates = zip(*points, strict=True)
            x_values += [*run_days, *reversed(run_days), None]
            y_values += [round(rate.high, 5) for rate in run_rates]
            y_values += [round(rate.low, 5) for rate in reversed(run_rates)]
            y_values.append(None)
    style = {"mode": "none", "fill": "toself", "fillcolor": f"{colour}26", "hoverinfo": "skip", "showlegend": False}
    return {"x": x_values, "y": y_values, **style}


def _build_caution_traces(context: PageContext, rows: Sequence[Row | None]) -> list[Figure]:
    """Build a ring around each point whose data is deficient. The band already shows the flag `weak`."""
    flagged_rows = [row for row in rows if row and get_rate(row).is_known and row.caution not in ("", "weak")]
    if not flagged_rows:
        return []
    trace = {
        "x": [row.day for row in flagged_rows],
        "y": [get_rate(row).value for row in flagged_rows],
        "name": context.translator("Incomplete data"),
        "legendgroup": "caution",
        "mode": "markers",
        "marker": RING_MARKER,
        "hoverinfo": "skip",
    }
    return [trace]


def _build_rate_figure(
    context: PageContext, selection: Selection, days: Sequence[date], traces: list[Figure], gaps: Mapping[str, str]
) -> Figure:
    """Build a date figure of `traces` and the target, on an axis that spans them all."""
    if days:
        traces = [*traces, *charts.build_target_traces(context, "y", x=get_axis_range(days))]
    y_axis = charts.build_rate_axis(context, (value for trace in traces for value in trace["y"]))
    return build_date_figure(context, selection, days, traces, gaps, y_axis)


def build_rate_trend(
    context: PageContext,
    series: Mapping[str, pd.DataFrame],
    selection: Selection,
    reference_name: str = "",
    other_traces: Sequence[Figure] = (),
) -> Figure:
    """Build a line with an interval band for each of `series`. The one named `reference_name` is grey and dotted.

    `other_traces` are drawn too. Each has ISO days in ascending order, which may precede those of `selection`.
    """
    t = context.translator
    dates = context.get_days(selection)
    days = [str(day) for day in dates]
    day_titles = [t.format_date(day, "yMMMEd") for day in days]
    no_data_reason = formatters.describe_missing_rate(context, None)
    gaps = {str(day): no_data_reason for day in dates if day not in context.city_metadata.boundary_version_by_day}
    has_one_subject = len(series.keys() - {reference_name}) == 1
    traces: list[Figure] = []
    caution_traces: list[Figure] = []
    for (name, table), series_style in zip(series.items(), cycle(SERIES_STYLES)):
        rows = _align_rows_to_days(table, days)
        rates = [get_rate(row) for row in rows]
        line_style = REFERENCE_LINE if name == reference_name else series_style
        title_prefix = f"{name} · " if len(series) > 1 else ""
        line = {
            "x": days,
            "y": [round(rate.value, 5) for rate in rates],
            "name": escape_text(name),
            "showlegend": len(series) > 1,
            "mode": _choose_trace_mode(rates),
            "line": line_style,
            "marker": {"size": 2.5 if name == reference_name else 4},
            "hovertext": [
                format_hover_text(title_prefix + title, *formatters.describe_rate(context, row))
                for title, row in zip(day_titles, rows, strict=True)
            ],
            "hoverinfo": "text",
        }
        if len(series) <= MAX_SERIES_WITH_BANDS:
            traces.append(_build_interval_band(days, rates, str(line_style["color"])))
        traces.append(line)
        if name == reference_name:
            continue
        caution_traces += _build_caution_traces(context, rows)
        if has_one_subject:
            for day, row, rate in zip(days, rows, rates, strict=True):
                if not rate.is_known:
                    gaps[day] = formatters.describe_missing_rate(context, row)
    for trace in caution_traces[1:]:
        trace["showlegend"] = False
    earlier_days = [date.fromisoformat(trace["x"][0]) for trace in other_traces]
    axis_days = sorted([*earlier_days, *dates])
    return _build_rate_figure(context, selection, axis_days, [*traces, *caution_traces, *other_traces], gaps)


def build_counterfactual_chart(context: PageContext, table: pd.DataFrame, selection: Selection) -> Figure:
    """Build the lines `observed` and `counterfactual` of `PolicyEffect.series`."""
    t = context.translator
    days = [str(day) for day in context.get_days(selection)]
    rows = _align_rows_to_days(table, days)
    line_styles = {
        "observed": (t("What happened"), {"color": colours.SERIES_COLOURS[0], "width": 2}),
        "counterfactual": (t("Expected without it"), {"color": colours.SERIES_COLOURS[1], "width": 2, "dash": "dash"}),
    }
    traces = [
        {
            "x": days,
            "y": [getattr(row, column) if row else None for row in rows],
            "name": name,
            "mode": "lines+markers",
            "line": line_style,
            "marker": {"size": 4},
            "hovertemplate": f"{name}: %{{y:.1%}}<extra></extra>",
        }
        for column, (name, line_style) in line_styles.items()
    ]
    gaps = {day: t("Too little data") for day, row in zip(days, rows, strict=True) if row is None}
    return _build_rate_figure(context, selection, context.get_days(selection), traces, gaps)


def build_verdict_count_chart(context: PageContext, table: pd.DataFrame, selection: Selection) -> Figure:
    """Build a bar of each day's judged passengers, stacked by verdict."""
    t = context.translator
    days = [str(day) for day in context.get_days(selection)]
    rows_by_day = dict(zip(days, _align_rows_to_days(table, days), strict=True))
    known_rows = {day: row for day, row in rows_by_day.items() if get_rate(row).is_known}
    traces = [
        {
            "type": "bar",
            "x": list(known_rows),
            "y": [getattr(row, verdict) for row in known_rows.values()],
            "name": t(label),
            "marker": {"color": colours.VERDICT_COLOURS[verdict]},
            "hovertemplate": f"{t(label)}: %{{y:,}}<extra></extra>",
        }
        for verdict, label in formatters.VERDICT_LABELS.items()
    ]
    gaps = {
        day: formatters.describe_missing_rate(context, row) for day, row in rows_by_day.items() if day not in known_rows
    }
    y_axis = {"tickformat": ",d"}
    return build_date_figure(context, selection, context.get_days(selection), traces, gaps, y_axis, barmode="stack")
