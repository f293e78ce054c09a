"""Read a CSV file or an Excel workbook as text columns, tolerating the ways in which spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import IO

import pandas as pd

from core.identifiers import strip_text_markers
from etl.errors import InputError
from etl.parsing.table_files import TablePath, check_size_limits, convert_read_errors, open_binary
from etl.parsing.text_encoding import ENCODING_SAMPLE_BYTES, detect_encoding
from etl.parsing.workbook_reader import WORKBOOK_SUFFIXES, iterate_sheets

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 50  # the last line number at which the header may be
MAX_LINE_LENGTH = 200_000  # characters
MAX_MEAN_ROW_LENGTH = 2_000  # characters in the selected columns, averaged over a block
MIN_OVERSIZED_BLOCK_LENGTH = 1_000_000  # characters; a few long fields are left to row validation
BLOCK_LENGTH = 3_000_000  # characters that are parsed at a time
SURPLUS_COLUMN = "surplus"  # an optional column: the field after the header's last
# An alias applies only if the file has no column with the canonical name.
COLUMN_ALIASES = {
    "lat": "latitude",
    **dict.fromkeys(("lon", "lng", "long"), "longitude"),
    **dict.fromkeys(("hour", "datetime", "timestamp"), "time"),
}

csv.field_size_limit(2 * BLOCK_LENGTH)  # this module enforces its own limits, with clearer messages


class MissingColumnError(InputError):
    """No line near the start of a table has all the required column names."""


class EmptyTableError(MissingColumnError):
    """A table has no content, not even a header."""


@dataclass(frozen=True)
class Header:
    line_number: int
    separator: str
    names: list[str]  # canonical


def normalize_column_name(name: str) -> str:
    """Remove case, accents, spacing and quotes from `name`: ` Veículo ID` becomes `veiculo_id`."""
    decomposed = unicodedata.normalize("NFKD", name.strip(" \t\r\n\"'\ufeff").lower())
    letters = "".join(character for character in decomposed if not unicodedata.combining(character))
    return re.sub(r"[\s_-]+", "_", letters)


def read_table(path: TablePath, required: Collection[str], optional: Collection[str] | None = ()) -> pd.DataFrame:
    """Read a whole table as `read_chunks` does, and remove spreadsheets' text markers from its cells."""
    table = pd.concat(read_chunks(path, required, optional))
    return table.assign(**{name: strip_text_markers(table[name].fillna("")) for name in table.columns})


