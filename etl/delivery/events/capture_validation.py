"""Reject the invalid rows and photos of a delivery, and group the others into events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from etl.delivery.events.captures import Captures
from etl.delivery.events.event_grouping import EventGrouper
from etl.delivery.events.passenger_ids import needs_shot_numbers, parse_shot_numbers
from etl.errors import InputError
from etl.parsing.path_validation import PhotoPathValidator
from etl.parsing.row_validation import (
    MALFORMED_POSITION_REASON,
    REPLACEMENT_CHARACTER,
    build_rejects_table,
    check_rejected_share,
    find_invalid_rows,
    get_first_reasons,
)
from etl.parsing.spill import SpillList
from etl.parsing.table_files import TablePath
from etl.parsing.vehicle_table import VALIDATION_COLUMNS


@dataclass(frozen=True)
class ValidCaptures:
    rows: pd.DataFrame  # only the valid ones
    photo_paths: pd.Series  # of all photos
    row_indices: np.ndarray  # for each photo, its position in `rows`, or -1 if it is rejected


class GroupedCaptures(NamedTuple):
    events: pd.DataFrame
    photo_paths: pd.Series
    event_indices: np.ndarray  # for each photo, its position in `events`, or -1 if it is rejected


def validate_listed_captures(
    table: TablePath, partitions: SpillList[Captures], validator: PhotoPathValidator
) -> tuple[SpillList[ValidCaptures], pd.DataFrame]:
    """Return the valid captures of each of `partitions`, and the rejects. Raise InputError if most are rejected."""
    valid_partitions, reason_parts, photo_count = SpillList[ValidCaptures](), [], 0
    for captures in partitions:
        valid_captures, partition_reasons = _validate_captures(captures, validator)
        valid_partitions.append(valid_captures)
        reason_parts.append(partition_reasons)
        photo_count += len(captures.photo_paths)
    reasons = pd.concat(reason_parts).sort_index()
    check_rejected_share(table, reasons, photo_count)
    return valid_partitions, build_rejects_table(table, reasons)


def validate_photo_captures(
    delivery_path: Path, partitions: SpillList[Captures], validator: PhotoPathValidator, pattern: str
) -> tuple[SpillList[ValidCaptures], pd.DataFrame]:
    """Validate captures that were parsed from photo paths with `pattern`. The `file` of a reject is its photo."""
    valid_partitions, reject_parts, photo_count = SpillList[ValidCaptures](), [], 0
    for captures in partitions:
        valid_captures, reasons = _validate_captures(captures, validator)
        valid_partitions.append(valid_captures)
        rows = captures.expand_rows().loc[reasons.index]
        reasons = reasons.mask(rows["time"] == "", "it has no EXIF timestamp, and MASKMAP_PHOTO_NAMES has no {time}")
        reasons = reasons.mask(rows["vehicle"] == "", f"its path does not match MASKMAP_PHOTO_NAMES, {pattern}")
        files = captures.photo_paths.loc[reasons.index]
        reject_parts.append(pd.DataFrame({"line": None, "reason": reasons, "file": files}))
        photo_count += len(captures.photo_paths)
    rejects = pd.concat(reject_parts).sort_index()
    if len(rejects) > photo_count / 2:
        raise InputError(
            f"{delivery_path}: {len(rejects):,} of {photo_count:,} photos cannot be used, so nothing "
            f"was loaded. For {rejects['file'].iloc[0]}, {rejects['reason'].iloc[0]}."
        )
    return valid_partitions, rejects


def _validate_captures(captures: Captures, validator: PhotoPathValidator) -> tuple[ValidCaptures, pd.Series]:
    """Return the valid captures, and the rejection reasons, indexed like `captures.photo_paths`."""
    rows, photo_paths = captures.rows, captures.photo_paths

    def expand_to_photos(row_reasons: pd.Series) -> pd.Series:
        has_reason = rows.index.isin(row_reasons.index)[captures.row_indices]
        return row_reasons.loc[rows.index[captures.row_indices[has_reason]]].set_axis(photo_paths.index[has_reason])

    row_reasons = find_invalid_rows(rows)
    # With a photo or position error the event still counts, as unreadable or with no position.
    photo_reasons = get_first_reasons(
        {
            "the photo's path leads outside the delivery": validator.find_escaping_paths(photo_paths),
            "the photo's path is not in the file's encoding": photo_paths.str.contains(REPLACEMENT_CHARACTER),
        }
    )
    position_reasons = get_first_reasons({MALFORMED_POSITION_REASON: rows["has_malformed_position"]})
    all_reasons = pd.concat([expand_to_photos(row_reasons), photo_reasons, expand_to_photos(position_reasons)])

    is_valid_row = ~rows.index.isin(row_reasons.index)
    is_usable_photo = (photo_paths != "").to_numpy() & ~photo_paths.index.isin(photo_reasons.index)
    is_usable_photo &= is_valid_row[captures.row_indices]
    row_indices = np.where(is_usable_photo, (is_valid_row.cumsum() - 1)[captures.row_indices], -1).astype(np.int32)
    valid_captures = ValidCaptures(rows.drop(columns=VALIDATION_COLUMNS)[is_valid_row], photo_paths, row_indices)
    return valid_captures, all_reasons.groupby(level=0).first()


def group_captures(partitions: SpillList[ValidCaptures]) -> Iterator[GroupedCaptures]:
    """Yield the events of each of `partitions`."""
    if needs_shot_numbers((captures.rows, captures.photo_paths) for captures in partitions):
        partitions = SpillList(map(_add_shot_numbers, partitions))
    grouper = EventGrouper(lambda: (captures.rows for captures in partitions))
    for captures in partitions:
        events, event_indices = grouper.group_rows(captures.rows)
        yield GroupedCaptures(events, captures.photo_paths, np.append(event_indices, -1)[captures.row_indices])


def _add_shot_numbers(captures: ValidCaptures) -> ValidCaptures:
    row_index = captures.rows.index
    shot_numbers = parse_shot_numbers(captures.photo_paths.loc[row_index]).reindex(row_index, fill_value=0)
    return replace(captures, rows=captures.rows.assign(shot=shot_numbers))
