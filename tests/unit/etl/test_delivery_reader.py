"""Captures tables in CSV, Excel and zip form: equivalent spellings, rejected rows and limits."""

import gzip
import zipfile
from dataclasses import replace
from datetime import date, datetime, timedelta
from hashlib import blake2b
from unittest.mock import patch

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.schemas import DeliveryEventSchema
from etl.delivery.delivery_reader import read_delivery
from etl.errors import InputError
from etl.parsing import csv_reader, table_files
from etl.parsing.input_options import InputOptions
from tests.fixtures.captures import (
    BAHIA_OPTIONS,
    CLEAN_CSV,
    list_event_photos,
    read_captures_text,
    summarize_delivery,
)

FILE_VARIANTS = {
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace("-12.", "-12,").replace("-38.", "-38,"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "an upper-case header with spaces": CLEAN_CSV.replace("event,time,vehicle", "EVENT , Time, VEHICLE"),
    "a title": "Captures, July\n\n" + CLEAN_CSV,
    "a title in Latin-1": ("Relatório\n" + CLEAN_CSV).encode("latin-1"),
    "empty rows": CLEAN_CSV.replace("jpg\n", "jpg\n\n,,,,,,\n"),
    "an extra column": CLEAN_CSV.replace("photo\n", "photo,card\n").replace("jpg\n", "jpg,123\n"),
    "backslashes": CLEAN_CSV.replace("/", "\\"),
    "the day first": CLEAN_CSV.replace("2020-07-13", "13/07/2020"),
    "the month first": CLEAN_CSV.replace("2020-07-13", "7/13/20"),
    "separate date and time columns": CLEAN_CSV.replace("time", "date,time").replace("-13 ", "-13,"),
    "a column named hour": CLEAN_CSV.replace("time", "Date,Hour").replace("-13 ", "-13,"),
    "an extra column named hour": CLEAN_CSV.replace("photo\n", "photo,hour\n").replace("jpg\n", "jpg,6\n"),
    "thousands separators in ids": CLEAN_CSV.replace(",20417,", ',"20,417",'),
    "UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "text formulas": CLEAN_CSV.replace(",0116,", ',="0116",').replace(",20417,", ',="20417",'),
    "apostrophe prefixes": CLEAN_CSV.replace(",0116,", ",'0116,").replace("\n17,", "\n'17,").replace(",-", ",'-"),
    "zero decimals": CLEAN_CSV.replace(",", ";").replace(";20417;", ";20.417,00;").replace("\n17;", "\n17,00;"),
    "a date column at midnight": CLEAN_CSV.replace("time", "date,time").replace("-13 ", "-13 00:00:00,"),
    "HHMMSS without its leading zero": CLEAN_CSV.replace("time", "date,time")
    .replace("-13 06:41:09", "-13,64109")
    .replace("-13 18:05:00", "-13,180500"),
    "a line break in an unused column": CLEAN_CSV.replace("photo\n", "photo,note\n").replace("jpg\n", 'jpg,"a,\nb"\n'),
    "zeros added to counters": CLEAN_CSV.replace("\n17,", "\n0017,"),
}


FIELD_TEXTS = st.text('abAB01 é,;"-', min_size=1, max_size=6).map(str.strip).filter(bool)


@pytest.fixture
def expected_summary(tmp_path):
    return summarize_delivery(read_captures_text(tmp_path / "clean", CLEAN_CSV))


def test_rows_with_same_vehicle_time_and_event_form_one_event(tmp_path):
    delivery = read_captures_text(tmp_path, CLEAN_CSV)
    DeliveryEventSchema.validate(delivery.events)
    assert delivery.events["line"].tolist() == ["0116", "NA"]
    assert list_event_photos(delivery) == [["photos/17-1.jpg", "photos/17-2.jpg"], ["photos/b.jpg"]]


def test_event_key_matches_released_hash(tmp_path):
    digest = blake2b(b"20417\n1594622469000000\n0\n17", digest_size=8).digest()
    assert read_captures_text(tmp_path, CLEAN_CSV).events["key"][0] == int.from_bytes(digest, "little", signed=True)


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_equals_clean_file(tmp_path, expected_summary, variant):
    assert summarize_delivery(read_captures_text(tmp_path, FILE_VARIANTS[variant])) == expected_summary


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_accent_in_last_row_is_decoded(tmp_path, encoding):
    content = CLEAN_CSV + CLEAN_CSV.splitlines(True)[1] * 5000 + "18,2020-07-13 19:00:00,Ônibus,Estação,,,é.jpg\n"
    delivery = read_captures_text(tmp_path, content.encode(encoding))
    assert delivery.events[["vehicle", "line"]].iloc[-1].tolist() == ["Ônibus", "Estação"]
    assert list_event_photos(delivery)[-1] == ["é.jpg"]


@pytest.mark.parametrize("stray_byte", [b"\xe9", b"\x81", b"\xff"])
def test_utf8_file_with_invalid_byte_raises_error_with_its_line(tmp_path, stray_byte):
    content = CLEAN_CSV.replace("0116", "Estação").encode().replace(b"b.jpg", stray_byte + b".jpg")
    with pytest.raises(InputError, match=f"captures.csv: .* byte 0x{stray_byte.hex().upper()} on line 4 is not UTF-8"):
        read_captures_text(tmp_path, content)


def test_gzipped_file_with_column_mapping_equals_clean_file(tmp_path, expected_summary):
    content = gzip.compress(CLEAN_CSV.replace("time,vehicle", "AFC datetime,Veículo").encode())
    options = replace(BAHIA_OPTIONS, column_mapping={"afc_datetime": "time", "veiculo": "vehicle"})
    assert summarize_delivery(read_captures_text(tmp_path, content, options, "Captures.CSV.gz")) == expected_summary


def test_workbook_with_typed_cells_and_several_sheets_equals_clean_file(tmp_path, expected_summary):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    first_sheet, second_sheet = workbook.create_sheet(), workbook.create_sheet()
    first_sheet.append(["Captures of July"])
    first_sheet.append(["Event", "Time", "Vehicle", "Line", "Latitude", "Longitude", "Photo"])
    for photo_path in ("photos/17-1.jpg", "photos/17-2.jpg"):
        first_sheet.append([17, datetime(2020, 7, 13, 6, 41, 9), 20417.0, "0116", -12.97412, -38.51262, photo_path])
    second_sheet.append(["event", "date", "time", "vehicle", "line", "lat", "lon", "photo"])
    second_sheet.append(
        [17, date(2020, 7, 12), timedelta(hours=42, minutes=5), 20500, "NA", -12.9, -38.4, "photos/b.jpg"]
    )
    workbook.save(tmp_path / "captures.xlsx")
    assert summarize_delivery(read_delivery(tmp_path, BAHIA_OPTIONS)) == expected_summary


@pytest.mark.parametrize("prefix", ["", "2020-07-13/"])
def test_zipped_delivery_has_same_events_and_prefixed_photo_paths(tmp_path, expected_summary, prefix):
    with zipfile.ZipFile(tmp_path / "day.zip", "w") as archive:
        archive.writestr(f"__MACOSX/{prefix}._captures.csv", b"\0")
        archive.writestr(f"{prefix}captures.csv", CLEAN_CSV)
    events, photo_paths = summarize_delivery(read_delivery(tmp_path / "day.zip", BAHIA_OPTIONS))
    assert events == expected_summary[0]
    assert photo_paths[1] == [f"{prefix}photos/b.jpg"]


def test_zip_of_several_deliveries_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "week.zip", "w") as archive:
        for day in ("monday", "tuesday"):
            archive.writestr(f"{day}/captures.csv", CLEAN_CSV)
    with pytest.raises(InputError, match=r"several deliveries \(monday, tuesday\)"):
        read_delivery(tmp_path / "week.zip", BAHIA_OPTIONS)


