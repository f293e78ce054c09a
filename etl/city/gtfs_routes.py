"""Group the routes of GTFS feeds into lines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from core.identifiers import normalize_identifiers
from etl.city.gtfs_feed import GtfsFeed, resolve_references
from etl.errors import InputError
from etl.parsing.field_parsing import parse_numbers

BUS = "bus"
# By route_type: the basic types, then the extended ones by hundreds. Trolleybuses and coaches count as buses.
BASIC_MODES = {0: "tram", 1: "metro", 2: "rail", 4: "ferry", 5: "cable tram", 6: "lift", 7: "funicular", 12: "monorail"}
EXTENDED_MODES = {
    **dict.fromkeys((1, 3), "rail"),
    **dict.fromkeys((4, 5, 6), "metro"),
    **dict.fromkeys((10, 12), "ferry"),
    9: "tram",
    11: "air",
    13: "lift",
    14: "funicular",
    15: "taxi",
}


def read_routes(feeds: Sequence[GtfsFeed]) -> list[pd.DataFrame]:
    """Return each feed's route_id, route_long_name, `line` and `operator`.

    Routes that share a name and a mode are one line. If modes share a name, all but the bus get a suffix: `1 (metro)`.
    """
    routes = pd.concat(
        [_read_feed_routes(feed).assign(feed=index) for index, feed in enumerate(feeds)], ignore_index=True
    )
    mode_counts = routes.groupby(normalize_identifiers(routes["line"]).str.upper())["mode"].transform("nunique")
    is_renamed = (mode_counts > 1) & (routes["mode"] != BUS)
    routes["line"] = routes["line"].mask(is_renamed, routes["line"] + " (" + routes["mode"] + ")")
    is_shared = routes.groupby("line")["agency"].transform("nunique") > 1
    is_first_shared = is_shared & ~routes["line"].duplicated()
    for index, feed in enumerate(feeds):
        is_in_feed = routes["feed"] == index
        renamed_lines, shared_lines = (routes["line"][is_in_feed & mask] for mask in (is_renamed, is_first_shared))
        feed.log_warning("these lines are named for their mode, since another has their name", renamed_lines)
        feed.log_warning("routes of several agencies or feeds are merged into these lines", shared_lines)
    return [feed_routes for _, feed_routes in routes.groupby("feed")]


def _read_feed_routes(feed: GtfsFeed) -> pd.DataFrame:
    optional_columns = ["route_short_name", "route_long_name", "route_type", "agency_id"]
    routes = feed.read_table("routes", ["route_id"], optional_columns)
    routes["line"] = routes["route_short_name"].mask(routes["route_short_name"] == "", routes["route_id"])
    feed.log_warning("routes.txt has neither a route_id nor a name on lines", routes.index[routes["line"] == ""])
    routes = routes[routes["line"] != ""]
    if routes.empty:
        raise InputError(f"{feed.path} has no routes.")
    routes["mode"] = [_get_mode(route_type) for route_type in parse_numbers(routes["route_type"])]
    routes["agency"] = f"{feed.path}:" + routes["agency_id"]
    routes["operator"] = _find_operators(feed, routes["agency_id"])
    routes = routes.drop_duplicates(["route_id", "line", "mode"])
    repeated_ids = routes["route_id"][routes["route_id"].duplicated()]
    feed.log_warning("routes.txt gives a route_id to several lines, which all get its trips", repeated_ids)
    return routes


def _find_operators(feed: GtfsFeed, agency_ids: pd.Series) -> pd.Series:
    """Return the agency_name of each of `agency_ids`, or else the id itself. A feed's only agency needs no id."""
    agencies = feed.read_optional_columns("agency", ["agency_name"], ["agency_id"]).drop_duplicates()
    names = agencies["agency_name"].mask(agencies["agency_name"] == "", agencies["agency_id"])
    name_by_id = dict(zip(agencies["agency_id"], names, strict=True))
    if len(agencies) == 1:
        name_by_id[""] = names.iloc[0]
        if agencies["agency_id"].iloc[0] == "" and agency_ids.nunique() == 1:
            return pd.Series(names.iloc[0], agency_ids.index)
    operators = resolve_references(agency_ids, agencies["agency_id"]).map(name_by_id).astype("str")
    if len(agencies):
        feed.log_warning("routes.txt has agency_id values that agency.txt lacks", agency_ids[operators.isna()])
    return operators.fillna(agency_ids)


def _get_mode(route_type: float) -> str:
    if not np.isfinite(route_type):
        return BUS
    return BASIC_MODES.get(int(route_type)) or EXTENDED_MODES.get(int(route_type) // 100, BUS)
