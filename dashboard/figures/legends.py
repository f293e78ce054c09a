"""The legends of the maps."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from dash import html

from analysis.presentation import colours
from analysis.presentation.estimates import get_rate, get_single_row
from core.selection import Selection
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page_context import PageContext

LABEL_CHARACTER_WIDTH = 0.029  # as a fraction of the narrowest legend's width


def build_swatch(label: str, colour: str) -> html.Span:
    return html.Span([html.I(style={"background": colour}), html.Span(label)], className="swatch")


def _build_colour_bar(
    edges: Sequence[float], class_colours: Sequence[str], format_edge: Callable[[float], str]
) -> list[Any]:
    """Build one segment for each class, in proportion to its width, and label the breaks that do not overlap."""
    extent = edges[-1] - edges[0]
    children: list[Any] = [
        html.I(style={"background": colour, "width": f"{(high - low) / extent:.2%}"})
        for colour, (low, high) in zip(class_colours, pairwise(edges), strict=True)
    ]
    labelled_position = -1.0
    for edge in edges[1:-1]:
        position = (edge - edges[0]) / extent
        label = format_edge(edge)
        if position - labelled_position >= LABEL_CHARACTER_WIDTH * len(label):
            children.append(html.Span(label, className="tick", style={"left": f"{position:.2%}"}))
            labelled_position = position
    return children


def _build_legend(context: PageContext, title: str, colour_bar: list[Any]) -> html.Div:
    t = context.translator
    no_data = t("No data, or too few judged")
    children = [
        html.Span(title),
        html.Div(colour_bar, className="colour-bar"),
        build_swatch(no_data, colours.NO_DATA_COLOUR),
    ]
    return html.Div(children, className="legend")


def _count_decimals(values: Sequence[float]) -> int:
    """Return 0 if all `values` are whole percentages, and otherwise 1."""
    return int(any(round(1000 * value) % 10 for value in values))


def build_rate_legend(context: PageContext, city_selection: Selection) -> html.Div:
    """Build the legend of `context.rate_scale`, with a marker at the rate of `city_selection`."""
    t = context.translator
    breaks = context.rate_scale.breaks
    city_rate = get_rate(get_single_row(context.get_rates(selection=city_selection)))
    # The open-ended classes are drawn as wide as their neighbours, and extended to include the marker.
    edges = [max(0, 2 * breaks[0] - breaks[1]), *breaks, min(1, 2 * breaks[-1] - breaks[-2])]
    if city_rate.is_known:
        edges[0] = min(edges[0], city_rate.value)
        edges[-1] = max(edges[-1], city_rate.value)
    decimals = _count_decimals(breaks)
    colour_bar = _build_colour_bar(edges, context.rate_scale.colours, lambda edge: t.format_percent(edge, decimals))
    if city_rate.is_known:
        position = (city_rate.value - edges[0]) / (edges[-1] - edges[0])
        label = t("City {rate}", rate=t.format_percent(city_rate.value))
        marker = html.Span(
            f"{label} ▼" if position > 0.5 else f"▼ {label}",
            className="city-marker",
            style={"left": f"{position:.2%}"},
            **build_html_attributes(data_anchor="right" if position > 0.5 else "left"),
        )
        colour_bar.append(marker)
    return _build_legend(context, t("Masks worn properly"), colour_bar)


def build_change_legend(context: PageContext, scale: colours.ColourScale) -> html.Div:
    t = context.translator
    width = min(high - low for low, high in pairwise(scale.breaks))
    edges = [scale.breaks[0] - width, *scale.breaks, scale.breaks[-1] + width]
    decimals = _count_decimals(scale.breaks)
    colour_bar = _build_colour_bar(edges, scale.colours, lambda edge: t.format_points(edge, decimals))
    return _build_legend(context, t("Change, in points"), colour_bar)
