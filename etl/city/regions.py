"""Build a city's regions or districts from polygon features."""

import logging
import re
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyproj

from core.identifiers import THOUSANDS_PATTERN
from etl.city.region_files import read_polygon_features
from etl.errors import InputError

NAME_FIELD_PATTERN = re.compile(r"name|nome|nombre|^nom$|^nm_", re.IGNORECASE)
MAX_LISTED_NAMES = 10

log = logging.getLogger("maskmap")


def read_regions(path: Path, name_field: str | None, crs: str | None, option_name: str) -> gpd.GeoDataFrame:
    """Return `name`, a valid 2D `geometry` in WGS 84 and the numeric fields. Features that share a name are merged.

    Args:
        crs: The coordinate system to assume if the file's own is missing or wrong.
        option_name: The command-line option for `name_field`, for messages.
    """
    features = read_polygon_features(path)
    name_field = _choose_name_field(features, name_field, path, option_name)
    names = features[name_field].convert_dtypes().astype(str).fillna("").str.strip()
    geometries = _reproject_to_wgs84(features.geometry, crs, path).force_2d()
    geometries = geometries.make_valid(method="structure", keep_collapsed=False)
    parts = gpd.GeoDataFrame({"name": names}, geometry=geometries).explode().explode()  # a collection may nest
    parts = parts[(parts.geom_type == "Polygon") & ~parts.is_empty]
    if parts.empty:
        raise InputError(f"{path} has no polygon with an area.")
    if len(unnamed_indices := parts.index[parts["name"] == ""]):
        number = unnamed_indices[0] + 1
        raise InputError(f"{path}: feature {number} has a blank `{name_field}`. Name it, or use {option_name}.")

    is_kept = names.index.isin(parts.index)
    if not is_kept.all():
        log.warning(
            "%s: these features have no valid polygon, and are left out: %s.", path, _join_names(names[~is_kept])
        )
    if (is_repeated := names[is_kept].duplicated()).any():
        message = "%s: features that share their `%s` are merged: %s. To choose another field, use %s."
        log.warning(message, path, name_field, _join_names(names[is_kept][is_repeated]), option_name)
    numeric_fields = _merge_numeric_fields(features.drop(columns=[name_field, features.geometry.name]), names)
    return parts.dissolve("name").join(numeric_fields).reset_index()


def _merge_numeric_fields(fields: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Return the numeric `fields`, indexed by name. A value is NaN if the features of one name disagree on it."""
    fields = fields.drop(columns=["name", "district", "geometry"], errors="ignore")
    for field, values in fields.select_dtypes(["str", "object"]).items():  # a KML stores numbers as text
        texts = values.astype(str).fillna("").str.strip()
        numbers = pd.to_numeric(texts, errors="coerce")
        is_unambiguous = numbers.notna() & ~texts.str.fullmatch(THOUSANDS_PATTERN)
        if (is_unambiguous | (texts == "")).all():
            fields[field] = numbers
    groups = fields.select_dtypes("number").groupby(names)
    return groups.first().where(groups.nunique() == 1)


def read_regions_with_districts(
    regions_path: Path, name_field: str | None, districts_path: Path | None, district_field: str | None, crs: str | None
) -> gpd.GeoDataFrame:
    """Return the regions with a `district` column, which is blank if `districts_path` is None."""
    regions = read_regions(regions_path, name_field, crs, "--name-field")
    if districts_path is None:
        return regions.assign(district="")
    districts = read_regions(districts_path, district_field, crs, "--district-field")
    return regions.assign(district=assign_districts(regions, districts))


def assign_districts(regions: gpd.GeoDataFrame, districts: gpd.GeoDataFrame) -> pd.Series:
    """Return, for each region, the name of the district that overlaps it most, or "" if none does."""
    metric_crs = regions.estimate_utm_crs()
    region_shapes, district_shapes = (areas[["name", "geometry"]].to_crs(metric_crs) for areas in (regions, districts))
    overlaps = region_shapes.overlay(district_shapes, keep_geom_type=True, make_valid=True)
    overlaps = overlaps.assign(overlap_area=overlaps.area).sort_values("overlap_area")
    district_by_region = overlaps.groupby("name_1")["name_2"].last()
    return regions["name"].map(district_by_region).fillna("").astype(str)


def _join_names(names: pd.Series) -> str:
    distinct_names = names.unique().tolist()
    omitted_count = len(distinct_names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(repr, distinct_names[:MAX_LISTED_NAMES])) + suffix


def _choose_name_field(features: gpd.GeoDataFrame, requested: str | None, path: Path, option_name: str) -> str:
    fields = [str(field) for field in features.columns if field != features.geometry.name]
    if requested:
        candidates = [field for field in fields if field == requested]
        candidates = candidates or [field for field in fields if field.lower() == requested.lower()]
    else:
        candidates = _list_name_candidates(features, fields)
    if len(candidates) == 1:
        return candidates[0]
    problem = f"has no field `{requested}`" if requested else "has no evident field of names"
    examples = ", ".join(f"{field} ({features[field].iloc[0]})" for field in candidates or fields)
    raise InputError(f"{path} {problem}. Choose one with {option_name}: {examples or 'it has none'}.")


def _list_name_candidates(features: gpd.GeoDataFrame, fields: list[str]) -> list[str]:
    """Return the `fields` that may name the features. Each filter applies only if some field passes it."""
    texts = {field: features[field].dropna() for field in fields if pd.api.types.is_string_dtype(features[field])}
    texts = {field: values for field, values in texts.items() if (values != "").any()}
    candidates = [field for field in texts if NAME_FIELD_PATTERN.search(field)] or list(texts)
    candidates = [field for field in candidates if features[field].is_unique] or candidates
    candidates = [field for field in candidates if field.lower() == "name"] or candidates
    if len(candidates) != 1:
        return candidates
    # The candidate may name a parent area, such as the municipality, if another field divides the features more finely.
    distinct_count = features[candidates[0]].nunique()
    finer_fields = [field for field, values in texts.items() if values.nunique() > distinct_count]
    if distinct_count > 1:
        finer_fields = [field for field in finer_fields if texts[field].str.contains(r"\d").mean() < 0.5]  # not codes
    return candidates + finer_fields


def _reproject_to_wgs84(geometries: gpd.GeoSeries, crs: str | None, path: Path) -> gpd.GeoSeries:
    # GDAL assumes that a GeoJSON file is in degrees, even when its coordinates are out of range.
    if geometries.crs is None or (geometries.crs.is_geographic and not _is_in_degree_range(geometries)):
        if crs is None:
            raise InputError(f"{path} does not declare its coordinate system. Give --crs, such as --crs EPSG:31983.")
        try:
            geometries = geometries.set_crs(crs, allow_override=True)
        except pyproj.exceptions.CRSError as error:
            raise InputError(f"--crs {crs} is not a known coordinate system. Write it like EPSG:31983.") from error
    geometries = geometries.to_crs(4326)
    if not _is_in_degree_range(geometries):
        raise InputError(f"{path} has coordinates that are out of range for its coordinate system. Check --crs.")
    return geometries


def _is_in_degree_range(geometries: gpd.GeoSeries) -> bool:
    return bool((abs(geometries.total_bounds) <= (180, 90, 180, 90)).all())
