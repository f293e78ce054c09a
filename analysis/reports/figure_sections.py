"""The briefing's figures: the map, the trend and the rate by hour."""

import math
from collections.abc import Sequence
from datetime import date

import pandas as pd
import shapely

from analysis.drawing.svg_charts import (
    TARGET_COLOUR,
    Bar,
    TrendLine,
    count_percent_decimals,
    draw_bar_chart,
    draw_trend_chart,
)
from analysis.drawing.svg_map import MapShape, draw_map
from analysis.presentation import colours, formatters, trend_text
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import UNKNOWN_ESTIMATE, Row, get_rate, list_rows, rank_lowest_first
from analysis.reports.columns import build_name_column, build_rate_sheet_columns, to_sheet_column
from analysis.reports.document import ColourBar, Figure, LegendItem, Section, SheetColumn
from analysis.reports.table_sections import RANKING_ROW_COUNT

FIGURE_WIDTH, MAP_HEIGHT, TREND_HEIGHT, HOURLY_HEIGHT = 360, 350, 175, 125
BACKGROUND_COLOUR = "#edf1f5"  # of the regions outside the selection
MAX_MARKER_COUNT = 6
MAX_TARGET_RATIO = 4


def build_map_section(context: PresentationContext) -> Section:
    """Draw the stops of a single line, and otherwise the regions."""
    t = context.translator
    grouping = "stop" if len(context.selection.lines) == 1 else "region"
    rates = rank_lowest_first(context.get_rates(grouping), grouping)
    rows = list_rows(rates)
    names = build_name_column(context, rows, grouping)
    shapes, bounds = (_list_route_shapes if grouping == "stop" else _list_region_shapes)(context, rows)
    title = t("Where masks are worn")
    description = _describe_extremes(context, title, rows, names.texts)
    breaks = context.rate_scale.breaks
    decimals = count_percent_decimals(breaks)
    colour_bar = ColourBar(context.rate_scale.colours, [t.format_percent(value, decimals) for value in breaks])
    no_data = t("No data, or too few judged")
    svg = draw_map(shapes, bounds, description, width=FIGURE_WIDTH, height=MAP_HEIGHT)
    return Section(
        title=title,
        note=f"{formatters.format_period(context)}. {t('Masks worn properly')}.",
        sheet_name=t("Map"),
        sheet_columns=[to_sheet_column(names), *build_rate_sheet_columns(context, rows)],
        rows=rates,
        figure=Figure(svg, description, [LegendItem(no_data, colours.NO_DATA_COLOUR)], colour_bar),
    )


def _get_geometries(context: PresentationContext, kind: str) -> pd.Series:
    boundary_version = context.city_metadata.get_boundary_version(context.selection.end_date)
    return context.rate_repository.get_geometries(kind, boundary_version)


def _get_city_bounds(context: PresentationContext) -> Sequence[float]:
    boundary_version = context.city_metadata.get_boundary_version(context.selection.end_date)
    return context.rate_repository.get_service_area_bounds(boundary_version)


def _list_region_shapes(context: PresentationContext, ranking: Sequence[Row]) -> tuple[list[MapShape], Sequence[float]]:
    """Colour the selected regions, and label the lowest. Return the shapes and the bounds to show."""
    geometries = _get_geometries(context, "region")
    selected_names = set(context.selection.regions)
    rates = {row.region: get_rate(row) for row in ranking}
    labelled_names = [name for name, rate in rates.items() if rate.is_known][:RANKING_ROW_COUNT]
    shapes = []
    for name in dict.fromkeys([*labelled_names, *geometries.index]):  # an earlier label takes precedence
        if name not in geometries.index:
            continue
        fill = context.rate_scale.get_colour(rates.get(name, UNKNOWN_ESTIMATE).value)
        if selected_names and name not in selected_names:
            fill = BACKGROUND_COLOUR
        shapes.append(MapShape(geometries[name], fill, label=name if name in labelled_names else ""))
    outlines = [*_get_geometries(context, "city")]
    shapes += [MapShape(outline, stroke=colours.NO_DATA_COLOUR) for outline in outlines]
    selected_geometries = geometries[geometries.index.isin(selected_names)].to_numpy()
    if not len(selected_geometries):
        return shapes, _get_city_bounds(context)
    shapes += [MapShape(geometry, stroke=colours.MUTED_COLOUR) for geometry in selected_geometries]
    extent = shapely.box(*shapely.total_bounds(selected_geometries))
    return shapes, extent.buffer(0.12 * math.sqrt(extent.area)).bounds


def _list_route_shapes(context: PresentationContext, ranking: Sequence[Row]) -> tuple[list[MapShape], Sequence[float]]:
    """Draw the line's route over the regions, with the lowest stops on top. Return the shapes and their bounds."""
    route = _get_geometries(context, "line").get(context.selection.lines[0])
    shapes = [MapShape(route, stroke=colours.MUTED_COLOUR, stroke_width=1.2)] if route else []
    for row in reversed(ranking):
        if not math.isnan(row.longitude):
            fill = context.rate_scale.get_colour(get_rate(row).value)
            radius = 4.5 if get_rate(row).is_known else 2
            shapes.append(
                MapShape(shapely.Point(row.longitude, row.latitude), fill, colours.TEXT_COLOUR, radius=radius)
            )
    bounds = shapely.total_bounds([shape.geometry for shape in shapes]).tolist() if shapes else None
    regions = [MapShape(region, BACKGROUND_COLOUR, stroke_width=1) for region in _get_geometries(context, "region")]
    return [*regions, *shapes], bounds or _get_city_bounds(context)


