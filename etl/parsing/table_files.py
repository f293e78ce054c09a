"""Open plain, gzipped and zipped input files within the size limits."""

import csv
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from etl.errors import InputError

MAX_ROWS = 60_000_000
MAX_EXPANDED_BYTES = 8 * 10**9
MAX_COMPRESSION_RATIO = 200  # real tables compress by less than 30
RATIO_EXEMPT_BYTES = 500 * 10**6  # a table up to this size may have any compression ratio
READ_SIZE = 1 << 20  # bytes
# RuntimeError is zipfile's, for an encrypted member or an unsupported compression method.
READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    csv.Error,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
)

type TablePath = Path | zipfile.Path


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open the zip at `path`, unless its members total more than MAX_EXPANDED_BYTES."""
    archive = zipfile.ZipFile(path)
    if sum(member.file_size for member in archive.infolist()) > MAX_EXPANDED_BYTES:
        raise InputError(f"{path} expands to more than {MAX_EXPANDED_BYTES // 10**9} GB.")
    return archive


@contextmanager
def convert_read_errors(path: TablePath) -> Iterator[None]:
    """Re-raise an I/O, decompression or parser error of the block as an InputError that names `path`."""
    try:
        yield
    except READ_ERRORS as error:
        raise InputError(f"Cannot read {path}: {error}") from error


@contextmanager
def open_binary(path: TablePath) -> Iterator[IO[bytes]]:
    """Yield the content of `path`, decompressed if it is a `.gz`. A read error in the block raises InputError."""
    with convert_read_errors(path), path.open("rb") as stream:
        yield cast("IO[bytes]", gzip.GzipFile(fileobj=stream)) if path.name.lower().endswith(".gz") else stream


def iterate_byte_blocks(path: TablePath) -> Iterator[bytes]:
    """Yield the decompressed content of `path`. Raise InputError as soon as it exceeds a size limit."""
    byte_count = line_count = 0
    with open_binary(path) as stream:
        stored_size = path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).compress_size
        max_expansion = max(RATIO_EXEMPT_BYTES, stored_size * MAX_COMPRESSION_RATIO)
        while block := stream.read(READ_SIZE):
            byte_count += len(block)
            line_count += block.count(b"\n") or block.count(b"\r")
            if line_count > MAX_ROWS:
                raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Split it.")
            if byte_count > MAX_EXPANDED_BYTES:
                raise InputError(f"{path} holds more than {MAX_EXPANDED_BYTES // 10**9} GB. Split it.")
            if byte_count > max_expansion:
                raise InputError(
                    f"{path} expands to more than {MAX_COMPRESSION_RATIO} times its size, which is the limit. "
                    "Check it for repeated rows and oversized fields."
                )
            yield block


def check_size_limits(path: TablePath) -> None:
    """Scan `path` without parsing it, so that an oversized table is refused before it fills the memory."""
    for _ in iterate_byte_blocks(path):
        pass
