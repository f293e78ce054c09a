"""Resolve the line names and route ids in events, using the feed that was in force on their day."""

from datetime import date
from itertools import product
from typing import TYPE_CHECKING

import pandas as pd
from sqlalchemy import Connection

from core.identifiers import normalize_identifiers
from db.repositories import city

if TYPE_CHECKING:
    from etl.city.gtfs import TransitNetwork  # imports geopandas, which a run does not need


def register_feed(connection: Connection, network: TransitNetwork, first_day: date | None) -> date:
    """Store the route ids of `network`, and return the first day on which they are in force."""
    pairs = network.lines[["name", "route_ids"]].explode("route_ids")
    routes = set(zip(pairs["name"], pairs["route_ids"], strict=True))
    previous_feed = city.get_latest_feed(connection)
    if previous_feed is None:
        first_day = date.min
    elif first_day is None:
        if routes == previous_feed.routes and network.start_date == previous_feed.declared_day:
            return previous_feed.first_day
        first_day = _choose_first_day(previous_feed, network.start_date, city.get_first_uncounted_day(connection))
    city.save_feed(connection, city.StoredFeed(first_day, network.start_date, routes))
    return first_day


def _choose_first_day(previous_feed: city.StoredFeed, declared_day: date | None, uncounted_day: date | None) -> date:
    """Trust the declared start date only if it has advanced: many feeds keep one date through every edition."""
    if uncounted_day is None and declared_day is None:
        return date.min
    if declared_day and previous_feed.declared_day and declared_day > previous_feed.declared_day:
        return declared_day
    candidates = [previous_feed.first_day, uncounted_day, None if previous_feed.declared_day else declared_day]
    return max(day for day in candidates if day is not None)


def match_routes(raw_names: pd.Series, routes: pd.DataFrame) -> pd.Series:
    """Return the line name that each of `raw_names` means in the first feed of `routes` that has it, or else NaN.

    `116` means `0116`, and `b1` means `B1`, unless the feed has two lines that it could mean.
    """
    names = pd.Series(index=raw_names.index, dtype=str)
    for _, feed in routes.groupby("feed", sort=False):
        for column, is_normalized in product(("line", "route_id"), (False, True)):
            if (names.notna() | (raw_names == "")).all():
                return names
            spellings = _normalize_line_names(feed[column]) if is_normalized else feed[column]
            keys = _normalize_line_names(raw_names) if is_normalized else raw_names
            names = names.fillna(keys.map(_map_unambiguous(spellings, feed["line"])))
    return names


def _normalize_line_names(names: pd.Series) -> pd.Series:
    return normalize_identifiers(names.astype(str)).str.normalize("NFC").str.upper()


def _map_unambiguous(spellings: pd.Series, names: pd.Series) -> dict[str, str]:
    """Map each of `spellings` to its line name, omitting a spelling that has several."""
    pairs = pd.DataFrame({"spelling": spellings, "name": names}).drop_duplicates()
    return dict(pairs.drop_duplicates("spelling", keep=False).to_numpy().tolist())


def resolve_line_ids(connection: Connection, raw_names: pd.Series, day: date) -> pd.Series:
    """Return each event's line id, or 0 for a blank. A line that no feed has is added under its first spelling."""
    distinct_names = pd.Series(raw_names.unique(), dtype=str).sort_values(ignore_index=True)
    names = match_routes(distinct_names, city.fetch_feed_routes(connection, day))
    unmatched_names = distinct_names[names.isna() & (distinct_names != "")]
    if len(unmatched_names):
        stored_lines = city.fetch_lines(connection)
        spellings = pd.concat(
            [stored_lines["name"][~stored_lines["route_ids"].map(bool)], unmatched_names], ignore_index=True
        )
        first_spellings = spellings.groupby(_normalize_line_names(spellings)).first()
        names = names.fillna(_normalize_line_names(unmatched_names).map(first_spellings))
        city.add_lines(connection, set(names[unmatched_names.index]))
    line_ids = names.map(city.fetch_lines(connection).set_index("name")["id"]).fillna(0).astype("int64")
    return raw_names.map(line_ids.set_axis(distinct_names)).astype("int64")
