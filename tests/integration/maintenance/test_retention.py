"""Personal data is listed, expires, and leaves no copy on disk."""

import io
import os
import struct
import time
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import text

from core.settings import Settings
from db.connection import AUDIT_LOCK, acquire_advisory_lock, open_database
from db.repositories import audits, city
from etl.audit import audit_sampling
from etl.maintenance.erasure import EventFilter, erase_events, find_events
from etl.maintenance.retention import find_overdue_data, purge_expired_data
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from tests.fixtures import factories
from tests.fixtures.factories import build_captures
from tests.integration.etl.test_inbox import InboxRunner
from tests.integration.etl.test_pipeline import backdate_days


@pytest.fixture
def settings(tmp_path):
    return Settings(MASKMAP_HOME=tmp_path / "home")


def execute_sql(engine, statement):
    with engine.begin() as connection:
        connection.execute(text(statement))


def purge_and_summarize(engine, settings):
    return [(entry.kind, entry.item_count) for entry in purge_expired_data(engine, settings)]


def find_directories_containing(engine, cluster_directory, longitude):
    """Return the top-level directories of the cluster in which a file has the bytes of `longitude`."""
    execute_sql(engine, "CHECKPOINT")
    paths = [path for path in cluster_directory.rglob("*") if path.is_file()]
    matches = [path for path in paths if struct.pack("=d", longitude) in path.read_bytes()]
    return {path.relative_to(cluster_directory).parts[0] for path in matches}


def test_erased_and_expired_rows_are_absent_from_data_files_and_wal(executor, photo_directory, settings, tmp_path):
    erased_longitude, expired_longitude = -38.521234567, -38.527654321
    captures = build_captures(["mask", "none"], longitude=[erased_longitude, expired_longitude])
    delivery_path = factories.write_delivery(tmp_path / "a", captures, photo_directory)
    cluster_directory = settings.data_directory / "postgres"
    with open_database(settings.data_directory) as engine:
        factories.load_test_city(engine)
        run_deliveries(engine, [delivery_path], executor, InputOptions(), lambda *_: None)
        execute_sql(engine, "ANALYZE events, staged_events")
        wal_content = b"".join(path.read_bytes() for path in (cluster_directory / "pg_wal").glob("0*"))
        assert struct.pack("=d", erased_longitude) in wal_content

        # An open snapshot would make VACUUM FULL keep the deleted rows.
        with engine.connect().execution_options(isolation_level="REPEATABLE READ") as reader:
            reader.execute(text("SELECT count(*) FROM city_counts"))
            matches = find_events(engine, delivery_path, InputOptions(), EventFilter(["0"]))
            erase_events(engine, matches, settings.audit_photo_directory)
        assert find_directories_containing(engine, cluster_directory, erased_longitude) == set()
        assert "base" in find_directories_containing(engine, cluster_directory, expired_longitude)

        backdate_days(engine, 36)
        assert purge_and_summarize(engine, settings) == [("event rows", 1)]
        assert find_directories_containing(engine, cluster_directory, expired_longitude) == set()


def test_purge_command_lists_then_deletes_then_logs(engine, load_delivery, create_runner, settings):
    maskmap = create_runner(engine)
    load_delivery("a", build_captures(["mask"] * 3))
    backdate_days(engine, 40)
    settings.rejects_directory.mkdir(parents=True)
    for name, age_days in (("old.csv", 37), ("new.csv", 34)):
        (settings.rejects_directory / name).touch()
        os.utime(settings.rejects_directory / name, (0, time.time() - age_days * 86_400))

    event_line = maskmap("purge", "--dry-run").splitlines()[1].split()
    assert (event_line[:5], event_line[-1]) == (["event", "rows", "2020-07-13", "3", "40"], "yes")
    with engine.connect() as connection:
        assert [entry.kind for entry in find_overdue_data(connection, settings)] == ["event rows", "rejects file"]

    maskmap("purge")
    assert [path.name for path in settings.rejects_directory.iterdir()] == ["new.csv"]
    deletions = pd.read_csv(io.StringIO(maskmap("purge", "--log")))
    assert deletions[["kind", "item_count", "reason"]].to_numpy().tolist() == [
        ["event rows", 3, "expired"],
        ["rejects file", 1, "expired"],
    ]
    with engine.connect() as connection:
        assert find_overdue_data(connection, settings) == []


