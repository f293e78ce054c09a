"""Enumerations that several packages share. Their values are stored and exported."""

from enum import StrEnum


class Verdict(StrEnum):
    """An event's class. The stored count arrays are indexed in this order."""

    MASK = "mask"
    INCORRECT = "incorrect"
    NONE = "none"
    NO_FACE = "no_face"
    UNREADABLE = "unreadable"


class PhotoQuality(StrEnum):
    """The exposure or sharpness class of an event's photo."""

    GOOD = "good"
    DARK = "dark"
    BRIGHT = "bright"
    BLURRED = "blurred"


class Role(StrEnum):
    """A user's role. Each has all the permissions of those before it."""

    VIEWER = "viewer"
    ANALYST = "analyst"
    ADMIN = "admin"


class AccessAction(StrEnum):
    """The kind of an access log entry."""

    SIGN_IN = "sign_in"
    SIGN_IN_FAILED = "sign_in_failed"
    SIGN_OUT = "sign_out"
    DENIED = "denied"
    VIEW_PHOTO = "view_photo"
    EXPORT = "export"
    EXPORT_PHOTOS = "export_photos"
    LABEL = "label"
    AUDIT = "audit"
    EXCLUDE = "exclude"
    RETRACT = "retract"
    ERASE = "erase"
    BACKUP = "backup"
    USER = "user"


# The values as plain strings, for DataFrame columns, categories and NumPy arrays.
VERDICTS = tuple(verdict.value for verdict in Verdict)
MASK_CLASSES = (Verdict.MASK.value, Verdict.INCORRECT.value, Verdict.NONE.value)  # the verdicts that count as `judged`
PHOTO_QUALITIES = tuple(quality.value for quality in PhotoQuality)
QUALITY_DEFECTS = tuple(quality.value for quality in PhotoQuality if quality is not PhotoQuality.GOOD)
