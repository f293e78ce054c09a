"""The site's maps. Only routes are coloured by rate: an area is never given a figure."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd
import shapely

from analysis.drawing.svg_map import MapShape, draw_map
from analysis.public_site.edition import Edition, LineRates, Percent
from analysis.rate_repository import RateRepository

CLASS_BREAKS = (50, 70, 80, 90)  # percent; fixed, so that a colour means the same in every edition
CLASS_COLOURS = ("#b2182b", "#e4702e", "#d9a61c", "#4a9fcf", "#27489c")
WITHHELD_COLOUR = "#98a2ad"
LAND_COLOUR, BORDER_COLOUR, ROUTE_COLOUR = "#fbfaf6", "#d3d5d2", "#16324f"
CITY_MAP_SIZE, LINE_MAP_SIZE = (400, 440), (360, 280)
MAX_CITY_MAP_BYTES, MAX_LINE_MAP_BYTES = 75_000, 40_000
MAX_DISTRICT_LABELS = 40
LINE_MAP_MARGIN_DEGREES = 0.004
INITIAL_GRID_DEGREES = 2e-4  # about 20 m


def get_class_index(percent: int) -> int:
    return bisect_right(CLASS_BREAKS, percent)


def get_colour(percent: Percent) -> str:
    return WITHHELD_COLOUR if percent is None else CLASS_COLOURS[get_class_index(percent)]


@dataclass(frozen=True, eq=False)
class SiteMaps:
    """Each series holds geometries, indexed by name."""

    land: shapely.Geometry
    regions: pd.Series
    districts: pd.Series
    routes: pd.Series
    bounds: Sequence[float]

    @classmethod
    def from_repository(cls, repository: RateRepository) -> Self:
        version = repository.city_metadata.city.boundary_version
        city, *others = (repository.get_geometries(kind, version) for kind in ("city", "region", "district", "line"))
        regions, districts, routes = others
        bounds = repository.get_service_area_bounds(version)
        return cls(city.iloc[0], regions, districts, routes[~shapely.is_empty(routes.to_numpy())], bounds)

    def draw_city_map(self, edition: Edition) -> str:
        """Draw every route in its class's colour, with the rarer classes on top."""
        routes_by_colour: dict[str, list[shapely.Geometry]] = {}
        for line in edition.lines:
            if line.name in self.routes:
                routes_by_colour.setdefault(get_colour(line.overall), []).append(self.routes[line.name])
        colours = sorted(routes_by_colour, key=lambda each: (each != WITHHELD_COLOUR, -len(routes_by_colour[each])))
        shapes = [MapShape(self.land, LAND_COLOUR, BORDER_COLOUR)]
        for colour in colours:
            routes = shapely.MultiLineString(shapely.get_parts(routes_by_colour[colour]).tolist())
            shapes.append(MapShape(routes, stroke=colour, stroke_width=1.2))
        if len(self.districts) <= MAX_DISTRICT_LABELS:
            shapes += [_build_label(str(name), area) for name, area in self.districts.items()]
        width, height = CITY_MAP_SIZE
        return _draw_within_size(
            shapes, lambda each: draw_map(each, self.bounds, "", width=width, height=height), MAX_CITY_MAP_BYTES
        )

    def draw_line_map(self, line: LineRates) -> str:
        """Draw the route of `line` over the regions that it crosses. Return "" if it has no route."""
        if line.name not in self.routes:
            return ""
        route = self.routes[line.name]
        crossed_regions = self.regions[shapely.intersects(route, self.regions.to_numpy())]
        bounds = shapely.envelope(route).buffer(LINE_MAP_MARGIN_DEGREES, quad_segs=1).bounds
        west, south, east, north = bounds
        extent = max(east - west, north - south)  # the view exceeds `bounds` by less than this
        visible_land = shapely.clip_by_rect(self.land, west - extent, south - extent, east + extent, north + extent)
        shapes = [MapShape(visible_land, LAND_COLOUR, BORDER_COLOUR)]
        shapes += [MapShape(area, stroke=BORDER_COLOUR, label=str(name)) for name, area in crossed_regions.items()]
        shapes.append(MapShape(route, stroke=ROUTE_COLOUR, stroke_width=2.5))
        width, height = LINE_MAP_SIZE
        return _draw_within_size(
            shapes, lambda each: draw_map(each, bounds, "", width=width, height=height), MAX_LINE_MAP_BYTES
        )


def _build_label(name: str, area: shapely.Geometry) -> MapShape:
    """Return an invisible shape that only carries the label of `area`."""
    return MapShape(shapely.point_on_surface(area).buffer(0.002, quad_segs=1), stroke="none", label=name)


def _draw_within_size(shapes: list[MapShape], draw: Callable[[list[MapShape]], str], max_bytes: int) -> str:
    """Snap `shapes` to a coarser grid until their drawing has at most `max_bytes`."""
    drawing, grid_degrees = draw(shapes), INITIAL_GRID_DEGREES
    while len(drawing.encode()) > max_bytes:
        snapped_shapes = [replace(shape, geometry=_snap_to_grid(shape.geometry, grid_degrees)) for shape in shapes]
        drawing = draw(snapped_shapes)
        grid_degrees *= 1.5
    return drawing


def _snap_to_grid(geometry: shapely.Geometry, grid_degrees: float) -> shapely.Geometry:
    """Snap `geometry` to the grid. Routes that share a street then share segments, which are kept once."""
    if shapely.is_empty(geometry):
        return geometry
    if shapely.get_dimensions(geometry) == 2:
        return shapely.set_precision(shapely.make_valid(geometry, method="structure"), grid_degrees)
    parts = shapely.get_parts(shapely.set_precision(geometry, grid_degrees, mode="pointwise"))
    points, part_indices = shapely.get_coordinates(parts, return_index=True)
    pairs = zip(map(tuple, points[:-1]), map(tuple, points[1:]), part_indices[:-1] == part_indices[1:], strict=True)
    segments = {(min(start, end), max(start, end)) for start, end, is_joined in pairs if is_joined and start != end}
    return shapely.line_merge(shapely.MultiLineString(sorted(segments)))
