"""The dashboard's database login."""

import pytest
from sqlalchemy import exc

from db.connection import create_database_engine, list_application_tables
from db.errors import DatabaseError
from db.roles import resolve_dashboard_login

FORBIDDEN_STATEMENTS = [
    "TABLE events",
    "TABLE staged_events",
    "TABLE access_log",
    "DELETE FROM access_log",
    "DELETE FROM city_counts",
    "UPDATE users SET role = 'admin'",
    "RESET ROLE; TABLE events",
    "SET ROLE maskmap",
]


def test_dashboard_login_can_use_only_allowlisted_tables(engine):
    role = resolve_dashboard_login(engine).username.removesuffix("serve") + "dashboard"
    with engine.begin() as connection:
        connection.exec_driver_sql(f"GRANT SELECT ON access_log TO {role}")  # a stale privilege
    dashboard_engine = create_database_engine(resolve_dashboard_login(engine))
    for statement in FORBIDDEN_STATEMENTS:
        with dashboard_engine.connect() as connection:
            connection.exec_driver_sql("TABLE city_counts")
            with pytest.raises(exc.ProgrammingError, match="permission denied"):
                connection.exec_driver_sql(statement)
    dashboard_engine.dispose()


def test_second_server_does_not_invalidate_the_first_ones_password(engine):
    assert resolve_dashboard_login(engine) == resolve_dashboard_login(engine)


def test_dashboard_login_command_creates_a_login_that_serve_uses_unchanged(engine, create_runner):
    maskmap = create_runner(engine)
    assert "MASKMAP_DASHBOARD_PASSWORD" in maskmap("dashboard-login", expect_failure=True)
    maskmap.update_settings(dashboard_password="it's 100% secret")
    url = engine.url.set(username=maskmap("dashboard-login").strip(), password="it's 100% secret")
    dashboard_engine = create_database_engine(url)
    assert resolve_dashboard_login(dashboard_engine) == url
    dashboard_engine.dispose()


def test_owner_without_createrole_is_refused_with_a_step_that_works(engine):
    database = engine.url.database
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE ROLE plain_owner LOGIN PASSWORD 'secret'")
        connection.exec_driver_sql(f"ALTER DATABASE {database} OWNER TO plain_owner")
        for table_name in (*list_application_tables(connection), "maskmap_version"):
            connection.exec_driver_sql(f"ALTER TABLE {table_name} OWNER TO plain_owner")
    owner_engine = create_database_engine(engine.url.set(username="plain_owner", password="secret"))
    with pytest.raises(DatabaseError, match="`ALTER ROLE plain_owner CREATEROLE`"):
        resolve_dashboard_login(owner_engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("ALTER ROLE plain_owner CREATEROLE")
    assert resolve_dashboard_login(owner_engine).username == f"{database}_serve"
    owner_engine.dispose()


def test_refused_login_is_an_error_that_names_the_rule_to_add(engine):
    login = resolve_dashboard_login(engine).username
    with engine.begin() as connection:
        connection.exec_driver_sql(f"ALTER ROLE {login} CONNECTION LIMIT 0")
    with pytest.raises(DatabaseError, match=f'"{login}" scram-sha-256` at the top of pg_hba.conf'):
        resolve_dashboard_login(engine)
