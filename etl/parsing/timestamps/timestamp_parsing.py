"""Parse timestamps in any common format to the city's local time.

A timestamp is split into a date, a time of day and a zone designator. A file has few distinct dates and designators,
so those are parsed one by one, and the times of day are parsed vectorised. A part that is not recognised gives NaT.
"""

from collections.abc import Iterable
from datetime import tzinfo

import numpy as np
import pandas as pd

from etl.parsing.field_parsing import extract_groups
from etl.parsing.input_options import DateOrder
from etl.parsing.timestamps.date_parsing import WEEKDAY_PATTERN, infer_date_order, parse_dates
from etl.parsing.timestamps.timezone_parsing import parse_timezone

MAX_TIMESTAMP_LENGTH = 120  # characters
MAX_HOUR = 47  # a service day runs past midnight, as in GTFS
YEAR_RANGE = (1900, 2200)
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
SERIAL_DATE_PATTERN = r"\d{5}[.,]\d+"  # days since SPREADSHEET_EPOCH
ISO_LOCAL_PATTERN = r"20\d\d-\d\d-\d\d[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
TIME_OF_DAY_PATTERN = (
    r"\d\d?[:h]\d\d"
    r"|\d{6}(?:[.,]\d+|\d{3})?(?:Z|[+-].*)?$"
    r"|\d\d?[._-]\d\d[._-]\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?$"
)

_NUMERIC_DATE = (
    rf"(?:{WEEKDAY_PATTERN}\.?,? )?"
    r"(?:\d{4}[-/.:_]\d\d?[-/.:_]\d\d?|\d\d?[-/._]\d\d?[-/._](?:\d{4}|\d\d))"
)
_ANY_DATE = rf"(?P<date>{_NUMERIC_DATE}|\d{{8}}|[^:]*?\pL{{3}}[^:]*?)"
_SUFFIX = r" *(?:(?P<meridiem>[ap])\.? ?m\b\.?)? *(?P<zone>.*?) ?(?P<year>\b20\d\d)?$"
# Tried in order, with RE2. The separators within a time of day must agree, so that an offset is not taken for seconds.
TIMESTAMP_PATTERNS = (
    rf"{_ANY_DATE}(?:,? +(?:at |às |- )?|[T_:,])(?P<hour>\d\d?):(?P<minute>\d\d?)"
    r"(?::(?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)?",
    *(
        rf"{_ANY_DATE},?[ T_/-]+(?P<hour>\d\d?)[{first}](?P<minute>\d\d)[{second}](?P<second>\d\d)"
        r"(?:[.,](?P<fraction>\d+))?s?"
        for first, second in zip(".-_h", ".-_m", strict=True)
    ),
    rf"{_ANY_DATE},?[ T_/]+(?:às )?(?P<hour>\d\d?)[.h-](?P<minute>\d\d)",
    rf"(?P<date>{_NUMERIC_DATE}|\d{{8}})[ T_/-]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+)|(?P<milliseconds>\d{3}))?",
    r"(?P<date>\d{8})[ T_]?(?P<hour>\d\d):?(?P<minute>\d\d)",
)
# The number of digits of a Unix time gives its unit.
EPOCH_PATTERNS = {"s": r"\d{10}(?:[.,]\d+)?", "ms": r"\d{13}(?:[.,]\d+)?", "us": r"1\d{15}(?:[.,]0+)?|1\d{18}"}


def join_date_and_time(dates: pd.Series, times: pd.Series) -> pd.Series:
    """Prefix each of `times` that is only a time of day with its date."""
    dates = dates.str.replace(r"[ T]0?0:00(?::00(?:\.0+)?)?$", "", regex=True)  # a date cell exported as midnight
    times = times.str.replace(r"^(\d{5})$", r"0\1", regex=True)  # HHMMSS that has lost its leading zero
    return times.mask(times.str.match(TIME_OF_DAY_PATTERN), dates + " " + times)


def parse_timestamps(texts: pd.Series, timezone: str, date_order: DateOrder | None, source: object) -> pd.DataFrame:
    """Return these columns, on the index of `texts`. Error messages name `source`.

    - `local`: the time in `timezone`, or NaT.
    - `fold`: True for the second occurrence of a local time when daylight saving ends. Only an offset shows that.
    - `has_offset`: whether the text specifies an instant, rather than a local time.
    """
    codes, distinct_values = pd.factorize(texts)
    remaining = pd.Series(distinct_values, dtype=str)
    local = pd.Series(pd.NaT, remaining.index, "datetime64[us]")
    is_iso = remaining.str.fullmatch(ISO_LOCAL_PATTERN)  # a fast path for the documented format
    local[is_iso] = pd.to_datetime(remaining[is_iso], format="ISO8601", errors="coerce").dt.as_unit("us")
    if is_iso.all():
        return pd.DataFrame({"local": local.to_numpy()[codes], "fold": False, "has_offset": False}, texts.index)

    instants = pd.Series(pd.NaT, remaining.index, "datetime64[us]").dt.tz_localize("UTC")
    remaining = _clean_texts(remaining[~is_iso])
    for unit, pattern in EPOCH_PATTERNS.items():
        is_epoch = remaining.str.fullmatch(pattern)
        instants.loc[remaining.index[is_epoch]] = _parse_epochs(remaining[is_epoch], unit)
        remaining = remaining[~is_epoch]
    is_serial = remaining.str.fullmatch(SERIAL_DATE_PATTERN)
    serial_seconds = (remaining[is_serial].str.replace(",", ".").astype(float) * 86_400).round()
    local.loc[serial_seconds.index] = SPREADSHEET_EPOCH + pd.to_timedelta(serial_seconds.astype("int64"), unit="s")

    parts = _split_timestamps(remaining[~is_serial])
    wall_times = _combine_parts(parts, date_order, source)
    for designator, times in wall_times.groupby(parts["zone"]):
        if not designator:
            local.loc[times.index] = times
        elif zone := parse_timezone(str(designator), timezone):
            instants.loc[times.index] = _localize_as_first_occurrence(times, zone).dt.tz_convert("UTC")

    local = local.fillna(instants.dt.tz_convert(timezone).dt.tz_localize(None))
    columns = {"local": local, "fold": _compute_fold(instants, local, timezone), "has_offset": instants.notna()}
    return pd.DataFrame({name: column.to_numpy()[codes] for name, column in columns.items()}, texts.index)


