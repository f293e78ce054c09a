"""The errors of an invalid request for estimates."""

from core.errors import MaskmapError


class SelectionError(MaskmapError):
    """A selection or an export is invalid. `template` is a message id, so that pages can translate it."""

    def __init__(self, template: str, **values: object) -> None:
        super().__init__(template.format(**values))
        self.template = template
        self.values = values


class NoCityError(SelectionError):
    """No city has been loaded into the database."""


class ForbiddenSelectionError(SelectionError):
    """A selection needs a higher role than the user has."""
