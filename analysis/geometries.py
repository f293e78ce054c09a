"""The geometries of regions, districts, lines and hexagons, simplified for maps."""

import h3
import pandas as pd
import shapely
from sqlalchemy import Connection

from db.repositories import city

SIMPLIFY_TOLERANCE_DEGREES = 1e-4  # about 10 m
COORDINATE_DIGITS = 5  # about 1 m


def load_geometries(connection: Connection, kind: str, boundary_version: int) -> pd.Series:
    """Return the geometries of `kind` (line, region, district or city), indexed by name."""
    if kind == "line":
        geometries = city.fetch_routes(connection).set_index("name")["geometry"]
    else:
        regions = city.fetch_boundaries(connection, boundary_version).rename(columns={"name": "region"})
        regions["city"] = "city"
        geometries = regions[regions[kind] != ""].groupby(kind)["geometry"].agg(_merge_polygons)
    simplified = shapely.orient_polygons(shapely.simplify(geometries.to_numpy(object), SIMPLIFY_TOLERANCE_DEGREES))
    rounded = shapely.transform(simplified, lambda points: points.round(COORDINATE_DIGITS))
    return pd.Series(rounded, geometries.index, object)


def _merge_polygons(polygons: pd.Series) -> shapely.Geometry:
    """Return the union of `polygons`, with the slivers between their inexact borders closed."""
    if len(polygons) == 1:
        polygon: shapely.Geometry = polygons.iloc[0]
        return polygon
    simplified = shapely.simplify(polygons.to_numpy(), SIMPLIFY_TOLERANCE_DEGREES / 2)
    dilated = shapely.buffer(simplified, SIMPLIFY_TOLERANCE_DEGREES, quad_segs=1)
    return shapely.union_all(dilated).buffer(-SIMPLIFY_TOLERANCE_DEGREES, quad_segs=1)


def build_hexagon_geometry(cell: str) -> dict[str, object]:
    """Return the H3 `cell` as a GeoJSON polygon."""
    ring = [
        (round(longitude, COORDINATE_DIGITS), round(latitude, COORDINATE_DIGITS))
        for latitude, longitude in h3.cell_to_boundary(cell)
    ]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


def compute_service_area_bounds(regions: pd.Series, stops: pd.DataFrame) -> list[float]:
    """Return the west, south, east and north bounds of the `regions` that have a stop, or of all if none has."""
    polygons = regions.to_numpy()
    stop_points = shapely.points(stops[["longitude", "latitude"]].to_numpy(float))
    _, served_indices = shapely.STRtree(polygons).query(stop_points)
    return [
        float(bound) for bound in shapely.total_bounds(polygons[served_indices] if len(served_indices) else polygons)
    ]
