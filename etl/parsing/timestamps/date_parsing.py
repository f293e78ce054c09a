"""Parse the date part of timestamps."""

import re
from collections.abc import Sequence
from datetime import date

from etl.errors import InputError
from etl.parsing.input_options import DateOrder

# The first three letters of names in English, Portuguese and Spanish.
MONTH_PREFIXES = "jan,ene feb,fev mar apr,abr may,mai jun jul aug,ago sep,set oct,out nov dec,dez,dic"
MONTH_NUMBERS = {
    prefix: number for number, prefixes in enumerate(MONTH_PREFIXES.split(), 1) for prefix in prefixes.split(",")
}
WEEKDAY_PATTERN = r"(?:mon|tue|wed|thu|fri|sat|sun|seg|ter|qua|qui|sex|s[aá]b|dom|lun|mart|mi[eé]|jue|vie)[a-zçáé-]*"
WEEKDAY_PREFIX = re.compile(rf"^{WEEKDAY_PATTERN}\.?,? *", re.IGNORECASE)
FILLER_WORDS = {"de", "of", "st", "nd", "rd", "th"}
YEAR_FIRST = re.compile(r"(\d{4})\D(\d\d?)\D(\d\d?)|(\d{4})(\d\d)(\d\d)")
YEAR_LAST = re.compile(r"(\d\d?)\D(\d\d?)\D(\d{4}|\d\d)")
CENTURY_PIVOT = 69  # two-digit years below this are 20xx, as in POSIX


def parse_dates(texts: Sequence[str], date_order: DateOrder | None, source: object) -> list[date | None]:
    """Parse each of `texts`, giving None for an invalid one.

    Raises:
        InputError: `date_order` is None, and `texts` do not show whether the day or the month comes first.
    """
    date_order = date_order or infer_date_order(texts, source)
    return [_parse_date(WEEKDAY_PREFIX.sub("", text), date_order) for text in texts]


def infer_date_order(texts: Sequence[str], source: object) -> DateOrder:
    """Return the order of the day and the month in the dates `texts`, or raise InputError if it is ambiguous."""
    matches = filter(None, (YEAR_LAST.fullmatch(WEEKDAY_PREFIX.sub("", text)) for text in texts))
    fields = {match[0]: (int(match[1]), int(match[2])) for match in matches}
    is_day_first = any(first > 12 for first, _ in fields.values())
    is_month_first = any(second > 12 for _, second in fields.values())
    ambiguous_texts = [text for text, (first, second) in fields.items() if first != second]
    if ambiguous_texts and is_day_first == is_month_first:
        raise InputError(
            f"{source}: cannot tell the day from the month in {ambiguous_texts[0]!r}. "
            "Set MASKMAP_DATE_ORDER to dmy (day first) or mdy (month first)."
        )
    return "dmy" if is_day_first else "mdy"


def _parse_date(text: str, date_order: DateOrder) -> date | None:
    if match := YEAR_FIRST.fullmatch(text):
        year, month, day = filter(None, match.groups())
    elif match := YEAR_LAST.fullmatch(text):
        first, second, year = match.groups()
        day, month = (first, second) if date_order == "dmy" else (second, first)
    else:
        words = [word for word in re.findall(r"[^\W\d_]+", text.lower()) if word not in FILLER_WORDS]
        numbers = re.findall(r"[0-9]+", text)
        if len(words) != 1 or words[0][:3] not in MONTH_NUMBERS or len(numbers) != 2:
            return None
        month = str(MONTH_NUMBERS[words[0][:3]])
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    century = 0 if len(year) > 2 else 2000 if int(year) < CENTURY_PIVOT else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError, OverflowError:
        return None
