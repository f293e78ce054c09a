"""Read a table with a vehicle and a timestamp in each row: captures, fares or a GPS log."""

from collections.abc import Collection, Iterable, Iterator

import pandas as pd

from core.identifiers import strip_text_markers
from etl.parsing.csv_reader import SURPLUS_COLUMN, read_chunks, read_header
from etl.parsing.field_parsing import find_malformed_numbers, parse_numbers
from etl.parsing.input_options import InputOptions
from etl.parsing.row_validation import (
    MALFORMED_POSITION_REASON,
    find_invalid_rows,
    get_first_reasons,
)
from etl.parsing.spill import SpillList
from etl.parsing.table_files import TablePath
from etl.parsing.timestamps.timestamp_parsing import infer_common_date_order, join_date_and_time, parse_timestamps

COORDINATE_COLUMNS = ("latitude", "longitude")
OPTIONAL_COLUMNS = ("event", "line", *COORDINATE_COLUMNS)
VALIDATION_COLUMNS = ["has_surplus_fields", "has_malformed_position"]


def read_vehicle_chunks(
    path: TablePath, options: InputOptions, required: Collection[str] = (), optional: Collection[str] = OPTIONAL_COLUMNS
) -> Iterator[pd.DataFrame]:
    """Yield the text of `time`, `vehicle` and the given columns, for `parse_vehicle_chunks`."""
    optional = ("date", SURPLUS_COLUMN, *optional)
    return read_chunks(path, ("time", "vehicle", *required), optional, options.column_mapping)


def parse_vehicle_chunks(
    chunks: Iterable[pd.DataFrame], options: InputOptions, source: object, optional: Collection[str] = OPTIONAL_COLUMNS
) -> tuple[Iterator[pd.DataFrame], int]:
    """Parse the coordinates and timestamps of text `chunks`. Return the parsed chunks, and their total row count.

    Each chunk gains the columns of `parse_timestamps`, `has_malformed_position` and `has_surplus_fields`. An absent
    `optional` column is blank. Error messages name `source`.
    """
    converted_chunks = SpillList[pd.DataFrame]()
    row_count = 0
    for chunk in chunks:
        converted_chunks.append(_convert_chunk(chunk, optional))
        row_count += len(chunk)
    date_order = options.date_order
    if date_order is None and len(converted_chunks) > 1:
        date_order = infer_common_date_order((rows["time"] for rows in converted_chunks), source)

    def add_timestamps(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**parse_timestamps(rows["time"], options.timezone, date_order, source))

    return map(add_timestamps, converted_chunks), row_count


def _convert_chunk(chunk: pd.DataFrame, optional: Collection[str]) -> pd.DataFrame:
    rows = chunk.assign(**{name: "" for name in (*optional, SURPLUS_COLUMN) if name not in chunk})
    rows["time"] = strip_text_markers(rows["time"])
    if "date" in rows:
        rows["time"] = join_date_and_time(strip_text_markers(rows.pop("date")), rows["time"])
    rows["has_surplus_fields"] = rows.pop(SURPLUS_COLUMN) != ""
    rows["has_malformed_position"] = False
    for name in COORDINATE_COLUMNS:
        values = parse_numbers(rows[name])
        rows["has_malformed_position"] |= find_malformed_numbers(rows[name], values)
        rows[name] = values
    return rows


def validate_rows(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return the `rows` that have a valid vehicle and timestamp, and the rejection reasons by line number.

    A row with a malformed position is in both.
    """
    invalid_reasons = find_invalid_rows(rows)
    position_reasons = get_first_reasons({MALFORMED_POSITION_REASON: rows["has_malformed_position"]})
    reasons = invalid_reasons.combine_first(position_reasons)
    return rows.drop(index=invalid_reasons.index, columns=VALIDATION_COLUMNS), reasons


def read_column_names(table: TablePath, options: InputOptions) -> list[str]:
    """Return the canonical column names of a table that has `time` and `vehicle`."""
    return read_header(table, ("time", "vehicle"), options.column_mapping).names
