"""The error for unusable photos, labels and models."""

from core.errors import MaskmapError


class InferenceError(MaskmapError):
    """A photo, a directory of labels or a model cannot be used."""
