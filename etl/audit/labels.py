"""Read directories of labelled photos. Each has a labels.csv with a row for each face."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from core.enums import MASK_CLASSES
from etl.errors import InputError
from etl.parsing.csv_reader import read_table
from etl.parsing.field_parsing import parse_numbers
from inference.evaluation.labelled_dataset import BOX_COLUMNS

HELD_OUT_SPLIT = "dev"
LANDMARKS_PATTERN = r"|(-?\d+(\.\d*)?\s+){9}-?\d+(\.\d*)?"


def read_labels(directories: Sequence[Path], split: str | None) -> pd.DataFrame:
    """Return the table that `inference.evaluation.labelled_dataset` describes.

    A directory with a `split` column contributes only the rows of `split`, unless that is None.
    """
    labels = pd.concat([_read_label_directory(directory, split) for directory in directories], ignore_index=True)
    if labels.empty:
        condition = f" in the split {split!r}" if split else ""
        raise InputError(f"There is no labelled photo{condition} in {', '.join(map(str, directories))}.")
    return labels


def read_held_out_labels(directories: Sequence[Path]) -> pd.DataFrame:
    """Return the rows that are explicitly held out from training. The result may be empty."""
    tables = [_read_label_directory(directory, HELD_OUT_SPLIT) for directory in directories]
    return pd.concat([table if "split" in table else table.iloc[:0] for table in tables], ignore_index=True)


def _read_label_directory(directory: Path, split: str | None) -> pd.DataFrame:
    path = directory / "labels.csv"
    rows = _parse_rows(path, read_table(path, ("file", "label"), None))
    rows["path"] = [directory / name.replace("\\", "/") for name in rows["file"].fillna("")]
    rows["set"] = directory.resolve().name
    rows["event_key"] = rows["path"].astype(str)
    if "event" in rows:
        rows["event_key"] = (f"{directory}:" + rows["event"]).fillna(rows["event_key"])
        _check_events(path, rows[rows["event"].notna()])
    if "keypoints" in rows:  # these photos show people whose faces are not labelled
        rows = rows[rows["keypoints"].isna()]
    return _select_split(rows, split) if split and "split" in rows else rows


def _reject_invalid_rows(path: Path, values: pd.Series, is_invalid: pd.Series | np.ndarray, requirement: str) -> None:
    """Raise InputError for the first of `values` that `is_invalid`. Their index is the line number."""
    invalid_values = values[is_invalid]
    if len(invalid_values):
        line_number, value = invalid_values.index[0], invalid_values.iloc[0]
        raise InputError(f"{path}, line {line_number}: {values.name} is {value!r}, but must be {requirement}.")


def _parse_rows(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """Validate and convert the text `rows`. A blank becomes NaN, except in `label` and `weight`."""
    columns = rows.columns.union([*BOX_COLUMNS, "landmarks", "weight"], sort=False)
    rows = rows.reindex(columns=columns, fill_value="").astype(str)
    labels = rows["label"].str.lower()
    is_known = labels.isin([*MASK_CLASSES, "unknown", ""])
    _reject_invalid_rows(path, rows["label"], ~is_known, f"{', '.join(MASK_CLASSES)}, unknown or blank")
    has_box = (rows[BOX_COLUMNS] != "").any(axis=1).to_numpy()
    numbers = {column: np.asarray(parse_numbers(rows[column])) for column in BOX_COLUMNS}
    for column, values in numbers.items():
        _reject_invalid_rows(path, rows[column], has_box & np.isnan(values), "a number, unless the whole box is blank")
    is_valid = rows["landmarks"].str.fullmatch(LANDMARKS_PATTERN)
    _reject_invalid_rows(path, rows["landmarks"], ~is_valid, "ten numbers separated by spaces, or blank")
    numbers["weight"] = np.asarray(parse_numbers(rows["weight"].replace("", "1")))
    is_positive = np.isfinite(numbers["weight"]) & (numbers["weight"] > 0)
    _reject_invalid_rows(path, rows["weight"], ~is_positive, "a positive number, or blank")
    if "simulated" in rows:
        numbers["simulated"] = np.asarray(parse_numbers(rows["simulated"]))
    if "split" in rows:
        rows["split"] = rows["split"].str.lower()
    return rows.mask(rows == "").assign(label=labels, **numbers)


def _check_events(path: Path, rows: pd.DataFrame) -> None:
    """Raise InputError if the rows of one event disagree on a value that describes the whole event."""
    rows = rows.assign(label=rows["label"].where(rows["x"].isna() & (rows["label"] != "")))
    for column in rows.columns.intersection(["label", "weight", "split"]):
        has_conflict = rows.groupby("event_key")[column].transform("nunique") > 1
        _reject_invalid_rows(path, rows["event"], has_conflict, f"one passenger, whose rows have one `{column}`")


def _select_split(rows: pd.DataFrame, split: str) -> pd.DataFrame:
    """Return the rows of `split`, with weights scaled so that each `stratum` keeps its total."""
    selected = rows[rows["split"] == split]
    if "stratum" not in rows:
        return selected

    def sum_weights(table: pd.DataFrame) -> pd.Series:
        return table.drop_duplicates("event_key").groupby("stratum")["weight"].sum()

    factors = selected["stratum"].map(sum_weights(rows) / sum_weights(selected)).astype(float).fillna(1)
    return selected.assign(weight=selected["weight"] * factors)
