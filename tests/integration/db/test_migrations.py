"""Data stored in earlier formats is complete after migration."""

from datetime import date

import pytest
from sqlalchemy import create_engine

from analysis.rate_repository import RateRepositoryProvider
from core.selection import Selection
from core.settings import Settings
from db.aggregates import aggregate_writer, rollups
from db.connection import create_database_engine, migrate_schema
from db.repositories import audit_assignments, audits
from etl.maintenance.retention import purge_expired_data

FIRST_FORMAT = """
INSERT INTO city (timezone) VALUES ('America/Bahia');
INSERT INTO divisions (digest) VALUES ('');
INSERT INTO models (name) VALUES ('default');
INSERT INTO days (day, division, sealed, duplicate, excluded)
    SELECT DATE '2020-05-25' + n, 1, true, 0, 0 FROM generate_series(0, 39) n;
INSERT INTO model_counts SELECT day, 1, 7, 7, 7, 7, 7 FROM days;
INSERT INTO city_counts SELECT day, 0, 0, array_fill(7, ARRAY[24, 5]) FROM days;
"""


def create_database(server, name, version, statements):
    with create_engine(server.url, isolation_level="AUTOCOMMIT").connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE template0")
    engine = create_database_engine(server.url.set(database=name))
    with engine.begin() as connection:
        migrate_schema(connection, version)
        connection.exec_driver_sql(statements)
    return engine


def test_format_0001_counts_are_equal_with_and_without_rollups(empty_engine):
    engine = create_database(empty_engine, "first_format", "0001", FIRST_FORMAT)
    for step in (migrate_schema, aggregate_writer.finalize_aggregates):
        with engine.begin() as connection:
            step(connection)
            rollup_ids = rollups.fetch_calendar(connection)[1]
        provider = RateRepositoryProvider(engine, 1)
        table = provider.get_current().get_rates(Selection(end_date=date(2020, 7, 2)), "month")
        assert table[["events", "mask"]].to_numpy().tolist() == [[35 * n, 7 * n] for n in (7, 30, 2)]
        viewer_table = provider.get_current(perturbed=True).get_rates(Selection(), "month")
        assert viewer_table["events"].tolist() == pytest.approx([35 * n for n in (7, 30, 3)], abs=12)
        assert bool(rollup_ids) == (step is aggregate_writer.finalize_aggregates)


SECOND_FORMAT = """
INSERT INTO lines (name, route_ids) VALUES ('0116', '{r1}'), ('junk', '{}'), ('shuttle', '{}');
INSERT INTO line_counts VALUES ('2020-07-13', 3, 0, 0, array_fill(1, ARRAY[24, 5]));
INSERT INTO vehicle_counts SELECT '2020-07-13', vehicle, 1, 1, 2, 3, 4, 5, 6, 7, 8
    FROM unnest(ARRAY['0123', '123', '123.0', '1,637', '1 001 637', '000', '0A']) vehicle;
INSERT INTO excluded_cameras VALUES ('0123', '2020-07-14', 'lens'), ('123', '2020-07-14', 'lens');
INSERT INTO deliveries (folder) VALUES ('/inbox/a');
INSERT INTO runs (delivery) VALUES (1);
INSERT INTO events VALUES (1, '2020-07-13', 6, NULL, NULL, 'mask', 'good', 1, 1, 1, '0123', 'r1');
"""


def test_migration_0003_merges_vehicle_spellings_and_keeps_route_ids(empty_engine):
    engine = create_database(empty_engine, "second_format", "0002", SECOND_FORMAT)
    expected = {
        'SELECT vehicle, mask, "none", blurred FROM vehicle_counts': [
            ("0", 1, 3, 8),
            ("0A", 1, 3, 8),
            ("1001637", 1, 3, 8),
            ("123", 3, 9, 24),
            ("1637", 1, 3, 8),
        ],
        "SELECT vehicle, reason FROM excluded_cameras": [("123", "lens")],
        "SELECT key, vehicle FROM events": [(1, "123")],
        "SELECT folder FROM runs": [("/inbox/a",)],
        "SELECT name FROM lines": [("0116",), ("shuttle",)],
        "SELECT line, route_id FROM feed_routes": [("0116", "r1")],
    }
    with engine.begin() as connection:
        migrate_schema(connection)
        assert {query: sorted(connection.exec_driver_sql(query)) for query in expected} == expected


def test_migration_0005_moves_each_event_row_to_the_partition_of_its_day(empty_engine):
    second_event = "INSERT INTO events VALUES (2, '2020-07-14', 7, -38.5, -13, 'none', 'dark', 1, 1, 1, '9', '')"
    engine = create_database(empty_engine, "unpartitioned", "0002", SECOND_FORMAT + second_event)
    with engine.begin() as connection:
        migrate_schema(connection)
        rows = connection.exec_driver_sql("SELECT tableoid::regclass::text, key, longitude, verdict FROM events").all()
    assert sorted(rows) == [("events_20200713", 1, None, "mask"), ("events_20200714", 2, -38.5, "none")]


OLD_OPEN_DAY = """
INSERT INTO city (timezone) VALUES ('America/Bahia');
INSERT INTO divisions (digest) VALUES ('');
INSERT INTO days (day, division, loaded_at, sealed, duplicate, excluded)
    VALUES ('2020-07-13', 1, now() - interval '60 days', false, 0, 0);
"""


def test_migration_0005_keeps_event_rows_until_the_retention_period_is_known(empty_engine, tmp_path):
    engine = create_database(empty_engine, "unknown_retention", "0002", SECOND_FORMAT + OLD_OPEN_DAY)
    with engine.begin() as connection:
        migrate_schema(connection)
    for options, expected_row_count in (({}, 1), ({"MASKMAP_KEEP_DAYS": 35}, 0)):
        purge_expired_data(engine, Settings(MASKMAP_HOME=tmp_path, **options))
        with engine.connect() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM events").scalar() == expected_row_count


LABELLED_AUDIT = """
INSERT INTO models (name) VALUES ('default');
INSERT INTO audits (model, closes_at) VALUES (1, now() + interval '1 day');
INSERT INTO audit_items VALUES (1, 0, 'mask', 9, 1, 'none'), (1, 1, 'mask', 9, 2, NULL), (1, 2, 'none', 4, 1, 'unsure');
"""


def test_migration_0007_keeps_audit_labels_and_assigns_only_unlabelled_items(empty_engine):
    engine = create_database(empty_engine, "labelled_audit", "0002", LABELLED_AUDIT)
    with engine.begin() as connection:
        migrate_schema(connection)
        queue = audit_assignments.lease_items(connection, 1, "analyst")
        assert ([item.number for item in queue.pending], queue.unlabelled_count) == ([1], 1)
        for number in (0, 1):
            audit_assignments.set_label(connection, 1, number, "analyst", "mask")
        assert audits.fetch_items(connection, 1)["label"].tolist() == ["none", "mask", "unsure"]
