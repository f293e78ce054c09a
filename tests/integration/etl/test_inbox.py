import os
import shutil
import threading
import time
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import event

from core.settings import Settings
from db.aggregates.revisions import fetch_revisions
from db.leases import list_leased_paths, lock_delivery
from db.repositories import runs
from etl.parsing.input_options import InputOptions
from etl.scheduling import daily_job, delivery_runner, scheduler, upload_state
from etl.scheduling.daily_job import DailyJob
from etl.scheduling.inbox import list_inbox
from etl.scheduling.scheduler import DailySchedule
from tests.fixtures import factories
from tests.fixtures.permissions import create_public_directory, drop_root_privileges
from tests.fixtures.polling import wait_until

HOUR, NO_DELAY = timedelta(hours=1), timedelta(0)


class InboxRunner:
    """Runs passes over an inbox, and records the outcomes of the last one."""

    def __init__(self, engine, executor, photos, directory):
        self.inbox, self.executor, self.photos = directory / "inbox", executor, photos
        self.job = DailyJob(engine, Settings(MASKMAP_HOME=directory), InputOptions(), self)
        self.inbox.mkdir()

    def write_delivery(self, name, first_event=0, event_count=1):
        return factories.write_delivery(
            self.inbox / name, factories.build_captures(["mask"] * event_count, first_event), self.photos
        )

    def run_pass(self, quiet_period=NO_DELAY):
        self.event_counts, self.failures, self.skipped = {}, {}, {}
        self.is_complete = self.job.run_inbox(self.inbox, quiet_period, lambda: nullcontext(self.executor))
        return list(self.event_counts)

    def show_progress(self, title):
        return nullcontext(lambda *_: None)

    def report_run(self, summary, crashed_photos):
        self.event_counts[summary.path.name] = summary.events

    def report_delivery_failure(self, path, error, signature):
        self.failures[path.name] = str(error)

    def report_skipped(self, entries):
        self.skipped = {entry.path.name: entry.reason for entry in entries}


@pytest.fixture
def runner(engine, executor, photo_directory, tmp_path):
    return InboxRunner(engine, executor, photo_directory, tmp_path)


def shift_clock(monkeypatch, hours):
    """Move the local clock, as `etl.scheduling.upload_state` sees it, against the file system's."""
    offset = hours * 3600
    monkeypatch.setattr(upload_state, "time", type("Clock", (), {"time": staticmethod(lambda: time.time() + offset)}))


def test_delivery_runs_once_marked_or_quiet_and_again_only_if_it_grows(runner):
    marked, quiet = runner.write_delivery("marked"), runner.write_delivery("2020/07/quiet", 1)
    assert (runner.run_pass(HOUR), runner.is_complete) == ([], False)
    (marked / "DONE").touch()
    assert runner.run_pass(HOUR) == ["marked"]
    (partial := quiet / "photos/9.zip.part").touch()
    assert runner.run_pass() == []
    partial.unlink()
    assert runner.run_pass() == ["quiet"]
    assert (runner.run_pass(), runner.is_complete) == ([], True)
    time.sleep(1.1)  # so that what follows is later than the marker
    (marked / "photos/late.jpg").touch()
    assert runner.run_pass(HOUR) == []
    assert runner.run_pass() == ["marked"]


def test_delivery_claimed_by_another_scheduler_is_left_to_it(engine, runner):
    with lock_delivery(engine, runner.write_delivery("a")):
        assert (runner.run_pass(), runner.is_complete) == ([], False)
    assert wait_until(runner.run_pass) == ["a"]


def test_growth_is_detected_when_the_inbox_clock_is_behind_the_database(engine, runner):
    runner.write_delivery("a")
    runner.run_pass()
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE runs SET started_at = now() + interval '1 day'")
        connection.exec_driver_sql("UPDATE delivery_scans SET scanned_at = now() + interval '1 day'")
    runner.write_delivery("a", event_count=3)
    runner.run_pass()
    assert runner.event_counts == {"a": 3}


def test_upload_becomes_quiet_when_the_inbox_clock_is_ahead(runner, monkeypatch, tmp_path):
    runner.write_delivery("a")
    shift_clock(monkeypatch, -1000)
    assert runner.run_pass(HOUR) == []
    (first_seen_file,) = (tmp_path / "uploads").iterdir()
    os.utime(first_seen_file, (0, upload_state.time.time() - 3601))
    assert runner.run_pass(HOUR) == ["a"]


def test_expired_delivery_is_not_walked_until_its_table_changes(engine, runner, monkeypatch):
    runner.write_delivery("a")
    runner.run_pass()
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE delivery_scans SET scanned_at = now() - interval '36 days'")
    with monkeypatch.context() as patch:
        patch.delattr(daily_job, "read_upload_state")
        assert (runner.run_pass(), runner.failures) == ([], {})
    runner.write_delivery("a", event_count=2)
    assert runner.run_pass() == ["a"]


