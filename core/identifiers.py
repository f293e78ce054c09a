"""Normalise vehicle, line and event identifiers that spreadsheets have reformatted."""

import numpy as np
import pandas as pd

TEXT_FORMULA_PATTERN = r'^="(.*)"$'
TEXT_PREFIX_PATTERN = r"^'([^a-z].*?)'?$"  # a lower-case letter follows the apostrophe of a name: 's-Hertogenbosch
ZERO_DECIMALS_PATTERN = r"^([0-9]+|[0-9]{1,3}(?:[., \xa0][0-9]{3})+)[.,]00?$"
THOUSANDS_PATTERN = r"^([0-9]{1,3})[., \xa0]([0-9]{3})(?:[., \xa0]([0-9]{3}))?$"
LEADING_ZEROS_PATTERN = r"^0*([0-9]+?)(?:\.0)?$"


def strip_text_markers(cells: pd.Series) -> pd.Series:
    """Remove the markers that make a spreadsheet treat a cell as text: `="0116"` and `'0116` become `0116`."""
    if not (cells.str.startswith("=").any() or cells.str.startswith("'").any()):
        return cells
    cells = cells.str.replace(TEXT_FORMULA_PATTERN, r"\1", regex=True)
    return cells.str.replace(TEXT_PREFIX_PATTERN, r"\1", regex=True)


def strip_cell_formatting(identifiers: pd.Series) -> pd.Series:
    """Remove text markers and zero decimals, but not leading zeros: `'0116` becomes `0116`, and `116,00` `116`."""
    return strip_text_markers(identifiers).str.replace(ZERO_DECIMALS_PATTERN, r"\1", regex=True)


def normalize_digits(identifiers: pd.Series) -> pd.Series:
    """Remove leading zeros, thousands separators and `.0`. Event keys hash the result, so it must never change."""
    identifiers = identifiers.str.replace(THOUSANDS_PATTERN, r"\1\2\3", regex=True)
    return identifiers.str.replace(LEADING_ZEROS_PATTERN, r"\1", regex=True)


def normalize_identifiers(identifiers: pd.Series) -> pd.Series:
    """Return canonical spellings: `01637`, `1637.0`, `1,637` and `="1637"` all become `1637`."""
    return normalize_digits(strip_cell_formatting(identifiers))


def normalize_repeated_identifiers(identifiers: pd.Series) -> pd.Series:
    """Apply `normalize_identifiers` to a long column with few distinct values, such as the vehicle."""
    indices, distinct_values = pd.factorize(identifiers)
    spellings = pd.Series(distinct_values, dtype=str)
    normalized = normalize_identifiers(spellings)
    if normalized.equals(spellings):
        return identifiers  # avoids a copy of the column
    return normalized.take(indices).set_axis(identifiers.index)


def factorize_identifiers(identifiers: pd.Series) -> np.ndarray:
    """Return an int32 code for each of `identifiers`. Those with the same canonical spelling share a code."""
    indices, distinct_values = pd.factorize(identifiers)
    codes, _ = pd.factorize(normalize_identifiers(pd.Series(distinct_values, dtype=str)))
    return np.asarray(codes, np.int32)[indices]
