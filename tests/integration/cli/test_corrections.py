"""`retract`, `exclude` and `run --replace`, as commands."""

import shutil

import pandas as pd
import pytest

from core.date_range import DateRange
from core.selection import Selection
from etl.errors import InputError
from etl.maintenance.camera_exclusion import exclude_camera
from tests.fixtures.databases import dump_aggregates
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days
from tests.integration.etl.test_pipeline import get_totals


@pytest.fixture
def sealed_day(engine, load_delivery):
    """Seal a day of five events: three from the delivery `a`, and two from `b`."""
    load_delivery("a", build_captures(["mask"] * 3))
    load_delivery("b", build_captures(["none"] * 2, first_event=3))
    seal_old_days(engine, 0)


def test_retract_and_exclude_change_counts_and_can_be_undone(
    engine, load_delivery, get_rate_repository, create_runner, tmp_path
):
    maskmap = create_runner(engine)
    load_delivery("a", build_captures(["mask"] * 3, vehicle=["7", "7", "8"]))
    path = (tmp_path / "a").rename(tmp_path / "moved")
    assert "Recounted: 2020-07-13" in maskmap("retract", path)
    assert get_totals(get_rate_repository) == [[0, 0]]
    maskmap("retract", path, "--undo")
    maskmap("exclude", "007", "--from", DAY, "--reason", "lens")
    assert get_totals(get_rate_repository) == [[1, 1]]
    maskmap("exclude", "7", "--from", DAY, "--undo")
    assert get_totals(get_rate_repository) == [[3, 3]]


@pytest.mark.usefixtures("sealed_day")
def test_replace_needs_every_delivery_or_force(engine, get_rate_repository, create_runner, tmp_path):
    maskmap = create_runner(engine)
    assert "events 5 -> 3" in maskmap("run", tmp_path / "a", "--replace", DAY, expect_failure=True)
    assert get_totals(get_rate_repository) == [[5, 5]]
    maskmap("run", tmp_path / "a", tmp_path / "b", "--replace", DAY)
    assert get_totals(get_rate_repository) == [[5, 5]]
    seal_old_days(engine, 0)
    maskmap("run", tmp_path / "a", "--replace", DAY, "--force")
    assert get_totals(get_rate_repository) == [[3, 3]]


@pytest.mark.usefixtures("sealed_day")
def test_replace_publishes_nothing_if_one_delivery_fails(engine, create_runner, tmp_path):
    expected = dump_aggregates(engine)
    (tmp_path / "b/captures.csv").write_text("not a table\n")
    create_runner(engine)("run", tmp_path / "a", tmp_path / "b", "--replace", DAY, "--force", expect_failure=True)
    assert dump_aggregates(engine) == expected
    assert seal_old_days(engine, 0) == []


def test_replace_is_refused_if_photos_or_positions_are_gone(engine, load_delivery, get_rate_repository, tmp_path):
    load_delivery("a", build_captures(["mask", "none"]))
    seal_old_days(engine, 0)
    shutil.rmtree(tmp_path / "a/photos")
    with pytest.raises(InputError, match="with a readable photo 2 -> 0"):
        load_delivery("a", replaced_days=[DAY])
    with pytest.raises(InputError, match="with a position 2 -> 0"):
        load_delivery("a", build_captures(["mask", "none"], latitude="", longitude=""), replaced_days=[DAY])
    assert get_totals(get_rate_repository, "region") == [["Ribeira", 2, 2]]


def test_excluded_camera_neither_hides_nor_causes_loss_in_replacement(engine, load_delivery, get_rate_repository):
    vehicles = ["7", "8", "9"]
    load_delivery("a", build_captures(["mask"] * 3, vehicle=vehicles))
    exclude_camera(engine, "7", DateRange(DAY, DAY), "", undo=False)
    exclude_camera(engine, "8", DateRange(DAY.replace(day=20), DAY.replace(day=20)), "", undo=False)
    seal_old_days(engine, 0)
    with pytest.raises(InputError, match="with a readable photo 2 -> 1"):
        load_delivery("b", build_captures(["mask", "mask", "missing"], vehicle=vehicles), replaced_days=[DAY])
    exclude_camera(engine, "8", DateRange(DAY, DAY), "", undo=False)
    load_delivery("a", replaced_days=[DAY])
    assert get_totals(get_rate_repository) == [[1, 1]]


@pytest.mark.parametrize(
    ("new_event_columns", "expected_loss"),
    [({"vehicle": "9"}, "vehicle 20417: events 5 -> 3"), ({"time": "2020-07-13 18:00"}, "hour 6: events 5 -> 3")],
)
@pytest.mark.usefixtures("sealed_day")
def test_new_events_do_not_offset_missing_ones_in_replacement(
    load_delivery, get_rate_repository, new_event_columns, expected_loss
):
    new_events = build_captures(["mask"] * 2, first_event=10, **new_event_columns)
    with pytest.raises(InputError, match=expected_loss):
        load_delivery("c", pd.concat([build_captures(["mask"] * 3), new_events]), replaced_days=[DAY])
    assert get_rate_repository().get_rates(Selection())["none"].tolist() == [2]
