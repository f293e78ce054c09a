"""Load or update the city, and aggregate the open days again."""

from datetime import date

import geopandas as gpd
import pandas as pd
import shapely
from sqlalchemy import Connection, Engine

from db.connection import PUBLISH_LOCK, acquire_advisory_lock
from db.repositories import city, days, line_groups
from etl.aggregation import aggregate_days, load_spatial_joiner
from etl.city.gtfs import TransitNetwork
from etl.city.line_groups import store_line_groups
from etl.errors import InputError
from etl.imports.region_attributes import store_region_file_attributes
from etl.line_matching import register_feed
from etl.parsing.timestamps.timezone_parsing import find_iana_timezone, get_seasonal_offsets


def load_city(
    engine: Engine,
    network: TransitNetwork | None,
    regions: gpd.GeoDataFrame | None,
    timezone: str | None = None,
    *,
    simulated: bool = False,
    first_day: date | None = None,
    groups: pd.DataFrame | None = None,
) -> str:
    """Store the city in one transaction, and return a description of it. An argument that is None is not changed.

    `first_day` is the day on which the feed takes effect; by default it is derived from the feed.
    `groups` has the columns line and group, and replaces the stored groups.
    """
    with engine.begin() as connection:
        acquire_advisory_lock(connection, PUBLISH_LOCK)
        stored_city = city.fetch_city(connection)
        if stored_city is None and (network is None or regions is None):
            raise InputError("No city is loaded yet, so give both --gtfs and --regions.")
        changes_timezone = timezone is not None
        timezone = _resolve_timezone(timezone or (stored_city.timezone if stored_city else None), network)
        city.save_city(connection, timezone, simulated)
        if network is not None:
            city.save_lines(connection, network.lines, network.stops)
            first_day = register_feed(connection, network, first_day)
        if regions is not None:
            city.save_regions(connection, regions)
            store_region_file_attributes(connection, regions)
        if groups is not None:
            store_line_groups(connection, groups)
        if groups is None or network is not None or regions is not None or changes_timezone:  # groups change no count
            aggregate_days(connection, days.list_days(connection, sealed=False))
        description = f"{describe_city(connection)} Times are in {timezone}."
        description += _describe_line_sets(connection)
    if first_day not in (None, date.min):
        description += f" The feed's route ids apply from {first_day}."
    return description


def _describe_line_sets(connection: Connection) -> str:
    operator_count = len(set(city.fetch_lines(connection)["operator"]) - {""})
    group_count = line_groups.fetch_line_groups(connection)["name"].nunique()
    counts = {"Operators": operator_count, "Groups": group_count}
    return "".join(f" {label}: {count:,}." for label, count in counts.items() if count)


def _resolve_timezone(requested_name: str | None, network: TransitNetwork | None) -> str:
    """Return the IANA key of `requested_name` or, if that is None, of the zone that the feeds agree on."""
    names = [requested_name] if requested_name else list(network.timezones if network else ())
    if not names:
        raise InputError("The feed has no agency_timezone. Give --timezone, such as America/Bahia.")
    zones = []
    for name in names:
        if (zone := find_iana_timezone(name)) is None:
            raise InputError(f"{name!r} is not a time zone. Give --timezone, such as America/Bahia.")
        zones.append(zone)
    if len({tuple(get_seasonal_offsets(zone).values()) for zone in zones}) > 1:
        raise InputError(f"The feeds disagree on the time zone: {', '.join(names)}. Choose with --timezone.")
    return zones[0].key


def describe_city(connection: Connection) -> str:
    """Return the numbers of lines, stops, regions and districts. Raise InputError if no stop is in any region."""
    spatial_joiner = load_spatial_joiner(connection)
    stops, regions = spatial_joiner.line_stops.drop_duplicates("stop"), spatial_joiner.boundaries
    stop_points = gpd.points_from_xy(stops["longitude"], stops["latitude"]).to_numpy()
    _, stop_indices = shapely.STRtree(stop_points).query(regions["geometry"].to_numpy(), "intersects")
    inside_count = len(set(stop_indices))
    if len(stops) and not inside_count:
        raise InputError("No stop lies in any region. Check that --gtfs and --regions are of one city, and --crs.")
    district_count = len(set(regions["district"]) - {""})
    return (
        f"{len(city.fetch_lines(connection)):,} lines, "
        f"{len(stops):,} stops ({len(stops) - inside_count:,} outside the regions), "
        f"{len(regions):,} regions and {district_count:,} districts."
    )
