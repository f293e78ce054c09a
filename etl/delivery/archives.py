"""Read members of zip and tar archives by name. A truncated archive still yields its complete members."""

import io
import lzma
import os
import re
import struct
import tarfile
import unicodedata
import weakref
import zipfile
import zlib
from collections.abc import Callable, Mapping
from compression import zstd
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import IO

from etl.errors import InputError

type StreamOpener = Callable[[], IO[bytes]]

ARCHIVE_SUFFIXES = (".zip", ".tar")
ARCHIVE_MEMBER_PATTERN = re.compile(r"(.+?\.(?:zip|tar))/(.+)", re.IGNORECASE)
MAX_NESTED_ARCHIVE_BYTES = 500 * 10**6  # an archive inside another is read into memory
CORRUPT_ARCHIVE_ERRORS = (
    ValueError,
    EOFError,
    OverflowError,
    RuntimeError,  # an encrypted member, or an unsupported compression method
    struct.error,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    tarfile.TarError,
)

# A zip member's local header: signature, flags, method, CRC, compressed size, size, name length, extra length.
LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
LOCAL_SIGNATURE = b"PK\x03\x04"
SIZES_DEFERRED_FLAG = 0x8
UTF8_FLAG = 0x800


def fold_name(name: str) -> str:
    """Return a key that is equal for names that Windows or macOS would take for the same file."""
    return unicodedata.normalize("NFC", name).casefold()


class Archive[Member]:
    """An index of an archive's regular files, by normalised name."""

    def __init__(self, members: Mapping[str, Member], read: Callable[[Member, int], bytes]) -> None:
        self.members = members
        self._read = read

    @cached_property
    def _names_by_folded_name(self) -> dict[str, str]:
        return {fold_name(name): name for name in self.members}

    def read_member(self, name: str, max_bytes: int) -> bytes:
        """Read at most `max_bytes` of the member `name`, ignoring letter case if need be. Raise KeyError if absent."""
        name = os.path.normpath(name)
        if name not in self.members:
            name = self._names_by_folded_name[fold_name(name)]
        return self._read(self.members[name], max_bytes)


def open_archive(path: Path) -> Archive:
    """Index the archive at `path`. Indexing is slow, so events are ordered by archive and the result is cached."""
    status = path.stat()
    return index_archive_file(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def index_archive_file(path: Path, size: int, mtime_ns: int) -> Archive:
    """Index the archive at `path`. `size` and `mtime_ns` invalidate the cache when the file changes."""
    return _index_archive(path.name, lambda: path.open("rb"), size)


@lru_cache(maxsize=2)
def open_nested_archive(outer: Archive, name: str) -> Archive:
    """Index the archive that is the member `name` of `outer`."""
    content = outer.read_member(name, MAX_NESTED_ARCHIVE_BYTES + 1)
    if len(content) > MAX_NESTED_ARCHIVE_BYTES:
        raise InputError(
            f"{name} is over {MAX_NESTED_ARCHIVE_BYTES // 10**6} MB, the limit for an archive inside a zipped "
            "delivery. Unzip the delivery."
        )
    return _index_archive(name, partial(io.BytesIO, content), len(content))


def normalize_member_name(name: str) -> str:
    return os.path.normpath(name.replace("\\", "/").lstrip("/"))


def _index_archive(name: str, open_stream: StreamOpener, size: int) -> Archive:
    if name.lower().endswith(".tar"):
        return _index_tar(open_stream, size)
    stream = open_stream()
    try:
        zip_file = zipfile.ZipFile(stream)
    except CORRUPT_ARCHIVE_ERRORS:
        stream.close()
        return _index_truncated_zip(open_stream)
    members = {normalize_member_name(member.filename): member for member in zip_file.infolist() if not member.is_dir()}
    archive = Archive(members, lambda member, max_bytes: zip_file.open(member).read(max_bytes))
    weakref.finalize(archive, stream.close)
    return archive


def _index_tar(open_stream: StreamOpener, archive_size: int) -> Archive:
    spans = {}
    # With `ignore_zeros`, indexing continues after a corrupt header.
    with (
        suppress(*CORRUPT_ARCHIVE_ERRORS),
        open_stream() as stream,
        tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True) as tar_file,
    ):
        for member in tar_file:
            if member.isfile() and member.offset_data + member.size <= archive_size:
                spans[normalize_member_name(member.name)] = (member.offset_data, member.size)

    def read_span(span: tuple[int, int], max_bytes: int) -> bytes:
        offset, size = span
        with open_stream() as stream:
            stream.seek(offset)
            return stream.read(min(size, max_bytes))

    return Archive(spans, read_span)


def _index_truncated_zip(open_stream: StreamOpener) -> Archive:
    """Index a zip that has lost its central directory, from its local headers.

    Indexing stops at a member whose header omits its size, as in a zip that was written to a stream.
    """
    entries = {}
    with suppress(*CORRUPT_ARCHIVE_ERRORS), open_stream() as stream:
        while True:
            header = LOCAL_HEADER.unpack(stream.read(LOCAL_HEADER.size))
            signature, flags, method, crc, compressed_size, size, name_length, extra_length = header
            if signature != LOCAL_SIGNATURE or flags & SIZES_DEFERRED_FLAG:
                break
            member = zipfile.ZipInfo(stream.read(name_length).decode("utf-8" if flags & UTF8_FLAG else "cp437"))
            member.compress_type, member.CRC = method, crc
            member.compress_size, member.file_size = compressed_size, size
            entries[normalize_member_name(member.filename)] = (stream.seek(extra_length, os.SEEK_CUR), member)
            stream.seek(compressed_size, os.SEEK_CUR)

    def read_entry(entry: tuple[int, zipfile.ZipInfo], max_bytes: int) -> bytes:
        offset, member = entry
        with open_stream() as stream:
            stream.seek(offset)
            return zipfile.ZipExtFile(stream, "r", member).read(max_bytes)

    return Archive(entries, read_entry)
