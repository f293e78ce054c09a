"""Later deliveries, feeds and time zones improve stored events without losing or duplicating any."""

from dataclasses import replace
from datetime import date

import pytest

from db.repositories import cameras, city
from etl.city.city_loader import load_city
from etl.maintenance.retraction import retract_delivery
from tests.fixtures import factories
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days
from tests.integration.etl.test_pipeline import get_totals

NO_POSITION = {"latitude": "", "longitude": ""}


def write_gps_log(directory):
    row = f"20417,2020-07-13 06:00:30,{factories.LATITUDE},{factories.REGION_LONGITUDES['São Brás']}"
    (directory / "positions.csv").write_text(f"vehicle,time,latitude,longitude\n{row}\n")


def load_renumbered_feed(engine, start_date=None, **options):
    """Swap the ids of 0116 and <b>x, which were r1 and r2."""
    feed = factories.build_transit_network()
    lines = feed.lines.assign(route_ids=[["r2"], ["r1"], ["r3"]])
    return load_city(engine, replace(feed, lines=lines, start_date=start_date), None, **options)


def test_late_gps_log_locates_events_and_its_removal_changes_nothing(load_delivery, get_rate_repository, tmp_path):
    assert load_delivery("a", build_captures(["mask", "missing"], **NO_POSITION)).unlocated_count == 2
    write_gps_log(tmp_path / "a")
    assert load_delivery("a").unlocated_count == 0
    assert get_totals(get_rate_repository, "region") == [["São Brás", 2, 1]]
    (tmp_path / "a/positions.csv").unlink()
    assert load_delivery("a", build_captures(["mask", "none"], line="", **NO_POSITION)).unlocated_count == 0
    assert get_totals(get_rate_repository, "line", "region") == [["0116", "São Brás", 2, 2]]


def test_gps_log_that_arrives_before_interrupted_run_resumes_locates_staged_events(
    load_delivery, get_rate_repository, tmp_path, monkeypatch
):
    def fail_publishing(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("etl.pipeline.publish_deliveries", fail_publishing)
        with pytest.raises(OSError, match="No space"):
            load_delivery("a", build_captures(["mask"], **NO_POSITION))
    write_gps_log(tmp_path / "a")
    load_delivery("a")
    assert get_totals(get_rate_repository, "region") == [["São Brás", 1, 1]]


def test_blank_in_another_delivery_does_not_replace_known_value(engine, load_delivery, get_rate_repository, tmp_path):
    load_delivery("located", build_captures(["mask", "none"]))
    assert (
        load_delivery("resent", build_captures(["mask", "none", "none"], line="", **NO_POSITION)).unlocated_count == 1
    )
    assert get_totals(get_rate_repository, "line", "region") == [["", "", 1, 1], ["0116", "Ribeira", 2, 2]]
    retract_delivery(engine, tmp_path / "located", undo=False)
    assert get_totals(get_rate_repository, "line", "region") == [["", "", 3, 3]]


def test_undated_feed_applies_from_first_uncounted_day(engine, load_delivery, get_rate_repository):
    load_delivery(
        "monday", build_captures(["mask", "mask"], line=["r1", "0116"], time=["2020-07-13 06:00", "2020-07-14 00:05"])
    )
    assert "apply from 2020-07-14" in load_renumbered_feed(engine)
    load_delivery("tuesday", build_captures(["mask"], line="r1", time="2020-07-14 06:00"))
    load_delivery("late", build_captures(["mask"], line="r1", time="2020-07-12 06:00"))
    assert "apply from 2020-07-14" in load_renumbered_feed(engine)
    assert get_totals(get_rate_repository, "day", "line") == [
        ["2020-07-12", "0116", 1, 1],
        ["2020-07-13", "0116", 1, 1],
        ["2020-07-14", "0116", 1, 1],
        ["2020-07-14", "<b>x", 1, 1],
    ]


@pytest.mark.parametrize(
    ("start_date", "first_day", "expected_lines"),
    [
        (date(2020, 1, 1), None, ["0116", "0116"]),
        (date(2020, 7, 14), None, ["0116", "<b>x"]),
        (date(2020, 8, 1), None, ["0116", "0116"]),
        (date(2020, 8, 1), DAY, ["<b>x", "<b>x"]),
    ],
)
def test_dated_feed_applies_from_its_start_date(
    engine, load_delivery, get_rate_repository, start_date, first_day, expected_lines
):
    load_city(engine, replace(factories.build_transit_network(), start_date=date(2020, 1, 1)), None)
    load_delivery("a", build_captures(["mask"] * 2, line="r1", time=["2020-07-13 06:00", "2020-07-14 06:00"]))
    load_renumbered_feed(engine, start_date, first_day=first_day)
    assert [line for _, line, *_ in get_totals(get_rate_repository, "day", "line")] == expected_lines


def test_changed_time_zone_moves_events_with_offsets_without_duplicating_them(
    engine, load_delivery, get_rate_repository, tmp_path
):
    rows = build_captures(["mask"] * 3, time=["2020-07-13T12:00:00Z", "2020-07-14T02:30:00Z", "2020-07-13 06:00:00"])
    load_delivery("a", rows)
    in_bahia = [["2020-07-13", 6, 1, 1], ["2020-07-13", 9, 1, 1], ["2020-07-13", 23, 1, 1]]
    in_berlin = [["2020-07-13", 6, 1, 1], ["2020-07-13", 14, 1, 1], ["2020-07-14", 4, 1, 1]]
    load_city(engine, None, None, "Europe/Berlin")
    assert get_totals(get_rate_repository, "day", "hour") == in_bahia
    assert load_delivery("resent", rows[::-1]).known == 3
    assert get_totals(get_rate_repository, "day", "hour") == in_berlin
    retract_delivery(engine, tmp_path / "resent", undo=False)
    assert get_totals(get_rate_repository, "day", "hour") == in_berlin
    load_city(engine, None, None, "America/Bahia")
    assert load_delivery("a").known == 3
    assert get_totals(get_rate_repository, "day", "hour") == in_bahia


def test_event_sealed_under_former_time_zone_is_not_counted_on_its_new_day(engine, load_delivery, get_rate_repository):
    load_delivery("a", build_captures(["mask"], time="2020-07-14T02:30:00Z"))
    seal_old_days(engine, 0)
    load_city(engine, None, None, "Europe/Berlin")
    summary = load_delivery("a")
    assert (summary.sealed, summary.sealed_days) == (1, [DAY])
    assert get_totals(get_rate_repository, "day") == [["2020-07-13", 1, 1]]


def test_vehicle_and_unknown_line_have_one_name_across_spellings(engine, load_delivery, get_rate_repository):
    load_delivery("a", build_captures(["mask"], vehicle="0123", line="09"))
    load_delivery(
        "b", build_captures(["mask"] * 2, vehicle=["123", "123.0"], line=["9", "9.0"], time="2020-07-20 06:00")
    )
    with engine.connect() as connection:
        assert cameras.fetch_vehicles(connection) == ["123"]
    assert get_totals(get_rate_repository, "line") == [["09", 3, 3]]


def test_retraction_removes_lines_that_only_the_delivery_named(engine, load_delivery, tmp_path):
    load_delivery("good", build_captures(["mask"], line="shuttle"))
    load_delivery("junk", build_captures(["mask"] * 3, first_event=1, line=["x1", "x2", "shuttle"]))
    retract_delivery(engine, tmp_path / "junk", undo=False)
    with engine.connect() as connection:
        assert set(city.fetch_lines(connection)["name"]) == {*factories.LINES, "shuttle"}
    assert load_city(engine, None, None).startswith("4 lines")
