"""Serialise a table of estimates as CSV, JSON, Excel or Parquet."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from babel import Locale, UnknownLocaleError

from analysis.errors import SelectionError

DECIMAL_DIGITS = 6
LONG_TEXT_COLUMNS = ("region", "district", "stop", "name", "series", "operator", "group")
DATE_COLUMNS = ("day", "week")
GENERATED_TEXT_COLUMNS = (*DATE_COLUMNS, "month", "hexagon", "status", "audit", "caution", "data")  # need no escaping
PERCENT_COLUMN_PREFIXES = ("rate", "change", "corrected", "incorrect_", "none_", "mix_", "represented", "target", "gap")
MAX_SHEET_ROWS, MAX_FEATURES = 500_000, 100_000

type Chunks = Iterable[pd.DataFrame]
type Provenance = dict[str, str | int]


def get_decimal_separator(locale: str) -> str:
    try:
        return str(Locale.parse(locale.replace("-", "_")).number_symbols["latn"]["decimal"])
    except ValueError, UnknownLocaleError:
        raise SelectionError("“{text}” is not a locale. Write it like pt-BR.", text=locale) from None


def serialize_csv(chunks: Chunks, locale: str | None = None) -> Iterator[bytes]:
    """Yield CSV. With `locale`, it has a byte-order mark, and semicolons if the decimal separator is a comma."""
    decimal_separator = get_decimal_separator(locale) if locale else "."
    delimiter = ";" if decimal_separator == "," else ","
    for chunk_index, chunk in enumerate(chunks):
        if chunk_index == 0:
            yield (codecs.BOM_UTF8 if locale else b"") + f"{delimiter.join(chunk.columns)}\n".encode()
        if len(chunk):
            fields = [_format_csv_fields(chunk[name], decimal_separator) for name in chunk.columns]
            rows = pc.binary_join_element_wise(*fields, delimiter, null_handling="replace")  # type: ignore[call-overload]
            yield ("\n".join(rows.to_pylist()) + "\n").encode()


def _format_csv_fields(column: pd.Series, decimal_separator: str) -> Any:
    """Return `column` as an Arrow string array. Arrow formats numbers several times faster than pandas."""
    if column.dtype.kind == "f":
        return _format_floats(column.to_numpy(float, na_value=np.nan), decimal_separator)
    fields = pc.cast(pa.array(column), pa.string())
    if column.dtype.kind != "O" or column.name in GENERATED_TEXT_COLUMNS:
        return fields
    fields = pc.replace_substring_regex(fields, r"^([=+\-@\t\r])", r"'\1")  # a spreadsheet would run it as a formula
    escaped_fields = pc.replace_substring(fields, '"', '""')
    quoted_fields = pc.binary_join_element_wise('"', escaped_fields, '"', "")  # type: ignore[call-overload]
    return pc.if_else(pc.match_substring_regex(fields, r'[",;\r\n]'), quoted_fields, fields)


def _format_floats(values: np.ndarray, decimal_separator: str) -> Any:
    fields = pc.cast(pa.array(values.round(DECIMAL_DIGITS), from_pandas=True), pa.string())
    return fields if decimal_separator == "." else pc.replace_substring(fields, ".", decimal_separator)


def to_records(chunk: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `chunk` as dicts of Python values, with None for nulls."""
    rounded = chunk.round(dict.fromkeys(chunk.select_dtypes(float).columns, DECIMAL_DIGITS))
    rows: list[dict[str, Any]] = pa.Table.from_pandas(rounded, preserve_index=False).to_pylist()
    return rows


def to_arrow_table(chunk: pd.DataFrame) -> pa.Table:
    """Return `chunk` with dates as dates and categories as strings, so that all chunks of a table have one schema."""
    text_columns = [name for name, dtype in chunk.dtypes.items() if dtype.kind == "O"]
    table = pa.Table.from_pandas(chunk.astype(dict.fromkeys(text_columns, "str")), preserve_index=False)
    fields = [
        field.with_type(pa.date32() if field.name in DATE_COLUMNS else pa.string())
        if field.name in text_columns
        else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def serialize_parquet(chunks: Chunks, provenance: Provenance) -> Iterator[bytes]:
    """Yield Parquet with a row group for each chunk. pandas reads `provenance` into `DataFrame.attrs`."""
    from pyarrow import parquet

    tables = map(to_arrow_table, chunks)
    first_table = next(tables)
    schema = first_table.schema.with_metadata({"PANDAS_ATTRS": orjson.dumps(provenance)})
    buffer = io.BytesIO()
    with parquet.ParquetWriter(buffer, schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)
            yield buffer.getvalue()
            buffer.seek(0)  # the writer counts its own offsets
            buffer.truncate()
    yield buffer.getvalue()


def stream_json_array(batches: Iterable[list[Any]], prefix: bytes, suffix: bytes) -> Iterator[bytes]:
    """Yield the items of `batches` between `prefix` and `suffix`, with nothing before the first batch is ready."""
    is_empty = True
    for items in filter(None, batches):
        yield (prefix if is_empty else b",") + orjson.dumps(items)[1:-1]
        is_empty = False
    yield prefix + suffix if is_empty else suffix


def serialize_json(chunks: Chunks, provenance: Provenance) -> Iterator[bytes]:
    """Yield an array of objects, each of which ends with the fields of `provenance`."""
    batches = ([row | provenance for row in to_records(chunk)] for chunk in chunks)
    return stream_json_array(batches, b"[", b"]")


def collect_chunks(chunks: Chunks, max_row_count: int) -> list[pd.DataFrame]:
    collected_chunks, row_count = [], 0
    for chunk in chunks:
        collected_chunks.append(chunk)
        row_count += len(chunk)
        if row_count > max_row_count:
            raise SelectionError(
                "This format takes at most {limit} rows. Select less, or use CSV.", limit=max_row_count
            )
    return collected_chunks


def serialize_excel(chunks: Chunks, provenance: Provenance) -> Iterator[bytes]:
    """Yield a workbook with the table and a sheet for `provenance`. Strings are text cells, never formulas."""
    import xlsxwriter

    collected_chunks = collect_chunks(chunks, MAX_SHEET_ROWS)
    columns = list(collected_chunks[0].columns)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}) as workbook:
        table_sheet = workbook.add_worksheet("simulated" if "data" in columns else "maskmap")
        about_sheet = workbook.add_worksheet("about")
        for sheet in (table_sheet, about_sheet):
            sheet.add_write_handler(str, type(sheet).write_string)
        about_sheet.set_column(0, 1, 24)
        for row_index, item in enumerate(provenance.items()):
            about_sheet.write_row(row_index, 0, item)

        percent_format = workbook.add_format({"num_format": "0.0%"})
        for column_index, name in enumerate(columns):
            cell_format = percent_format if name.startswith(PERCENT_COLUMN_PREFIXES) else None
            table_sheet.set_column(column_index, column_index, 28 if name in LONG_TEXT_COLUMNS else 12, cell_format)
        table_sheet.write_row(0, 0, columns, workbook.add_format({"bold": True}))
        date_dtypes = {name: "datetime64[s]" for name in DATE_COLUMNS if name in columns}
        row_count = 0
        for chunk in collected_chunks:
            for row in to_records(chunk.astype(date_dtypes)):
                row_count += 1
                table_sheet.write_row(row_count, 0, row.values())
        table_sheet.freeze_panes(1, 0)
        table_sheet.autofilter(0, 0, row_count, len(columns) - 1)
    yield buffer.getvalue()
