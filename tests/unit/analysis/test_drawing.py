"""The SVG maps and charts, read back with an XML parser."""

import math
from datetime import date, timedelta
from xml.etree.ElementTree import fromstring

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from analysis.drawing.svg_charts import Bar, TrendLine, compute_ticks, draw_bar_chart, draw_trend_chart
from analysis.drawing.svg_map import MapShape, draw_map
from analysis.presentation.estimates import Estimate
from core.i18n.translator import get_translator

ENGLISH = get_translator("en")


def find_elements(svg, tag):
    return fromstring(svg).findall(f".//{{*}}{tag}")


@given(st.lists(st.floats(0, 1)), st.floats(0.01, 0.2))
def test_ticks_cover_the_values_within_the_unit_interval(values, min_range):
    ticks = compute_ticks([*values, None, math.nan], min_range)
    assert 2 <= len(ticks) <= 6
    assert 0 <= ticks[0] <= ticks[-1] - min_range + 1e-9
    assert ticks[-1] <= 1
    assert all(ticks[0] - 1e-9 <= value <= ticks[-1] + 1e-9 for value in values)


def test_bar_heights_are_proportional_to_low_rates():
    svg = draw_bar_chart([Bar("6", 0.01), Bar("7", 0.03), Bar("8", math.nan)], "title", get_translator("pt"))
    heights = [float(bar.get("height")) for bar in find_elements(svg, "rect")]
    assert heights[1] == pytest.approx(3 * heights[0], abs=0.2)
    assert heights[2] < heights[0]
    assert [text.text for text in find_elements(svg, "text")] == ["0%", "1%", "2%", "3%", "6", "7", "8"]


def test_trend_line_has_a_gap_at_a_day_without_a_rate():
    days = [date(2020, 7, 1) + timedelta(offset) for offset in range(7)]
    rates = {day: Estimate(0.8, 0.7, 0.9) for day in days if day.day not in (3, 6)}
    svg = draw_trend_chart(days, [TrendLine(rates, "#000")], "title", ENGLISH)
    assert [len(line.get("points").split()) for line in find_elements(svg, "polyline")] == [2, 2]
    assert len(find_elements(svg, "circle")) == 1


def test_map_has_north_up_and_equal_scales_on_both_axes():
    # At 60 degrees north, two degrees of longitude are as long as one degree of latitude.
    points = [MapShape(shapely.Point(x, y)) for x, y in [(10, 59.5), (12, 60.5), (50, 60)]]
    svg = draw_map(points, (10, 59.5, 12, 60.5), "title", width=120, height=120)
    assert [(point.get("cx"), point.get("cy")) for point in find_elements(svg, "circle")] == [
        ("10", "110"),
        ("110", "10"),
    ]


@given(st.text(min_size=1))
def test_any_text_stays_text(text):
    shape = MapShape(shapely.box(0, 0, 1, 1), label=text, tooltip=f"<script>{text}")
    root = fromstring(draw_map([shape], (0, 0, 1, 1), f'"><script>{text}'))
    assert {element.tag.rpartition("}")[2] for element in root.iter()} == {"svg", "g", "path", "title", "text"}