def test_ambiguous_date_requires_date_order(tmp_path):
    content = CLEAN_CSV.replace("2020-07-13", "08/02/2020")
    with pytest.raises(InputError, match=r"08/02/2020.*MASKMAP_DATE_ORDER"):
        read_captures_text(tmp_path, content)
    assert read_captures_text(tmp_path, content, InputOptions(date_order="mdy")).events["local"][0].month == 8
    with pytest.raises(InputError, match="time cannot be read"):
        read_captures_text(tmp_path, FILE_VARIANTS["the day first"], InputOptions(date_order="mdy"))


def test_repeated_hour_at_end_of_daylight_saving_gives_distinct_keys(tmp_path):
    content = "time,vehicle,photo\n2018-02-17T23:30:00-02:00,1,a.jpg\n2018-02-17T23:30:00-03:00,1,b.jpg\n"
    events = read_captures_text(tmp_path, content, InputOptions("America/Sao_Paulo")).events
    assert events["local"].dt.hour.tolist() == [23, 23]
    assert events["key"].nunique() == 2


def test_rejects_give_line_number_and_reason(tmp_path):
    invalid_rows = "1,soon,2,,,,a.jpg\n\n2,1970-01-01 00:00:09,2,,,,a.jpg\n3,2020-07-13 07:00,2,,,,../../a.jpg\n"
    delivery = read_captures_text(tmp_path, "Title\n" + CLEAN_CSV + invalid_rows)
    assert delivery.rejects[["line", "reason"]].to_numpy().tolist() == [
        [6, "the time cannot be read: soon"],
        [8, "the clock is wrong: 1970-01-01 00:00:09"],
        [9, "the photo's path leads outside the delivery"],
    ]
    assert list_event_photos(delivery)[2] == []


