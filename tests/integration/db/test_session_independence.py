"""Leases and connection settings keep no session state, which a transaction pooler would lose or share."""

import subprocess
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import text

from db import leases
from db.connection import create_database_engine, migrate_schema
from db.leases import lock_deliveries, lock_delivery
from db.roles import resolve_dashboard_login
from tests.fixtures.polling import wait_until


def execute_sql(engine, statement, **parameters):
    with engine.begin() as connection:
        result = connection.execute(text(statement), parameters)
        return result.scalar() if result.returns_rows else None


def is_available(engine, *paths):
    with lock_deliveries(engine, paths, wait=False) as has_lease:
        return has_lease


def test_lease_excludes_others_without_holding_a_connection(empty_engine, tmp_path):
    with lock_delivery(empty_engine, tmp_path / "a"):
        empty_engine.dispose()
        assert not is_available(empty_engine, tmp_path / "b", tmp_path / "a")
        assert is_available(empty_engine, tmp_path / "b")
    assert is_available(empty_engine, tmp_path / "a")


@pytest.mark.parametrize(
    ("assignments", "expected_available"),
    [
        ("process_id = :exited_id", True),
        ("process_id = :exited_id, host = 'another'", False),
        ("host = 'another', expires_at = now() - interval '1 second'", True),
    ],
)
def test_lease_is_free_once_it_expires_or_its_local_holder_exits(
    empty_engine, tmp_path, assignments, expected_available
):
    with subprocess.Popen(["true"]) as exited_process:
        pass
    with lock_delivery(empty_engine, tmp_path):
        execute_sql(empty_engine, f"UPDATE delivery_leases SET {assignments}", exited_id=exited_process.pid)
        assert is_available(empty_engine, tmp_path) == expected_available


def test_holder_renews_its_lease(empty_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_INTERVAL_SECONDS", 0.05)
    with lock_delivery(empty_engine, tmp_path):
        execute_sql(empty_engine, "UPDATE delivery_leases SET expires_at = now()")
        wait_until(lambda: execute_sql(empty_engine, "SELECT expires_at - now() FROM delivery_leases") > timedelta(0))
        assert not is_available(empty_engine, tmp_path)


@contextmanager
def open_engine(url):
    engine = create_database_engine(url)
    yield engine
    engine.dispose()


def test_tables_in_the_schema_of_the_owner_are_found_by_the_dashboard_login(empty_engine):
    execute_sql(
        empty_engine,
        """DROP TABLE maskmap_version; CREATE ROLE schema_owner LOGIN CREATEROLE PASSWORD 'secret';
        CREATE SCHEMA AUTHORIZATION schema_owner""",
    )
    with open_engine(empty_engine.url.set(username="schema_owner", password="secret")) as owner_engine:
        with owner_engine.begin() as connection:
            migrate_schema(connection)
            connection.exec_driver_sql("INSERT INTO models (name) VALUES ('in own schema')")
        with open_engine(resolve_dashboard_login(owner_engine)) as dashboard_engine:
            assert execute_sql(dashboard_engine, "SELECT name FROM models") == "in own schema"
        driver_connection = owner_engine.raw_connection()
        with driver_connection.cursor() as cursor:
            cursor.execute("SHOW search_path")  # outside maskmap's transactions
            assert cursor.fetchone() == ('"$user", public',)
        driver_connection.close()
