"""Positions and lines from the GPS log."""

import pytest

from etl.delivery.gps_matching import resolve_positions
from etl.parsing.input_options import InputOptions
from tests.fixtures.captures import BAHIA_OPTIONS, SALVADOR_BOUNDS, read_captures_text, write_files


def test_event_without_position_takes_nearest_valid_fix_of_its_vehicle(tmp_path):
    rows = [
        f"2020-07-13 06:{minute}:00,{vehicle},{coordinates},a.jpg"
        for minute, vehicle, coordinates in [
            (10, "07", ","),
            (30, "07", "0,0"),
            (10, "8", ","),
            (11, "8", "-38.45,-12.95"),
        ]
    ]
    delivery = read_captures_text(tmp_path, "\n".join(["time,vehicle,latitude,longitude,photo", *rows]))
    (tmp_path / "positions.csv").write_text(
        "vehicle;time;lat;lon\n7;2020-07-13 06:10:00;0;0\n7;2020-07-13 06:10:01;48,8;2,3\n"
        "7;2020-07-13 06:08:30;-12,91;-38,41\n7;2020-07-13 06:11:00;-12,92;-38,42\n"
        "9;2020-07-13 06:10:00;-12,93;-38,43\n"
    )
    positions, rejects = resolve_positions(delivery, BAHIA_OPTIONS, SALVADOR_BOUNDS)
    assert positions["longitude"].fillna(0).tolist() == [-38.42, 0, 0, -38.45]
    assert rejects.to_numpy().tolist() == [
        [line, "it has no position near the city", "positions.csv"] for line in (2, 3)
    ]


@pytest.mark.parametrize(
    ("log_path", "column_mapping", "date_order", "captures_row", "expected_longitude"),
    [
        ("salvador/avl_sample.csv", {"gps_datetime": "time"}, None, "2024-03-01 05:53:50,20001", -38.509964),
        (
            "others/gps_rio_2015.csv",
            {"dataHora": "time", "ordem": "vehicle"},
            "mdy",
            "2015-08-02 00:01,B58182",
            -43.2837,
        ),
        (
            "others/gps_belo_horizonte_2020.csv",
            {"HR": "time", "LT": "latitude", "LG": "longitude", "NV": "vehicle"},
            None,
            "2020-09-24 15:11,40435",
            -43.964478,
        ),
    ],
)
def test_real_gps_log_locates_event_with_column_mapping(
    shared_directory, tmp_path, log_path, column_mapping, date_order, captures_row, expected_longitude
):
    options = InputOptions("America/Bahia", date_order, column_mapping)
    delivery = read_captures_text(tmp_path, f"time,vehicle,photo\n{captures_row},a.jpg\n", options)
    (tmp_path / "positions.csv").write_bytes((shared_directory / "cities" / log_path).read_bytes())
    assert resolve_positions(delivery, options, (-45, -24, -38, -12))[0]["longitude"].tolist() == [expected_longitude]


def test_blank_line_is_taken_from_nearest_fix_that_has_one(tmp_path):
    rows = [("06:10:01", ""), ("06:11:01", "own"), ("07:10:01", ""), ("09:00:01", "")]
    content = "".join(f"2020-07-13 {clock},7,{line},-12.9,-38.4,a.jpg\n" for clock, line in rows)
    delivery = read_captures_text(tmp_path, f"time,vehicle,line,latitude,longitude,photo\n{content}")
    fixes = [("06:09:00", "0116"), ("06:10:00", ""), ("07:10:30", '="0220"')]
    content = "".join(f"007,2020-07-13 {clock},{line},-12.8,-38.5\n" for clock, line in fixes)
    write_files(tmp_path, {"positions.csv": f"vehicle,time,line,lat,lon\n{content}"})
    positions, _ = resolve_positions(delivery, BAHIA_OPTIONS, SALVADOR_BOUNDS)
    assert positions["line"].tolist() == ["0116", "own", "0220", ""]
    assert set(positions["longitude"]) == {-38.4}