def test_row_split_by_decimal_commas_is_rejected(tmp_path):
    delivery = read_captures_text(tmp_path, CLEAN_CSV.replace("-12.9,-38.4", "-12,9,-38,4"))
    assert delivery.rejects.to_numpy().tolist() == [[4, "it has more fields than the header", "captures.csv"]]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        (b"PK\x03\x04\x14\x00\x06\x00\x08", "not a text file"),
        (CLEAN_CSV.replace("-12.97412", "12°58S"), "the position cannot be read"),
        (CLEAN_CSV.replace("vehicle", "bus"), "lacks the column vehicle"),
        ("Relatório\nhora,veículo,foto\n06:00,1,a.jpg\n", "Its header has: hora, veiculo, foto.*MASKMAP_COLUMNS"),
        (CLEAN_CSV.replace("line", "Time"), "two columns"),
        (CLEAN_CSV.replace(" 06:41:09", ""), "2 of 3 rows cannot be used"),
        (CLEAN_CSV.replace("photos/17-1", '"photos/17-1').replace("17-2.jpg", '17-2.jpg"'), "quote on line 2"),
        (CLEAN_CSV.replace("photos/17-2", '"photos/17-2'), "quote on line 3"),
        (CLEAN_CSV.replace("\n17,", "\n1.23457E+11,"), "rounded the `event` ids"),
        (CLEAN_CSV.replace("20417", "8.6E+14"), "rounded the `vehicle` ids"),
        ((CLEAN_CSV + CLEAN_CSV.splitlines(True)[1] * 3).replace("\n17,", "\n12345678901234500,"), "rounded"),
    ],
    ids=range(12),
)
def test_unusable_file_is_refused_with_cause(tmp_path, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_captures_text(tmp_path, content)


def test_header_only_file_is_empty_delivery(tmp_path):
    assert read_captures_text(tmp_path, CLEAN_CSV.splitlines()[0]).events.empty


@settings(max_examples=15)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(["7", "NA", "B 2"]), FIELD_TEXTS, st.booleans()), min_size=1
    ),
    separator=st.sampled_from(",;\t|"),
    preamble=st.sampled_from(["", "\ufeff", "July's captures\n\n"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    columns=st.permutations(["time", "vehicle", "photo", "card"]),
    format_name=st.sampled_from([str.lower, str.upper, " {} ".format]),
)
def test_every_row_becomes_a_photo_or_a_reject(
    tmp_path_factory, rows, separator, preamble, line_ending, columns, format_name
):
    valid_rows = [(f"2020-07-13 06:00:0{second}", vehicle, photo) for second, vehicle, photo, _ in rows]
    invalid_rows = [("soon", vehicle, photo) for _, vehicle, photo, is_invalid in rows if is_invalid]
    table = pd.DataFrame(valid_rows + invalid_rows + valid_rows, columns=["time", "vehicle", "photo"]).assign(card="1")
    table = table[columns].rename(columns=format_name)
    content = preamble + table.to_csv(index=False, sep=separator, lineterminator=line_ending)
    with patch.object(csv_reader, "BLOCK_LENGTH", 200):
        delivery = read_captures_text(tmp_path_factory.mktemp("delivery"), content)
    expected_photos = {}
    for timestamp, vehicle, photo in valid_rows * 2:
        expected_photos.setdefault((timestamp, vehicle), []).append(photo)
    assert list_event_photos(delivery) == [photos[:16] for photos in expected_photos.values()]
    expected_lines = [number for number, line in enumerate(content.splitlines(), 1) if "soon" in line]
    assert delivery.rejects["line"].tolist() == expected_lines


@settings(max_examples=15)
@given(inserted_bytes=st.binary(max_size=60), offset=st.integers(0, len(CLEAN_CSV)))
def test_corrupt_file_is_read_or_raises_input_error(tmp_path_factory, inserted_bytes, offset):
    content = CLEAN_CSV.encode()[:offset] + inserted_bytes + CLEAN_CSV.encode()[offset:]
    try:
        delivery = read_captures_text(tmp_path_factory.mktemp("delivery"), content)
    except InputError as error:
        assert "captures.csv" in str(error)  # noqa: PT017
    else:
        assert len(delivery.events) in (1, 2, 3)


@pytest.mark.parametrize(
    ("limits", "body", "expected_message"),
    [
        ({"MAX_ROWS": 100_000}, "\n" * 3_000_000, "100,000 rows"),
        ({"MAX_EXPANDED_BYTES": 100_000}, "\n" * 3_000_000, "GB"),
        ({"RATIO_EXEMPT_BYTES": 100_000}, "\n" * 3_000_000, "200 times its size"),
        ({}, "x" * 10**6, "line of over"),
        ({}, f"1,2020-07-13 06:00:01,1,,,,{'x' * 100_000}\n" * 20, "`photo` are too long"),
        ({}, '"' + CLEAN_CSV * 10_000, "quote on line 5"),
    ],
    ids=["rows", "size", "ratio", "line", "field", "quote"],
)
def test_file_over_a_limit_is_refused(tmp_path, monkeypatch, limits, body, expected_message):
    monkeypatch.setattr(csv_reader, "BLOCK_LENGTH", 1_100_000)
    for name, value in limits.items():
        monkeypatch.setattr(table_files, name, value)
    with pytest.raises(InputError, match=expected_message):
        read_captures_text(tmp_path, gzip.compress((CLEAN_CSV + body).encode()), file_name="captures.csv.gz")


def test_escaping_symlinks_are_rejected_but_top_level_directory_link_is_followed(tmp_path):
    for name in ("day", "disk", "private"):
        (tmp_path / name).mkdir()
    links = {"day/photos": "../disk", "disk/in.jpg": "a.jpg", "disk/out.jpg": "../private/a.jpg", "disk/up": ".."}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    valid_paths = ["photos/a.jpg", "photos/in.jpg", *"xyz"]
    escaping_paths = ["photos/out.jpg", "./photos//up/private/a.jpg", "1.zip/../../a.jpg"]
    rows = "".join(f"2020-07-13 06:00:01,1,{path}\n" for path in escaping_paths + valid_paths)
    delivery = read_captures_text(tmp_path / "day", f"time,vehicle,photo\n{rows}")
    assert delivery.rejects["line"].tolist() == [2, 3, 4]
    assert list_event_photos(delivery) == [valid_paths]
