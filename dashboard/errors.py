"""Errors that prevent the server from starting."""

from core.errors import MaskmapError


class ServerError(MaskmapError):
    """The server cannot listen on the requested host and port."""
