"""Translate MASKMAP_PHOTO_NAMES, such as `{vehicle}/{time}_{shot}.jpg`, to a regular expression."""

import re
from string import Formatter

from etl.errors import InputError

MAX_PATTERN_LENGTH = 300  # characters
_DATE = r"(?:\d{4}[-_./]?\d\d[-_./]?\d\d|\d\d[-_.]\d\d[-_.]\d{4})"
_TIME_OF_DAY = r"\d\d[-_.:h]?\d\d(?:[-_.:m]?\d\d(?:[.,]\d+|\d{3})?s?)?(?:Z|(?:GMT|UTC)?[+-]\d\d:?\d\d)?"
_EPOCH = r"\d{10,19}(?:\.\d+)?"
# A timestamp is matched by its structure, since it may contain the characters that separate the fields.
FIELD_PATTERNS = {
    "vehicle": r"[^/]+?",
    "time": rf"{_DATE}[-_T /]?{_TIME_OF_DAY}|{_EPOCH}",
    "date": _DATE,
    "event": r"[^/]+?",
    "line": r"[^/]+?",
    "shot": r"\d{1,9}",
}


def compile_path_pattern(pattern: str) -> str:
    """Return an RE2 expression with a named group for each field of `pattern`.

    It matches the end of a path, from any directory on, in any letter case and with any file extension. `*` matches
    any text within a directory or file name.
    """
    error_prefix = f"MASKMAP_PHOTO_NAMES is {pattern[:MAX_PATTERN_LENGTH]!r}"
    if len(pattern) > MAX_PATTERN_LENGTH or not pattern.isprintable():
        raise InputError(f"{error_prefix}, but must have at most {MAX_PATTERN_LENGTH} printable characters.")
    stem = re.sub(r"\.(?:[A-Za-z]\w{1,3}|\*)$", "", pattern.strip().replace("\\", "/")).removeprefix("./")
    try:
        parts = [(literal, name and name.lower(), spec) for literal, name, spec, _ in Formatter().parse(stem)]
    except ValueError as error:
        raise InputError(f"{error_prefix}, whose braces do not match.") from error
    names = [name for _, name, _ in parts]
    if "vehicle" not in names:
        raise InputError(f"{error_prefix}, but must have {{vehicle}}, as in '{{vehicle}}/{{time}}_{{shot}}.jpg'.")

    field_patterns = FIELD_PATTERNS | ({"time": f"{FIELD_PATTERNS['time']}|{_TIME_OF_DAY}"} if "date" in names else {})
    expression = ""
    for index, (literal, name, spec) in enumerate(parts):
        expression += "[^/]*?".join(map(_escape_literal, literal.split("*")))
        if name is None:
            continue
        if name not in field_patterns or spec:
            known_fields = ", ".join(f"{{{each}}}" for each in FIELD_PATTERNS)
            raise InputError(f"{error_prefix}, but its fields must be among {known_fields}, with no format.")
        group_name = "?:" if name in names[:index] else f"?P<{name}>"
        expression += f"({group_name}{field_patterns[name]})"
    return rf"(?i)(?:^|/){expression}\.\w+$"


def _escape_literal(literal: str) -> str:
    return "".join(character if character.isalnum() else f"\\x{{{ord(character):x}}}" for character in literal)
