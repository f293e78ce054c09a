"""Detect whether an upload has changed since it was run, and whether it has finished."""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from etl.delivery.delivery_files import PHOTO_SUFFIXES, TABLE_SUFFIXES
from etl.errors import InputError

MARKER_NAMES = {"done", "done.txt", ".done", "_success"}
PARTIAL_SUFFIXES = (".part", ".partial", ".filepart", ".tmp", ".crdownload")
MAX_DEPTH = 32  # directory levels within a delivery


@dataclass(frozen=True)
class UploadState:
    signature: str  # `get_top_level_signature`, then a digest of the whole tree
    changed_at: float  # the latest ctime, which copying tools cannot set back; by the file system's clock
    is_marked: bool  # a marker file was written after everything else
    has_partial_file: bool


def get_top_level_signature(path: Path) -> str:
    """Return a file's size and mtime, or a digest of a directory's entry names and its tables' sizes and mtimes."""
    if not path.is_dir():
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    records = []
    for name in sorted(os.listdir(path)):
        records.append(name)
        if name.lower().endswith(TABLE_SUFFIXES):
            table = path / name
            if not table.is_file():
                raise InputError(f"{table} is not a regular file.")
            status = table.stat()
            records.append(f"{status.st_size} {status.st_mtime_ns}")
    return _hash_records(records)


def read_upload_state(path: Path) -> UploadState:
    """Scan a directory tree or a single file. The signature depends on neither its location nor any ctime."""
    root_status = path.stat()
    top_level_signature = get_top_level_signature(path)
    if not path.is_dir():
        is_partial = path.name.lower().endswith(PARTIAL_SUFFIXES)
        return UploadState(top_level_signature, root_status.st_ctime, is_marked=False, has_partial_file=is_partial)
    records = []
    changed_at, marked_at, has_partial_file = root_status.st_ctime, 0.0, False
    for name, status in _walk_tree(path):
        if status is None:
            records.append(name)
            continue
        records.append(f"{name} {status.st_size} {status.st_mtime_ns}")
        changed_at = max(changed_at, status.st_ctime)
        has_partial_file |= name.lower().endswith(PARTIAL_SUFFIXES)
        if name.lower() in MARKER_NAMES:
            marked_at = max(marked_at, status.st_ctime)
    signature = f"{top_level_signature}:{_hash_records(sorted(records))}"
    return UploadState(signature, changed_at, marked_at >= changed_at - 1, has_partial_file)


def _walk_tree(root: Path) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield the relative name and status of everything under `root` but photos.

    A day has millions of photos, so each directory yields only their number, with no status.
    """
    pending = [""]
    while pending:
        prefix = pending.pop()
        if prefix.count("/") > MAX_DEPTH:
            raise InputError(f"{root} has directories nested more than {MAX_DEPTH} levels deep.")
        photo_count = 0
        try:
            with os.scandir(root / prefix) as entries:
                for entry in entries:
                    if entry.name.lower().endswith(PHOTO_SUFFIXES):
                        photo_count += 1
                        continue
                    follow_symlinks = not prefix and _is_trusted_link(entry)
                    yield prefix + entry.name, entry.stat(follow_symlinks=follow_symlinks)
                    if entry.is_dir(follow_symlinks=follow_symlinks):
                        pending.append(f"{prefix}{entry.name}/")
        except FileNotFoundError:  # renamed during the scan, so the upload is in progress
            yield f"{prefix}.part", root.stat()
        except OSError as error:  # such as lost+found; if photos are in there, the run fails with the cause
            yield f"{prefix} errno {error.errno}", None
        yield f"{prefix} {photo_count} photos", None


def _is_trusted_link(entry: os.DirEntry[str]) -> bool:
    """Return True if `entry` is a symlink to a file or directory of the link's own owner."""
    if not entry.is_symlink() or not os.path.exists(entry.path):
        return False
    return entry.stat().st_uid == entry.stat(follow_symlinks=False).st_uid


def _hash_records(records: list[str]) -> str:
    return hashlib.blake2b(os.fsencode("\0".join(records)), digest_size=16).hexdigest()


def get_idle_time(state: UploadState, state_directory: Path) -> timedelta:
    """Return how long the upload has been unchanged.

    If the inbox's clock is ahead of ours, that is the time since `state` was first seen, which an empty file in
    `state_directory` records.
    """
    first_seen_file = state_directory / _hash_records([state.signature, str(state.changed_at)])
    if not first_seen_file.exists():
        if state.changed_at <= time.time():
            return timedelta(seconds=time.time() - state.changed_at)
        state_directory.mkdir(parents=True, exist_ok=True)
        first_seen_file.touch()
    return timedelta(seconds=max(0, time.time() - first_seen_file.stat().st_mtime))
