"""Read an earlier system's daily counts by line. They are stored apart from maskmap's own, and never added to them."""

from pathlib import Path

import pandas as pd
from sqlalchemy import Connection

from etl.city.name_matching import match_lines
from etl.errors import InputError
from etl.imports.external_table import ParsedImport, check_name, check_rows, read_external_table
from etl.imports.number_parsing import has_digits, parse_counts
from etl.imports.period_parsing import DAY_COLUMNS, parse_days
from etl.parsing.input_options import DateOrder

COLUMN_SPELLINGS = {  # in order of precedence
    "line": ("line", "route_short_name", "route", "linha"),
    "mask": ("mask", "masked", "with_mask", "com_mascara"),
    "none": ("none", "no_mask", "unmasked", "without_mask", "sem_mascara"),
    "incorrect": ("incorrect", "incorreta"),
    "judged": ("judged", "total", "passengers", "passageiros"),
}
MAX_COUNT = 10_000_000  # of one line in a day


def read_earlier_counts(
    connection: Connection, path: Path, system_name: str, date_order: DateOrder | None
) -> ParsedImport:
    """Return name, day, line, mask and judged, for the lines that the city has."""
    table, day_column = read_external_table(path, DAY_COLUMNS)
    table = _select_columns(path, table, day_column)
    is_label = ~has_digits(table["day"]) & (table["day"] != "")  # such as Total
    labels, table = table["day"][is_label].tolist(), table[~is_label]
    counts = _parse_verdict_counts(path, table)
    table = table.loc[counts.index]
    check_rows(path, table, table["line"] == "", "line is blank")
    rows = counts.assign(day=parse_days(path, table, "day", date_order), line=match_lines(connection, table["line"]))

    unknown_lines = table["line"][rows["line"].isna()].unique().tolist()
    rows = rows.dropna().drop_duplicates()
    if rows.empty:
        raise InputError(f"{path} has no count for any line of this city. Its lines are: {unknown_lines[:5]}.")
    is_repeated = rows.duplicated(["day", "line"])
    check_rows(path, table.loc[rows.index], is_repeated, "its line and day are repeated; give one row for each")
    summary = f"{rows['line'].nunique():,} lines, from {rows['day'].min()} to {rows['day'].max()}"
    omissions = {"lines that the city does not have": unknown_lines, "rows that have no date": labels}
    return ParsedImport(rows.assign(name=check_name(system_name)), summary, omissions)


def _select_columns(path: Path, table: pd.DataFrame, day_column: str) -> pd.DataFrame:
    """Return day, and those of COLUMN_SPELLINGS that `table` has, under their canonical names."""
    columns = {"day": table[day_column]}
    for name, spellings in COLUMN_SPELLINGS.items():
        if spelling := next((spelling for spelling in spellings if spelling in table), None):
            columns[name] = table[spelling]
    if not {"line", "mask"} <= columns.keys() or not {"judged", "none"} & columns.keys():
        raise InputError(
            f"{path} needs the columns day, line, mask, and either judged or none. "
            f"Its header has: {', '.join(table.columns)[:500]}."
        )
    return pd.DataFrame(columns)


def _parse_verdict_counts(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Return mask and judged, for the rows of `table` that have any count.

    The verdicts take precedence over a total, which may include passengers who were not classified.
    """
    names = [name for name in ("mask", "incorrect", "none") if name in table] if "none" in table else ["mask", "judged"]
    counts = pd.DataFrame({name: parse_counts(path, table, name, MAX_COUNT) for name in names}).dropna(how="all")
    table = table.loc[counts.index]
    check_rows(path, table, counts.isna().any(axis=1), f"one of {', '.join(names)} is missing; write 0 for zero")
    if "judged" not in counts:
        counts["judged"] = counts.sum(axis=1)
    check_rows(path, table, counts["mask"] > counts["judged"], "mask is greater than judged")
    return counts[["mask", "judged"]].astype("int64")
