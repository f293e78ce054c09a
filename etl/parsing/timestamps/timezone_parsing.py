"""Parse the time zone designator of a timestamp. dateutil is not used, since it reverses the sign of `GMT-0300`."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

OFFSET_PATTERN = re.compile(
    r"(?:(?:GMT|UTC?) ?)?(?P<sign>[+\-\N{MINUS SIGN}\N{EN DASH}]) ?"
    r"(?:(?P<hours>\d\d?)(?::(?P<minutes>[0-5]\d)(?::00)?)?|(?P<compact>\d\d[0-5]\d))"
    r"(?: ?\(.*\)| ?\[.*\]| [A-Z]{3,5}| [+-]\d+| [A-Z]+/\S+)?",  # a label after the offset, which adds nothing to it
    re.IGNORECASE,
)
MAX_OFFSET = timedelta(hours=14)
# Abbreviations that have one meaning. Others, such as CST and AMT, are accepted only if the city's zone uses them.
ABBREVIATION_HOURS = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "BRT": -3, "BRST": -2}


def parse_timezone(designator: str, city_timezone: str) -> tzinfo | None:
    """Return the zone of an offset, an IANA name or an abbreviation; or None if it is unknown or ambiguous."""
    if match := OFFSET_PATTERN.fullmatch(designator):
        hours, minutes = divmod(int(match["compact"]), 100) if match["compact"] else (match["hours"], match["minutes"])
        offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
        return timezone(offset if match["sign"] == "+" else -offset) if offset <= MAX_OFFSET else None
    name = designator.upper().removesuffix("[UTC]")
    if name[:1] + name[-1:] in ("()", "[]"):
        return parse_timezone(name[1:-1], city_timezone)
    if name in ABBREVIATION_HOURS:
        return timezone(timedelta(hours=ABBREVIATION_HOURS[name]))
    if "/" in name:
        return find_iana_timezone(name)
    return _get_abbreviations(city_timezone).get(name)


def find_iana_timezone(name: str) -> ZoneInfo | None:
    """Return the IANA zone called `name`, in any letter case, or None."""
    key = _get_iana_keys().get(name.upper())
    return ZoneInfo(key) if key else None


@cache
def _get_iana_keys() -> dict[str, str]:
    return {key.upper(): key for key in available_timezones()}


def get_seasonal_offsets(zone: tzinfo) -> dict[str, timedelta]:
    """Return the UTC offsets of `zone` in January and July of this year, by abbreviation."""
    samples = [datetime(datetime.now(UTC).year, month, 1, tzinfo=zone) for month in (1, 7)]
    return {str(sample.tzname()): sample.utcoffset() or timedelta() for sample in samples}


@cache
def _get_abbreviations(city_timezone: str) -> dict[str, tzinfo]:
    return {name: timezone(offset) for name, offset in get_seasonal_offsets(ZoneInfo(city_timezone)).items()}
