"""Transfer rows between PostgreSQL and Python: as DataFrames, as tuples, and in bulk with COPY."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sqlalchemy import Connection, Executable, exc, text

CHUNK_BYTES = 4_000_000  # of CSV in a record batch
COPY_BUFFER_BYTES = 1 << 20


def read_dataframe(connection: Connection, query: str | Executable, **parameters: object) -> pd.DataFrame:
    result = connection.execute(text(query) if isinstance(query, str) else query, parameters)
    return pd.DataFrame(list(map(tuple, result)), columns=list(result.keys()))


def fetch_tuples(connection: Connection, query: str) -> list[tuple[Any, ...]]:
    """Return the driver's own tuples. With other threads running this beats COPY, which releases the GIL per row."""
    with connection.exec_driver_sql(query) as result:
        cursor: Any = result.cursor
        return list(cursor.fetchall())


def format_any_array(values: Iterable[int | date]) -> str:
    """Return the SQL `ANY('{...}')` of `values`, for a statement that takes no bind parameters."""
    return f"ANY('{{{','.join(map(str, values))}}}')"


def format_any_text(connection: Connection, values: Iterable[str]) -> str:
    """Return the SQL `ANY(...)` of `values`, quoted by the driver, for a statement that takes no bind parameters."""
    driver_connection: Any = connection.connection
    with driver_connection.cursor() as cursor:
        return str(cursor.mogrify("ANY(%s::text[])", [list(values)]).decode())


def read_record_batches(
    connection: Connection, query: str, columns: pa.Schema, *, in_memory: bool = False
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `query` in one or more batches. COPY takes no bind parameters: quote any user input in `query`.

    A large result is buffered in a temporary file, unless `in_memory` is set, as it must be for personal data.
    """
    with io.BytesIO() if in_memory else tempfile.SpooledTemporaryFile(4 * CHUNK_BYTES) as buffer:
        execute_copy(connection, f"COPY ({query}) TO STDOUT (FORMAT csv)", buffer)
        if not buffer.tell():
            yield pa.RecordBatch.from_pylist([], columns)
            return
        buffer.seek(0)
        read_options = csv.ReadOptions(use_threads=False, block_size=CHUNK_BYTES, column_names=columns.names)
        parse_options = csv.ParseOptions(newlines_in_values=True)
        convert_options = csv.ConvertOptions(column_types=columns, null_values=[""])
        with csv.open_csv(buffer, read_options, parse_options, convert_options) as batches:
            yield from batches


def execute_copy(connection: Connection, statement: str, stream: IO[bytes]) -> None:
    """Execute the COPY `statement`, reading from or writing to `stream`."""
    if not connection.in_transaction():
        connection.begin()  # the driver's cursor bypasses SQLAlchemy's autobegin
    driver_connection: Any = connection.connection
    try:
        with driver_connection.cursor() as cursor:
            cursor.copy_expert(statement, stream, COPY_BUFFER_BYTES)
    except (driver_connection.OperationalError, driver_connection.InterfaceError) as error:
        raise exc.OperationalError(statement, None, error) from error
    except OSError:
        connection.invalidate()  # `stream` failed, which leaves the connection in the middle of the COPY
        raise