def read_chunks(
    path: TablePath,
    required: Collection[str],
    optional: Collection[str] | None = (),
    column_mapping: Mapping[str, str] | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield the selected columns as trimmed text, indexed by line number, in at least one chunk.

    Empty rows are dropped, and an empty field is "". Every sheet of a workbook that has the `required` columns is
    read, and its line numbers continue those of the previous sheet.

    Args:
        optional: Columns to read if the file has them, or None for all.
        column_mapping: The file's column names to canonical ones; None if MASKMAP_COLUMNS does not apply to it.
    """
    line_offset = 0
    with convert_read_errors(path):
        for header, text in _iterate_bodies(path, required, column_mapping):
            selected = header.names if optional is None else (*required, *optional)
            last_line_number = header.line_number
            for chunk in _parse_body(path, text, header, selected):
                last_line_number += len(chunk)
                chunk = chunk.assign(**{name: chunk[name].str.strip() for name in chunk.columns})
                chunk.index += line_offset
                yield chunk[(chunk != "").any(axis=1)]
            line_offset += last_line_number


def read_header(path: TablePath, required: Collection[str], column_mapping: Mapping[str, str] | None) -> Header:
    """Return the first header that has the `required` columns. The arguments are those of `read_chunks`."""
    with convert_read_errors(path):
        header, _ = next(_iterate_bodies(path, required, column_mapping))
    return header


def _iterate_bodies(
    path: TablePath, required: Collection[str], column_mapping: Mapping[str, str] | None
) -> Iterator[tuple[Header, IO[str]]]:
    """Yield the header and the remaining text of each sheet that has the `required` columns. There must be one."""
    errors: list[MissingColumnError] = []
    has_header = False
    for text in _iterate_texts(path):
        try:
            header = _find_header(path, text, required, column_mapping)
        except MissingColumnError as error:
            errors.append(error)
            continue
        has_header = True
        yield header, text
    if not has_header:
        errors.append(EmptyTableError(f"{path} is empty."))
        raise min(errors, key=lambda error: isinstance(error, EmptyTableError))


def _iterate_texts(path: TablePath) -> Iterator[IO[str]]:
    """Yield the text of a CSV file, or that of each sheet of a workbook."""
    if path.name.lower().endswith(WORKBOOK_SUFFIXES):
        yield from iterate_sheets(path)
        return
    with open_binary(path) as stream:
        encoding = detect_encoding(stream.read(ENCODING_SAMPLE_BYTES + 1))
    with open_binary(path) as stream:
        yield io.TextIOWrapper(stream, encoding, errors="replace")


def _find_header(
    path: TablePath, text: IO[str], required: Collection[str], column_mapping: Mapping[str, str] | None
) -> Header:
    """Advance `text` past the first line that has all of `required`, and return that line as a header."""
    mapping = {normalize_column_name(source): target for source, target in (column_mapping or {}).items()}
    candidates = []
    for line_number in range(1, MAX_HEADER_LINE + 1):
        line = text.readline(MAX_LINE_LENGTH).replace("\0", "?")
        splits = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for each in SEPARATORS}
        separator = max(splits, key=lambda each: len(splits[each]))
        names = [mapping.get(name, name) for name in map(normalize_column_name, splits[separator])]
        names = [name if COLUMN_ALIASES.get(name) in names else COLUMN_ALIASES.get(name, name) for name in names]
        if set(required) <= set(names):
            return Header(line_number, separator, names)
        if any(names):
            candidates.append(names)
    if not candidates:
        raise EmptyTableError(f"{path} is empty: it has no header with the columns {', '.join(required)}.")

    closest = max(candidates, key=lambda names: (len(set(required) & set(names)), sum(map(_is_word, names))))
    if not "".join(closest).isprintable():
        raise MissingColumnError(f"{path} is not a text file. Save it as CSV, or as a workbook named .xlsx.")
    missing = [name for name in required if name not in closest]
    message = f"{path} lacks the column {', '.join(missing)}. Its header has: {', '.join(closest)[:500]}."
    if column_mapping is not None:
        example = ", ".join(f'"its name for {name}": "{name}"' for name in missing)
        message += f" To use the file's own names, set MASKMAP_COLUMNS to {{{example}}}."
    raise MissingColumnError(message)


def _is_word(name: str) -> bool:
    return name[:1].isalpha()


def _parse_body(path: TablePath, text: IO[str], header: Header, selected: Collection[str]) -> Iterator[pd.DataFrame]:
    """Yield the `selected` columns of the rows after `header`, including empty rows, one block at a time."""
    all_names = [*header.names, SURPLUS_COLUMN]
    names_by_position = {position: name for position, name in enumerate(all_names) if name and name in selected}
    for name in names_by_position.values():
        if header.names.count(name) > 1:
            raise InputError(f"{path} has two columns that both mean `{name}`. Keep one.")
    numeric_header = header.separator.join(map(str, range(len(all_names))))
    first_line_number = header.line_number + 1
    for block_index, block in enumerate(_iterate_text_blocks(path, text)):
        if block_index == 1:
            check_size_limits(path)
        try:
            chunk = pd.read_csv(
                io.BytesIO(f"{numeric_header}\n{block}".encode()),
                sep=header.separator,
                usecols=list(names_by_position),
                index_col=False,
                dtype=str,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except pd.errors.ParserError:
            _check_quotes(path, block, header, first_line_number)
            raise
        line_count = block.count("\n")
        if line_count != len(chunk):
            _check_quotes(path, block, header, first_line_number)
        chunk = chunk.set_axis(list(names_by_position.values()), axis=1)
        chunk.index += first_line_number
        _check_field_lengths(path, chunk)
        yield chunk
        first_line_number += len(chunk)


def _iterate_text_blocks(path: TablePath, text: IO[str]) -> Iterator[str]:
    """Yield at least one block of whole lines. A block is extended so that it does not end inside a quoted field."""
    block = text.read(BLOCK_LENGTH)
    while True:
        extension = text.readline(MAX_LINE_LENGTH)
        quote_count = block.count('"') + extension.count('"')
        while quote_count % 2 and len(extension) < MAX_LINE_LENGTH and (line := text.readline(MAX_LINE_LENGTH)):
            extension += line
            quote_count += line.count('"')
        block += extension
        offsets = range(0, len(block) - MAX_LINE_LENGTH + 1, MAX_LINE_LENGTH // 2)
        is_cut = len(extension) >= MAX_LINE_LENGTH and len(block) - block.rfind("\n") > MAX_LINE_LENGTH
        if is_cut or any(block.find("\n", offset, offset + MAX_LINE_LENGTH) < 0 for offset in offsets):
            raise InputError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters.")
        yield block if block.endswith("\n") or not block else block + "\n"
        if not (block := text.read(BLOCK_LENGTH)):
            return


def _check_quotes(path: TablePath, block: str, header: Header, first_line_number: int) -> None:
    """Raise InputError if a quoted field of `block` never ends, or spans lines that are rows themselves."""
    lines = block.split("\n")  # the last is empty, so a record that includes it was never closed
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    start = 0
    for _ in reader:
        if reader.line_num - start > 1:
            separator_counts = [line.count(header.separator) for line in lines[start : reader.line_num]]
            row_count = sum(count >= max(1, len(header.names) - 1) for count in separator_counts)
            if row_count > 1 or reader.line_num == len(lines):
                line_number = first_line_number + start
                raise InputError(f"{path}: a quote on line {line_number} is not closed there, and hides other rows.")
        start = reader.line_num


def _check_field_lengths(path: TablePath, chunk: pd.DataFrame) -> None:
    column_lengths = {name: chunk[name].str.len().sum() for name in chunk.columns}
    if sum(column_lengths.values()) > max(MIN_OVERSIZED_BLOCK_LENGTH, MAX_MEAN_ROW_LENGTH * len(chunk)):
        longest = max(column_lengths, key=column_lengths.__getitem__)
        raise InputError(
            f"{path}: from line {chunk.index[0]}, the fields of `{longest}` are too long. "
            f"The limit is a mean of {MAX_MEAN_ROW_LENGTH:,} characters per row."
        )
