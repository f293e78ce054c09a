"""Decide which of a delivery's tables is its captures table, its fare table and its GPS log."""

import logging
from pathlib import Path
from typing import Literal

from etl.delivery.delivery_files import TABLE_SUFFIXES, find_table, list_tables
from etl.errors import InputError
from etl.parsing.csv_reader import MissingColumnError
from etl.parsing.input_options import InputOptions
from etl.parsing.table_files import TablePath
from etl.parsing.vehicle_table import COORDINATE_COLUMNS, read_column_names

RESERVED_STEMS = ("captures", "fares", "positions", "truth", "labels", "verdicts")

log = logging.getLogger("maskmap")


def find_captures_table(delivery_path: Path, options: InputOptions) -> TablePath | None:
    """Return the table that lists the photos, or None if their paths are to be parsed instead."""
    table = find_table(delivery_path, "captures")
    if options.photo_name_pattern:
        return table if table and "photo" in read_column_names(table, options) else None
    if table is None:
        raise InputError(describe_missing_captures(delivery_path))
    return table


def describe_missing_captures(delivery_path: Path) -> str:
    return (
        f"{delivery_path} has no captures.csv or captures.xlsx. For a delivery of photos alone, set "
        "MASKMAP_PHOTO_NAMES to the pattern of their paths, such as '{vehicle}/{time}_{shot}.jpg'."
    )


def find_fare_table(delivery_path: Path, options: InputOptions) -> TablePath | None:
    """Return the fare table of a delivery that has no captures table with a `photo` column."""
    named_table = find_table(delivery_path, "captures") or find_table(delivery_path, "fares")
    return named_table or _find_by_columns(delivery_path, options, "fares")


def find_gps_log(delivery_path: Path, options: InputOptions) -> TablePath | None:
    """Return the `positions` table or, if photo paths are parsed, a table of any name that has coordinates."""
    named_table = find_table(delivery_path, "positions")
    if named_table or not options.photo_name_pattern or find_captures_table(delivery_path, options):
        return named_table
    return _find_by_columns(delivery_path, options, "positions")


def _find_by_columns(
    delivery_path: Path, options: InputOptions, role: Literal["fares", "positions"]
) -> TablePath | None:
    """Return the table with an unreserved name that fits `role`. A GPS log has coordinates; a fare table has none."""
    matches = {}
    for name, table in list_tables(delivery_path).items():
        stem = name.lower().partition(".")[0]
        if stem in RESERVED_STEMS or not name.lower().endswith(TABLE_SUFFIXES) or not table.is_file():
            continue
        try:
            columns = set(read_column_names(table, options))
        except MissingColumnError as error:
            if role == "fares":  # which is looked for first, so each table is reported once
                log.warning("%s It is not used.", error)
            continue
        if "verdict" not in columns and columns.issuperset(COORDINATE_COLUMNS) == (role == "positions"):
            matches[name] = table
    if len(matches) > 1:
        raise InputError(
            f"{delivery_path} has several tables of {role}: {', '.join(matches)}. "
            "Name the fare table `fares` and the GPS log `positions`, with their extensions."
        )
    return next(iter(matches.values()), None)
