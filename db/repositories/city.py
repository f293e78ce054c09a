"""Store and read the city: its lines, stops, regions and GTFS feeds."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import pandas as pd
import shapely
from sqlalchemy import Connection, func, select, text
from sqlalchemy.dialects.postgresql import insert

from db.connection import list_application_tables
from db.queries import read_dataframe
from db.schema.city import BOUNDARIES, CITY, DIVISIONS, FEED_ROUTES, FEEDS, LINE_STOPS, LINES, REGIONS, STOPS
from db.schema.revisions import REVISIONS

METRES_PER_DEGREE = 111_195  # of latitude
SERVICE_START_HOUR = 4  # events before this hour may be the end of the previous day's service
USER_TABLES = {"access", "access_log", "users", "tokens", "sign_ins"}


@dataclass(frozen=True)
class City:
    timezone: str
    simulated: bool
    updated_at: datetime
    boundary_version: int  # of the current regions
    revision: int  # the id of the latest revision of the counts; 0 if there is none


@dataclass(frozen=True)
class StoredFeed:
    first_day: date
    declared_day: date | None
    routes: set[tuple[str, str]]  # line, route_id


CURRENT_BOUNDARY_VERSION = select(func.max(DIVISIONS.c.id)).scalar_subquery()
CURRENT_REVISION = select(func.coalesce(func.max(REVISIONS.c.id), 0)).scalar_subquery()
CITY_QUERY = select(*CITY.c["timezone", "simulated", "updated_at"], CURRENT_BOUNDARY_VERSION, CURRENT_REVISION)
STOP_COORDINATES = (func.ST_X(STOPS.c.place).label("longitude"), func.ST_Y(STOPS.c.place).label("latitude"))


def fetch_city(connection: Connection) -> City | None:
    """Return None if no city has been loaded."""
    row: Sequence[Any] | None = connection.execute(CITY_QUERY).first()
    return City(*row) if row else None


def save_city(connection: Connection, timezone: str, simulated: bool) -> None:
    """Create the city, or update its `timezone`. `simulated` is set only on creation."""
    statement = insert(CITY).values(timezone=timezone, simulated=simulated)
    updates = {"timezone": timezone, "updated_at": func.clock_timestamp()}
    connection.execute(statement.on_conflict_do_update(index_elements=["only_row"], set_=updates))


def invalidate_cache(connection: Connection) -> None:
    """Change `City.updated_at`, on which readers key their caches."""
    connection.execute(CITY.update().values(updated_at=func.clock_timestamp()))


def fetch_retention_days(connection: Connection) -> int | None:
    """Return the retention period that the last daily job used."""
    return connection.scalar(select(CITY.c.retention_days))


def save_retention_days(connection: Connection, retention_days: int) -> None:
    statement = CITY.update().where(CITY.c.retention_days.is_distinct_from(retention_days))
    connection.execute(statement.values(retention_days=retention_days))


def _encode_wkb(geometries: pd.Series) -> list[bytes | None]:
    return list(shapely.to_wkb(geometries.to_numpy()))


def _decode_geometries(table: pd.DataFrame) -> pd.DataFrame:
    encoded_geometries = [wkb and bytes(wkb) for wkb in table["geometry"]]
    return table.assign(geometry=shapely.from_wkb(encoded_geometries))


def save_lines(connection: Connection, lines: pd.DataFrame, stops: pd.DataFrame) -> None:
    """Add or update `lines` (name, long_name, route_ids, geometry, optionally operator), and replace their `stops`.

    `stops` has a row for each stop of each line, in order: line, code, name, longitude, latitude.
    """
    upsert = """INSERT INTO lines (name, long_name, route_ids, operator, route)
        VALUES (:name, :long_name, :route_ids, :operator, ST_Multi(ST_GeomFromWKB(:geometry, 4326)))
        ON CONFLICT (name) DO UPDATE SET long_name = excluded.long_name, route_ids = excluded.route_ids,
            operator = coalesce(nullif(excluded.operator, ''), lines.operator),
            route = coalesce(excluded.route, lines.route)"""
    columns = {name: lines[name].tolist() for name in ("name", "long_name", "route_ids")}
    columns["operator"] = lines["operator"].tolist() if "operator" in lines else [""] * len(lines)
    columns["geometry"] = _encode_wkb(lines["geometry"])
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    connection.execute(text(upsert), rows)
    if stops.empty:
        return
    replace_stops = """
        CREATE TEMP TABLE new_stops AS
            SELECT lines.id AS line, code, given.name, ST_SetSRID(ST_MakePoint(x, y), 4326) AS place, position
            FROM unnest(:line, :code, :name, :longitude, :latitude)
                WITH ORDINALITY AS given (line, code, name, x, y, position)
            JOIN lines ON lines.name = given.line;
        INSERT INTO stops (code, name, place) SELECT DISTINCT ON (code, place) code, name, place FROM new_stops
            ON CONFLICT (code, place) DO UPDATE SET name = excluded.name;
        DELETE FROM line_stops WHERE line IN (SELECT line FROM new_stops);
        INSERT INTO line_stops
            SELECT line, id, min(position) FROM new_stops JOIN stops USING (code, place) GROUP BY line, id;
        DROP TABLE new_stops;
        ANALYZE lines, stops, line_stops"""
    connection.execute(text(replace_stops), {name: stops[name].tolist() for name in stops.columns})


def save_regions(connection: Connection, regions: pd.DataFrame) -> None:
    """Store `regions` (name, district, geometry), as a new boundary version if any boundary has changed."""
    regions = regions.sort_values("name")
    values = {
        "name": regions["name"].tolist(),
        "district": regions["district"].tolist(),
        "area": _encode_wkb(regions["geometry"]),
    }
    upsert = """INSERT INTO regions (name, district) SELECT * FROM unnest(:name, :district)
        ON CONFLICT (name) DO UPDATE SET district = coalesce(nullif(excluded.district, ''), regions.district)"""
    connection.execute(text(upsert), values)
    digest = hashlib.sha256(repr((values["name"], values["area"])).encode()).hexdigest()
    if digest == connection.scalar(select(DIVISIONS.c.digest).where(DIVISIONS.c.id == CURRENT_BOUNDARY_VERSION)):
        return
    insert_boundaries = """WITH division AS (INSERT INTO divisions (digest) VALUES (:digest) RETURNING id)
        INSERT INTO boundaries
        SELECT division.id, regions.id, ST_Multi(ST_GeomFromWKB(area, 4326))
        FROM division, unnest(:name, :area) AS given (name, area) JOIN regions USING (name)"""
    connection.execute(text(insert_boundaries), {**values, "digest": digest})


def add_lines(connection: Connection, names: Iterable[str]) -> None:
    """Add the missing ones of `names`, which events refer to but no feed has, so that they are counted too."""
    statement = """INSERT INTO lines (name)
        SELECT unnest(CAST(:names AS text[])) EXCEPT SELECT name FROM lines"""
    connection.execute(text(statement), {"names": list(names)})


def remove_unused_lines(connection: Connection) -> None:
    """Delete the lines that no feed, count, group, boarding count or policy refers to."""
    statement = """DELETE FROM lines WHERE route_ids = '{}'
        AND NOT EXISTS (SELECT FROM line_counts WHERE line = lines.id)
        AND id NOT IN (SELECT line FROM line_groups UNION SELECT line FROM line_boardings)
        AND name NOT IN (SELECT unnest(policies.lines) FROM policies)"""
    connection.execute(text(statement))


def fetch_lines(connection: Connection) -> pd.DataFrame:
    """Return id, name, long_name, route_ids and operator."""
    query = select(*LINES.c["id", "name", "long_name", "route_ids", "operator"])
    return read_dataframe(connection, query.order_by(LINES.c.name))


def fetch_routes(connection: Connection) -> pd.DataFrame:
    """Return name and geometry of the lines that have a route."""
    query = select(LINES.c.name, func.ST_AsBinary(LINES.c.route).label("geometry")).where(LINES.c.route.is_not(None))
    return _decode_geometries(read_dataframe(connection, query.order_by(LINES.c.name)))


def fetch_line_stops(connection: Connection) -> pd.DataFrame:
    """Return line and stop (their ids), longitude and latitude, with each line's stops in route order."""
    query = select(*LINE_STOPS.c["line", "stop"], *STOP_COORDINATES).join_from(LINE_STOPS, STOPS)
    return read_dataframe(connection, query.order_by(LINE_STOPS.c.line, LINE_STOPS.c.position))


