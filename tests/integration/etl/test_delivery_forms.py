"""Zipped and photos-only deliveries through the pipeline, the inbox and the dry run."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from etl.city.city_loader import load_city
from etl.delivery import delivery_reader
from etl.delivery.dry_run import inspect_delivery
from etl.errors import InputError
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from tests.fixtures.captures import write_files
from tests.fixtures.factories import build_captures, write_delivery
from tests.integration.etl.test_inbox import InboxRunner
from tests.integration.etl.test_pipeline import get_totals

PHOTO_OPTIONS = InputOptions(photo_name_pattern="{vehicle}/{time}_{shot}.jpg")


def create_zip(directory):
    return Path(shutil.make_archive(directory, "zip", directory.parent, directory.name))


@pytest.fixture
def photo_delivery(tmp_path, photo_bytes):
    photos = {"20417/20200713060001_1.jpg": photo_bytes["mask"], "20417/20200713060101_1.jpg": photo_bytes["none"]}
    return write_files(tmp_path / "day", photos)


def test_zip_in_inbox_is_run_once_and_is_same_delivery_as_its_directory(
    engine, executor, photo_directory, tmp_path, load_delivery, get_rate_repository
):
    runner = InboxRunner(engine, executor, photo_directory, tmp_path)
    directory = write_delivery(tmp_path / "day", build_captures(["mask", "none"]), photo_directory)
    create_zip(directory).move_into(runner.inbox)
    assert (runner.run_pass(), runner.run_pass()) == (["day.zip"], [])
    assert get_totals(get_rate_repository, "day") == [["2020-07-13", 2, 2]]
    assert load_delivery("day").is_repeat


def test_photos_only_delivery_keeps_its_identity_and_keys(engine, executor, photo_delivery, get_rate_repository):
    def run_delivery(path):
        return run_deliveries(engine, [path], executor, PHOTO_OPTIONS, lambda *_: None)[0]

    first_summary, zip_summary = run_delivery(photo_delivery), run_delivery(create_zip(photo_delivery))
    assert (zip_summary.delivery_id, zip_summary.is_repeat) == (first_summary.delivery_id, True)
    fares = "vehicle,time,line\n20417,2020-07-13 05:59:59,116\n20417,2020-07-13 06:00:59,116\n"
    assert run_delivery(write_files(photo_delivery, {"fares.csv": fares})).known == 2
    assert get_totals(get_rate_repository, "line") == [["0116", 2, 2]]


def test_inbox_runs_photos_only_directory(engine, executor, photo_directory, photo_delivery, tmp_path):
    runner = InboxRunner(engine, executor, photo_directory, tmp_path)
    runner.job = replace(runner.job, input_options=PHOTO_OPTIONS)
    (runner.inbox / "2020/07").mkdir(parents=True)
    photo_delivery.move(runner.inbox / "2020/07/13")
    runner.run_pass()
    assert runner.event_counts == {"13": 2}


def test_event_stored_with_formatted_id_keeps_its_key(load_delivery, monkeypatch):
    with monkeypatch.context() as patch:  # as format 0002 read it
        patch.setattr(delivery_reader, "strip_cell_formatting", lambda identifiers: identifiers)
        load_delivery("a", build_captures(["mask"], vehicle="'20417"))
    assert load_delivery("a").known == 1


def test_event_resent_as_local_time_after_timezone_change_is_counted_once(engine, load_delivery, get_rate_repository):
    load_delivery("a", build_captures(["mask"], time="2020-07-14T02:30:00Z"))
    load_city(engine, None, None, "Europe/Berlin")
    assert load_delivery("resent", build_captures(["mask", "none"], time="2020-07-14 04:30:00")).known == 1
    assert get_totals(get_rate_repository, "day", "hour") == [["2020-07-14", 4, 2, 2]]


def test_summary_and_dry_run_name_unreadable_photos_and_unknown_lines(engine, executor, load_delivery, tmp_path):
    summary = load_delivery("a", build_captures(["mask", "absent", "absent"], line=["116", "X9", "X9"]))
    with pytest.raises(InputError, match=r"33% have a readable photo(?s:.*)06:00:02 +20417 +2 +X9") as error:
        inspect_delivery(engine, tmp_path / "a", executor, InputOptions())
    for description in (str(summary), str(error.value)):
        assert "2 because it was not found ('photos/absent.jpg')" in description
        assert "not in the feed, with their events: 'X9' (2)" in description