def test_bad_deliveries_fail_alone_and_are_named(runner, tmp_path):
    runner.write_delivery("1-deep").joinpath(*"d" * 40).mkdir(parents=True)
    (runner.inbox / "2-pipe").mkdir()
    os.mkfifo(runner.inbox / "2-pipe/captures.csv")
    os.mkfifo(runner.write_delivery("3-positions", 1) / "positions.csv")
    latin1_name = os.fsdecode("4-São Brás".encode("latin-1"))
    runner.write_delivery(latin1_name, 2)
    runner.write_delivery("5-good", 3)
    assert runner.run_pass() == [latin1_name, "5-good"]
    assert runner.failures == {
        "1-deep": f"{runner.inbox}/1-deep has directories nested more than 32 levels deep.",
        "2-pipe": f"{runner.inbox}/2-pipe/captures.csv is not a regular file.",
        "3-positions": f"{runner.inbox}/3-positions/positions.csv is not a regular file.",
    }


def test_disjoint_deliveries_are_published_together_and_finished_ones_cost_no_query(runner, engine):
    for index, name in enumerate("abc"):
        runner.write_delivery(name, index * 2, 2)
    runner.write_delivery("d-overlapping", 5, 2)
    assert runner.run_pass() == ["a", "b", "c", "d-overlapping"]
    with engine.connect() as connection:
        assert fetch_revisions(connection)["events_after"].tolist() == [7, 6]
        assert runs.fetch_recent_runs(connection)["known"].tolist() == [1, 0, 0, 0]
        assert list_leased_paths(connection) == []

    statements = []
    event.listen(engine, "before_cursor_execute", lambda _connection, _cursor, sql, *_: statements.append(sql))
    assert runner.run_pass() == []
    assert len([statement for statement in statements if "delivery_scans" in statement]) == 1


@pytest.mark.parametrize("step", ["stage_delivery", "commit_deliveries"])
def test_unexpected_error_fails_one_delivery_and_is_retried(runner, monkeypatch, step):
    runner.write_delivery("a")
    runner.write_delivery("b", 1)
    stage, commit = delivery_runner.stage_delivery, delivery_runner.commit_deliveries

    def stage_unless_first(tracker, parsed, *arguments):
        return 1 / 0 if parsed.content.directory.name == "a" else stage(tracker, parsed, *arguments)

    def commit_unless_first(engine, deliveries, options):
        return 1 / 0 if deliveries[0].plan.run.path.name == "a" else commit(engine, deliveries, options)

    with monkeypatch.context() as patch:
        patch.setattr(delivery_runner, step, stage_unless_first if step == "stage_delivery" else commit_unless_first)
        assert (runner.run_pass(), list(runner.failures), runner.is_complete) == (["b"], ["a"], False)
    assert runner.run_pass() == ["a"]


def test_entries_that_cannot_run_are_reported_once_they_stop_changing(runner, monkeypatch):
    (runner.inbox / "monday.zip").touch()
    (runner.inbox / ".hidden").touch()
    (runner.inbox / "empty").mkdir()
    (runner.inbox / "link").symlink_to("absent")
    (runner.write_delivery("2020/no-table") / "captures.csv").unlink()
    runner.write_delivery("2020/good").joinpath("DONE").touch()
    runner.write_delivery("too/deep/to/find")
    runner.write_delivery("stalled", 1).joinpath("9.zip.part").touch()
    assert (runner.run_pass(HOUR), list(runner.skipped)) == (["good"], ["link"])
    shift_clock(monkeypatch, 7)
    runner.run_pass(HOUR)
    assert runner.is_complete
    assert runner.skipped == {
        "no-table": "it has no captures.csv within 3 levels of the inbox",
        "too": "it has no captures.csv within 3 levels of the inbox",
        "link": "it links to absent, which does not exist",
        "monday.zip": "it is not a complete zip: File is not a zip file",
        "stalled": "it still has a partial file, and has not changed for 6 hours",
    }


def test_unreadable_directory_is_listed_with_its_cause():
    with create_public_directory() as inbox:
        (inbox / "private").mkdir(mode=0)
        with drop_root_privileges():
            (entry,) = list_inbox(inbox).skipped
    assert (entry.path.name, entry.reason) == ("private", "it cannot be read (Permission denied)")


def test_signature_ignores_location_and_file_modes(photo_directory, tmp_path):
    delivery = factories.write_delivery(tmp_path / "a", factories.build_captures(["mask"]), photo_directory)
    signature = upload_state.read_upload_state(delivery).signature
    (delivery / "captures.csv").chmod(0o640)
    assert upload_state.read_upload_state(shutil.copytree(delivery, tmp_path / "b")).signature == signature


def test_schedule_runs_at_once_and_retries_until_complete(monkeypatch):
    monkeypatch.setattr(scheduler, "RETRY_INTERVAL", timedelta(milliseconds=10))
    calls = []
    schedule = DailySchedule((datetime.now(UTC) + timedelta(hours=12)).time(), "UTC")

    def run_job():
        calls.append(None)
        return len(calls) == 3

    threading.Thread(target=schedule.run_forever, args=(run_job,), daemon=True).start()
    wait_until(lambda: len(calls) == 3)
    time.sleep(0.1)
    assert len(calls) == 3


def test_previous_day_is_due_from_the_run_time_in_the_city_time_zone():
    schedule = DailySchedule(datetime(2020, 7, 14, 2).time(), "America/Bahia")
    run_time = datetime(2020, 7, 14, 5, tzinfo=UTC)
    assert schedule.get_due_day(run_time) == date(2020, 7, 13)
    assert schedule.get_due_day(run_time - HOUR) == date(2020, 7, 12)
    assert schedule.get_due_day(run_time, is_uploading=True) == date(2020, 7, 12)
