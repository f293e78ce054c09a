"""Write a briefing as an Excel workbook: a summary sheet, and a sheet for each section."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
import xlsxwriter

from analysis.reports.document import Briefing, SheetColumn

NUMBER_FORMATS = {
    "text": "General",
    "count": "#,##0",
    "decimal": "#,##0.0",
    "percent": "0.0%",
    "points": "+0.0;-0.0;0.0",
    "date": "yyyy-mm-dd",
}
MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 13, 70  # characters
TITLE_STYLE = {"bold": True, "font_size": 14, "font_color": "#14294a"}
HEADER_STYLE = {"bold": True, "font_color": "#ffffff", "bg_color": "#14294a", "text_wrap": True, "valign": "top"}


def write_workbook(briefing: Briefing) -> bytes:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.set_properties({"title": briefing.title, "author": "maskmap"})
        common_notes = [briefing.scope, briefing.simulation_notice]
        summary_notes = [
            *common_notes,
            briefing.summary,
            *briefing.warnings,
            *briefing.footnotes,
            briefing.noise_notice,
        ]
        _write_sheet(workbook, briefing.label, briefing.title, summary_notes, briefing.metric_columns)
        for section in briefing.sections.values():
            notes = [*common_notes, section.note]
            _write_sheet(workbook, section.sheet_name, section.title, notes, section.sheet_columns)
    return buffer.getvalue()


def _write_sheet(workbook: Any, name: str, title: str, notes: Sequence[str], columns: Sequence[SheetColumn]) -> None:
    """Write `title`, each of `notes` that is not empty, an empty row and the table. Strings are never formulas."""
    sheet = workbook.add_worksheet(name)
    sheet.add_write_handler(str, type(sheet).write_string)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.write(0, 0, title, workbook.add_format(TITLE_STYLE))
    notes = [note for note in notes if note]
    sheet.write_column(1, 0, notes)
    header_index = len(notes) + 2
    for column_index, column in enumerate(columns):
        is_text = column.kind == "text"
        header_format = workbook.add_format(HEADER_STYLE | {"align": "left" if is_text else "right"})
        sheet.write(header_index, column_index, column.header, header_format)
        values = [None if pd.isna(value) or value == "" else value for value in column.values]
        cell_format = workbook.add_format({"num_format": NUMBER_FORMATS[column.kind]})
        sheet.write_column(header_index + 1, column_index, values, cell_format)
        text_length = max((len(value) for value in values if isinstance(value, str)), default=0)
        sheet.set_column(column_index, column_index, min(max(text_length + 2, MIN_COLUMN_WIDTH), MAX_COLUMN_WIDTH))
