"""The errors of the database layer."""

from pathlib import Path

from core.errors import MaskmapError


class DatabaseError(MaskmapError):
    """The database cannot be installed, started or reached. The message gives the cause."""


class CorruptBackupError(DatabaseError):
    """A file given to `restore` is damaged, incomplete or not a backup."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is corrupt, or is not a maskmap backup: {cause}. Nothing was restored.")
