"""Convert estimate tables to map states, which assets/maps.js draws with Leaflet.

A map state has:
    bounds, outline, labels   the initial view, and the URLs of the city's outline and of the labelled areas
    features                  the coloured features: a URL, or a list of GeoJSON features
    styles, defaultStyle      each feature's [colour, tooltip title, *tooltip lines], by name
    routes, routeNames        the URL of all routes; the names of those to draw, or true for all
    focus, clickUrl           the highlighted area; the page whose `focus` a click sets ("" for the current page)
    clickTargets              the area that a click selects, by feature name, if that is not the feature itself
    title                     a caption, drawn together with the colours
"""

from collections.abc import Sequence
from typing import Any

import dash_leaflet
import h3
import pandas as pd
import shapely
from dash import dcc, html
from shapely.geometry.base import BaseGeometry

from analysis import geometries
from analysis.presentation import colours, formatters
from analysis.presentation.estimates import Row, get_change, get_rate, list_rows
from core.selection import Selection
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page_context import PageContext, build_url

type MapState = dict[str, Any]


def build_map(name: str, label: str, *, zooms_on_scroll: bool = False) -> html.Div:
    """Build a map that displays the state in the store `{"map": name}`."""
    leaflet_map = dash_leaflet.MapContainer(
        center=[0, 0],
        zoom=2,
        maxZoom=17,
        zoomSnap=0,
        scrollWheelZoom=zooms_on_scroll,
        trackViewport=False,
        attributionControl=False,
    )
    children = [html.Div(className="map-title"), leaflet_map, dcc.Store({"map": name})]
    return html.Div(children, f"{name}-map", className="map", role="group", **build_html_attributes(aria_label=label))


def _build_geometry_url(context: PageContext, kind: str, selection: Selection) -> str:
    boundary_version = context.city_metadata.get_boundary_version(selection.end_date)
    cache_key = int(context.city_metadata.city.updated_at.timestamp() * 1000)
    return build_url(f"/shapes/{kind}/{boundary_version}", {"v": str(cache_key)})


def _get_geometries(context: PageContext, kind: str, selection: Selection) -> pd.Series:
    return context.rate_repository.get_geometries(kind, context.city_metadata.get_boundary_version(selection.end_date))


def _build_base_state(context: PageContext, selection: Selection, extent: BaseGeometry | None = None) -> MapState:
    """Build a state without features, whose view fits `extent` or else the area that buses serve."""
    t = context.translator
    boundary_version = context.city_metadata.get_boundary_version(selection.end_date)
    bounds = extent.bounds if extent else context.rate_repository.get_service_area_bounds(boundary_version)
    west, south, east, north = bounds
    return {
        "bounds": [[south, west], [north, east]],
        "outline": _build_geometry_url(context, "city", selection),
        "labels": _build_geometry_url(context, "region", selection),
        "tiles": context.tile_source,
        "defaultStyle": [colours.NO_DATA_COLOUR, formatters.describe_missing_rate(context, None)],
        "zoomTitles": [t("Zoom in"), t("Zoom out")],
    }


def _build_feature(name: object, geometry: object) -> dict[str, object]:
    return {"type": "Feature", "properties": {"name": name}, "geometry": geometry}


def _build_point_feature(name: int, row: Row) -> dict[str, object]:
    return _build_feature(name, {"type": "Point", "coordinates": [row.longitude, row.latitude]})


def _build_rate_style(context: PageContext, row: Row, title: str) -> list[str]:
    return [context.rate_scale.get_colour(get_rate(row).value), title, *formatters.describe_rate(context, row)]


def _find_hexagon_regions(context: PageContext, cells: Sequence[str], selection: Selection) -> dict[str, str]:
    """Return the name of the region nearest to the centre of each H3 cell."""
    regions = _get_geometries(context, "region", selection)
    if not cells or regions.empty:
        return {}
    centres = shapely.points([h3.cell_to_latlng(cell)[::-1] for cell in cells])
    region_indices = shapely.STRtree(regions.to_numpy()).nearest(centres)
    return dict(zip(cells, regions.index[region_indices], strict=True))


def select_named_rows(table: pd.DataFrame, level: str) -> pd.DataFrame:
    """Drop the row of the events that lie in no area, which a map cannot draw."""
    return table[table[level] != ""]


def build_choropleth(
    context: PageContext,
    table: pd.DataFrame,
    level: str,
    selection: Selection,
    route_names: Sequence[str] | bool = False,
    change_scale: colours.ColourScale | None = None,
) -> MapState:
    """Colour regions, districts or hexagons by rate, or by change if `change_scale` is given."""
    t = context.translator
    state = _build_base_state(context, selection)
    rows = {getattr(row, level): row for row in list_rows(select_named_rows(table, level))}
    titles = {}
    if level == "hexagon":
        regions = _find_hexagon_regions(context, list(rows), selection)
        titles = {cell: t("A hexagon in {region}", region=region) for cell, region in regions.items()}
        features = [_build_feature(cell, geometries.build_hexagon_geometry(cell)) for cell in rows]
        state |= {"features": features, "clickTargets": regions, "showsBorders": True}
    else:
        state["features"] = state["labels"] = _build_geometry_url(context, level, selection)

    state["styles"] = {}
    for name, row in rows.items():
        title = titles.get(name, name)
        if change_scale:
            colour = change_scale.get_colour(get_change(row).value)
            state["styles"][name] = [colour, title, *formatters.describe_change(context, row)]
        else:
            state["styles"][name] = _build_rate_style(context, row, title)
    if selection.regions or selection.lines:
        state["defaultStyle"] = [colours.NO_DATA_COLOUR, t("No passengers in this selection")]
    if route_names:
        state |= {"routes": _build_geometry_url(context, "line", selection), "routeNames": route_names}
    return state


def build_region_map(context: PageContext, styles: dict[str, list[str]], default_tooltip: str) -> MapState:
    """Draw the regions in `styles` of the caller's own, and the others in grey."""
    state = _build_base_state(context, context.selection)
    default_style = [colours.NO_DATA_COLOUR, default_tooltip]
    return state | {"features": state["labels"], "styles": styles, "defaultStyle": default_style}


def build_route_map(context: PageContext, line: str, stop_rates: pd.DataFrame, selection: Selection) -> MapState:
    """Draw the route of `line`, with each stop coloured by its rate."""
    stops = dict(enumerate(list_rows(stop_rates.dropna(subset="longitude"))))
    route = _get_geometries(context, "line", selection).get(line)
    styles = {
        index: _build_rate_style(context, row, formatters.format_stop_name(context, row))
        for index, row in stops.items()
    }
    return _build_base_state(context, selection, route) | {
        "features": [_build_point_feature(index, row) for index, row in stops.items()],
        "styles": styles,
        "routes": _build_geometry_url(context, "line", selection),
        "routeNames": [line],
        "showsBorders": True,
    }


def build_team_map(context: PageContext, plan: pd.DataFrame) -> MapState:
    """Draw a numbered marker for each team, coloured by its campaign message."""
    teams = list_rows(plan)
    styles = {}
    for row in teams:
        title = formatters.format_stop_name(context, row)
        hours = context.translator.format_hour_range(row.hour, row.hour)
        styles[row.team] = [colours.VERDICT_COLOURS[row.message], title, hours, *formatters.describe_rate(context, row)]
    return _build_base_state(context, context.selection) | {
        "features": [_build_point_feature(row.team, row) for row in teams],
        "styles": styles,
        "showsBorders": True,
        "isNumbered": True,
    }
