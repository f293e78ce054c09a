"""Parse the days, weeks or months that label the rows of an external table."""

import re
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from etl.imports.external_table import check_rows
from etl.parsing.input_options import DateOrder
from etl.parsing.timestamps.date_parsing import parse_dates
from etl.parsing.timestamps.timestamp_parsing import SPREADSHEET_EPOCH

DAY_COLUMNS = ("day", "date", "data", "dia", "fecha", "time")
VALID_YEARS = range(1990, 2100)
TIME_SUFFIX = re.compile(r",?[ T]+\d\d?:\d\d.*")
ISO_WEEK = re.compile(r"(\d{4})-?W(\d\d?)", re.IGNORECASE)
SERIAL_DATE = re.compile(r"([3-6]\d{4})([.,]\d+)?")
YEAR_AND_MONTH = re.compile(r"(\d{4})[-/](\d\d?)")
MONTH_AND_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")


def parse_days(
    path: Path, table: pd.DataFrame, name: str, date_order: DateOrder | None, *, allow_months: bool = False
) -> pd.Series:
    """Return the column `name` as dates: an ISO week as its Monday and, with `allow_months`, a month as its first."""
    texts = table[name].unique().tolist()
    dates = parse_dates([_to_date_text(text, allow_months) for text in texts], date_order, path)
    days = table[name].map(
        {text: day for text, day in zip(texts, dates, strict=True) if day and day.year in VALID_YEARS}
    )
    check_rows(path, table, days.isna(), f"{name} is not a date; write it like 2020-07-13, or 2020-W29 for an ISO week")
    return days


def _to_date_text(text: str, allow_months: bool) -> str:
    text = TIME_SUFFIX.sub("", text[:100])
    if match := ISO_WEEK.fullmatch(text):
        try:
            return date.fromisocalendar(int(match[1]), int(match[2]), 1).isoformat()
        except ValueError:
            return ""
    if match := SERIAL_DATE.fullmatch(text):
        return (SPREADSHEET_EPOCH.date() + timedelta(days=int(match[1]))).isoformat()
    if allow_months and (match := YEAR_AND_MONTH.fullmatch(text)):
        return f"{match[1]}-{match[2]}-01"
    if allow_months and (match := MONTH_AND_YEAR.fullmatch(text)):
        return f"{match[2]}-{match[1]}-01"
    return text
