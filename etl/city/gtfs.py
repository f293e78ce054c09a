"""Build a city's lines, stops and route geometries from GTFS feeds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from etl.city.gtfs_calendar import find_current_trips, read_start_date
from etl.city.gtfs_feed import GtfsFeed, resolve_references
from etl.city.gtfs_routes import read_routes
from etl.errors import InputError
from etl.parsing.field_parsing import parse_numbers

NO_PICKUP = 1  # a pickup_type
STOP_COLUMNS = ["line", "code", "name", "longitude", "latitude"]

log = logging.getLogger("maskmap")


@dataclass(frozen=True)
class TransitNetwork:
    lines: gpd.GeoDataFrame  # name, long_name, route_ids, operator, geometry (None if unknown)
    stops: pd.DataFrame  # STOP_COLUMNS: the stops at which each line picks up passengers, in order
    timezones: tuple[str, ...]  # of the agencies
    start_date: date | None = None  # the latest of the feeds' declared start dates


def read_feeds(paths: Sequence[Path]) -> TransitNetwork:
    """Read the feeds at `paths` into one network. Log a warning for whatever is dropped or merged."""
    feeds = [GtfsFeed(path) for path in paths]
    feed_routes = read_routes(feeds)
    results = map(_read_stops_and_geometries, feeds, feed_routes, strict=True)
    feed_stops, feed_geometries = zip(*results, strict=True)

    routes_by_line = pd.concat(feed_routes).groupby("line")
    lines = routes_by_line.agg(
        long_name=("route_long_name", lambda names: max(names, key=len)),
        route_ids=("route_id", lambda route_ids: sorted(set(route_ids))),
        # An event names its line and not its agency, so the agencies that share a line are one joint operator.
        operator=("operator", lambda names: " + ".join(sorted(set(names) - {""}))),
    )
    all_linestrings: pd.Series = pd.concat(list(feed_geometries))
    geometries = {
        line: shapely.MultiLineString(list(dict.fromkeys(linestrings)))
        for line, linestrings in all_linestrings.groupby(level=0)
    }
    geometry = gpd.GeoSeries(pd.Series([geometries.get(line) for line in lines.index], lines.index, object), crs=4326)
    agencies = pd.concat(feed.read_optional_columns("agency", ["agency_timezone"]) for feed in feeds)
    return TransitNetwork(
        lines=gpd.GeoDataFrame(lines, geometry=geometry).reset_index(names="name"),
        stops=pd.concat(feed_stops).drop_duplicates(["line", "code", "longitude", "latitude"]),
        timezones=tuple(filter(None, agencies["agency_timezone"].unique())),
        start_date=max(filter(None, map(read_start_date, feeds)), default=None),
    )


def _read_stops_and_geometries(feed: GtfsFeed, routes: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return STOP_COLUMNS, and a LineString for each distinct trip pattern, indexed by line."""
    trips = _read_trips(feed, routes)
    stop_times = feed.read_table("stop_times", ["trip_id", "stop_id", "stop_sequence"], ["pickup_type"])
    stop_times["trip_id"] = resolve_references(stop_times["trip_id"], trips["trip_id"])
    unknown_trip_ids = stop_times["trip_id"][~stop_times["trip_id"].isin(trips["trip_id"])]
    feed.log_warning("stop_times.txt has rows that are left out, since no route has their trip_id", unknown_trip_ids)
    patterns = _select_distinct_patterns(feed, trips, stop_times)
    if patterns.empty:
        log.warning("%s has no trips, so its lines have no routes or stops. They are still counted.", feed.path)
    visits = _locate_visits(feed, patterns.assign(rank=range(len(patterns))).merge(stop_times))

    current_visits = visits[visits["is_current"]]
    retired_stops = visits.merge(current_visits[["line", "stop_id"]].drop_duplicates(), how="left_anti")
    feed.log_warning(
        "these stops are left off a line, whose trips to them are not in service", retired_stops["stop_id"]
    )
    boardings = current_visits[parse_numbers(current_visits["pickup_type"]) != NO_PICKUP]
    stops = boardings.rename(columns={"stop_id": "code", "stop_name": "name"})[STOP_COLUMNS]
    return stops, _build_geometries(feed, patterns[patterns["is_current"]], current_visits)


def _read_trips(feed: GtfsFeed, routes: pd.DataFrame) -> pd.DataFrame:
    trips = feed.read_table("trips", ["route_id", "trip_id"], ["shape_id", "service_id"]).drop_duplicates()
    trips["route_id"] = resolve_references(trips["route_id"], routes["route_id"])
    unknown_route_ids = trips["route_id"][~trips["route_id"].isin(routes["route_id"])]
    feed.log_warning("trips.txt has rows that are left out, since routes.txt lacks their route_id", unknown_route_ids)
    repeated_ids = trips["trip_id"][trips["trip_id"].duplicated()]
    feed.log_warning("trips.txt gives a trip_id to several trips, which all get its stops", repeated_ids)
    trips = trips.merge(routes[["route_id", "line"]])
    return trips.assign(is_current=find_current_trips(feed, trips))


