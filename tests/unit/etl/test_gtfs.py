"""GTFS feeds: lines, boarding stops, geometries, calendars and warnings."""

import zipfile
from datetime import date

import pandas as pd
import pytest

from etl.city.gtfs import read_feeds
from etl.errors import InputError
from etl.line_matching import match_routes
from etl.parsing import table_files
from tests.fixtures.captures import write_files

FEED = {
    "agency": "agency_name,agency_timezone\nBus,America/Bahia\n",
    "routes": "route_id,route_short_name,route_long_name\na,0116,Out\nb,0116,And back\nc,,Nameless\n",
    "trips": "route_id,trip_id,service_id\na,1,first\nb,2,second\nc,3,second\n",
    "stop_times": "trip_id,stop_id,stop_sequence\n1,y,10\n1,x,9\n2,z,1\n2,x,2\n3,z,1\n",
    "stops": "stop_id,stop_name,stop_lat,stop_lon\nx,Praça,-13,-38.5\ny,Y,-13,-38.4\nz,Z,-12.9,-38.5\n",
}
CALENDAR_HEADER = "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date"


def read_feed(directory, **tables):
    return read_feeds([write_files(directory, {f"{name}.txt": text for name, text in (FEED | tables).items()})])


def get_stop_codes(network, line="0116"):
    return network.stops["code"][network.stops["line"] == line].tolist()


def test_routes_with_same_name_form_one_line_drawn_through_its_stops(tmp_path, caplog):
    with zipfile.ZipFile(tmp_path / "feed.zip", "w") as archive:
        archive.writestr("__MACOSX/feed/routes.txt", "invalid")
        for name, text in (FEED | {"shapes": ""}).items():
            archive.writestr(f"feed/{name}.txt", text.encode("cp1252"))
    network = read_feeds([tmp_path / "feed.zip"])
    assert network.lines[["name", "route_ids"]].to_numpy().tolist() == [["0116", ["a", "b"]], ["c", ["c"]]]
    assert get_stop_codes(network) == ["x", "y", "z"]
    assert network.stops["name"].iloc[0] == "Praça"
    assert network.lines.geometry[0].length == pytest.approx(0.2)
    assert not caplog.records


@pytest.mark.parametrize(
    ("feed_path", "line_count", "stop_count"),
    [("salvador/gtfs_rebuilt.zip", 389, 2843), ("salvador/gtfs_brt.zip", 2, 14), ("others/saopaulo.zip", 72, 3039)],
)
def test_real_feed_has_expected_line_and_stop_counts(shared_directory, feed_path, line_count, stop_count):
    network = read_feeds([shared_directory / "cities" / feed_path])
    assert (len(network.lines), network.stops["code"].nunique()) == (line_count, stop_count)


def test_trips_may_share_a_shape_and_omit_arrival_times(tmp_path):
    network = read_feed(
        tmp_path,
        stop_times="trip_id,arrival_time,stop_id,stop_sequence\n1,25:10:00,x,1\n1,,y,2\n3,,z,1\n",
        trips="route_id,trip_id,shape_id\na,1,NA\nc,3,NA\n",
        shapes="shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\nNA,-13,-38.5,1\nNA,-13,-38.2,2\n",
    )
    assert [geometry.length for geometry in network.lines.geometry] == pytest.approx([0.3, 0.3])


@pytest.mark.parametrize(
    ("route_types", "expected_lines"),
    [((3, 1), ["1", "1 (metro)"]), ((704, 401), ["1", "1 (metro)"]), ((0, 1200), ["1 (ferry)", "1 (tram)"])],
)
def test_modes_with_same_name_are_separate_lines(tmp_path, route_types, expected_lines):
    routes = "route_id,route_short_name,route_type\na,1,{}\nb,1,{}\nc,2,3\nd,2,800\n".format(*route_types)
    assert read_feed(tmp_path, routes=routes).lines["name"].tolist() == [*expected_lines, "2"]


def test_drop_off_only_stop_is_in_geometry_but_not_a_boarding_stop(tmp_path):
    stop_times = "trip_id,stop_id,stop_sequence,pickup_type\n1,x,1,\n1,y,2,1\n2,z,1,3\n2,x,2,1\n"
    network = read_feed(tmp_path, stop_times=stop_times)
    assert get_stop_codes(network) == ["x", "z"]
    assert network.lines.geometry[0].length == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("second_service", "added_date", "expected_codes"),
    [
        ("1,20190101,20191231", "", ["x", "y"]),
        ("0,20200101,20201231", "", ["x", "y"]),
        ("1,20900101,20901231", "", ["x", "y"]),
        ("1,20200101,20201130", "", ["x", "y", "z"]),
        ("1,20190101,20191231", "20201225", ["x", "y", "z"]),
        ("1,20210501,20210501", "", ["x", "y", "z"]),
    ],
)
def test_stops_of_trips_not_in_service_are_omitted(tmp_path, second_service, added_date, expected_codes):
    network = read_feed(
        tmp_path,
        calendar=f"{CALENDAR_HEADER}\nfirst,1,1,1,1,1,1,1,20200101,20201231\nsecond,0,0,0,0,0,0,{second_service}\n",
        calendar_dates=f"service_id,date,exception_type\nsecond,{added_date},1\n",
    )
    assert get_stop_codes(network) == expected_codes
    assert get_stop_codes(network, "c") == ["z"]


