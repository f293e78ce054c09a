"""Store, read and undo imports of external data. Where imports overlap, the readers return the latest."""

import io
from enum import StrEnum

import pandas as pd
from sqlalchemy import Connection, delete, insert

from db.queries import execute_copy, read_dataframe
from db.repositories.city import invalidate_cache
from db.schema.imports import IMPORTED_ATTRIBUTES, IMPORTED_COUNTS, IMPORTED_SERIES, IMPORTS


class ImportKind(StrEnum):
    CITY = "city"  # the columns of the regions file; any import of REGIONS takes precedence
    REGIONS = "regions"
    SERIES = "series"
    COUNTS = "counts"


TABLE_BY_KIND = {
    ImportKind.CITY: IMPORTED_ATTRIBUTES,
    ImportKind.REGIONS: IMPORTED_ATTRIBUTES,
    ImportKind.SERIES: IMPORTED_SERIES,
    ImportKind.COUNTS: IMPORTED_COUNTS,
}


def save_import(connection: Connection, kind: ImportKind, source: str, rows: pd.DataFrame) -> int:
    """Store `rows`, which have the columns of the table of `kind` except import_id. Return the import's id."""
    statement = insert(IMPORTS).values(kind=kind.value, source=source).returning(IMPORTS.c.id)
    import_id: int = connection.execute(statement).scalar_one()
    table = TABLE_BY_KIND[kind]
    content = rows.assign(import_id=import_id)[table.columns.keys()].to_csv(index=False, header=False)
    execute_copy(connection, f"COPY {table.name} FROM STDIN (FORMAT csv)", io.BytesIO(content.encode()))
    invalidate_cache(connection)
    return import_id


def replace_city_attributes(connection: Connection, rows: pd.DataFrame) -> None:
    """Replace the attributes from the regions file with `rows` (name, region, value), which may be empty."""
    connection.execute(delete(IMPORTS).filter_by(kind=ImportKind.CITY.value))
    if len(rows):
        save_import(connection, ImportKind.CITY, "the regions file", rows)


def delete_import(connection: Connection, import_id: int) -> None:
    connection.execute(delete(IMPORTS).filter_by(id=import_id))
    invalidate_cache(connection)


def fetch_imports(connection: Connection) -> pd.DataFrame:
    """Return id, kind, source, imported_at, names and value_count, oldest first."""
    query = """SELECT id, kind, source, imported_at,
            array_agg(DISTINCT name ORDER BY name) AS names, count(*) AS value_count
        FROM imports JOIN (
            SELECT import_id, name FROM imported_attributes
            UNION ALL SELECT import_id, name FROM imported_series
            UNION ALL SELECT import_id, name FROM imported_counts) imported ON import_id = id
        GROUP BY id ORDER BY id"""
    return read_dataframe(connection, query)


def fetch_attributes(connection: Connection) -> pd.DataFrame:
    """Return name, region and value. An attribute comes from one import only, since two may differ in their units."""
    query = """SELECT name, region, value FROM (
            SELECT *, rank() OVER (PARTITION BY name ORDER BY kind = 'city', id DESC) AS precedence
            FROM imported_attributes JOIN imports ON id = import_id) ranked
        WHERE precedence = 1 ORDER BY name, region"""
    return read_dataframe(connection, query)


def fetch_series(connection: Connection) -> pd.DataFrame:
    """Return series, first_day, last_day (as ISO text) and value. An import supersedes the dates that it spans."""
    query = """WITH spans AS (
            SELECT import_id, name, min(first_day) AS first_day, max(last_day) AS last_day
            FROM imported_series GROUP BY import_id, name)
        SELECT name AS series, first_day::text, last_day::text, value FROM imported_series periods
        WHERE NOT EXISTS (
            SELECT FROM spans WHERE spans.name = periods.name AND spans.import_id > periods.import_id
                AND spans.first_day <= periods.last_day AND periods.first_day <= spans.last_day)
        ORDER BY 1, 2"""
    return read_dataframe(connection, query)


def fetch_earlier_counts(connection: Connection) -> pd.DataFrame:
    """Return system, day, line, mask and judged, in that order. An import supersedes the same line on the same day."""
    query = """SELECT DISTINCT ON (name, day, line) name AS system, day, line, mask, judged
        FROM imported_counts ORDER BY name, day, line, import_id DESC"""
    return read_dataframe(connection, query)
