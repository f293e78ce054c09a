"""Timestamp formats and time zone designators."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.identifiers import normalize_identifiers
from etl.parsing.timestamps.timestamp_parsing import parse_timestamps

BAHIA = ZoneInfo("America/Bahia")
TIMESTAMPS = st.datetimes(datetime(2019, 3, 1), datetime(2026, 12, 31)).map(lambda value: value.replace(microsecond=0))
LOCAL_FORMATS = [
    *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S", "%Y:%m:%d %H:%M:%S", "%Y-%m-%d-%H.%M.%S.000000", "%Y-%m-%d_%H-%M-%S"),
    *("%Y%m%d%H%M%S", "%Y%m%d%H%M%S000", "%Y%m%d_%H%M%S", "%Y%m%dT%H%M%S", "%a %d/%m/%Y %H:%M:%S"),
    *("%d/%m/%Y, %H:%M:%S,000", "%d.%m.%y %I:%M:%S %p", "%d/%m/%Y %Hh%Mm%Ss", "%d %b %Y %H:%M:%S", "%d%b%Y:%H:%M:%S"),
    *("%d-%b-%y %I.%M.%S.000000000 %p", "%a %b %e %H:%M:%S %Y", "%A, %B %d, %Y at %I:%M:%S\u202f%p"),
]
FRAGMENTS = [
    "2020",
    "07",
    "13",
    "-",
    ":",
    "/",
    ".",
    ",",
    " ",
    "T",
    "Z",
    "+",
    "GMT",
    "PM",
    "Jul",
    "9" * 9,
    "٣",
    "0",
    "\0",
]


def parse_local_times(texts, city_timezone="America/Bahia"):
    return parse_timestamps(pd.Series(texts, dtype=str), city_timezone, "dmy", "")["local"].tolist()


@settings(max_examples=10)
@given(TIMESTAMPS)
def test_local_formats_and_epochs_round_trip(expected):
    seconds = int(expected.replace(tzinfo=BAHIA).timestamp())
    texts = [expected.strftime(time_format) for time_format in LOCAL_FORMATS]
    texts += [f"{seconds}{suffix}" for suffix in ("", ".0", "000", "000.0", "000000", "000000000")]
    assert dict(zip(texts, parse_local_times(texts), strict=True)) == dict.fromkeys(texts, expected)


@settings(max_examples=10)
@given(TIMESTAMPS, st.integers(-12, 14), st.sampled_from([0, 30]))
def test_offset_spellings_match_datetime_arithmetic(wall_time, hours, minutes):
    minutes *= 0 < hours < 14
    expected = wall_time.replace(tzinfo=timezone(timedelta(hours=hours, minutes=minutes))).astimezone(BAHIA)
    offsets = [f"{hours:+03}:{minutes:02}", f"{hours:+03}{minutes:02}", f"{hours:+}:{minutes:02}"]
    offsets += [] if minutes else [f"{hours:+}", f"{hours:+03}".replace("-", "\N{MINUS SIGN}")]
    texts = [
        f"{wall_time:{time_format}}{prefix}{offset}"
        for time_format in ("%FT%T", "%a %b %d %Y %T", "%d/%m/%Y %I:%M:%S %p", "%Y%m%dT%H%M%S")
        for prefix in ("", " ", " GMT", " utc", " UTC ")
        for offset in offsets
    ]
    assert dict(zip(texts, parse_local_times(texts), strict=True)) == dict.fromkeys(
        texts, expected.replace(tzinfo=None)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mon Jul 13 2020 06:41:09 GMT-0300 (Horário Padrão de Brasília)", "2020-07-13 06:41:09"),
        ("Mon Jul 13 09:41:09 UTC 2020", "2020-07-13 06:41:09"),
        ("Mon Jul 13 09:41:09 +0000 2020", "2020-07-13 06:41:09"),
        ("13/Jul/2020:06:41:09 -0400", "2020-07-13 07:41:09"),
        ("2020-07-13 06:41:09 BRT", "2020-07-13 06:41:09"),
        ("2020-07-13 09:41:09 +0000 UTC", "2020-07-13 06:41:09"),
        ("2020-07-13T09:41z", "2020-07-13 06:41:00"),
        ("2020-07-13 06:41-03:00", "2020-07-13 06:41:00"),
        ("2020-07-13T11:41:09+02:00[Europe/Paris]", "2020-07-13 06:41:09"),
        ("13-JUL-20 05.41.09,5 AM AMERICA/MANAUS", "2020-07-13 06:41:09.5"),
        ("13-AGO-20 12.41.09 AM", "2020-08-13 00:41:09"),
        ("13 de dezembro de 2020 às 06:41", "2020-12-13 06:41:00"),
        ("2020-07-31 24:33:00", "2020-08-01 00:33:00"),
        ("44025,25", "2020-07-13 06:00:00"),
        *[(f"2020-07-13 06:41:09 {zone}", "NaT") for zone in ("CST", "AMT", "+25:00", "0300", "Mars/Olympus", "-3.5")],
        *[(text, "NaT") for text in ("2020-13-07 06:41", "2020-02-30 06:41:09", "2020-07-13", "2020-07-13 48:00")],
        ("13 Jul 06:41:09", "NaT"),
    ],
)
def test_timestamp_is_parsed_or_refused(text, expected):
    assert str(parse_local_times([text])[0]) == str(pd.Timestamp(expected))


def test_abbreviations_of_city_timezone_are_accepted():
    texts = ["2020-07-13 06:41 CDT", "2020-07-13 06:41 CST"]
    assert [value.hour for value in parse_local_times(texts, "America/Chicago")] == [6, 7]


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join) | st.text(), max_size=40))
def test_arbitrary_text_never_raises(texts):
    texts += [f"2020-07-13 06:41{text}" for text in texts] + [f"{text} 06:41" for text in texts]
    assert len(parse_local_times(texts)) == len(normalize_identifiers(pd.Series(texts, dtype=str))) == len(texts)
