"""Read a delivery's photos by path, from its directory or from archives.

Paths are joined as strings: with pathlib, a missing photo would take several times as long.
"""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from etl.delivery.archives import (
    ARCHIVE_MEMBER_PATTERN,
    CORRUPT_ARCHIVE_ERRORS,
    fold_name,
    open_archive,
    open_nested_archive,
)
from etl.errors import PhotoReadError

MAX_FOLDED_ENTRIES = 100_000  # of one directory, that are indexed for lookups in another letter case
# These mean that the path is not that of a regular file, or that its data is corrupt (None, from a decompressor).
# Every other errno is a storage fault, which may be transient.
PERMANENT_ERRNOS = {
    None,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.ENXIO,
    errno.EINVAL,
    errno.EILSEQ,
}


class UnreadablePhotoError(Exception):
    """A photo is missing or corrupt. The message gives the reason."""


def read_image_bytes(delivery_path: Path, photo_paths: Sequence[str]) -> Iterator[bytes]:
    """Lazily yield each photo as an encoded image, and each video clip as a few. Skip missing and corrupt files.

    Raises:
        PhotoReadError: An I/O error occurred.
    """
    # Imported here, so that the main process can import this module without OpenCV.
    from inference.imaging.clip_frames import is_clip, sample_clip_frames
    from inference.imaging.image_decoding import MAX_IMAGE_BYTES

    for photo_path in photo_paths:
        try:
            content = read_photo_file(delivery_path, photo_path, MAX_IMAGE_BYTES + 1)  # decoding refuses that size
        except UnreadablePhotoError:
            continue
        if is_clip(content):
            yield from sample_clip_frames(content)
        else:
            yield content


def read_photo_file(delivery_path: Path, photo_path: str, max_bytes: int) -> bytes:
    """Read at most `max_bytes` of a file of the delivery, which is a directory or a zip.

    Raises:
        UnreadablePhotoError: The file is missing or corrupt.
        PhotoReadError: An I/O error occurred.
    """
    try:
        try:
            return _read_path(delivery_path, photo_path, max_bytes)
        except FileNotFoundError:
            return _read_path(delivery_path, _correct_letter_case(delivery_path, photo_path), max_bytes)
    except OSError as error:
        if error.errno not in PERMANENT_ERRNOS:
            message = f"Cannot read the photo {delivery_path / photo_path}: {error.strerror}. Fix that and run again."
            raise PhotoReadError(message) from error
        check_link_target(delivery_path, photo_path)
        raise UnreadablePhotoError("it was not found" if error.errno else "its archive is corrupt") from error
    except KeyError as error:
        raise UnreadablePhotoError("it was not found in its archive") from error
    except CORRUPT_ARCHIVE_ERRORS as error:
        raise UnreadablePhotoError("its archive is corrupt or encrypted") from error


def check_link_target(delivery_path: Path, photo_path: str) -> None:
    """Raise PhotoReadError if `photo_path` is under a dangling top-level symlink, as when its disk is not mounted."""
    top_level_name, separator, _ = os.path.normpath(photo_path).partition("/")
    link = f"{delivery_path}/{top_level_name}"
    if separator and os.path.islink(link) and not os.path.exists(link):
        raise PhotoReadError(f"{link} links to {os.readlink(link)}, which does not exist. Mount it and run again.")


def _read_path(delivery_path: Path, photo_path: str, max_bytes: int) -> bytes:
    member_match = ARCHIVE_MEMBER_PATTERN.fullmatch(photo_path)
    if delivery_path.name.lower().endswith(".zip") and delivery_path.is_file():
        archive = open_archive(delivery_path)
        if member_match and photo_path not in archive.members:
            return open_nested_archive(archive, member_match[1]).read_member(member_match[2], max_bytes)
        return archive.read_member(photo_path, max_bytes)
    if member_match and (archive_path := delivery_path / member_match[1]).is_file():
        return open_archive(archive_path).read_member(member_match[2], max_bytes)
    # O_NONBLOCK, so that a named pipe cannot hang the run.
    descriptor = os.open(f"{delivery_path}/{photo_path}", os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, min(os.fstat(descriptor).st_size, max_bytes))
    finally:
        os.close(descriptor)


def _correct_letter_case(delivery_directory: Path, photo_path: str) -> str:
    """Return `photo_path` in the letter case of the existing file. Raise FileNotFoundError if there is none.

    Path validation saw only the original spelling, so no symlink is followed from the first corrected name on.
    """
    directory, names, is_corrected = str(delivery_directory), [], False
    for name in os.path.normpath(photo_path).split("/"):
        if not os.path.lexists(f"{directory}/{name}") and os.path.isdir(directory):
            name, is_corrected = _find_entry_name(directory, name), True
        directory += f"/{name}"
        names.append(name)
        if is_corrected and os.path.islink(directory):
            raise FileNotFoundError(errno.ENOENT, photo_path)
    return "/".join(names)


def _find_entry_name(directory: str, name: str) -> str:
    """Return the entry of `directory` that is `name` in another letter case, or else raise FileNotFoundError."""
    stem, suffix = os.path.splitext(name)
    for candidate in (stem + suffix.lower(), stem + suffix.upper()):  # the usual case, which needs no listing
        if candidate != name and os.path.lexists(f"{directory}/{candidate}"):
            return candidate
    if entry_name := _index_directory(directory, os.stat(directory).st_mtime_ns).get(fold_name(name)):
        return entry_name
    raise FileNotFoundError(errno.ENOENT, name)


@lru_cache(maxsize=8)
def _index_directory(directory: str, mtime_ns: int) -> dict[str, str]:
    """Map folded names to the entries of `directory`. `mtime_ns` invalidates the cache."""
    with suppress(PermissionError), os.scandir(directory) as entries:
        return {fold_name(entry.name): entry.name for entry in islice(entries, MAX_FOLDED_ENTRIES)}
    return {}
