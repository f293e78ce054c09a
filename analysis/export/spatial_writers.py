"""Serialise a table of estimates as GeoJSON or GeoPackage. A row has the geometry of its finest spatial column."""

import io
from collections.abc import Callable, Iterator

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import shapely

from analysis import geometries
from analysis.export.writers import (
    MAX_FEATURES,
    Chunks,
    Provenance,
    collect_chunks,
    stream_json_array,
    to_arrow_table,
    to_records,
)

GEOMETRY_TYPES = {  # by spatial column, finest first
    "hexagon": "Polygon",
    "stop": "Point",
    "region": "MultiPolygon",
    "district": "MultiPolygon",
    "line": "MultiLineString",
}
GEOPACKAGE_VERSION = "1.2"  # QGIS with an older GDAL warns about later versions

type GeometryLoader = Callable[[str], pd.Series]  # from region, district or line to its geometries, indexed by name


def _find_spatial_column(table: pd.DataFrame) -> str | None:
    return next((name for name in GEOMETRY_TYPES if name in table), None)


def _collect_geometries(table: pd.DataFrame, get_geometries: GeometryLoader) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct geometries of `table`, with None for an unknown one, and each row's index into them."""
    column = _find_spatial_column(table)
    if column is None:
        return np.array([None]), np.zeros(len(table), int)
    if column == "stop":
        points = np.asarray(shapely.points(table[["longitude", "latitude"]].to_numpy(float).round(6)))
        return np.where(table["longitude"].notna(), points, np.array(None)), np.arange(len(table))
    row_indices, names = pd.factorize(table[column])
    if column == "hexagon":
        shapes = [shapely.geometry.shape(geometries.build_hexagon_geometry(cell)) if cell else None for cell in names]
    else:
        shapes = list(map(get_geometries(column).get, names))
    return np.array(shapes, object), row_indices


def serialize_geojson(chunks: Chunks, get_geometries: GeometryLoader, provenance: Provenance) -> Iterator[bytes]:
    """Yield a FeatureCollection with `provenance` in the member `about`."""
    collected_chunks = collect_chunks(chunks, MAX_FEATURES)
    shapes, shape_indices = _collect_geometries(pd.concat(collected_chunks), get_geometries)
    fragments = [orjson.Fragment(text or "null") for text in shapely.to_geojson(shapes)]
    rows = (row for chunk in collected_chunks for row in to_records(chunk))
    features = (
        [{"type": "Feature", "geometry": fragments[shape_index], "properties": row}]
        for row, shape_index in zip(rows, shape_indices, strict=True)
    )
    prefix = b'{"type":"FeatureCollection","about":%b,"features":[' % orjson.dumps(provenance)
    yield from stream_json_array(features, prefix, b"]}")


def serialize_geopackage(chunks: Chunks, get_geometries: GeometryLoader, provenance: Provenance) -> Iterator[bytes]:
    """Yield a GeoPackage of one layer, with `provenance` as its metadata. Without a spatial column, it is a table."""
    import pyogrio

    table = pd.concat(collect_chunks(chunks, MAX_FEATURES))
    arrow_table = to_arrow_table(table)
    geometry_options = {}
    if column := _find_spatial_column(table):
        shapes, shape_indices = _collect_geometries(table, get_geometries)
        if GEOMETRY_TYPES[column].startswith("Multi"):  # a layer has one geometry type
            shapes = np.array([_convert_to_multipart(shape) for shape in shapes], object)
        encoded_shapes = pa.array(shapely.to_wkb(shapes), pa.binary()).take(shape_indices)
        arrow_table = arrow_table.append_column("geometry", encoded_shapes)
        geometry_options = {"geometry_name": "geometry", "geometry_type": GEOMETRY_TYPES[column], "crs": "EPSG:4326"}
    buffer = io.BytesIO()
    pyogrio.write_arrow(
        arrow_table,
        buffer,
        layer="simulated" if "data" in table else "maskmap",
        driver="GPKG",
        layer_metadata={name: str(value) for name, value in provenance.items()},
        dataset_options={"VERSION": GEOPACKAGE_VERSION},
        **geometry_options,
    )
    yield buffer.getvalue()


def _convert_to_multipart(shape: shapely.Geometry | None) -> shapely.Geometry | None:
    if isinstance(shape, shapely.Polygon):
        return shapely.MultiPolygon([shape])
    if isinstance(shape, shapely.LineString):
        return shapely.MultiLineString([shape])
    return shape
