"""Draw polygons, routes and points as an SVG map."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from analysis.drawing.svg import CHARACTER_WIDTH, FONT_SIZE, build_element, build_text, serialize_svg
from analysis.presentation import colours, formatters

MARGIN = 10  # this and all sizes are in the units of `width` and `height`
SIMPLIFY_TOLERANCE = 0.4
MIN_EXTENT_DEGREES = 0.005  # about 500 m, so that a single point has a scale
MAX_LABEL_LENGTH = 24


@dataclass(frozen=True)
class MapShape:
    geometry: shapely.Geometry  # in WGS 84
    fill: str = "none"
    stroke: str = "#fff"
    stroke_width: float = 0.5
    radius: float = 4  # of a point
    label: str = ""  # drawn at the centre: in white on a point; otherwise only if it overlaps no earlier label
    tooltip: str = ""
    href: str = ""


def draw_map(
    shapes: Sequence[MapShape], bounds: Sequence[float], title: str, *, width: float = 360, height: float = 320
) -> str:
    """Draw `shapes` in order, in a view that fits the west, south, east and north `bounds`."""
    geometries = project_geometries([shape.geometry for shape in shapes], bounds, width, height)
    is_visible = shapely.intersects(shapely.envelope(geometries), shapely.box(0, 0, width, height))
    visible_shapes = [(shapes[index], geometries[index]) for index in np.flatnonzero(is_visible).tolist()]
    group = build_element("g", *(_build_shape(*item) for item in visible_shapes), stroke_linejoin="round")
    role = "group" if any(shape.href for shape in shapes) else "img"  # an image cannot contain links
    return serialize_svg([group, *_build_labels(visible_shapes, width)], title, width, height, role)


def project_geometries(
    geometries: Sequence[shapely.Geometry], bounds: Sequence[float], width: float, height: float
) -> np.ndarray:
    """Apply an equirectangular projection centred on `bounds`, and drop the detail that is too small to see."""
    west, south, east, north = bounds
    centre = np.array([west + east, south + north]) / 2
    longitude_scale = math.cos(math.radians(centre[1]))
    scale = min(
        (width - 2 * MARGIN) / max((east - west) * longitude_scale, MIN_EXTENT_DEGREES),
        (height - 2 * MARGIN) / max(north - south, MIN_EXTENT_DEGREES),
    )
    projected = shapely.transform(
        np.array(geometries, object),
        lambda points: (points - centre) * (scale * longitude_scale, -scale) + (width / 2, height / 2),
    )
    return shapely.simplify(projected, SIMPLIFY_TOLERANCE)


def _build_shape(shape: MapShape, geometry: shapely.Geometry) -> Element:
    children = [build_element("title", text=shape.tooltip)] if shape.tooltip else []
    style: dict[str, str | float] = {"fill": shape.fill, "stroke": shape.stroke, "stroke_width": shape.stroke_width}
    if isinstance(geometry, shapely.Point):
        element = build_element("circle", *children, text="", cx=geometry.x, cy=geometry.y, r=shape.radius, **style)
    else:
        element = build_element("path", *children, text="", d=format_path(geometry), fill_rule="evenodd", **style)
    return build_element("a", element, href=shape.href, aria_label=shape.tooltip or None) if shape.href else element


def format_path(geometry: shapely.Geometry) -> str:
    """Return path data in relative coordinates, which are shorter than absolute ones."""
    if hasattr(geometry, "geoms"):
        return "".join(map(format_path, geometry.geoms))
    if isinstance(geometry, shapely.Polygon):
        return "".join(f"{format_path(ring)}z" for ring in (geometry.exterior, *geometry.interiors))
    tenths = np.rint(10 * shapely.get_coordinates(geometry)).astype(int)
    if len(tenths) < 2:
        return ""
    offsets = " ".join(f"{value / 10:g}" for value in (tenths[1:] - tenths[:-1]).ravel().tolist())
    return f"M{tenths[0, 0] / 10:g} {tenths[0, 1] / 10:g}l{offsets}".replace(" -", "-")


def _build_labels(shapes: Sequence[tuple[MapShape, shapely.Geometry]], width: float) -> Iterator[Element]:
    occupied_boxes = []
    for shape, geometry in sorted(shapes, key=lambda item: not isinstance(item[1], shapely.Point)):
        if not shape.label:
            continue
        centre = shapely.point_on_surface(geometry)
        if isinstance(geometry, shapely.Point):
            occupied_boxes.append(centre.buffer(shape.radius))
            yield build_text(shape.label, centre.x, centre.y, fill="#fff", font_weight="bold")
            continue
        label = formatters.truncate_text(shape.label, MAX_LABEL_LENGTH)
        half_width = len(label) * CHARACTER_WIDTH / 2
        x = min(max(centre.x, half_width), width - half_width)
        box = shapely.box(x - half_width, centre.y - FONT_SIZE / 2, x + half_width, centre.y + FONT_SIZE / 2)
        if not any(box.intersects(occupied) for occupied in occupied_boxes):
            occupied_boxes.append(box)
            halo = build_text(label, x, centre.y, fill="#fff", stroke="#fff", stroke_width=3, stroke_linejoin="round")
            text = build_text(label, x, centre.y, fill=colours.TEXT_COLOUR)
            yield build_element("g", halo, text, font_weight="bold")
