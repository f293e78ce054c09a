"""The errors of reading a city's files and running a delivery."""

from core.errors import MaskmapError


class InputError(MaskmapError):
    """A file cannot be used. The message gives its path, the cause and the fix."""


class PhotoReadError(InputError):
    """An I/O error prevented reading a photo. The run can be resumed once its cause is fixed."""


class WorkerError(MaskmapError):
    """The workers cannot be reached, or fail on every task."""


def is_permanent(error: Exception) -> bool:
    """Return True if `error` will recur until the delivery's files are changed, so that a retry is pointless."""
    if isinstance(error.__cause__, OSError) and error.__cause__.errno:
        return False
    return isinstance(error, InputError) and not isinstance(error, PhotoReadError)
