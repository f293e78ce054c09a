"""The dashboard's database role and logins. They can use only the tables that are listed here."""

import hmac
from typing import Any

from psycopg2.extensions import encrypt_password
from sqlalchemy import URL, Connection, Engine, exc, text

from db.access.users import fetch_noise_key
from db.aggregates.aggregate_schema import AGGREGATE_TABLES
from db.connection import (
    CONNECTION_ERRORS,
    MIGRATION_LOCK,
    acquire_advisory_lock,
    create_database_engine,
    list_application_tables,
    resolve_search_path,
)
from db.errors import DatabaseError
from db.schema.base import VERSION_TABLE
from db.schema.counts import PERTURBED_TABLES

DASHBOARD_READABLE_TABLES = {
    *AGGREGATE_TABLES,
    *(f"bundled_{table}" for table in AGGREGATE_TABLES),
    *(table.name for table in PERTURBED_TABLES),
    VERSION_TABLE,
    "access",
    "audit_assignments",
    "audit_items",
    "audits",
    "boundaries",
    "bundled_vehicle_counts",
    "bundles",
    "camera_profiles",
    "city",
    "days",
    "deletions",
    "deliveries",
    "delivery_leases",
    "divisions",
    "excluded_cameras",
    "exclusion_requests",
    "feed_routes",
    "feeds",
    "hourly_pairs",
    "imported_attributes",
    "imported_counts",
    "imported_series",
    "imports",
    "line_boardings",
    "line_groups",
    "line_stops",
    "lines",
    "model_counts",
    "models",
    "policies",
    "regions",
    "revision_days",
    "revisions",
    "runs",
    "sign_ins",
    "stops",
    "tokens",
    "users",
    "vehicle_counts",
}
DASHBOARD_WRITE_PRIVILEGES = {
    "access_log": "INSERT",
    "audit_assignments": "INSERT, UPDATE, DELETE",
    "audit_items": "UPDATE (label)",
    "audits": "UPDATE (closes_at)",
    "city": "UPDATE (updated_at)",
    "deletions": "INSERT",
    "exclusion_requests": "INSERT",
    "policies": "INSERT, UPDATE, DELETE",
    "sign_ins": "INSERT, DELETE",
}


def can_read_events(engine: Engine) -> bool:
    """Return True if the login of `engine` can read event rows, as the owner of the tables can."""
    with engine.connect() as connection:
        return bool(connection.scalar(text("SELECT has_table_privilege('events', 'SELECT')")))


def resolve_dashboard_login(engine: Engine) -> URL:
    """Return the URL with which the dashboard connects: that of `engine`, or a new login's if `engine` is the owner's.

    Raises DatabaseError if the server refuses the new login. The dashboard never connects as the owner.
    """
    if not can_read_events(engine):
        return engine.url
    with engine.connect() as connection:
        # Derived, not random, so that every `serve` on this database sets the same password.
        password = hmac.new(fetch_noise_key(connection), (engine.url.password or "").encode(), "sha256").hexdigest()
        database = connection.scalar(text("SELECT current_database()"))
    login = ensure_dashboard_login(engine, "serve", password)
    url = engine.url.set(username=login, password=password, database=engine.url.database or database)
    url = url.difference_update_query(["user", "password"])
    _check_connection(url)
    return url


def _check_connection(url: URL) -> None:
    engine = create_database_engine(url)
    try:
        engine.connect().close()
    except CONNECTION_ERRORS as error:
        is_socket = not url.host or url.host.startswith("/")
        names = f'"{url.database}" "{url.username}"'
        rule = f"local {names}" if is_socket else f"host {names} ADDRESS/32"
        raise DatabaseError(
            f"The server refused the dashboard's restricted login {url.username!r}: {str(error.orig).strip()}\n"
            f"Add the line `{rule} scram-sha-256` at the top of pg_hba.conf, and reload PostgreSQL. Behind a pooler, "
            "run `maskmap dashboard-login`, add that login to the pooler's users, and give it to `serve` in "
            "MASKMAP_DATABASE_URL."
        ) from error
    finally:
        engine.dispose()


def ensure_dashboard_login(owner_engine: Engine, suffix: str, password: str) -> str:
    """Create or update the login DATABASE_`suffix`, a member of the dashboard's role only, and return its name."""
    with owner_engine.connect() as connection:
        owner = _quote_identifier(connection, connection.scalar(text("SELECT current_user")))
    try:
        with owner_engine.begin() as connection:
            role = _update_role(connection)
            login = _get_role_name(connection, suffix)
            quoted_login = _quote_identifier(connection, login)
            if not _has_role(connection, login):
                connection.exec_driver_sql(f"CREATE ROLE {quoted_login} IN ROLE {_quote_identifier(connection, role)}")
            # Hashed here, so that the password cannot reach the server's log.
            driver_connection: Any = connection.connection.driver_connection
            verifier = encrypt_password(password, login, driver_connection, "scram-sha-256")
            connection.exec_driver_sql(f"ALTER ROLE {quoted_login} LOGIN PASSWORD %s", (verifier,))
            connection.exec_driver_sql(f"ALTER ROLE {quoted_login} SET search_path = {_list_schemas(connection)}")
    except exc.ProgrammingError as error:
        cause = str(error.orig).splitlines()[0]
        raise DatabaseError(
            f"Cannot create the dashboard's restricted login ({cause}). As a superuser, run `ALTER ROLE {owner} "
            f"CREATEROLE`. If roles named DATABASE_dashboard or DATABASE_{suffix} exist, also grant them to "
            f"{owner} WITH ADMIN OPTION."
        ) from error
    return login


def _update_role(connection: Connection) -> str:
    """Create the role DATABASE_dashboard if it is missing, replace its privileges, and return its name."""
    acquire_advisory_lock(connection, MIGRATION_LOCK)
    role = _get_role_name(connection, "dashboard")
    quoted_role = _quote_identifier(connection, role)
    if not _has_role(connection, role):
        connection.exec_driver_sql(f"CREATE ROLE {quoted_role}")
    tables = [*list_application_tables(connection), VERSION_TABLE]
    readable_tables = [table for table in tables if table in DASHBOARD_READABLE_TABLES]
    database = _quote_identifier(connection, connection.scalar(text("SELECT current_database()")))
    statements = [
        f"REVOKE ALL ON {', '.join(tables)} FROM {quoted_role}",
        f"GRANT CONNECT ON DATABASE {database} TO {quoted_role}",
        f"GRANT USAGE ON SCHEMA {_list_schemas(connection)} TO {quoted_role}",
        f"GRANT SELECT ON {', '.join(readable_tables)} TO {quoted_role}",
    ]
    for table in DASHBOARD_WRITE_PRIVILEGES.keys() & tables:
        statements.append(f"GRANT {DASHBOARD_WRITE_PRIVILEGES[table]} ON {table} TO {quoted_role}")
    connection.exec_driver_sql("; ".join(statements))
    return role


def _get_role_name(connection: Connection, suffix: str) -> str:
    """Return a role name that is unique to the database, since roles belong to the whole cluster."""
    return f"{connection.scalar(text('SELECT left(current_database(), 50)'))}_{suffix}"


def _has_role(connection: Connection, role: str) -> bool:
    return bool(connection.scalar(text("SELECT count(*) FROM pg_roles WHERE rolname = :role"), {"role": role}))


def _list_schemas(connection: Connection) -> str:
    """Return the schemas of the connection's search path, as an SQL list."""
    return ", ".join(_quote_identifier(connection, schema) for schema in resolve_search_path(connection))


def _quote_identifier(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote(name)
