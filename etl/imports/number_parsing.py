"""Parse statistics as they are published: with thousands separators, currency symbols and marks for missing values."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from etl.errors import InputError
from etl.imports.external_table import check_name, check_rows
from etl.parsing.field_parsing import parse_numbers
from etl.parsing.workbook_reader import WORKBOOK_SUFFIXES

type DecimalMark = Literal[".", ","]

THOUSANDS_SEPARATORS: dict[DecimalMark, str] = {".": ",", ",": "."}
UNIT_PATTERN = "[A-Z]{0,2}[$€£]|[%\\s\xa0\u202f'’]"
ACCOUNTING_NEGATIVE_PATTERN = r"^\((.*)\)$"
IDENTIFIER_COLUMN_PATTERN = re.compile(
    r"([fgo]?id|objectid|code|cod|codigo|cd|geocod\w*|year|ano)(_.*)?|.*_(f?id|code)|shape_.*"
)


def parse_with_decimal_mark(texts: pd.Series, decimal_mark: DecimalMark) -> pd.Series:
    """Return the value of each of `texts`, or NaN if it is not a finite number that is written with `decimal_mark`."""
    separator = THOUSANDS_SEPARATORS[decimal_mark]
    texts = texts.str.replace(UNIT_PATTERN, "", regex=True)
    texts = texts.str.replace(ACCOUNTING_NEGATIVE_PATTERN, r"-\1", regex=True)
    is_grouped = texts.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+(\{decimal_mark}\d*)?")
    texts = texts.mask(is_grouped, texts.str.replace(separator, ""))
    values = pd.Series(parse_numbers(texts), texts.index)
    return values.where(np.isfinite(values) & ~texts.str.contains(separator, regex=False))


def has_digits(texts: pd.Series) -> pd.Series:
    """Return a mask of the `texts` that are not blank, nor a mark for a missing value such as `-`, `...` or `NA`."""
    return texts.str.contains(r"\d")


def parse_measures(path: Path, table: pd.DataFrame, decimal_mark: DecimalMark | None) -> pd.DataFrame:
    """Return the numeric columns of `table`, except identifiers. A missing value is NaN.

    If `decimal_mark` is None, it is the one under which more cells are numbers. Raises InputError if both fit equally
    but give different values, or if a numeric column has a malformed number.
    """
    names = [name for name in table.columns if not IDENTIFIER_COLUMN_PATTERN.fullmatch(name)]
    readings = {
        mark: pd.DataFrame({name: parse_with_decimal_mark(table[name], mark) for name in names}, table.index)
        for mark in THOUSANDS_SEPARATORS
    }
    is_number = readings["."].notna() | readings[","].notna()
    names = [name for name in names if is_number[name].sum() > has_digits(table[name]).sum() / 2]
    readings = {mark: reading[names] for mark, reading in readings.items()}
    measures = readings[decimal_mark or _infer_decimal_mark(path, table, readings)]
    for name in names:
        is_malformed = measures[name].isna() & has_digits(table[name])
        check_rows(path, table[[name]], is_malformed, f"{check_name(name)} is not a number like the file's others")
    return measures


def _infer_decimal_mark(path: Path, table: pd.DataFrame, readings: dict[DecimalMark, pd.DataFrame]) -> DecimalMark:
    point_count, comma_count = (readings[mark].count().sum() for mark in THOUSANDS_SEPARATORS)
    if point_count != comma_count:
        return "." if point_count > comma_count else ","
    if path.suffix.lower() in WORKBOOK_SUFFIXES:  # its numeric cells are read with a point
        return "."
    for name in readings["."].columns:
        is_ambiguous = (readings["."][name] - readings[","][name]).abs() > 0
        if is_ambiguous.any():
            line_number, text = next(iter(table[name][is_ambiguous].items()))
            raise InputError(
                f"{path}, row {line_number}: cannot tell a decimal mark from a thousands separator in "
                f"{text!r}. Add --decimal point or --decimal comma."
            )
    return "."


def parse_counts(path: Path, table: pd.DataFrame, name: str, max_count: int) -> pd.Series:
    """Return the column `name` as whole numbers, so `1.234` and `1,234` are both 1234. A missing value is NaN."""
    with_point, with_comma = (parse_with_decimal_mark(table[name], mark) for mark in THOUSANDS_SEPARATORS)
    counts = pd.Series(np.fmax(with_point, with_comma), table.index)
    is_valid = counts.between(0, max_count) & (counts % 1 == 0)
    check_rows(path, table, has_digits(table[name]) & ~is_valid, f"{name} must be a whole number from 0 to {max_count}")
    return counts
