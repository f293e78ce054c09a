"""Who is running this command, for the revision log and the record of deletions."""

import getpass
import os


def get_actor() -> str:
    """Return the name of the operating system account; under sudo, that of the invoking account."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except OSError:  # a container may run with a uid that has no account
        return f"uid {os.getuid()}"
