"""Read a table from another institution, whose column names and spellings maskmap does not control."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from core.identifiers import strip_text_markers
from etl.errors import InputError
from etl.parsing.csv_reader import (
    SURPLUS_COLUMN,
    EmptyTableError,
    Header,
    MissingColumnError,
    read_chunks,
    read_header,
)

MAX_ROWS = 2_000_000
MAX_COLUMNS = 250
MAX_NAME_LENGTH = 80  # characters, of an attribute, a series or a system


@dataclass(frozen=True)
class ParsedImport:
    rows: pd.DataFrame  # for `db.repositories.imports.save_import`
    summary: str
    omissions: dict[str, list[str]] = field(default_factory=dict)  # the names that were left out, by reason


def read_external_table(path: Path, key_names: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Return every named column as text, indexed by line number, and the first of `key_names` that the header has."""
    header, key_name = _find_header(path, key_names)
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS} columns. Keep those that you need.")
    chunks, row_count = [], 0
    for chunk in read_chunks(path, [key_name], [*header.names, SURPLUS_COLUMN]):
        chunks.append(chunk)
        row_count += len(chunk)
        if row_count > MAX_ROWS:
            raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Split it.")
    table = pd.concat(chunks).fillna("")
    has_surplus_fields = table.pop(SURPLUS_COLUMN) != ""
    check_rows(path, table, has_surplus_fields, "it has more fields than the header; quote any that has a separator")
    table = table[table[key_name].str.lower() != key_name]  # a header that is repeated on each printed page
    return table.assign(**{name: strip_text_markers(table[name]) for name in table.columns}), key_name


def _find_header(path: Path, key_names: Sequence[str]) -> tuple[Header, str]:
    for key_name in key_names:
        try:
            header = read_header(path, [key_name], None)
        except EmptyTableError:
            raise
        except MissingColumnError:
            continue
        if sum(map(bool, header.names)) > 1:  # a title may consist of the same word
            return header, key_name
    raise MissingColumnError(
        f"{path} needs a header with a column named {' or '.join(key_names[:3])}, and a column of numbers."
    )


def check_rows(path: Path, table: pd.DataFrame, is_invalid: pd.Series, reason: str) -> None:
    """Raise InputError for the first row of `table` for which `is_invalid` is true."""
    if is_invalid.any():
        row = table[is_invalid].iloc[0]
        cells = ", ".join(repr(value[:MAX_NAME_LENGTH]) for value in row.iloc[:10] if value)
        raise InputError(f"{path}, row {row.name}: {reason}. It has {cells}.")


def check_name(name: str) -> str:
    """Return `name`, which pages will show, or raise InputError."""
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"The name {name[:200]!r} must have from 1 to {MAX_NAME_LENGTH} printable characters.")
    return name