def fetch_stops(connection: Connection) -> pd.DataFrame:
    """Return id, name, longitude, latitude and code."""
    return read_dataframe(connection, select(*STOPS.c["id", "name"], *STOP_COORDINATES, STOPS.c.code))


def fetch_regions(connection: Connection) -> pd.DataFrame:
    """Return id, name and district of the regions of every boundary version."""
    return read_dataframe(connection, select(*REGIONS.c["id", "name", "district"]).order_by(REGIONS.c.name))


def fetch_boundaries(connection: Connection, boundary_version: int) -> pd.DataFrame:
    """Return id, name, district and geometry of the regions of `boundary_version`, smallest first."""
    query = (
        select(*REGIONS.c["id", "name", "district"], func.ST_AsBinary(BOUNDARIES.c.area).label("geometry"))
        .join_from(BOUNDARIES, REGIONS)
        .where(BOUNDARIES.c.division == boundary_version)
        .order_by(func.ST_Area(BOUNDARIES.c.area), REGIONS.c.name)
    )
    return _decode_geometries(read_dataframe(connection, query))


def fetch_bounds(connection: Connection) -> tuple[float, float, float, float]:
    """Return the west, south, east and north bounds of the current regions."""
    query = """SELECT min(ST_XMin(area)), min(ST_YMin(area)), max(ST_XMax(area)), max(ST_YMax(area))
        FROM boundaries WHERE division = (SELECT max(id) FROM divisions)"""
    return tuple(connection.execute(text(query)).one())


