"""Read the polygon features of a GeoJSON, GeoPackage, KML, FlatGeobuf or Shapefile, with GDAL."""

import json
import logging
import re
import warnings
import zipfile
from pathlib import Path
from typing import cast

import geopandas as gpd
import pandas as pd
import pyogrio
from shapely.errors import GEOSException

from etl.errors import InputError
from etl.parsing.table_files import TablePath, open_binary, open_zip
from etl.parsing.text_encoding import detect_encoding

# GDAL's other formats include virtual files, which can refer to other files and hosts.
REGION_FILE_SUFFIXES = (".geojson", ".json", ".gpkg", ".kml", ".kmz", ".shp", ".zip", ".fgb")
MAX_TEXT_BYTES = 500 * 10**6  # of a GeoJSON, KML or DBF file, which is decoded in memory
DBF_HEADER_LENGTH = slice(8, 10)  # a little-endian integer
GDAL_ERRORS = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, GEOSException, ValueError)

log = logging.getLogger("maskmap")


def read_polygon_features(path: Path) -> gpd.GeoDataFrame:
    """Read the one polygon layer of `path`, or all those of a KML, whose folders are layers."""
    dataset = _find_dataset(path)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's, about rings that it repairs
            layers = _read_layers(dataset)
    except GDAL_ERRORS as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    polygon_layers = {
        name: layer for name, layer in layers.items() if layer.geom_type.str.contains("Polygon|Collection").any()
    }
    if not polygon_layers:
        raise InputError(f"{path} has no polygons.")
    if len(polygon_layers) > 1 and dataset.suffix.lower() not in (".kml", ".kmz"):
        names = ", ".join(polygon_layers)
        raise InputError(f"{path} has several layers of polygons ({names}). Save the one to use by itself.")
    if other_names := [name for name, layer in layers.items() if len(layer) and name not in polygon_layers]:
        log.warning("%s: these layers have no polygons, and are left out: %s.", path, ", ".join(other_names))
    return gpd.GeoDataFrame(pd.concat(polygon_layers.values(), ignore_index=True))


def _find_dataset(path: Path) -> TablePath:
    """Return `path`, or the one region file at any depth of it if it is a directory or a zip."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    files: list[TablePath]
    if path.is_dir():
        files = list(path.rglob("*"))
    elif path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        archive = open_zip(path.resolve())
        files = [zipfile.Path(archive, name) for name in archive.namelist()]
    elif path.suffix.lower() in REGION_FILE_SUFFIXES:
        return path
    else:
        raise InputError(f"{path} is not a GeoJSON, GeoPackage, KML or Shapefile.")
    files = [file for file in files if file.suffix.lower() in REGION_FILE_SUFFIXES and "__MACOSX" not in str(file)]
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} map files. Name the one to use.")
    return files[0]


def _read_layers(dataset: TablePath) -> dict[str, gpd.GeoDataFrame]:
    source: str | bytes = f"/vsizip/{dataset}" if isinstance(dataset, zipfile.Path) else str(dataset)
    suffix, encoding, declared_count = dataset.suffix.lower(), None, 0
    if suffix in (".geojson", ".json"):
        text = _read_text(dataset)
        source, declared_count = text.encode(), _count_geojson_features(text)
    elif suffix == ".kml":
        source = re.sub(r"^\s*<\?xml.*?\?>", "", _read_text(dataset)).encode()  # the declaration names an encoding
    elif suffix == ".shp":
        encoding = _detect_dbf_encoding(dataset)
    layers = {
        name: pyogrio.read_dataframe(source, layer=index, encoding=encoding, on_invalid="fix")
        for index, (name, geometry_type) in enumerate(pyogrio.list_layers(source))
        if geometry_type
    }
    if (skipped_count := declared_count - sum(map(len, layers.values()))) > 0:
        log.warning('%s: %d features are left out, since they lack "type": "Feature".', dataset, skipped_count)
    return layers


def _count_geojson_features(text: str) -> int:
    """Return the length of `features`, or 0 if `text` is not strict JSON, which GDAL may still accept."""
    try:
        return len(json.loads(text, strict=False)["features"])
    except ValueError, KeyError, TypeError, RecursionError:
        return 0


def _read_bytes(path: TablePath) -> bytes:
    with open_binary(path) as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB. Simplify it, or save it as a GeoPackage.")
    return content


def _read_text(path: TablePath) -> str:
    content = _read_bytes(path)
    return content.decode(detect_encoding(content))


def _detect_dbf_encoding(shapefile: TablePath) -> str | None:
    """Return the encoding of the Shapefile's attribute records, or None if it is declared in a .cpg file."""
    directory = cast("TablePath", shapefile.parent)
    siblings = {file.suffix.lower(): file for file in directory.iterdir() if file.stem == shapefile.stem}
    if ".cpg" in siblings or ".dbf" not in siblings:
        return None
    content = _read_bytes(siblings[".dbf"])
    return detect_encoding(content[int.from_bytes(content[DBF_HEADER_LENGTH], "little") :])
