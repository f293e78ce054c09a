"""Import the boardings of each line, which weight the lines where only part of the fleet has cameras."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from db.repositories import city, line_service
from etl.city.name_matching import match_lines
from etl.errors import InputError
from etl.parsing.csv_reader import MissingColumnError, read_chunks
from etl.parsing.field_parsing import parse_numbers

COLUMN_MAPPING = {"route_short_name": "line", "boardings_per_day": "boardings"}
DAY_TYPES = ("weekday", "saturday", "sunday")
MAX_BOARDINGS = 10_000_000  # of one line in a day


@dataclass(frozen=True)
class BoardingsImport:
    line_count: int
    unknown_lines: list[str]  # as written; the city has no such line


def read_boardings(path: Path) -> pd.DataFrame:
    """Return line (as written), day_type and boardings. A row without a day_type applies to all three."""
    try:
        table = pd.concat(read_chunks(path, ("line", "boardings"), ("day_type",), COLUMN_MAPPING)).fillna("")
    except MissingColumnError as error:  # its message suggests MASKMAP_COLUMNS, which applies to deliveries only
        raise InputError(f"{path} needs a header with the columns line and boardings.") from error
    table = table[table["boardings"] != ""]  # a blank count is unknown, not zero
    texts = table["boardings"]
    counts = parse_numbers(texts)
    day_types = table["day_type"].str.lower() if "day_type" in table else pd.Series("", table.index)

    is_invalid_by_reason: dict[str, pd.Series | np.ndarray] = {
        "line is blank": table["line"] == "",
        "boardings may have a thousands separator; write it without": texts.str.fullmatch(
            r"[1-9]\d{0,2}([.,\s\xa0]\d{3})+"
        ),
        f"boardings must be a number from 0 to {MAX_BOARDINGS}": ~((counts >= 0) & (counts <= MAX_BOARDINGS)),
        f"day_type must be one of {', '.join(DAY_TYPES)}": ~day_types.isin(["", *DAY_TYPES]),
    }
    for reason, is_invalid in is_invalid_by_reason.items():
        if is_invalid.any():
            row = table[is_invalid].iloc[0]
            raise InputError(
                f"{path}, row {row.name}: {reason}. It has {', '.join(repr(value) for value in row if value)}."
            )
    row_day_types = [[day_type] if day_type else DAY_TYPES for day_type in day_types]
    boardings = pd.DataFrame({"line": table["line"], "day_type": row_day_types, "boardings": counts})
    return boardings.explode("day_type", ignore_index=True)


def import_boardings(connection: Connection, path: Path) -> BoardingsImport:
    """Replace the stored boardings with those in `path`. Lines that the city does not have are skipped."""
    boardings = read_boardings(path)
    lines = city.fetch_lines(connection)
    names = match_lines(connection, boardings["line"].astype(str))
    matched = boardings.assign(line=names).dropna(subset="line").drop_duplicates()
    if matched.empty:
        raise InputError(f"{path} names no line of this city. Load the lines with `maskmap city` first.")
    if (is_repeated := matched.duplicated(["line", "day_type"])).any():
        line, day_type = matched[is_repeated].iloc[0][["line", "day_type"]]
        raise InputError(f"{path} has different boardings for line {line} and day_type {day_type}. Keep one row.")
    line_ids = matched["line"].map(lines.set_index("name")["id"])
    line_service.replace_boardings(connection, matched.assign(line=line_ids))
    return BoardingsImport(matched["line"].nunique(), sorted(set(boardings["line"][names.isna()])))
