"""Deliveries with no captures table: path patterns, EXIF timestamps and the fare join."""

import io
import shutil
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.schemas import DeliveryEventSchema
from etl.delivery.delivery_reader import read_delivery
from etl.delivery.gps_matching import resolve_positions
from etl.errors import InputError
from etl.parsing.field_parsing import extract_groups
from etl.parsing.path_pattern import compile_path_pattern
from tests.fixtures.captures import BAHIA_OPTIONS, SALVADOR_BOUNDS, list_event_photos, read_captures_text, write_files

DEFAULT_PATTERN = "{vehicle}/{time}_{shot}.jpg"
PHOTO_OPTIONS = replace(BAHIA_OPTIONS, photo_name_pattern=DEFAULT_PATTERN)
PATTERN_FRAGMENTS = ["{vehicle}", "{time}", "{shot}", "{date}", "{x}", "{", "}", "{}", "/", "\\", "*", "(", ".jpg", "é"]


def read_photos(directory, photo_paths, pattern=DEFAULT_PATTERN):
    write_files(directory, dict.fromkeys(photo_paths, b""))
    return read_delivery(directory, replace(BAHIA_OPTIONS, photo_name_pattern=pattern))


@pytest.mark.parametrize(
    ("pattern", "template"),
    [
        (DEFAULT_PATTERN, "photos/BUS_7/20200713_0641{second:02}_{shot}.JPG"),
        ("{time}_{vehicle}-{shot}.jpg", "2020-07-13T06-41-{second:02}_BUS_7-{shot}.webp"),
        ("{date}/{vehicle}_{time}_*.jpg", "13-07-2020/BUS_7_0641{second:02}_x{shot}.jpg"),
        ("{vehicle}_{time}_{shot}", "BUS_7_159463326{second}000_{shot}.png"),
    ],
)
def test_photo_paths_give_same_keys_as_captures_table(tmp_path, pattern, template):
    photo_paths = [[template.format(second=second, shot=shot) for shot in (1, 2)] for second in (5, 6)]
    delivery = read_photos(tmp_path / "photos", [*photo_paths[1], *photo_paths[0], "Thumbs.db"], pattern)
    content = "time,vehicle,photo\n2020-07-13 06:41:05,BUS_7,a\n2020-07-13 06:41:06,BUS_7,b\n"
    DeliveryEventSchema.validate(delivery.events)
    assert delivery.events["key"].tolist() == read_captures_text(tmp_path / "table", content).events["key"].tolist()
    assert list_event_photos(delivery) == photo_paths
    assert delivery.rejects.empty


def test_shots_that_span_seconds_are_one_passenger(tmp_path):
    names = ["09_1", "09_2", "10_3", "11_1", "12_2", "13_3", "40_2"]
    delivery = read_photos(tmp_path, [f"7/202007130641{name}.jpg" for name in names])
    assert [len(paths) for paths in list_event_photos(delivery)] == [3, 3, 1]


def test_photos_inside_archives_are_listed(tmp_path):
    write_files(tmp_path / "source", {"20200713064109_1.jpg": b""})
    shutil.make_archive(tmp_path / "day" / "7", "tar", tmp_path / "source")
    zip_path = shutil.make_archive(tmp_path / "day", "zip", tmp_path / "day")
    options = replace(BAHIA_OPTIONS, photo_name_pattern="{vehicle}.tar/{time}_{shot}.jpg")
    for path in (tmp_path / "day", tmp_path / zip_path):
        assert list_event_photos(read_delivery(path, options)) == [["7.tar/20200713064109_1.jpg"]]