def test_purge_without_the_setting_uses_the_retention_of_the_daily_job(engine, load_delivery, settings, tmp_path):
    load_delivery("a", build_captures(["mask"]))
    backdate_days(engine, 40)
    with engine.begin() as connection:
        city.save_retention_days(connection, 90)
    assert purge_and_summarize(engine, settings) == []
    assert purge_and_summarize(engine, Settings(MASKMAP_HOME=tmp_path, MASKMAP_KEEP_DAYS=35)) == [("event rows", 1)]


def test_staged_rows_of_a_failed_run_expire(engine, load_delivery, settings, monkeypatch):
    monkeypatch.setattr("etl.pipeline.publish_deliveries", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        load_delivery("a", build_captures(["mask"] * 2))
    assert purge_and_summarize(engine, settings) == []
    execute_sql(engine, "UPDATE runs SET started_at = now() - interval '36 days'")
    assert purge_and_summarize(engine, settings) == [("staged rows", 2)]
    assert purge_and_summarize(engine, settings) == []


def test_audit_photos_and_links_are_kept_only_while_it_is_open(engine, load_delivery, settings, tmp_path, monkeypatch):
    def draw_sample():
        rng = np.random.default_rng(0)
        audit_sampling.draw_audit_sample(engine, tmp_path / "a", InputOptions(), 3, settings.audit_photo_directory, rng)

    def interrupt_after_first_event(directory, photo_paths):
        if list(settings.audit_photo_directory.rglob("*.jpg")):
            raise KeyboardInterrupt
        return [(directory / photo_paths[0]).read_bytes()]

    load_delivery("a", build_captures(["mask"] * 3))
    with monkeypatch.context() as patch:
        patch.setattr(audit_sampling, "read_image_bytes", interrupt_after_first_event)
        with pytest.raises(KeyboardInterrupt):
            draw_sample()
    assert list(settings.audit_photo_directory.iterdir()) == []

    draw_sample()
    assert purge_and_summarize(engine, settings) == []
    with engine.begin() as connection:
        audits.close_audit(connection)
    assert purge_and_summarize(engine, settings) == [("audit links", 3), ("audit photos", 3)]
    assert list(settings.audit_photo_directory.iterdir()) == []


def test_photos_of_a_killed_audit_are_purged_unless_one_is_being_drawn(engine, settings):
    (settings.audit_photo_directory / "7").mkdir(parents=True)
    (settings.audit_photo_directory / "7/0-0.jpg").touch()
    with engine.begin() as connection:
        acquire_advisory_lock(connection, AUDIT_LOCK)
        assert purge_and_summarize(engine, settings) == []
    assert purge_and_summarize(engine, settings) == [("audit photos", 1)]
    assert list(settings.audit_photo_directory.iterdir()) == []


def test_inbox_retention_is_opt_in_and_deletes_only_photos_that_were_run(
    engine, executor, photo_directory, load_delivery, settings, tmp_path
):
    runner = InboxRunner(engine, executor, photo_directory, tmp_path)
    names = [os.fsdecode(b"S\xe3o"), "b", "c"]
    expired_path, overwritten_path, late_path = (runner.write_delivery(name, index) for index, name in enumerate(names))
    (expired_path / "linked").symlink_to(photo_directory)
    runner.run_pass()
    execute_sql(engine, "UPDATE delivery_scans SET scanned_at = now() - interval '8 days'")
    recent_path = runner.write_delivery("d", 3)
    runner.run_pass()
    runner.write_delivery("b", 10)
    (late_path / "late.jpg").touch()
    load_delivery("manual", build_captures(["mask"], 20))
    assert purge_and_summarize(engine, settings) == []

    assert purge_and_summarize(engine, Settings(MASKMAP_HOME=tmp_path, MASKMAP_KEEP_PHOTOS_DAYS=7)) == [
        ("inbox photos", 4)
    ]
    assert [path.name for path in expired_path.rglob("*") if path.is_file()] == ["captures.csv"]
    for path in (overwritten_path, recent_path, tmp_path / "manual", photo_directory):
        assert len(list(path.rglob("*.jpg"))) == 4
    assert (late_path / "late.jpg").exists()
    assert runner.run_pass(timedelta(0)) == ["b", "c"]
