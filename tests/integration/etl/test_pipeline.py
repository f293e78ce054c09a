"""Run deliveries through the pipeline, and correct what they published."""

from dataclasses import replace
from datetime import date

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from sqlalchemy import text

from core.date_range import DateRange
from core.paths import BUNDLED_MODEL_DIRECTORY
from core.selection import Selection
from db.aggregates import aggregate_writer
from db.repositories import runs
from etl.city.city_loader import load_city
from etl.errors import InputError
from etl.executors import batch_inference
from etl.executors.local_executor import LocalExecutor
from etl.maintenance.camera_exclusion import exclude_camera
from etl.maintenance.retraction import retract_delivery
from etl.parsing import partitioning
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from inference.profiles import PROFILES
from tests.fixtures import factories
from tests.fixtures.databases import dump_aggregates
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days

VERDICT_MIX = ["mask", "mask", "mask", "incorrect", "none", "no_face"]


def get_totals(get_rate_repository, *by):
    return get_rate_repository().get_rates(Selection(), *by)[[*by, "events", "judged"]].to_numpy().tolist()


def backdate_days(engine, days):
    with engine.begin() as connection:
        connection.execute(text("UPDATE days SET loaded_at = now() - :days * interval '1 day'"), {"days": days})


def test_run_counts_every_verdict_and_is_idempotent(engine, load_delivery, get_rate_repository):
    summary = load_delivery("a", build_captures([*VERDICT_MIX, "missing"]))
    assert summary.verdict_counts == {"mask": 3, "incorrect": 1, "none": 1, "no_face": 1, "unreadable": 1}
    assert "60.0% wore a mask properly" in str(summary)
    before, rate_repository = dump_aggregates(engine), get_rate_repository()
    assert load_delivery("a").known == 7
    assert dump_aggregates(engine) == before
    assert get_rate_repository() is rate_repository


def test_event_with_unknown_line_or_position_is_counted(load_delivery, get_rate_repository):
    # Inside a region, unknown, outside every region, and on a border.
    longitudes = [
        factories.REGION_LONGITUDES["São Brás"],
        np.nan,
        -38.4,
        -38.52,
    ]
    load_delivery("a", build_captures(["mask"] * 4, longitude=longitudes, line=["116", "0116", "9", ""]))
    assert get_totals(get_rate_repository, "line", "region", "stop") == [
        ["", "Ribeira", "", 1, 1],
        ["0116", "", "", 1, 1],
        ["0116", "São Brás", "São Brás stop", 1, 1],
        ["9", "", "", 1, 1],
    ]


def test_late_grown_and_overlapping_deliveries_count_each_event_once_on_its_own_day(load_delivery, get_rate_repository):
    load_delivery("monday", build_captures(VERDICT_MIX))
    load_delivery("monday", build_captures(VERDICT_MIX * 2))
    tuesday = build_captures(["none"], time="2020-07-14T02:30:00Z")  # still Monday in Bahia
    load_delivery(
        "tuesday",
        pd.concat([build_captures(VERDICT_MIX * 3)[6:], tuesday, build_captures(["mask"], time="2020-07-14 05:00")]),
    )
    assert get_totals(get_rate_repository, "day") == [["2020-07-13", 19, 16], ["2020-07-14", 1, 1]]
    assert get_rate_repository().city_metadata.daily_event_counts.loc[DAY, ["read", "duplicate"]].tolist() == [25, 6]


def test_unreadable_event_is_classified_when_any_delivery_has_its_photos(load_delivery, get_rate_repository, tmp_path):
    load_delivery("a", build_captures(["late", "later"]))
    (tmp_path / "a/photos/late.jpg").write_bytes((tmp_path / "a/photos/mask.jpg").read_bytes())
    assert load_delivery("a").verdict_counts["mask"] == 1
    load_delivery("b", build_captures(["gone", "none"]))
    assert get_totals(get_rate_repository) == [[2, 2]]


def test_counts_and_summaries_are_independent_of_partitioning(
    create_database, executor, photo_directory, tmp_path, monkeypatch
):
    generator = np.random.default_rng(0)
    captures = build_captures(
        generator.choice([*VERDICT_MIX, "missing"], 40),
        vehicle=generator.choice(["1", "01", "2", "3", "O'Neil\\"], 40),
        line=generator.choice([*factories.LINES, "x9", "X9", ""], 40),
        longitude=generator.choice([*factories.REGION_LONGITUDES.values(), np.nan], 40),
    )
    first_path = factories.write_delivery(tmp_path / "a", captures[:30].assign(line=""), photo_directory)
    second_path = factories.write_delivery(tmp_path / "b", captures[15:], photo_directory)

    def run_both_deliveries():
        with create_database() as engine:
            factories.load_test_city(engine)
            summaries = []
            for path in (first_path, second_path):
                (summary,) = run_deliveries(engine, [path], executor, InputOptions(), lambda *_: None)
                summaries.append(str(replace(summary, elapsed_seconds=0)))
                if path == first_path:
                    exclude_camera(engine, "3", DateRange(DAY, DAY), "")
            return summaries, dump_aggregates(engine)

    expected = run_both_deliveries()
    monkeypatch.setattr(partitioning, "PARTITION_EVENT_COUNT", 10)
    monkeypatch.setattr(aggregate_writer, "ROWS_PER_COPY", 4)
    assert run_both_deliveries() == expected