def _select_distinct_patterns(feed: GtfsFeed, trips: pd.DataFrame, stop_times: pd.DataFrame) -> pd.DataFrame:
    """Return one of each line's `trips` for each combination of stops and shape, longest first."""
    row_hashes = pd.util.hash_pandas_object(stop_times[["stop_id", "stop_sequence", "pickup_type"]], index=False)
    summaries = row_hashes.groupby(stop_times["trip_id"]).agg(pattern_hash="sum", stop_count="size").reset_index()
    if len(stop_times):
        empty_trip_ids = trips["trip_id"][~trips["trip_id"].isin(summaries["trip_id"])]
        feed.log_warning("these trips are left out, since stop_times.txt has no rows for them", empty_trip_ids)
    patterns = trips.merge(summaries).drop_duplicates(["line", "shape_id", "pattern_hash", "is_current"])
    return patterns.sort_values("stop_count", ascending=False, kind="stable")


def _locate_visits(feed: GtfsFeed, visits: pd.DataFrame) -> pd.DataFrame:
    """Add the stop's name and coordinates to `visits`, which are stop times, and sort them by trip and sequence."""
    stops = feed.read_table("stops", ["stop_id", "stop_lon", "stop_lat"], ["stop_name"])
    visits["stop_id"] = resolve_references(visits["stop_id"], stops["stop_id"])
    stops = _select_valid_points(stops, "stop_lon", "stop_lat").drop_duplicates(["stop_id", "longitude", "latitude"])
    stops["is_repeated_id"] = stops["stop_id"].duplicated()
    repeated_ids = stops["stop_id"][stops["is_repeated_id"]]
    feed.log_warning("stops.txt gives a stop_id to several positions, which are all kept as stops", repeated_ids)

    unlocated_ids = visits["stop_id"][~visits["stop_id"].isin(stops["stop_id"])]
    if len(visits) and len(unlocated_ids) == len(visits):
        raise InputError(f"{feed.path}: stops.txt gives no usable position for any stop, such as {unlocated_ids[0]!r}.")
    feed.log_warning("these stops are left out, since stops.txt gives no usable position for them", unlocated_ids)
    visits = visits.merge(stops)
    return visits.assign(sequence=parse_numbers(visits["stop_sequence"])).sort_values(["rank", "sequence"])


def _select_valid_points(points: pd.DataFrame, longitude_column: str, latitude_column: str) -> pd.DataFrame:
    """Add `longitude` and `latitude`, and drop the rows in which they are unreadable, out of range or 0,0."""
    longitude, latitude = parse_numbers(points[longitude_column]), parse_numbers(points[latitude_column])
    is_valid = (abs(longitude) <= 180) & (abs(latitude) <= 90) & ((longitude != 0) | (latitude != 0))
    return points.assign(longitude=longitude, latitude=latitude)[is_valid]


def _build_geometries(feed: GtfsFeed, patterns: pd.DataFrame, visits: pd.DataFrame) -> pd.Series:
    """Return each pattern's shape or, if it has none, a LineString through its stops. The index is the line."""
    rows = feed.read_table("shapes", ["shape_id", "shape_pt_lon", "shape_pt_lat", "shape_pt_sequence"])
    points = _select_valid_points(rows, "shape_pt_lon", "shape_pt_lat")
    feed.log_warning("shapes.txt has points with no usable position on lines", rows.index.difference(points.index))
    points = points.assign(sequence=parse_numbers(points["shape_pt_sequence"])).sort_values("sequence", kind="stable")
    shapes = _build_linestrings(points, "shape_id")
    stop_paths = _build_linestrings(visits[~visits["is_repeated_id"]], "trip_id")
    shape_ids = resolve_references(patterns["shape_id"], points["shape_id"])
    if shapes:
        missing_ids = shape_ids[~shape_ids.isin(["", *shapes])]
        feed.log_warning("trips are drawn from stop to stop, since shapes.txt lacks their shape_id", missing_ids)
    linestrings = [
        shapes.get(shape_id, stop_paths.get(trip_id))
        for shape_id, trip_id in zip(shape_ids, patterns["trip_id"], strict=True)
    ]
    return pd.Series(linestrings, patterns["line"], object).dropna()


def _build_linestrings(points: pd.DataFrame, key_column: str) -> dict[str, shapely.LineString]:
    groups = points.groupby(key_column)[["longitude", "latitude"]]
    return {str(key): shapely.LineString(group.to_numpy()) for key, group in groups if len(group) > 1}