def test_timestamp_comes_from_exif_if_pattern_has_none(tmp_path):
    for name, timestamp in {"17-1": "2020:07:13 09:41:09", "17-2": "2020:07:13 09:41:10", "18-1": None}.items():
        exif, stream = Image.Exif(), io.BytesIO()
        if timestamp:
            exif.get_ifd(0x8769).update({0x9003: timestamp, 0x9011: "+00:00"})
        Image.new("RGB", (8, 8)).save(stream, "JPEG", exif=exif)
        write_files(tmp_path, {f"0116/7/{name}.jpg": stream.getvalue()})
    delivery = read_photos(tmp_path, [], "{line}/{vehicle}/{event}-{shot}.jpg")
    assert delivery.events[["local", "line", "event"]].to_numpy().tolist() == [
        [pd.Timestamp("2020-07-13 06:41:09"), "0116", "17"]
    ]
    assert delivery.rejects["file"].tolist() == ["0116/7/18-1.jpg"]
    assert "no EXIF timestamp" in delivery.rejects["reason"].iloc[0]


@pytest.mark.parametrize(
    ("pattern", "expected_message"),
    [
        (None, "has no captures.csv.*MASKMAP_PHOTO_NAMES"),
        ("{time}.jpg", "must have {vehicle}"),
        ("{vehicle}/{hour}.jpg", "fields must be among"),
        ("{vehicle/{time}.jpg", "braces"),
        ("{vehicle}-{time}.jpg", r"For 7/20200713064109_1.jpg, its path does not match"),
    ],
)
def test_unusable_pattern_is_refused_with_cause(tmp_path, pattern, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_photos(tmp_path, ["7/20200713064109_1.jpg"], pattern)


@given(st.lists(st.sampled_from(PATTERN_FRAGMENTS) | st.text(max_size=3), max_size=8).map("".join), st.text())
def test_arbitrary_pattern_compiles_or_raises_input_error(pattern, path):
    with suppress(InputError):
        assert "vehicle" in extract_groups(pd.Series([path]), compile_path_pattern("{vehicle}" + pattern))


def test_fare_join_corrects_clock_offset_and_keeps_unmatched_rows_of_both_sides(tmp_path):
    fare_times = ["06:00:00", "06:00:04", "06:10:00", "06:20:00", "06:30:00", "07:00:00"]
    rows = "".join(f"2020-07-13 {clock},007,line {index}\n" for index, clock in enumerate(fare_times))
    write_files(tmp_path, {"fares.csv": f"time,vehicle,line\n{rows}"})
    photo_times = ["060003", "060007", "061003", "062003", "063003", "063020"]
    photo_paths = [f"7/20200713{clock}_1.jpg" for clock in photo_times]
    delivery = read_photos(tmp_path, photo_paths)
    DeliveryEventSchema.validate(delivery.events)
    assert delivery.events["local"].dt.strftime("%T").tolist() == [*fare_times, "06:30:20"]
    assert delivery.events["line"].tolist() == [f"line {index}" for index in (0, 1, 2, 3, 4, 5, 4)]
    assert list_event_photos(delivery) == [*([path] for path in photo_paths[:5]), [], photo_paths[5:]]


def test_fare_table_in_another_timezone_is_refused(tmp_path):
    write_files(tmp_path, {"captures.csv": "time,vehicle\n2020-07-13 09:41:09,7\n"})
    with pytest.raises(InputError, match="same vehicle ids and time zone"):
        read_photos(tmp_path, ["7/20200713064109_1.jpg"])


def test_real_fare_table_and_gps_log_are_recognised_by_their_columns(shared_directory, tmp_path):
    for name in ("afc_sample.csv", "avl_sample.csv"):
        shutil.copy(shared_directory / "cities/salvador" / name, tmp_path)
    photo_paths = [f"20390/20240301{clock}_1.jpg" for clock in ("062204", "062211", "062258", "081226")]
    write_files(tmp_path, dict.fromkeys([*photo_paths, "20001/20240301055350_1.jpg"], b""))
    column_mapping = {"afc_datetime": "time", "gps_datetime": "time", "route_short_name": "line"}
    options = replace(PHOTO_OPTIONS, column_mapping=column_mapping)
    delivery = read_delivery(tmp_path, options)
    positions, _ = resolve_positions(delivery, options, SALVADOR_BOUNDS)
    assert list_event_photos(delivery)[:4] == [[path] for path in photo_paths]
    assert positions["line"].tolist() == ["1386"] * 4 + ["0310"]
    assert positions["longitude"].iloc[-1] == -38.509964
    assert "cod_card" not in delivery.events
