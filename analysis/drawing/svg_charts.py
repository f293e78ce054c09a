"""Draw rates as SVG charts: bars by category, and lines by day."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from xml.etree.ElementTree import Element

from analysis.drawing.svg import CHARACTER_WIDTH, build_element, build_text, format_coordinate, serialize_svg
from analysis.presentation import colours
from analysis.presentation.estimates import Estimate
from core.i18n.translator import Translator

LEFT_MARGIN, RIGHT_MARGIN, TOP_MARGIN, BOTTOM_MARGIN = 38, 6, 16, 20
TICK_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25)
MAX_TICK_INTERVALS = 5
LABEL_GAP = 6
WITHHELD_BAR_HEIGHT = 3
TARGET_COLOUR = "#00694d"


@dataclass(frozen=True)
class Bar:
    label: str
    value: float  # NaN if it is withheld
    low: float = math.nan
    high: float = math.nan
    colour: str = colours.SERIES_COLOURS[0]


@dataclass(frozen=True)
class TrendLine:
    rates: Mapping[date, Estimate]  # an absent or withheld day leaves a gap
    colour: str
    is_reference: bool = False  # dotted, and without an interval band


@dataclass(frozen=True)
class _PlotArea:
    """Maps `slot_count` equal slots to x, and the rates between the first and last of `ticks` to y."""

    width: float
    height: float
    slot_count: int
    ticks: Sequence[float]

    @property
    def slot_width(self) -> float:
        return (self.width - LEFT_MARGIN - RIGHT_MARGIN) / max(self.slot_count, 1)

    @property
    def bottom(self) -> float:
        return self.height - BOTTOM_MARGIN

    def get_x(self, slot_index: int) -> float:
        return LEFT_MARGIN + (slot_index + 0.5) * self.slot_width

    def get_y(self, rate: float) -> float:
        fraction = (rate - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return self.bottom - fraction * (self.bottom - TOP_MARGIN)


def compute_ticks(values: Sequence[float | None], min_range: float = 0.01) -> list[float]:
    """Return round rates in [0, 1] that cover `values` and span at least `min_range`. None and NaN are ignored."""
    known_values = [value for value in values if value is not None and not math.isnan(value)]
    low, high = min(known_values, default=0), max(known_values, default=1)
    extent = max(high - low, min_range)
    low = min(max((low + high - extent) / 2, 0), 1 - extent)
    for step in TICK_STEPS:
        first_index, last_index = math.floor(round(low / step, 9)), math.ceil(round((low + extent) / step, 9))
        if last_index - first_index <= MAX_TICK_INTERVALS:
            break
    return [round(index * step, 3) for index in range(first_index, last_index + 1)]


def count_percent_decimals(rates: Sequence[float]) -> int:
    """Return 0 if all `rates` are whole percentages, and otherwise 1."""
    return int(any(round(1000 * rate) % 10 for rate in rates))


def draw_bar_chart(
    bars: Sequence[Bar],
    title: str,
    translator: Translator,
    *,
    target: float | None = None,
    width: float = 360,
    height: float = 160,
) -> str:
    """Draw `bars` from zero, each with its interval. A withheld bar is short and grey."""
    ticks = compute_ticks([0, target, *(bar.value for bar in bars), *(bar.high for bar in bars)])
    area = _PlotArea(width, height, len(bars), ticks)
    elements = [*_build_rate_axis(area, translator), *_build_slot_labels(area, [bar.label for bar in bars])]
    bar_width = min(0.8 * area.slot_width, 40)
    for index, bar in enumerate(bars):
        x = area.get_x(index)
        is_withheld = math.isnan(bar.value)
        top = area.bottom - WITHHELD_BAR_HEIGHT if is_withheld else area.get_y(bar.value)
        fill = colours.NO_DATA_COLOUR if is_withheld else bar.colour
        elements.append(
            build_element("rect", x=x - bar_width / 2, y=top, width=bar_width, height=area.bottom - top, fill=fill)
        )
        if not math.isnan(bar.low):
            elements.append(_build_line(x, area.get_y(bar.low), x, area.get_y(bar.high), colours.TEXT_COLOUR))
    return serialize_svg([*elements, *_build_target(area, target)], title, width, height)


def draw_trend_chart(
    days: Sequence[date],
    lines: Sequence[TrendLine],
    title: str,
    translator: Translator,
    *,
    markers: Sequence[tuple[date, str]] = (),
    target: float | None = None,
    min_range: float = 0.01,
    width: float = 360,
    height: float = 160,
) -> str:
    """Draw `lines` over the ascending `days`, and a vertical line with a short label for each of `markers`."""
    bounds = [bound for line in lines for rate in line.rates.values() for bound in (rate.low, rate.high)]
    dates = [date.fromordinal(ordinal) for ordinal in range(days[0].toordinal(), days[-1].toordinal() + 1)]
    area = _PlotArea(width, height, len(dates), compute_ticks([target, *bounds], min_range))
    skeleton = "MMMd" if len(dates) <= 366 else "yMMM"
    labels = [translator.format_date(day, skeleton) for day in dates]
    elements = [*_build_rate_axis(area, translator), *_build_slot_labels(area, labels, gap=3 * LABEL_GAP)]
    previous_label_x = -math.inf
    for day, label in sorted(markers):
        x = area.get_x((day - days[0]).days)
        elements.append(_build_line(x, TOP_MARGIN - 3, x, area.bottom, colours.MUTED_COLOUR, dashes="1 2"))
        previous_label_x = max(x, previous_label_x + CHARACTER_WIDTH * (len(label) + 0.5))
        elements.append(build_text(label, previous_label_x, TOP_MARGIN - 10, fill=colours.TEXT_COLOUR))
    for line in lines:
        elements += _build_trend_line(area, days, line)
    return serialize_svg([*elements, *_build_target(area, target)], title, width, height)


def _build_line(x1: float, y1: float, x2: float, y2: float, colour: str, dashes: str | None = None) -> Element:
    return build_element("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_dasharray=dashes)


def _build_rate_axis(area: _PlotArea, translator: Translator) -> Iterator[Element]:
    decimals = count_percent_decimals(area.ticks)
    for tick in area.ticks:
        y = area.get_y(tick)
        yield _build_line(LEFT_MARGIN, y, area.width - RIGHT_MARGIN, y, colours.GRID_COLOUR)
        yield build_text(translator.format_percent(tick, decimals), LEFT_MARGIN - 4, y, "end")


def _build_slot_labels(area: _PlotArea, labels: Sequence[str], gap: float = LABEL_GAP) -> Iterator[Element]:
    """Label every n-th slot, with the least n that leaves `gap` between the labels."""
    label_width = CHARACTER_WIDTH * max(map(len, labels), default=0)
    step = math.ceil((label_width + gap) / area.slot_width)
    for index in range(0, len(labels), step):
        if area.get_x(index) + label_width / 2 <= area.width:
            yield build_text(labels[index], area.get_x(index), area.bottom + 11)


def _build_target(area: _PlotArea, target: float | None) -> Iterator[Element]:
    if target is not None:
        y = area.get_y(target)
        yield _build_line(LEFT_MARGIN, y, area.width - RIGHT_MARGIN, y, TARGET_COLOUR, dashes="5 3")


def _format_points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{format_coordinate(x)},{format_coordinate(y)}" for x, y in points)


def _build_trend_line(area: _PlotArea, days: Sequence[date], line: TrendLine) -> Iterator[Element]:
    """Yield a band and a polyline for each run of `days` that have a rate, or a dot if the run is one day."""
    for is_known, run_days in groupby(days, lambda day: day in line.rates and line.rates[day].is_known):
        if not is_known:
            continue
        points = [(area.get_x((day - days[0]).days), line.rates[day]) for day in run_days]
        values = [(x, area.get_y(rate.value)) for x, rate in points]
        outline = [(x, area.get_y(rate.high)) for x, rate in points]
        outline += [(x, area.get_y(rate.low)) for x, rate in reversed(points)]
        if len(points) == 1:
            yield _build_line(*outline[0], *outline[1], line.colour)
            yield build_element("circle", cx=values[0][0], cy=values[0][1], r=2.5, fill=line.colour)
            continue
        if not line.is_reference:
            yield build_element("polygon", points=_format_points(outline), fill=line.colour, fill_opacity="0.15")
        yield build_element(
            "polyline",
            points=_format_points(values),
            fill="none",
            stroke=line.colour,
            stroke_width=1.2 if line.is_reference else 1.8,
            stroke_linejoin="round",
            stroke_dasharray="2 2" if line.is_reference else None,
        )
