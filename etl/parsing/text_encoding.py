"""Detect the character encoding of an input file."""

import io
from itertools import filterfalse, islice

import chardet

ENCODING_SAMPLE_BYTES = 32_000_000
SUPPORTED_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
MAX_MOJIBAKE_SAMPLE_LINES = 2_000  # that are not ASCII


def detect_encoding(content: bytes) -> str:
    """Return the codec name for `content`, of which the first ENCODING_SAMPLE_BYTES are examined.

    Raises:
        UnicodeError: `content` is UTF-8 with invalid bytes, which chardet reports as Windows-1252.
    """
    result = chardet.detect(
        content, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=SUPPORTED_ENCODINGS, compat_names=False
    )
    encoding = result["encoding"] or "utf-8"  # None for binary data
    if encoding == "cp1252":
        _check_no_mojibake(content)
    return encoding


def _check_no_mojibake(content: bytes) -> None:
    from ftfy import badness  # slow to import

    lines = islice(filterfalse(bytes.isascii, io.BytesIO(content)), MAX_MOJIBAKE_SAMPLE_LINES)
    if not badness.is_bad(b"".join(lines).decode("cp1252", "replace")):
        return
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise UnicodeError(
            f"it has UTF-8 text, but the byte 0x{content[error.start]:02X} on line {line_number} is not UTF-8. "
            "Correct that line, or save the whole file in one encoding."
        ) from error
