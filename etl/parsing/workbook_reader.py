"""Convert the sheets of an Excel workbook to CSV text, for the CSV reader."""

import csv
import io
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import IO
from xml.etree.ElementTree import ParseError

from etl.errors import InputError
from etl.parsing.table_files import TablePath, open_binary

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_WORKBOOK_BYTES = 10**9  # expanded; a full sheet of seven columns takes about 400 MB
MAX_COLUMNS = 256  # further columns are not read
DURATION_EPOCH = datetime(1899, 12, 31)  # openpyxl returns a time of day past 24:00 as a date in January 1900


def iterate_sheets(path: TablePath) -> Iterator[IO[str]]:
    """Yield each visible sheet as CSV text whose line numbers are the sheet's row numbers."""
    import openpyxl  # slow to import, and most deliveries have no workbook

    with open_binary(path) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not used
        content = io.BytesIO(stream.read(MAX_WORKBOOK_BYTES))
        if not zipfile.is_zipfile(content):
            raise InputError(f"{path} is not an .xlsx workbook, or is incomplete or has a password.")
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{path} expands to more than {MAX_WORKBOOK_BYTES // 10**9} GB. Save it as CSV.")
        try:
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state != "visible":
                    continue
                sheet.reset_dimensions()  # some exporters declare a range of one cell, whatever the sheet holds
                with tempfile.TemporaryFile("w+", encoding="utf-8") as text:
                    writer = csv.writer(text, lineterminator="\n")
                    for row in sheet.iter_rows(values_only=True):
                        writer.writerow(map(_format_cell, row[:MAX_COLUMNS]))
                    text.seek(0)
                    yield text
        except (KeyError, IndexError, TypeError, ParseError) as error:
            raise InputError(f"Cannot read {path} as an Excel workbook: {error}") from error


def _format_cell(value: object) -> str:
    """Format a cell's value in full, regardless of its display format."""
    if isinstance(value, datetime) and value.year == DURATION_EPOCH.year + 1:
        value = value - DURATION_EPOCH
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else " ".join(str(value).splitlines())
