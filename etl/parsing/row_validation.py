"""Find the invalid rows of a vehicle table, and give each a rejection reason."""

from collections.abc import Mapping

import pandas as pd

from etl.errors import InputError
from etl.parsing.table_files import TablePath

MIN_TIMESTAMP = pd.Timestamp("2010-01-01")  # a clock that has been reset reads 1970 or 2000
MAX_CLOCK_LEAD = pd.Timedelta(days=2)
MAX_IDENTIFIER_LENGTH = 100  # characters
MAX_QUOTED_LENGTH = 80  # characters of a value that a reason quotes
REPLACEMENT_CHARACTER = "\N{REPLACEMENT CHARACTER}"
MALFORMED_POSITION_REASON = "the position cannot be read"


def get_first_reasons(masks_by_reason: Mapping[str, pd.Series]) -> pd.Series:
    """Return, by line number, the first reason whose mask is True. Rows with none are omitted."""
    reasons = [pd.Series(reason, mask.index[mask], str) for reason, mask in masks_by_reason.items() if mask.any()]
    if not reasons:
        return pd.Series(index=pd.Index([], dtype=int), dtype=str)
    return pd.concat(reasons).groupby(level=0).first()


def find_invalid_rows(rows: pd.DataFrame) -> pd.Series:
    """Return, by line number, a rejection reason for each of `rows` that has no valid vehicle or timestamp."""
    timestamps = rows["local"]
    timestamp_masks = {
        "the time cannot be read": timestamps.isna(),
        "the clock is wrong": (timestamps < MIN_TIMESTAMP) | (timestamps > pd.Timestamp.now() + MAX_CLOCK_LEAD),
    }
    masks = {"it has more fields than the header": rows["has_surplus_fields"], **timestamp_masks}
    masks["the vehicle is blank"] = rows["vehicle"] == ""
    for name in rows.columns.intersection(["vehicle", "line"]):
        masks[f"the {name} is not in the file's encoding"] = rows[name].str.contains(REPLACEMENT_CHARACTER)
        masks[f"the {name} is over {MAX_IDENTIFIER_LENGTH} characters"] = rows[name].str.len() > MAX_IDENTIFIER_LENGTH
    reasons = get_first_reasons(masks)
    if reasons.empty:
        return reasons
    timestamp_texts = rows["time"].loc[reasons.index].str[:MAX_QUOTED_LENGTH]
    return reasons.mask(reasons.isin(list(timestamp_masks)), reasons + ": " + timestamp_texts)


def check_rejected_share(path: TablePath, reasons: pd.Series, row_count: int) -> None:
    """Raise InputError if more than half of the `row_count` rows of `path` have rejection `reasons`."""
    if len(reasons) > row_count / 2:
        raise InputError(
            f"{path}: {len(reasons):,} of {row_count:,} rows cannot be used, so nothing was loaded. "
            f"On line {reasons.index[0]}, {reasons.iloc[0]}."
        )


def build_rejects_table(path: TablePath, reasons: pd.Series) -> pd.DataFrame:
    """Return the columns of a rejects file: line, reason and file."""
    return reasons.rename_axis("line").reset_index(name="reason").assign(file=path.name)
