"""Read the tables of one GTFS feed, and report the rows that cannot be used."""

import logging
import zipfile
from collections.abc import Collection
from pathlib import Path, PurePath

import pandas as pd

from core.identifiers import normalize_identifiers
from etl.errors import InputError
from etl.parsing.csv_reader import SURPLUS_COLUMN, EmptyTableError, MissingColumnError, read_table
from etl.parsing.table_files import TablePath, open_zip

MAX_LISTED_VALUES = 5

log = logging.getLogger("maskmap")


class GtfsFeed:
    """A zip or a directory, with the feed's files at any depth."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files = {name: file for name, file in _list_files(path).items() if name.suffix.lower() in (".txt", ".csv")}
        roots = {name.parent for name in files if name.stem.lower() == "routes" and "__MACOSX" not in name.parts}
        if len(roots) != 1:
            raise InputError(f"{path} holds {len(roots)} files named routes.txt, and a GTFS feed has one.")
        # In name order, so that NAME.txt takes precedence over NAME.csv.
        self.files = {name.stem.lower(): files[name] for name in sorted(files) if name.parent in roots}

    def read_table(self, name: str, required: Collection[str], optional: Collection[str] = ()) -> pd.DataFrame:
        """Read the table `name`. An absent or empty file has no rows, and an absent `optional` column is blank."""
        try:
            file = self.files.get(name)
            rows = read_table(file, required, [*optional, SURPLUS_COLUMN]) if file else pd.DataFrame()
        except EmptyTableError:
            rows = pd.DataFrame()
        if SURPLUS_COLUMN in rows:
            line_numbers = rows.index[rows[SURPLUS_COLUMN] != ""]
            self.log_warning(
                f"{name}.txt has more fields than its header, perhaps by an unquoted comma, on lines", line_numbers
            )
        return rows.reindex(columns=[*required, *optional], fill_value="").astype(str)

    def read_optional_columns(
        self, name: str, columns: Collection[str], optional: Collection[str] = ()
    ) -> pd.DataFrame:
        """Read the table `name`, or return no rows if it lacks one of `columns`."""
        try:
            return self.read_table(name, columns, optional)
        except MissingColumnError:
            return pd.DataFrame(columns=[*columns, *optional], dtype=str)

    def log_warning(self, problem: str, values: Collection[object]) -> None:
        """Log `problem` with the first few distinct `values`, unless there are none."""
        distinct_values = pd.Series(values).drop_duplicates().tolist()
        if distinct_values:
            examples = ", ".join(map(repr, distinct_values[:MAX_LISTED_VALUES]))
            omitted_count = len(distinct_values) - MAX_LISTED_VALUES
            suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
            log.warning("%s: %s: %s%s.", self.path, problem, examples, suffix)


def _list_files(path: Path) -> dict[PurePath, TablePath]:
    if path.is_dir():
        return {file: file for file in path.rglob("*")}
    try:
        archive = open_zip(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot open {path} as a GTFS zip or directory: {error}") from error
    return {PurePath(name.replace("\\", "/")): zipfile.Path(archive, name) for name in archive.namelist()}


def resolve_references(references: pd.Series, identifiers: pd.Series) -> pd.Series:
    """Respell the `references` that match one of `identifiers` but for a spreadsheet's formatting: `1` for `001`."""
    distinct_references = references.drop_duplicates()
    dangling = distinct_references[~distinct_references.isin(identifiers)]
    if dangling.empty:
        return references
    distinct_identifiers = identifiers.drop_duplicates()
    by_canonical = distinct_identifiers.set_axis(normalize_identifiers(distinct_identifiers))
    by_canonical = by_canonical[~by_canonical.index.duplicated(keep=False)]
    respellings = normalize_identifiers(dangling).map(by_canonical).set_axis(dangling).dropna()
    return references.map(respellings).fillna(references).astype(str) if len(respellings) else references