def get_latest_feed(connection: Connection) -> StoredFeed | None:
    feed = connection.execute(select(FEEDS).order_by(FEEDS.c.id.desc()).limit(1)).first()
    if feed is None:
        return None
    routes = connection.execute(select(*FEED_ROUTES.c["line", "route_id"]).where(FEED_ROUTES.c.feed == feed.id))
    return StoredFeed(feed.first_day, feed.declared_day, {(line, route_id) for line, route_id in routes})


def save_feed(connection: Connection, feed: StoredFeed) -> None:
    statement = FEEDS.insert().values(first_day=feed.first_day, declared_day=feed.declared_day)
    feed_id = connection.execute(statement.returning(FEEDS.c.id)).scalar_one()
    routes = [{"feed": feed_id, "line": line, "route_id": route_id} for line, route_id in feed.routes]
    connection.execute(FEED_ROUTES.insert(), routes)


def fetch_feed_routes(connection: Connection, day: date) -> pd.DataFrame:
    """Return feed, line and route_id: the feed in force on `day` first, then earlier feeds, then later ones."""
    query = """SELECT feed, line, route_id FROM feed_routes JOIN feeds ON feeds.id = feed
        ORDER BY first_day > :day, CASE WHEN first_day > :day THEN feed ELSE -feed END"""
    return read_dataframe(connection, query, day=day)


def get_first_uncounted_day(connection: Connection) -> date | None:
    """Return the day after the last counted day of service, or None if no day has been counted.

    A day that has only the previous day's events past midnight is not yet counted, nor is a future day.
    """
    query = f"""SELECT max(day) + 1 FROM days LEFT JOIN city_counts USING (day)
        WHERE day <= current_date AND (
            excluded > 0
            OR tally[24:24] <> tally[{SERVICE_START_HOUR}:{SERVICE_START_HOUR}]
            OR (tally IS NOT NULL AND day - 1 NOT IN (SELECT day FROM city_counts)))"""
    day: date | None = connection.scalar(text(query))
    return day


def delete_simulated_data(connection: Connection) -> None:
    """Truncate every table except USER_TABLES, if the city is simulated."""
    stored_city = fetch_city(connection)
    if stored_city and stored_city.simulated:
        table_names = set(list_application_tables(connection)) - USER_TABLES
        connection.execute(text(f"TRUNCATE {', '.join(table_names)} RESTART IDENTITY"))
