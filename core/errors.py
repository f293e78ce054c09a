"""The base class of the errors that a user can cause. Commands print them without a traceback."""


class MaskmapError(Exception):
    """An error whose message is addressed to the user."""


class UsageError(MaskmapError):
    """A setting or an option cannot be used. The message says which, and why."""


USER_ERRORS = (MaskmapError, OSError)


def describe_error(error: Exception) -> str:
    """Return a message for `error`. An unexpected error is prefixed with its type."""
    if isinstance(error, USER_ERRORS):
        return str(error)
    if driver_error := getattr(error, "orig", None):  # SQLAlchemy's own message adds the statement
        return f"Cannot use the database: {str(driver_error).strip()}"
    return f"{type(error).__name__}: {error}"
