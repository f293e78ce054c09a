"""The daily partitions of `events`.

DELETE leaves a row's bytes in the table's files, and VACUUM does not overwrite them. Personal data is therefore
removed by dropping or rewriting a whole table, which unlinks its files.
"""

from collections.abc import Iterable
from datetime import date

from sqlalchemy import Connection, text

# ANALYZE would copy sampled values of these columns to pg_statistic, which no purge rewrites.
UNSAMPLED_COLUMNS = ("key", "longitude", "latitude")


def format_partition_name(day: date) -> str:
    return f"events_{day:%Y%m%d}"


def list_partition_days(connection: Connection) -> list[date]:
    """Return the days that have a partition, in ascending order."""
    query = "SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'events'::regclass"
    return sorted(date.fromisoformat(name.removeprefix("events_")) for name in connection.scalars(text(query)))


def create_partitions(connection: Connection, days: Iterable[date]) -> None:
    """Create the missing partitions of `days`. The caller holds PUBLISH_LOCK."""
    for day in sorted(set(days).difference(list_partition_days(connection))):
        table_name = format_partition_name(day)
        # Unlike CREATE TABLE ... PARTITION OF, attaching does not block the readers of `events`.
        connection.exec_driver_sql(f"CREATE TABLE {table_name} (LIKE events)")
        disable_sampling(connection, table_name, UNSAMPLED_COLUMNS)
        connection.exec_driver_sql(f"ALTER TABLE events ATTACH PARTITION {table_name} FOR VALUES IN ('{day}')")


def disable_sampling(connection: Connection, table_name: str, column_names: Iterable[str]) -> None:
    """Make ANALYZE skip `column_names`."""
    actions = ", ".join(f"ALTER {name} SET STATISTICS 0" for name in column_names)
    connection.exec_driver_sql(f"ALTER TABLE {table_name} {actions}")


def drop_partitions(connection: Connection, days: Iterable[date]) -> None:
    """Drop the partitions of `days` that exist. The caller holds PUBLISH_LOCK."""
    for day in days:
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {format_partition_name(day)}")


def lock_personal_tables(connection: Connection, mode: str = "ACCESS EXCLUSIVE") -> None:
    """Lock the tables that are dropped or rewritten, always in one order, so that lockers cannot deadlock."""
    connection.exec_driver_sql(f"LOCK events, staged_events, audit_events IN {mode} MODE")


def rewrite_table(connection: Connection, table_name: str) -> None:
    """Copy the live rows of `table_name` to new files. The caller has called `lock_personal_tables`.

    VACUUM FULL would also copy the deleted rows that any older snapshot can still see.
    """
    connection.exec_driver_sql(
        f"""CREATE TEMP TABLE live_rows AS TABLE {table_name};
        TRUNCATE {table_name};
        INSERT INTO {table_name} TABLE live_rows;
        DROP TABLE live_rows"""
    )
