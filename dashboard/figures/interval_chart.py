"""A Plotly figure that compares a few rates, each as a dot with its interval."""

from collections.abc import Mapping

from analysis.presentation import colours, formatters
from analysis.presentation.estimates import Row, get_rate
from dashboard.figures import charts
from dashboard.figures.charts import Figure
from dashboard.page_context import PageContext

MAX_LABEL_LENGTH = 36  # fits a 360 px screen, with the rate


def _build_label(context: PageContext, index: int, label: str, row: Row) -> Figure:
    """Build an annotation above a row. On the axis, a long label would leave no width for the plot."""
    label = formatters.truncate_text(label, MAX_LABEL_LENGTH)
    return {
        "text": f"{charts.escape_text(label)}  <b>{formatters.format_short_rate(context, row)}</b>",
        "x": 0,
        "xref": "paper",
        "xanchor": "left",
        "y": index,
        "yanchor": "bottom",
        "yshift": 6,
        "showarrow": False,
        "borderpad": 0,
        "bgcolor": "white",
        "font": {"color": colours.TEXT_COLOUR},
    }


def build_interval_chart(context: PageContext, rows_by_label: Mapping[str, Row]) -> Figure:
    """Build a row for each item of `rows_by_label`, from the top, and a vertical line at the target."""
    if not rows_by_label:
        return charts.build_figure(context)
    rates = [get_rate(row) for row in rows_by_label.values()]
    dots = {
        "x": [rate.value for rate in rates],
        "y": list(range(len(rates))),
        "mode": "markers",
        "marker": {
            "size": 12,
            "color": [context.rate_scale.get_colour(rate.value) for rate in rates],
            "line": {"color": colours.TEXT_COLOUR, "width": 1},
        },
        "error_x": charts.build_error_bars(rates) | {"thickness": 1.5},
        "hovertext": [
            charts.format_hover_text(label, *formatters.describe_rate(context, row))
            for label, row in rows_by_label.items()
        ],
        "hoverinfo": "text",
        "showlegend": False,
    }
    y_range = [len(rates) - 0.6, -0.8]
    target_traces = charts.build_target_traces(context, "x", y=y_range)
    x_values = [bound for rate in rates for bound in rate] + [trace["x"][0] for trace in target_traces]
    return charts.build_figure(
        context,
        [*target_traces, dots],
        charts.build_rate_axis(context, x_values) | {"showgrid": True},
        {"range": y_range, "showticklabels": False, "tickvals": dots["y"]},
        annotations=[_build_label(context, index, *item) for index, item in enumerate(rows_by_label.items())],
        margin={"l": 14, "r": 18, "t": 4, "b": 28},
        showlegend=bool(target_traces),
    )