def _describe_extremes(context: PresentationContext, title: str, rows: Sequence[Row], names: Sequence[str]) -> str:
    """Return a figure's alternative text: `title`, and the lowest and highest of `rows`."""
    t = context.translator
    rates = [(get_rate(row).value, name) for row, name in zip(rows, names, strict=True) if get_rate(row).is_known]
    if not rates:
        return f"{title}. {t('None has enough passengers in this selection.')}"
    lowest, highest = (f"{t.format_percent(rate)} ({name})" for rate, name in (min(rates), max(rates)))
    return t("{title}. The rate ranges from {lowest} to {highest}.", title=title, lowest=lowest, highest=highest)


def _get_drawn_target(context: PresentationContext, rates: pd.DataFrame) -> float | None:
    """Return the target, unless it is so far above `rates` that an axis with both would flatten them."""
    target = context.rate_repository.target
    return None if target is None or target > MAX_TARGET_RATIO * rates["corrected_high"].max() else target


def build_trend_section(context: PresentationContext) -> Section:
    t = context.translator
    history = trend_text.get_history_selection(context)
    city_history = history.without_scope()
    selections = {t("Whole city"): history}
    if history != city_history:
        selections = {t("This selection"): history, t("Whole city"): city_history}
    series = {label: context.rate_repository.get_trend(selection) for label, selection in selections.items()}
    rows_by_label = {label: list_rows(table) for label, table in series.items()}
    lines, legend = [], []
    for index, (label, rows) in enumerate(rows_by_label.items()):
        colour = colours.MUTED_COLOUR if index else colours.SERIES_COLOURS[0]
        lines.append(TrendLine({date.fromisoformat(row.day): get_rate(row) for row in rows}, colour, bool(index)))
        legend.append(LegendItem(label, colour, "dotted" if index else "solid"))
    table = trend_text.concatenate_series(series)
    if (target := _get_drawn_target(context, table)) is not None:
        target_label = t("Target {target}", target=formatters.format_target(context))
        legend.append(LegendItem(target_label, TARGET_COLOUR, "dashed"))

    days = context.get_days(history)
    markers = []
    for number, (day, name) in enumerate(trend_text.list_markers(context, history, days)[-MAX_MARKER_COUNT:], 1):
        markers.append((day, str(number)))
        legend.append(LegendItem(f"{number}: {name}", symbol="none"))

    title = t("Over time")
    subject_rows = next(iter(rows_by_label.values()))
    description = _describe_extremes(context, title, subject_rows, [t.format_date(row.day) for row in subject_rows])
    svg = draw_trend_chart(
        days,
        lines,
        description,
        t,
        markers=markers,
        target=target,
        min_range=trend_text.get_min_axis_range(context),
        width=FIGURE_WIDTH,
        height=TREND_HEIGHT,
    )
    all_rows = [row for rows in rows_by_label.values() for row in rows]
    return Section(
        title=title,
        note=t("Seven-day average, like for like. The band is the 95% interval."),
        sheet_name=title,
        sheet_columns=[
            SheetColumn(t("Day"), [date.fromisoformat(row.day) for row in all_rows], "date"),
            SheetColumn(t("Series"), table["series"].tolist()),
            *build_rate_sheet_columns(context, all_rows),
        ],
        rows=table,
        figure=Figure(svg, description, legend),
    )


def build_hourly_section(context: PresentationContext) -> Section:
    t = context.translator
    rates = context.get_rates("hour")
    rows = list_rows(rates)
    rates_by_hour = {row.hour: get_rate(row) for row in rows}
    hours = context.selection.selected_hours
    indices = [index for index, hour in enumerate(hours) if hour in rates_by_hour]
    bars = []
    for hour in hours[indices[0] : indices[-1] + 1]:
        rate = rates_by_hour.get(hour, UNKNOWN_ESTIMATE)
        bars.append(Bar(f"{hour}h", *rate, colour=context.rate_scale.get_colour(rate.value)))
    title = t("Hour by hour")
    hour_ranges = [t.format_hour_range(row.hour, row.hour) for row in rows]
    description = _describe_extremes(context, title, rows, hour_ranges)
    target = _get_drawn_target(context, rates)
    svg = draw_bar_chart(bars, description, t, target=target, width=FIGURE_WIDTH, height=HOURLY_HEIGHT)
    sentences = [f"{formatters.format_period(context)}."]
    if any(math.isnan(bar.value) for bar in bars):
        sentences.append(t("Grey bars had too few passengers."))
    return Section(
        title=title,
        note=" ".join(sentences),
        sheet_name=title,
        sheet_columns=[SheetColumn(t("Hour"), hour_ranges), *build_rate_sheet_columns(context, rows)],
        rows=rates,
        figure=Figure(svg, description),
    )
