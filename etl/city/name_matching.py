"""Match the names in a user's table to the city's lines and regions, regardless of case and accents."""

from collections.abc import Iterable
from datetime import date

import pandas as pd
from sqlalchemy import Connection

from core.identifiers import normalize_identifiers
from db.repositories import city
from etl.aggregation import require_city
from etl.line_matching import match_routes
from etl.parsing.csv_reader import normalize_column_name


def match_lines(connection: Connection, texts: pd.Series) -> pd.Series:
    """Return the line that each of `texts` names, by its name or a route id, or else NaN."""
    line_names = city.fetch_lines(connection)["name"]
    stored_lines = pd.DataFrame({"feed": 0, "line": line_names, "route_id": line_names})
    routes = pd.concat([city.fetch_feed_routes(connection, date.max), stored_lines])
    distinct_texts = pd.Series(texts.unique(), dtype=str)
    names = match_routes(distinct_texts, routes).fillna(_match_names(distinct_texts, line_names))
    return texts.map(names.set_axis(distinct_texts))


def match_regions(connection: Connection, texts: pd.Series) -> tuple[pd.Series, list[str]]:
    """Return the current region that each of `texts` names, or else NaN; and the names of all current regions."""
    region_names = sorted(city.fetch_boundaries(connection, require_city(connection).boundary_version)["name"])
    return _match_names(texts, region_names), region_names


def _match_names(texts: pd.Series, known_names: Iterable[str]) -> pd.Series:
    """An exact spelling takes precedence. A text that could mean two of `known_names` matches neither."""
    names = pd.Series(list(known_names), dtype=str)
    name_by_key = names.set_axis(_normalize_names(names))
    name_by_key = name_by_key[~name_by_key.index.duplicated(keep=False)]
    return texts.where(texts.isin(names), _normalize_names(texts).map(name_by_key))


def _normalize_names(names: pd.Series) -> pd.Series:
    return normalize_identifiers(names).str.replace("’", "'").map(normalize_column_name)
