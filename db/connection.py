"""Connect to the database, and migrate its schema."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sqlalchemy
from sqlalchemy import Connection, Engine, exc, func, select, text

from db import schema
from db.embedded.server import run_embedded_server
from db.errors import DatabaseError

MIGRATION_DIRECTORY = Path(__file__).parent / "migrations"
MIGRATION_LOCK, PUBLISH_LOCK, RUN_LOCK, AUDIT_LOCK = range(7_001, 7_005)  # advisory lock ids
POOL_SIZE = 10  # connections
CONNECTION_ERRORS = (exc.OperationalError, exc.InterfaceError)  # raised when the server is unreachable
PLANNER_SETTINGS = {
    "jit": "off",  # JIT compilation and parallel workers cost these queries more than they save
    "max_parallel_workers_per_gather": "0",
    "work_mem": "64MB",
    "random_page_cost": "1.1",
}
# The schema that holds maskmap's tables, then the login's own search path, then the schema of PostGIS.
SEARCH_PATH_QUERY = """
    SELECT ARRAY(SELECT nspname::text FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid
            WHERE pg_class.oid = to_regclass('maskmap_version'))
        || current_schemas(false)::text[]
        || ARRAY(SELECT nspname::text FROM pg_namespace JOIN pg_extension ON extnamespace = pg_namespace.oid
            WHERE extname = 'postgis')"""


@contextmanager
def open_database(data_directory: Path, url: str | None = None, *, migrated: bool = True) -> Iterator[Engine]:
    """Connect to the server at `url`, or else to the embedded one under `data_directory`."""
    with ExitStack() as stack:
        url = url or stack.enter_context(run_embedded_server(data_directory))
        engine = create_database_engine(url)
        stack.callback(engine.dispose)
        try:
            if migrated:
                with engine.begin() as connection:
                    migrate_schema(connection)
            yield engine
        except CONNECTION_ERRORS as error:
            raise DatabaseError(f"Cannot use the database: {str(error.orig).strip()}") from error


def create_database_engine(url: str | sqlalchemy.URL) -> Engine:
    try:
        parsed_url = sqlalchemy.make_url(url)
    except exc.ArgumentError, ValueError:
        parsed_url = None
    if parsed_url is None or not parsed_url.drivername.startswith("postgres"):
        raise DatabaseError("MASKMAP_DATABASE_URL must look like postgresql://user:password@host/database.")
    engine = sqlalchemy.create_engine(
        parsed_url.set(drivername="postgresql+psycopg2"),
        pool_size=POOL_SIZE,
        max_overflow=POOL_SIZE,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={"connect_timeout": 10, "client_encoding": "utf8"},
    )

    @sqlalchemy.event.listens_for(engine, "begin")
    def configure_transaction(connection: Connection) -> None:
        # Behind a transaction pooler, a session-level SET would be lost, and would apply to other clients.
        if "setup_sql" not in connection.info:
            connection.info["setup_sql"] = _build_setup_sql(connection)
        connection.exec_driver_sql(connection.info["setup_sql"])

    return engine


def resolve_search_path(connection: Connection) -> list[str]:
    """Return the schema names that maskmap searches. The first holds its tables.

    `$user` is resolved here, since it would name another schema for the dashboard's login.
    """
    return list(dict.fromkeys(connection.scalar(text(SEARCH_PATH_QUERY))))


def _build_setup_sql(connection: Connection) -> str:
    quote = connection.dialect.identifier_preparer.quote_identifier
    settings = {name: f"'{value}'" for name, value in PLANNER_SETTINGS.items()}
    if schema_names := resolve_search_path(connection):
        settings["search_path"] = ", ".join(map(quote, schema_names))
    return "; ".join(f"SET LOCAL {name} = {value}" for name, value in settings.items())


def get_schema_version(connection: Connection) -> str | None:
    """Return the stored format version, or None if the database has no maskmap tables."""
    if not connection.scalar(text("SELECT to_regclass('maskmap_version')")):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM maskmap_version"))
    return version


def migrate_schema(connection: Connection, target_version: str | None = None) -> None:
    """Migrate the schema to `target_version`, by default the latest."""
    known_versions = sorted(path.name[:4] for path in (MIGRATION_DIRECTORY / "versions").glob("[0-9]*.py"))
    target_version = target_version or known_versions[-1]
    acquire_advisory_lock(connection, MIGRATION_LOCK)
    stored_version = get_schema_version(connection)
    if unknown_versions := {stored_version, target_version} - {None, *known_versions}:
        raise DatabaseError(
            f"The data has format {unknown_versions.pop()}, from a newer maskmap; this one reads formats up to "
            f"{known_versions[-1]}. Upgrade maskmap."
        )
    if stored_version == target_version:
        return
    from alembic import command, config  # slow to import, and rarely needed

    alembic_config = config.Config(attributes={"connection": connection})
    alembic_config.set_main_option("script_location", str(MIGRATION_DIRECTORY).replace("%", "%%"))
    try:
        command.upgrade(alembic_config, target_version)
    except (exc.ProgrammingError, exc.NotSupportedError, exc.InternalError) as error:
        raise DatabaseError(
            f"Cannot create maskmap's tables: {str(error.orig).strip()}\n"
            "They need a database where `CREATE EXTENSION postgis` has been run, no other table has their names, "
            "and no view depends on them."
        ) from error
    if stored_version and target_version == known_versions[-1]:
        from db.aggregates.rollups import fill_perturbed_tables  # only needed after an upgrade

        fill_perturbed_tables(connection)


def list_application_tables(connection: Connection) -> list[str]:
    """Return the names of the declared tables of the stored format, each after those that it references."""
    version = get_schema_version(connection)
    return [table.name for table in schema.list_tables(version)] if version else []


def acquire_advisory_lock(connection: Connection, lock_id: int) -> None:
    """Wait for the advisory lock `lock_id`, and hold it until the transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(lock_id)))


def try_advisory_lock(connection: Connection, lock_id: int) -> bool:
    """Take the advisory lock `lock_id` until the transaction ends. Return False if another transaction holds it."""
    return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(lock_id))))
