"""Derive the count tables that viewers read from the exact ones. They need no event rows, so sealed days have them."""

import hmac
import tempfile
from datetime import date

import numpy as np
from sqlalchemy import Connection, select

from core.enums import VERDICTS
from db.access.users import fetch_noise_key
from db.aggregates.aggregate_schema import AGGREGATE_TABLES, HOURS_PER_DAY, PERTURBED_PREFIX
from db.aggregates.perturbation import perturb_hourly_counts
from db.queries import CHUNK_BYTES, execute_copy
from db.schema.counts import HOURLY_COUNTS, PERTURBED_COUNTS

CHUNK_ROW_COUNT = 4000
COPY_HEADER_BYTES = 19  # of PostgreSQL's binary format, which ends with a trailer that is shorter than any row


def delete_perturbed_counts(connection: Connection, day: date) -> None:
    for table in PERTURBED_COUNTS.values():
        connection.execute(table.delete().where(table.c.day == day))


def refresh_perturbed_counts(connection: Connection) -> None:
    """Write the perturbed counts of each day that has only exact ones."""
    query = select(HOURLY_COUNTS["city_counts"].c.day).except_(select(PERTURBED_COUNTS["city_counts"].c.day))
    missing_days = sorted(connection.scalars(query))
    if not missing_days:
        return
    noise_key = fetch_noise_key(connection)
    for table_name in AGGREGATE_TABLES:
        secret = hmac.digest(noise_key, table_name.encode(), "sha256")
        for day in missing_days:
            _copy_with_noise(connection, table_name, day, secret)
    targets = ", ".join(f"{table.name} (day)" for table in PERTURBED_COUNTS.values())
    connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {targets}")


def _copy_with_noise(connection: Connection, table_name: str, day: date, secret: bytes) -> None:
    """Copy the rows of `day` to the perturbed table, in chunks, so that memory does not grow with the city."""
    chunk_bytes = CHUNK_ROW_COUNT * _build_row_dtype(table_name, len(VERDICTS)).itemsize
    with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as source, tempfile.SpooledTemporaryFile(CHUNK_BYTES) as target:
        query = f"SELECT * FROM {table_name} WHERE day = '{day}'"
        execute_copy(connection, f"COPY ({query}) TO STDOUT (FORMAT binary)", source)
        source.seek(0)
        target.write(source.read(COPY_HEADER_BYTES))
        while chunk := source.read(chunk_bytes):
            target.write(_perturb_chunk(chunk, table_name, secret))
        target.seek(0)
        execute_copy(connection, f"COPY {PERTURBED_PREFIX}{table_name} FROM STDIN (FORMAT binary)", target)


def _perturb_chunk(chunk: bytes, table_name: str, secret: bytes) -> bytes:
    """Return the binary COPY rows of `chunk` with perturbed arrays, followed by its trailer if it has one."""
    exact_dtype = _build_row_dtype(table_name, len(VERDICTS))
    rows = np.frombuffer(chunk, exact_dtype, len(chunk) // exact_dtype.itemsize)
    row_keys = np.column_stack([rows["keys"][name]["value"] for name in ("day", *AGGREGATE_TABLES[table_name])])
    counts = np.diff(rows["tally"]["value"].astype(np.int32), axis=1, prepend=np.int32(0))
    perturbed_counts = perturb_hourly_counts(counts, row_keys, secret)

    column_count = perturbed_counts.shape[2]
    perturbed_rows = np.empty(len(rows), _build_row_dtype(table_name, column_count))
    for name in ("field_count", "keys", "pairs_and_links", "array_header"):
        perturbed_rows[name] = rows[name]
    perturbed_rows["array_size"] = rows["array_size"] + perturbed_rows.dtype.itemsize - exact_dtype.itemsize
    perturbed_rows["array_header"][:, -2] = column_count  # the length of the second dimension
    perturbed_rows["tally"]["size"] = 4
    perturbed_rows["tally"]["value"] = perturbed_counts.cumsum(axis=1)
    return perturbed_rows.tobytes() + chunk[rows.nbytes :]


def _build_row_dtype(table_name: str, column_count: int) -> np.dtype[np.void]:
    """Return the layout of a row of `table_name` in binary COPY format, where each value follows its size."""
    int4_field, int8_field = ([("size", ">i4"), ("value", dtype)] for dtype in (">i4", ">i8"))
    keys = [(name, int8_field if name == "hexagon" else int4_field) for name in ("day", *AGGREGATE_TABLES[table_name])]
    return np.dtype(
        [
            ("field_count", ">i2"),
            ("keys", keys),
            ("pairs_and_links", ">i4", 4),
            ("array_size", ">i4"),
            ("array_header", ">i4", 7),
            ("tally", int4_field, (HOURS_PER_DAY, column_count)),
        ]
    )