@pytest.mark.parametrize(
    ("table", "added_row", "expected_warning"),
    [
        ("stops", "x,Other,-12.8,-38.3", "several positions, which are all kept as stops: 'x'"),
        ("stops", "w,Rua A, 12,-12.8,-38.3", "more fields than its header"),
        ("stop_times", "1,w,11", "no usable position for them: 'w'"),
        ("stop_times", "9,x,1", "no route has their trip_id: '9'"),
        ("trips", "d,4,first", "lacks their route_id: 'd'"),
        ("trips", "a,4,first", "no rows for them: '4'"),
        ("trips", "c,1,first", "several trips"),
        ("routes", "a,0220,Other", "several lines, which all get its trips: 'a'"),
    ],
)
def test_dropped_or_merged_row_is_reported(tmp_path, caplog, table, added_row, expected_warning):
    read_feed(tmp_path, **{table: FEED[table] + added_row})
    assert expected_warning in caplog.text


def test_stray_quotes_that_hide_stops_are_refused(tmp_path):
    with pytest.raises(InputError, match="quote on line 2"):
        read_feed(tmp_path, stops=FEED["stops"].replace("Praça", '"Praça').replace("Y", 'Y"'))


def test_references_match_ids_that_lost_leading_zeros(tmp_path):
    stops = 'stop_id,stop_lat,stop_lon\n1,-13,-38.5\n="02",-13,-38.4\n'
    network = read_feed(tmp_path, stops=stops, stop_times="trip_id,stop_id,stop_sequence\n01,001,1\n01,02,2\n")
    assert get_stop_codes(network) == ["1", "02"]


def test_line_without_leading_zeros_matches_unless_ambiguous():
    routes = pd.DataFrame({"feed": 1, "line": ["0116", "07", "007", "É1"], "route_id": ["r", "s", "t", "08"]})
    spellings = pd.Series(["116", "7", "07", "e\u03011", "r", "8", "new", "", "116,00"])
    expected = ["0116", "?", "07", "É1", "0116", "É1", "?", "?", "0116"]
    assert match_routes(spellings, routes).fillna("?").tolist() == expected


def test_zip_over_expansion_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_EXPANDED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("routes.txt", " " * 2000)
    with pytest.raises(InputError, match="expands to more than"):
        read_feeds([tmp_path / "large.zip"])


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({}, None),
        ({"feed_info": "feed_start_date\n20200714", "calendar": "start_date\n20200101"}, date(2020, 7, 14)),
        ({"feed_info": "feed_lang\npt", "calendar": "start_date\n20200801\n20200301"}, date(2020, 3, 1)),
        ({"calendar": "", "calendar_dates": "service_id;date\na;2020-05-02\nb;soon"}, date(2020, 5, 2)),
    ],
)
def test_feed_start_date_comes_from_first_file_that_has_one(tmp_path, tables, expected):
    assert read_feed(tmp_path, **tables).start_date == expected


@pytest.mark.parametrize(
    ("agencies", "agency_ids", "expected_operators"),
    [
        ("agency_name\nBus\n", ["", "", ""], ["Bus", "Bus"]),
        ("agency_name\nBus\n", ["7", "7", "7"], ["Bus", "Bus"]),
        ("agency_id,agency_name\n7,Bus\n", ["", "", "7"], ["Bus", "Bus"]),
        ("Agencies\nagency_id,agency_name\n01,North\n02,South\n", ["1", "1", "2"], ["North", "South"]),
        ("agency_id,agency_name\n1,North\n2,South\n", ["2", "1", ""], ["North + South", ""]),
        ("agency_id,agency_name\n1,\n2,South\n", ["1", "1", "3"], ["1", "3"]),
        ("", ["", "", ""], ["", ""]),
    ],
)
def test_operator_of_a_line_is_the_agency_of_its_routes(tmp_path, agencies, agency_ids, expected_operators):
    routes = "route_id,route_short_name,agency_id\na,0116,{}\nb,0116,{}\nc,c,{}\n".format(*agency_ids)
    assert read_feed(tmp_path, agency=agencies, routes=routes).lines["operator"].tolist() == expected_operators
