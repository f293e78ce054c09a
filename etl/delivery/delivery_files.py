"""Find the tables of a delivery, which is a directory or a zip."""

import logging
import os
import posixpath
import zipfile
from pathlib import Path

from etl.delivery.archives import CORRUPT_ARCHIVE_ERRORS, normalize_member_name
from etl.errors import InputError
from etl.parsing.table_files import TablePath
from etl.parsing.workbook_reader import WORKBOOK_SUFFIXES

CSV_SUFFIXES = (".csv", ".csv.gz")
TABLE_SUFFIXES = (*CSV_SUFFIXES, *WORKBOOK_SUFFIXES)
UNSUPPORTED_TABLE_SUFFIXES = (".xls", ".xlsb", ".ods", ".tsv", ".txt", ".csv.zip", ".csv.csv", ".csv.txt")
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265"),
)

log = logging.getLogger("maskmap")


def is_ignored(name: str) -> bool:
    """Return True if `name` belongs to a file system, a transfer tool or an editor rather than to an uploader."""
    return name.startswith((".", "~$")) or name in ("lost+found", "__MACOSX")


def is_zipped_delivery(path: Path) -> bool:
    return path.name.lower().endswith(".zip") and path.is_file()


def list_tables(delivery_path: Path) -> dict[str, TablePath]:
    """Return the files at the top level of a delivery that may be tables, by their names.

    In a zip, the top level is the directory of its captures table, or else that of its shallowest table.
    """
    suffixes = (*TABLE_SUFFIXES, *UNSUPPORTED_TABLE_SUFFIXES)
    if delivery_path.is_dir():
        names = [name for name in os.listdir(delivery_path) if name.lower().endswith(suffixes)]
        return {name: delivery_path / name for name in sorted(names) if not is_ignored(name)}
    if not is_zipped_delivery(delivery_path):
        problem = "is neither a directory nor a .zip" if delivery_path.exists() else "does not exist"
        raise InputError(f"{delivery_path} {problem}. A delivery is a directory or a zip with a captures.csv.")
    try:
        archive = zipfile.ZipFile(delivery_path)
    except CORRUPT_ARCHIVE_ERRORS as error:
        raise InputError(f"{delivery_path} is not a complete zip: {error}") from error
    members = {normalize_member_name(name): name for name in archive.namelist() if name.lower().endswith(suffixes)}
    paths = sorted(path for path in members if not has_ignored_part(path))
    captures_paths = [path for path in paths if posixpath.basename(path).lower().startswith("captures.")]
    root_paths = captures_paths or [path for path in paths if path.lower().endswith(TABLE_SUFFIXES)]
    depth = min((path.count("/") for path in root_paths), default=0)
    roots = sorted({posixpath.dirname(path) for path in root_paths if path.count("/") == depth})
    if captures_paths and len(roots) > 1:
        raise InputError(f"{delivery_path} holds several deliveries ({', '.join(roots[:5])}). Zip each by itself.")
    paths = [path for path in paths if posixpath.dirname(path) in roots[:1]]
    return {posixpath.basename(path): zipfile.Path(archive, members[path]) for path in paths}


def find_table(delivery_path: Path, stem: str) -> TablePath | None:
    """Return the table called `stem`, in any letter case, or None. A CSV file takes precedence over a workbook."""
    tables = list_tables(delivery_path)
    for suffixes in (CSV_SUFFIXES, WORKBOOK_SUFFIXES):
        names = [name for name in tables if name.lower().removeprefix(stem) in suffixes]
        if len(names) > 1:
            raise InputError(f"{delivery_path} has both {names[0]} and {names[1]}. Keep one.")
        if names:
            if not tables[names[0]].is_file():  # opening a named pipe would block
                raise InputError(f"{tables[names[0]]} is not a regular file.")
            return tables[names[0]]
    for name in tables:
        if name.lower().removeprefix(stem) in UNSUPPORTED_TABLE_SUFFIXES:
            log.warning("%s is not read. Save it as %s.csv or %s.xlsx.", tables[name], stem, stem)
    return None


def get_member_prefix(table: TablePath) -> str:
    """Return the directory of `table` within a zipped delivery, with a trailing slash; or "" if it has none."""
    directory = posixpath.dirname(normalize_member_name(table.at)) if isinstance(table, zipfile.Path) else ""
    return directory and f"{directory}/"


def has_ignored_part(path: str) -> bool:
    return any(map(is_ignored, path.split("/")))
