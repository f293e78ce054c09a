"""Import named groups of lines, such as corridors, depots or contract lots."""

import logging
import unicodedata
from pathlib import Path

import pandas as pd
from sqlalchemy import Connection

from core.identifiers import strip_text_markers
from db.repositories import city, line_groups
from etl.city.name_matching import match_lines
from etl.errors import InputError
from etl.parsing.csv_reader import SURPLUS_COLUMN, MissingColumnError, normalize_column_name, read_chunks

COLUMN_MAPPING = {"route_short_name": "line", "linha": "line", "grupo": "group"}
MAX_ROW_COUNT, MAX_GROUP_COUNT, MAX_NAME_LENGTH = 50_000, 1000, 80
MAX_LISTED_LINES = 20

log = logging.getLogger("maskmap")


def read_line_groups(path: Path) -> pd.DataFrame:
    """Return line (as written) and group. Names that differ only in case, accents or spacing are one group."""
    try:
        table = pd.concat(read_chunks(path, ("line", "group"), (SURPLUS_COLUMN,), COLUMN_MAPPING)).fillna("")
    except MissingColumnError as error:  # its message suggests MASKMAP_COLUMNS, which applies to deliveries only
        raise InputError(f"{path} needs a header with the columns line and group.") from error
    if len(table) > MAX_ROW_COUNT:
        raise InputError(f"{path} has {len(table):,} rows; the limit is {MAX_ROW_COUNT:,}.")
    lines = strip_text_markers(table["line"].astype(str))
    groups = strip_text_markers(table["group"].astype(str)).str.normalize("NFC").str.split().str.join(" ")
    is_invalid_by_reason = {
        "line is blank": lines == "",
        "group is blank; give a group in every row, or remove the row": groups == "",
        f"group must be at most {MAX_NAME_LENGTH} characters, with no control code": ~groups.map(_is_valid_name).astype(
            bool
        ),
        "it has more fields than the header; write one row for each group of a line": table[SURPLUS_COLUMN] != "",
    }
    for reason, is_invalid in is_invalid_by_reason.items():
        if is_invalid.any():
            raise InputError(f"{path}, row {is_invalid.idxmax()}: {reason}.")
    groups = groups.groupby(groups.map(normalize_column_name)).transform("first")
    if groups.nunique() > MAX_GROUP_COUNT:
        raise InputError(f"{path} has {groups.nunique():,} groups; the limit is {MAX_GROUP_COUNT:,}.")
    return pd.DataFrame({"line": lines, "group": groups}).reset_index(drop=True)


def _is_valid_name(name: str) -> bool:
    return len(name) <= MAX_NAME_LENGTH and not any(unicodedata.category(character) == "Cc" for character in name)


def store_line_groups(connection: Connection, groups: pd.DataFrame) -> None:
    """Replace the stored groups with `groups` (line, group). Log the lines that the city lacks, and skip them."""
    lines = city.fetch_lines(connection)
    names = match_lines(connection, groups["line"].astype(str))
    unknown_lines = groups["line"][names.isna()].unique().tolist()
    if unknown_lines:
        examples = ", ".join(map(repr, unknown_lines[:MAX_LISTED_LINES]))
        if names.isna().all():
            raise InputError(f"--groups names no line of this city. It has {examples}.")
        log.warning("--groups: %d lines are skipped, since the city lacks them: %s.", len(unknown_lines), examples)
    matched = groups.assign(line=names).dropna(subset="line").drop_duplicates()
    line_ids = matched["line"].map(lines.set_index("name")["id"])
    line_groups.replace_line_groups(connection, zip(line_ids.tolist(), matched["group"], strict=True))
