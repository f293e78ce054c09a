"""Back up maskmap's tables to one zip, and restore it.

The zip holds each table as CSV, so unlike a dump it restores on any version of PostgreSQL. A later maskmap restores
it by creating the tables of the backup's format, loading them and migrating them.
"""

import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import IO

import psycopg2
import pyarrow as pa
from pyarrow import csv
from sqlalchemy import Connection, Engine, exc, func, select, text

from db import schema
from db.aggregates.rollups import fill_perturbed_tables
from db.connection import (
    MIGRATION_LOCK,
    acquire_advisory_lock,
    get_schema_version,
    list_application_tables,
    migrate_schema,
)
from db.errors import CorruptBackupError, DatabaseError
from db.queries import execute_copy
from db.repositories.city import invalidate_cache
from db.retention import partitions
from db.schema.base import QUALITY, VERDICT, VERSION_TABLE
from db.schema.counts import PERTURBED_TABLES
from db.schema.users import ACCESS

MANIFEST_NAME = "maskmap.json"
FIRST_PARTITIONED_VERSION = "0005"
# Written with no rows. The perturbed counts follow from the exact ones and the noise key, which are both backed up.
TRANSIENT_TABLES = {"delivery_leases", *(table.name for table in PERTURBED_TABLES)}
EVENT_TABLES = {"events", "staged_events", "audit_events"}
# Aggregating an open day that has no event rows would delete its counts, so such a backup marks every day as sealed.
SEALED_DAYS_QUERY = """SELECT day, division, loaded_at, true AS sealed, duplicate, excluded FROM days
    WHERE day IN (SELECT day FROM city_counts)"""
# What zipfile raises for damaged data or headers. A flipped bit can claim encryption or another compression method.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    ZstdError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


def write_backup(engine: Engine, stream: IO[bytes], *, include_events: bool = True) -> None:
    """Write one snapshot of maskmap's tables to `stream`, even while a run is publishing.

    Without `include_events`, EVENT_TABLES are written with no rows.
    """
    with (
        engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(MANIFEST_NAME, json.dumps({"version": get_schema_version(connection)}))
        connection.rollback()
        # A dropped or rewritten table appears empty to older snapshots, so the lock must precede this one.
        partitions.lock_personal_tables(connection, "ACCESS SHARE")
        connection.execute(text("SET LOCAL datestyle = ISO"))
        for table_name in list_application_tables(connection):
            query = _build_backup_query(table_name, include_events)
            with archive.open(f"{table_name}.csv", "w", force_zip64=True) as member:
                execute_copy(connection, f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)", member)


def _build_backup_query(table_name: str, include_events: bool) -> str:
    if table_name in TRANSIENT_TABLES or (table_name in EVENT_TABLES and not include_events):
        return f"TABLE {table_name} LIMIT 0"
    if table_name == "days" and not include_events:
        return SEALED_DAYS_QUERY
    return f"TABLE {table_name}"


def restore_backup(engine: Engine, path: Path) -> list[str]:
    """Restore `path` in one transaction, into a database that has neither a city nor a user.

    Returns the names of the archive's members that are not maskmap's tables, and so were not restored.
    """
    with _open_verified(path) as (archive, version), engine.begin() as connection:
        acquire_advisory_lock(connection, MIGRATION_LOCK)
        _drop_unused_tables(connection)
        migrate_schema(connection, version)
        table_names = list_application_tables(connection)
        connection.execute(ACCESS.delete())  # the only row that migrating an empty database inserts
        for table_name in table_names:
            _load_table(connection, archive, table_name, path, version)
        _advance_sequences(connection, version)
        migrate_schema(connection)
        fill_perturbed_tables(connection)
        invalidate_cache(connection)
        connection.exec_driver_sql(f"ANALYZE {', '.join(list_application_tables(connection))}")
        return sorted(set(archive.namelist()) - {MANIFEST_NAME, *(f"{name}.csv" for name in table_names)})


@contextmanager
def _open_verified(path: Path) -> Iterator[tuple[zipfile.ZipFile, str]]:
    """Yield the archive and its format version, after verifying every member's checksum.

    A checksum failure during COPY would be reported as a database error, so checksums are verified first.
    """
    with path.open("rb") as stream:
        try:
            archive = zipfile.ZipFile(stream)
            if damaged_member := archive.testzip():
                raise CorruptBackupError(path, f"{damaged_member} is damaged")
            manifest = json.loads(archive.read(MANIFEST_NAME)) if MANIFEST_NAME in archive.namelist() else None
        except ARCHIVE_ERRORS as error:
            raise CorruptBackupError(path, str(error) or "unexpected end of file") from error
        match manifest:
            case {"version": str(version)} if re.fullmatch(r"[0-9]{4}", version):
                yield archive, version
            case _:
                raise CorruptBackupError(path, f"it has no {MANIFEST_NAME} with a format version")


def _drop_unused_tables(connection: Connection) -> None:
    """Drop the tables that an earlier command created, unless they hold a city or a user."""
    if not get_schema_version(connection):
        return
    if connection.scalar(text("SELECT EXISTS (TABLE city) OR EXISTS (TABLE users)")):
        raise DatabaseError(
            "This database is in use: it has a city or a user. Restore into a new MASKMAP_HOME or a new database."
        )
    table_names = ", ".join([*list_application_tables(connection), VERSION_TABLE])
    try:
        connection.exec_driver_sql(f"DROP TABLE {table_names}; DROP TYPE {VERDICT.name}, {QUALITY.name}")
    except exc.InternalError as error:
        if not isinstance(error.orig, psycopg2.errors.DependentObjectsStillExist):
            raise
        raise DatabaseError(
            f"Cannot recreate maskmap's tables: {error.orig.diag.message_detail}. Nothing was restored. "
            "Drop the dependent objects, or restore into a new database."
        ) from error


def _load_table(connection: Connection, archive: zipfile.ZipFile, table_name: str, path: Path, version: str) -> None:
    member_name = f"{table_name}.csv"
    if member_name not in archive.namelist() or not archive.getinfo(member_name).file_size:
        raise CorruptBackupError(path, f"{member_name} is missing or empty")
    try:
        if table_name == "events" and version >= FIRST_PARTITIONED_VERSION:
            partitions.create_partitions(connection, _read_event_days(archive, member_name))
        with archive.open(member_name) as member:
            execute_copy(connection, f"COPY {table_name} FROM STDIN (FORMAT csv, HEADER)", member)
    except (psycopg2.DataError, psycopg2.IntegrityError) as error:
        raise CorruptBackupError(path, f"{member_name}: {error.diag.message_primary}") from error
    except pa.ArrowException as error:
        raise CorruptBackupError(path, f"{member_name}: {error}") from error


def _read_event_days(archive: zipfile.ZipFile, member_name: str) -> set[date]:
    read_options = csv.ReadOptions(use_threads=False)
    parse_options = csv.ParseOptions(newlines_in_values=True)
    convert_options = csv.ConvertOptions(include_columns=["day"], column_types={"day": pa.date32()}, null_values=[])
    with archive.open(member_name) as member:
        batches = csv.open_csv(member, read_options, parse_options, convert_options)
        return {day for batch in batches for day in batch["day"].unique().to_pylist()}


def _advance_sequences(connection: Connection, version: str) -> None:
    """Set each identity column's sequence past the restored ids."""
    for table in schema.list_tables(version):
        if "id" in table.c and table.c.id.identity:
            sequence = func.pg_get_serial_sequence(table.name, "id")
            connection.execute(select(func.setval(sequence, func.max(table.c.id))))
