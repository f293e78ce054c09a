"""List the photos of a delivery that has no captures table."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from etl.delivery.archives import ARCHIVE_SUFFIXES, CORRUPT_ARCHIVE_ERRORS, open_archive, open_nested_archive
from etl.delivery.delivery_files import PHOTO_SUFFIXES, has_ignored_part, is_ignored, is_zipped_delivery
from etl.errors import InputError, PhotoReadError
from etl.parsing.path_validation import PhotoPathValidator, is_trusted_link
from etl.parsing.spill import SpillList, sort_externally

MAX_PHOTO_COUNT = 60_000_000
PATHS_PER_CHUNK = 100_000


class PhotoListing(NamedTuple):
    """The relative paths of all photos and clips of a delivery, including those inside archives."""

    chunks: SpillList[pd.Series]  # sorted, and indexed by position in the whole listing
    photo_count: int
    validator: PhotoPathValidator  # has the symlinks among the photos


class DeliverySource:
    """A delivery's path. Identifying and parsing the delivery share its `photo_listing`, so the tree is walked once."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def photo_listing(self) -> PhotoListing:
        validator = PhotoPathValidator(self.path)
        sorted_paths = sort_externally(_iterate_photo_paths(self.path, validator))
        chunks = SpillList[pd.Series]()
        photo_count = 0
        for batch in batched(sorted_paths, PATHS_PER_CHUNK, strict=False):
            chunks.append(pd.Series(batch, pd.RangeIndex(photo_count, photo_count + len(batch)), str))
            photo_count += len(batch)
        return PhotoListing(chunks, photo_count, validator)


def _iterate_photo_paths(delivery_path: Path, validator: PhotoPathValidator) -> Iterator[str]:
    if is_zipped_delivery(delivery_path):
        paths = _iterate_zipped_paths(delivery_path)
    else:
        paths = _iterate_directory_paths(delivery_path, validator)
    for index, path in enumerate(path for path in paths if path.lower().endswith(PHOTO_SUFFIXES)):
        if index == MAX_PHOTO_COUNT:
            raise InputError(f"{delivery_path} has more than {MAX_PHOTO_COUNT:,} photos. Split it.")
        # A file name that is not UTF-8 gets a replacement character, for which its photo is rejected.
        yield path if path.isascii() else os.fsencode(path).decode(errors="replace")


def _iterate_directory_paths(delivery_directory: Path, validator: PhotoPathValidator) -> Iterator[str]:
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            with os.scandir(delivery_directory / prefix) as entries:
                for entry in entries:
                    if is_ignored(entry.name):
                        continue
                    path = prefix + entry.name
                    if entry.is_dir(follow_symlinks=False) or (not prefix and _is_linked_directory(entry)):
                        prefixes.append(f"{path}/")
                    elif path.lower().endswith(ARCHIVE_SUFFIXES) and entry.is_file(follow_symlinks=False):
                        members = open_archive(Path(entry.path)).members
                        yield from (f"{path}/{name}" for name in members if not has_ignored_part(name))
                    else:
                        if entry.is_symlink():
                            validator.add_link(Path(entry.path))
                        yield path
        except OSError as error:
            raise PhotoReadError(f"Cannot list {error.filename}: {error.strerror}. Fix that and run again.") from error


def _is_linked_directory(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and is_trusted_link(Path(entry.path))


def _iterate_zipped_paths(zip_path: Path) -> Iterator[str]:
    archive = open_archive(zip_path)
    for path in archive.members:
        if has_ignored_part(path):
            continue
        if not path.lower().endswith(ARCHIVE_SUFFIXES):
            yield path
            continue
        try:
            members = open_nested_archive(archive, path).members
        except CORRUPT_ARCHIVE_ERRORS as error:
            raise InputError(f"Cannot read {path} in {zip_path}: {error}") from error
        yield from (f"{path}/{name}" for name in members if not has_ignored_part(name))