def infer_common_date_order(chunks: Iterable[pd.Series], source: object) -> DateOrder:
    """Return the date order that `parse_timestamps` would infer from the concatenation of `chunks`."""
    date_texts: dict[str, None] = {}
    for texts in chunks:
        candidates = texts[~texts.str.match(r"\d{4}")].drop_duplicates()  # the others start with a year or are numbers
        if len(candidates):
            date_texts |= dict.fromkeys(_join_year(_split_timestamps(_clean_texts(candidates))).unique())
    return infer_date_order(list(date_texts), source)


def _clean_texts(texts: pd.Series) -> pd.Series:
    """Normalise the spaces of `texts`, and omit those whose length or characters rule out a timestamp."""
    texts = texts[texts.str.len() <= MAX_TIMESTAMP_LENGTH]
    texts = texts.str.replace("[\\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+", " ", regex=True)
    return texts[texts.str.fullmatch("[ -ÿ\N{MINUS SIGN}\N{EN DASH}]+")]


def _join_year(parts: pd.DataFrame) -> pd.Series:
    return (parts["date"] + " " + parts["year"]).str.strip()


def convert_times(times: pd.DataFrame, source_timezone: str, target_timezone: str) -> pd.DataFrame:
    """Convert the `local` and `fold` columns of `times` to another time zone."""
    is_first_occurrence = ~times["fold"].to_numpy()
    instants = times["local"].dt.tz_localize(
        source_timezone, ambiguous=is_first_occurrence, nonexistent="shift_forward"
    )
    local = instants.dt.tz_convert(target_timezone).dt.tz_localize(None)
    return pd.DataFrame({"local": local, "fold": _compute_fold(instants.dt.tz_convert("UTC"), local, target_timezone)})


def _localize_as_first_occurrence(times: pd.Series, zone: str | tzinfo) -> pd.Series:
    return times.dt.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="NaT")


def _compute_fold(instants: pd.Series, local: pd.Series, timezone: str) -> pd.Series:
    return instants > _localize_as_first_occurrence(local, timezone)


def _parse_epochs(texts: pd.Series, unit: str) -> pd.Series:
    if unit == "us":
        return texts.str[:16].astype("int64").astype("datetime64[us]").dt.tz_localize("UTC")
    milliseconds = texts.str.replace(",", ".").astype(float) * (1000 if unit == "s" else 1)
    return (milliseconds.round().astype("int64") * 1000).astype("datetime64[us]").dt.tz_localize("UTC")


def _split_timestamps(texts: pd.Series) -> pd.DataFrame:
    """Return the groups of the first of TIMESTAMP_PATTERNS that each text matches. Other texts are omitted."""
    tables = []
    for pattern in TIMESTAMP_PATTERNS:
        tables.append(extract_groups(texts, f"(?i)^{pattern}{_SUFFIX}"))
        texts = texts[~texts.index.isin(tables[-1].index)]
    return pd.concat(tables).fillna("")


def _combine_parts(parts: pd.DataFrame, date_order: DateOrder | None, source: object) -> pd.Series:
    """Return the date plus the time of day of each row of `parts`, or NaT if either is invalid."""
    date_codes, date_texts = pd.factorize(_join_year(parts))
    dates = parse_dates(list(date_texts), date_order, source)
    valid_dates = [day if day and YEAR_RANGE[0] <= day.year <= YEAR_RANGE[1] else None for day in dates]
    midnights = np.array(valid_dates, "datetime64[us]")[date_codes]

    hour, minute, second = (_parse_digits(parts[name]) for name in ("hour", "minute", "second"))
    microsecond = _parse_digits((parts["fraction"] + parts["milliseconds"] + "000000").str[:6])
    meridiem = parts["meridiem"].str.lower()
    is_am, is_pm = (meridiem == "a").to_numpy(), (meridiem == "p").to_numpy()
    is_valid = (hour <= np.select([is_am, is_pm], [12, 23], MAX_HOUR)) & (minute < 60) & (second < 60)
    hour = np.select([is_am, is_pm], [hour % 12, hour % 12 + 12], hour)
    offsets = (((hour * 60 + minute) * 60 + second) * 10**6 + microsecond).astype("timedelta64[us]")
    return pd.Series(midnights + offsets, parts.index).where(is_valid)


def _parse_digits(texts: pd.Series) -> np.ndarray:
    """Parse unsigned integers. A blank is 0."""
    return ("0" + texts).astype("int64[pyarrow]").to_numpy("int64")
