"""List an inbox's deliveries, and its entries that cannot be run."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from etl.delivery.delivery_files import TABLE_SUFFIXES, is_ignored, is_zipped_delivery, list_tables
from etl.errors import InputError

CAPTURES_NAMES = {f"captures{suffix}" for suffix in TABLE_SUFFIXES}
MAX_SEARCH_DEPTH = 3  # inbox/2020/07/13
YEAR_OR_MONTH_PATTERN = re.compile(r"20\d\d(?:[-/]\d\d)?")  # a directory's path within the inbox


@dataclass(frozen=True)
class SkippedEntry:
    path: Path
    reason: str
    is_unreadable: bool = False
    signature: str = ""  # of its content, so that a new upload under the same name is reported too


@dataclass
class InboxListing:
    deliveries: list[Path] = field(default_factory=list)
    skipped: list[SkippedEntry] = field(default_factory=list)


def list_inbox(inbox: Path, *, accepts_photos_alone: bool = False) -> InboxListing:
    """List the directories and zips that have a captures table, up to MAX_SEARCH_DEPTH levels down, in name order.

    Args:
        accepts_photos_alone: No captures table is required, so every directory is a delivery unless it is named for
            a year or a month.
    """
    return _InboxScanner(inbox, accepts_photos_alone).list_entries(_read_directory(inbox), MAX_SEARCH_DEPTH)


def _read_directory(directory: Path) -> list[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        return [entry for entry in entries if not is_ignored(entry.name)]


@lru_cache(maxsize=4096)
def _has_captures_table(zip_path: Path, size: int, mtime_ns: int) -> bool:
    """Look into a zip, which is slow if it is large. `size` and `mtime_ns` invalidate the cache."""
    return not CAPTURES_NAMES.isdisjoint(map(str.lower, list_tables(zip_path)))


@dataclass(frozen=True)
class _InboxScanner:
    inbox: Path
    accepts_photos_alone: bool

    def list_entries(self, entries: list[os.DirEntry[str]], depth: int) -> InboxListing:
        listing = InboxListing()
        for entry in sorted(entries, key=lambda entry: entry.name):
            path = Path(entry.path)
            try:
                nested = self._list_directory(path, depth) if entry.is_dir() else self._list_file(path)
            except OSError as error:
                listing.skipped.append(SkippedEntry(path, f"it cannot be read ({error.strerror})", is_unreadable=True))
            else:
                listing.deliveries += nested.deliveries
                listing.skipped += nested.skipped
        return listing

    def _list_file(self, path: Path) -> InboxListing:
        if path.is_symlink() and not path.exists():
            reason = f"it links to {path.readlink()}, which does not exist"
        elif not is_zipped_delivery(path):
            reason = "it is a file; a delivery is a directory or a zip with a captures.csv"
        else:
            status = path.stat()
            try:
                if _has_captures_table(path, status.st_size, status.st_mtime_ns) or self.accepts_photos_alone:
                    return InboxListing(deliveries=[path])
                reason = "it is a zip with no captures.csv"
            except InputError as error:
                reason = str(error).replace(str(path), "it", 1).removesuffix(".")
        return InboxListing(skipped=[SkippedEntry(path, reason)])

    def _list_directory(self, directory: Path, depth: int) -> InboxListing:
        """List `directory`. If it holds no delivery, it is skipped as a whole, so that its photos are not listed."""
        entries = _read_directory(directory)
        if not entries:
            return InboxListing()
        is_calendar_level = YEAR_OR_MONTH_PATTERN.fullmatch(str(directory.relative_to(self.inbox)))
        has_captures_table = any(entry.name.lower() in CAPTURES_NAMES for entry in entries)
        if has_captures_table or (self.accepts_photos_alone and not is_calendar_level):
            return InboxListing(deliveries=[directory])
        if depth > 1 and any(entry.is_dir() or entry.name.lower().endswith(".zip") for entry in entries):
            listing = self.list_entries(entries, depth - 1)
            if listing.deliveries or not listing.skipped or any(entry.is_unreadable for entry in listing.skipped):
                return listing
        reason = f"it has no captures.csv within {MAX_SEARCH_DEPTH} levels of the inbox"
        return InboxListing(skipped=[SkippedEntry(directory, reason)])
