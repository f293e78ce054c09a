"""Open a command's output file, so that it is replaced atomically."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from core.errors import UsageError

# /dev/stdout and /dev/fd/N stand for open descriptors, even when they resolve to a regular file.
DESCRIPTOR_DIRECTORIES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def open_output(path: Path | None, *, private: bool = False) -> Iterator[IO[bytes]]:
    """Yield stdout for None or `-`; otherwise a stream that replaces `path` only if the block succeeds.

    A symbolic link is kept, and its target is replaced. Devices and pipes are written directly. A `private`
    file is readable by its owner only; any other keeps the permissions of the file that it replaces.
    """
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        return
    target = path.resolve()
    if path.is_dir() or not target.parent.is_dir():
        raise UsageError(f"Cannot write {path}: name a file in a directory that exists.")
    if path.exists() and (not path.is_file() or path.absolute().parent in DESCRIPTOR_DIRECTORIES):
        with path.open("wb") as stream:
            yield stream
        return
    try:
        with _replace_atomically(target, private) as stream:
            yield stream
    except OSError as error:
        if error.errno not in OUT_OF_SPACE:
            raise
        raise UsageError(f"Cannot write {path}: {error.strerror}. Any previous file is unchanged.") from error


@contextmanager
def _replace_atomically(target: Path, private: bool) -> Iterator[IO[bytes]]:
    temporary_path = target.with_name(f".maskmap-{secrets.token_hex(8)}.part")
    try:
        descriptor = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}.") from error
    try:
        with open(descriptor, "wb") as stream:
            if not private:
                with suppress(OSError):  # there is no previous file, or the file system has no permissions
                    shutil.copymode(target, temporary_path)
            yield stream
            stream.flush()
            os.fsync(descriptor)  # or a power cut after the rename could leave an empty file
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
