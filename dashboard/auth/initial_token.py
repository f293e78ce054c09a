"""The credential that gives admin access until the first user is created."""

import secrets
from pathlib import Path

from filelock import FileLock

TOKEN_FILE_NAME = "token"
OWNER_ONLY_MODE = 0o600


def load_initial_token(data_directory: Path) -> str:
    """Return the token stored in `data_directory`. Create one if it is missing, empty or readable by others."""
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data_directory / TOKEN_FILE_NAME
    with FileLock(path.with_suffix(".lock")):
        is_private = path.exists() and not path.stat().st_mode & 0o077
        if is_private and (token := path.read_text().strip()):
            return token
        token = secrets.token_urlsafe(32)
        path.unlink(missing_ok=True)
        path.touch(OWNER_ONLY_MODE, exist_ok=False)
        path.write_text(token)
    return token
