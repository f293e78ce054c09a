"""List a delivery's photos with their vehicles and timestamps: from its captures table, or from their own paths."""

import io
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from core.identifiers import strip_text_markers
from etl.delivery.events.passenger_ids import check_rounded_identifiers, derive_event_ids, needs_passenger_ids
from etl.delivery.image_reader import UnreadablePhotoError, read_photo_file
from etl.delivery.photo_listing import PhotoListing
from etl.errors import InputError
from etl.parsing.field_parsing import extract_groups
from etl.parsing.input_options import InputOptions
from etl.parsing.partitioning import NARROW_ROWS_PER_EVENT, PartitionedTable, assign_partitions, count_partitions
from etl.parsing.path_pattern import compile_path_pattern
from etl.parsing.spill import SpillList
from etl.parsing.table_files import TablePath
from etl.parsing.vehicle_table import parse_vehicle_chunks, read_vehicle_chunks

MAX_EXIF_FILE_BYTES = 64_000_000  # WebP and PNG may keep their EXIF data at the end
EXIF_DIRECTORY_TAG = 0x8769
# The timestamp, sub-second and offset tags of DateTimeOriginal, DateTimeDigitized and DateTime, in order of preference.
EXIF_TIMESTAMP_TAGS = ((0x9003, 0x9291, 0x9011), (0x9004, 0x9292, 0x9012), (0x0132, 0x9290, 0x9010))


@dataclass(frozen=True)
class Captures:
    """Consecutive photos that differ only by path share one of `rows`, which saves three quarters of the memory."""

    rows: pd.DataFrame  # as `parse_vehicle_chunks` returns them
    photo_paths: pd.Series  # by line number, or by position in the listing
    row_indices: np.ndarray  # for each photo, its position in `rows`

    def count_photos(self) -> np.ndarray:
        """Return the number of photos of each of `rows`."""
        return np.bincount(self.row_indices, minlength=len(self.rows))

    def expand_rows(self) -> pd.DataFrame:
        """Return a row for each photo."""
        return self.rows.iloc[self.row_indices].set_axis(self.photo_paths.index)


def read_captures_table(table: TablePath, options: InputOptions, *, is_partitioned: bool) -> SpillList[Captures]:
    """Return the captures of each partition of vehicles. There is only one unless `is_partitioned`."""
    path_chunks = SpillList[pd.Series]()

    def iterate_condensed_chunks() -> Iterator[pd.DataFrame]:
        for chunk in read_vehicle_chunks(table, options, ["photo"]):
            path_chunks.append(strip_text_markers(chunk.pop("photo")).str.replace("\\", "/"))
            yield chunk[_find_changed_rows(chunk)]

    return _build_captures(table, iterate_condensed_chunks(), path_chunks, options, is_partitioned=is_partitioned)


def read_photo_captures(
    delivery_path: Path, listing: PhotoListing, options: InputOptions, *, is_partitioned: bool
) -> SpillList[Captures]:
    """Parse each photo's path with `options.photo_name_pattern`. A path that does not match has a blank vehicle."""
    expression = compile_path_pattern(str(options.photo_name_pattern))
    if not listing.photo_count:
        raise InputError(f"{delivery_path} has no captures.csv with a `photo` column, and no photos.")

    def parse_paths(paths: pd.Series) -> pd.DataFrame:
        fields = extract_groups(paths, expression)
        if "time" not in fields:
            timestamps = [_read_exif_timestamp(delivery_path, path) for path in paths.loc[fields.index]]
            fields["time"] = pd.Series(timestamps, fields.index, str)
        fields = fields.reindex(paths.index, fill_value="")
        fields = fields[_find_changed_rows(fields.drop(columns="shot", errors="ignore"))]
        return fields.assign(shot=("0" + fields["shot"]).astype(np.int32)) if "shot" in fields else fields

    text_chunks = map(parse_paths, listing.chunks)
    return _build_captures(delivery_path, text_chunks, listing.chunks, options, is_partitioned=is_partitioned)


def _find_changed_rows(chunk: pd.DataFrame) -> pd.Series:
    return (chunk != chunk.shift()).any(axis=1)


def _build_captures(
    source: TablePath,
    text_chunks: Iterable[pd.DataFrame],
    path_chunks: SpillList[pd.Series],
    options: InputOptions,
    *,
    is_partitioned: bool,
) -> SpillList[Captures]:
    """Parse and partition the condensed `text_chunks`. Once they are consumed, `path_chunks` has one for each."""
    row_chunks, row_count = parse_vehicle_chunks(text_chunks, options, source)
    event_count = max(row_count, sum(map(len, path_chunks)) / NARROW_ROWS_PER_EVENT)  # an estimate
    partition_count = count_partitions(event_count) if is_partitioned else 1
    partitions = SpillList(_iterate_partitions(row_chunks, path_chunks, partition_count))
    check_rounded_identifiers(source, ((captures.rows, captures.count_photos()) for captures in partitions))
    if not needs_passenger_ids(captures.rows for captures in partitions):
        return partitions
    shot_partitions = SpillList(captures.expand_rows().assign(photo=captures.photo_paths) for captures in partitions)
    return SpillList(
        Captures(shots.drop(columns="photo"), shots["photo"], np.arange(len(shots), dtype=np.int32))
        for shots in derive_event_ids(source, shot_partitions)
    )


def _iterate_partitions(
    row_chunks: Iterable[pd.DataFrame], path_chunks: Iterable[pd.Series], partition_count: int
) -> Iterator[Captures]:
    row_table, path_table = PartitionedTable(partition_count), PartitionedTable(partition_count)
    for rows, photo_paths in zip(row_chunks, path_chunks, strict=True):
        partition_indices = assign_partitions(rows["vehicle"], partition_count)
        row_table.append(rows, partition_indices)
        path_table.append(photo_paths.to_frame("photo"), partition_indices[_find_rows(rows, photo_paths)])
    for rows, paths in zip(row_table, path_table, strict=True):
        yield Captures(rows, paths["photo"], _find_rows(rows, paths["photo"]))


def _find_rows(rows: pd.DataFrame, photo_paths: pd.Series) -> np.ndarray:
    """Return each photo's position in the condensed `rows`: that of the last row at or before its own index."""
    return (rows.index.searchsorted(photo_paths.index, "right") - 1).astype(np.int32)


def _read_exif_timestamp(delivery_path: Path, photo_path: str) -> str:
    """Return the photo's EXIF timestamp with its sub-seconds and offset, or "" if it has none."""
    from PIL import Image

    try:
        content = read_photo_file(delivery_path, photo_path, MAX_EXIF_FILE_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about corrupt EXIF data
            exif = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP", "TIFF")).getexif()
            tags = {**exif, **exif.get_ifd(EXIF_DIRECTORY_TAG)}
    except UnreadablePhotoError, OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return ""
    for tag_ids in EXIF_TIMESTAMP_TAGS:
        timestamp, subseconds, offset = (str(tags.get(tag_id, "")).strip(" \0:") for tag_id in tag_ids)
        if timestamp.strip("0: "):
            return f"{timestamp}.{subseconds or 0}{offset}"
    return ""