def test_failed_run_publishes_nothing_and_next_run_resumes(
    engine, load_delivery, executor, get_rate_repository, monkeypatch
):
    def fail_after_first_batch(completed_count, total_count):
        if completed_count > executor.batch_size:
            raise OSError("No space left on device")

    monkeypatch.setattr(batch_inference, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(executor, "batch_size", 100)
    with pytest.raises(OSError, match="No space"):
        load_delivery("a", build_captures(VERDICT_MIX * 30), progress=fail_after_first_batch)
    assert get_totals(get_rate_repository) == [[0, 0]]
    remaining_counts = []
    load_delivery("a", progress=lambda _, total_count: remaining_counts.append(total_count))
    assert (remaining_counts, get_totals(get_rate_repository)) == ([180 - executor.batch_size], [[180, 150]])
    with engine.connect() as connection:
        assert runs.fetch_recent_runs(connection)["status"].tolist() == ["done", "failed"]


def test_reclassification_replaces_verdicts_except_with_unreadable(load_delivery, get_rate_repository, tmp_path):
    load_delivery("a", build_captures(["mask", "none"]))
    photos = tmp_path / "a/photos"
    (photos / "none.jpg").replace(photos / "mask.jpg")
    with LocalExecutor(BUNDLED_MODEL_DIRECTORY, PROFILES["accurate"]) as accurate_executor:
        assert load_delivery("a", executor=accurate_executor).verdict_counts["mask"] == 1
        assert load_delivery("a", executor=accurate_executor, reclassify=True).verdict_counts["none"] == 2
    assert get_totals(get_rate_repository) == [[2, 2]]


def test_retraction_keeps_events_of_other_deliveries_and_can_be_undone(
    engine, load_delivery, get_rate_repository, tmp_path
):
    load_delivery("wrong", build_captures(VERDICT_MIX))
    load_delivery("right", build_captures(VERDICT_MIX)[:2])
    expected_aggregates = dump_aggregates(engine)
    retract_delivery(engine, tmp_path / "wrong", undo=False)
    assert get_totals(get_rate_repository) == [[2, 2]]
    retract_delivery(engine, tmp_path / "wrong", undo=True)
    assert dump_aggregates(engine) == expected_aggregates
    with pytest.raises(InputError, match="is not retracted"):
        retract_delivery(engine, tmp_path / "wrong", undo=True)


def test_retracted_delivery_can_be_corrected_and_run_again(engine, load_delivery, get_rate_repository, tmp_path):
    load_delivery("a", build_captures(VERDICT_MIX, time="2020-08-13 06:00"))
    retract_delivery(engine, tmp_path / "a", undo=False)
    assert get_rate_repository().city_metadata.latest_day is None
    load_delivery("a", build_captures(VERDICT_MIX))
    assert get_totals(get_rate_repository, "day") == [["2020-07-13", 6, 5]]


def test_exclusion_applies_to_future_days_and_can_be_undone(engine, load_delivery, get_rate_repository):
    load_delivery("a", build_captures(VERDICT_MIX, vehicle=["7", "8"] * 3))
    exclude_camera(engine, "007", DateRange(DAY, date(2020, 7, 20)), "lens", undo=False)
    load_delivery("b", build_captures(VERDICT_MIX, vehicle="7", time="2020-07-14 06:00"))
    assert get_totals(get_rate_repository, "day") == [["2020-07-13", 3, 2]]
    exclude_camera(engine, "7", DateRange(DAY, date(2020, 7, 20)), "", undo=True)
    assert get_totals(get_rate_repository) == [[12, 10]]
    with pytest.raises(InputError, match="vehicle '9'"):
        exclude_camera(engine, "9", DateRange(DAY, DAY), "", undo=False)


def test_sealed_day_keeps_counts_and_ignores_events_unless_replaced(
    engine, load_delivery, get_rate_repository, tmp_path
):
    load_delivery("a", build_captures(VERDICT_MIX))
    expected_aggregates = dump_aggregates(engine)
    backdate_days(engine, 34)
    assert seal_old_days(engine, 35) == []
    backdate_days(engine, 36)
    assert seal_old_days(engine, 35) == [DAY]
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM events")) == 0
    assert load_delivery("again", build_captures(VERDICT_MIX * 2)).sealed == 12
    assert retract_delivery(engine, tmp_path / "a", undo=False).sealed_days == [DAY]
    assert dump_aggregates(engine) == expected_aggregates
    load_delivery("again", replaced_days=[DAY])
    assert get_totals(get_rate_repository) == [[12, 10]]


def test_new_regions_reaggregate_open_days_and_new_feed_keeps_line_history(engine, load_delivery, get_rate_repository):
    load_delivery("old", build_captures(["mask"], time="2020-06-01 06:00"))
    backdate_days(engine, 40)
    seal_old_days(engine, 35)
    load_delivery("new", build_captures(["mask"]))
    merged_region = gpd.GeoDataFrame(
        {"name": ["Whole"], "district": ""}, geometry=[shapely.box(-39, -14, -38, -12)], crs=4326
    )
    feed = factories.build_transit_network()
    load_city(engine, replace(feed, lines=feed.lines.assign(route_ids=[["x"], ["y"], ["z"]])), merged_region)
    assert get_totals(get_rate_repository, "day", "line", "region") == [
        ["2020-06-01", "0116", "Ribeira", 1, 1],
        ["2020-07-13", "0116", "Whole", 1, 1],
    ]
    assert get_rate_repository().city_metadata.get_change_days("division") == [DAY]
