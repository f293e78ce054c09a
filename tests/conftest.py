"""Shared fixtures. Each pytest process starts one embedded PostGIS server, with a new database for each test."""

import itertools
import os
from contextlib import contextmanager, suppress
from pathlib import Path

import hypothesis
import psutil
import pytest
import sqlalchemy

from analysis.rate_repository import RateRepositoryProvider
from core.paths import BUNDLED_MODEL_DIRECTORY
from db.connection import open_database
from etl.executors.local_executor import LocalExecutor
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from inference.profiles import DEFAULT_PROFILE
from tests.fixtures import factories
from tests.fixtures.commands import MASKMAP_EXECUTABLE, CommandRunner
from tests.fixtures.databases import get_database_url

hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _clear_settings_environment():
    for name in [name for name in os.environ if name.startswith("MASKMAP_")]:
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _check_for_leaked_commands():
    """Fail the session if a test left a `maskmap` command running, after stopping it."""
    yield
    leaked_commands = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if MASKMAP_EXECUTABLE in (command_line := child.cmdline()):
                leaked_commands.append(command_line)
                child.terminate()
    assert leaked_commands == []


@pytest.fixture(scope="session")
def shared_directory():
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("needs the real photos and cities of ../shared")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def create_database(tmp_path_factory):
    """Return a context manager factory that creates a migrated, empty database and yields its engine."""
    data_directory, database_numbers = tmp_path_factory.mktemp("server"), itertools.count()
    with open_database(data_directory) as server:
        admin_engine = sqlalchemy.create_engine(server.url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)

        def execute_as_admin(statement):
            with admin_engine.connect() as connection:
                connection.exec_driver_sql(statement)

        @contextmanager
        def open_new_database():
            name = f"test{next(database_numbers)}"
            execute_as_admin(f"CREATE DATABASE {name} TEMPLATE blank")
            try:
                with open_database(data_directory, get_database_url(server, name)) as engine:
                    yield engine
            finally:
                execute_as_admin(f"DROP DATABASE {name} WITH (FORCE)")  # or a run leaves gigabytes behind

        execute_as_admin("ALTER SYSTEM SET fsync = off")  # matters only after a power loss
        execute_as_admin("SELECT pg_reload_conf()")
        execute_as_admin("CREATE DATABASE blank TEMPLATE template0")
        with open_database(data_directory, get_database_url(server, "blank")):
            pass  # opening migrates the template
        yield open_new_database


@pytest.fixture
def empty_engine(create_database):
    with create_database() as engine:
        yield engine


@pytest.fixture
def engine(empty_engine):
    """Return the engine of a database that holds the test city of `factories`."""
    factories.load_test_city(empty_engine)
    return empty_engine


@pytest.fixture
def get_rate_repository(engine):
    """Return a function that gives the current `RateRepository`, with a minimum judged count of 1."""
    return RateRepositoryProvider(engine, 1).get_current


@pytest.fixture(scope="session")
def photo_directory(tmp_path_factory):
    """Return a directory with one JPEG per verdict, named `<verdict>.jpg`."""
    return factories.write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def maskmap(tmp_path):
    return CommandRunner(tmp_path / "home")


@pytest.fixture
def create_runner(tmp_path):
    """Return a function that creates a `CommandRunner` for the database of an engine."""
    return lambda engine: CommandRunner(tmp_path / "home", database_url=get_database_url(engine))


@pytest.fixture(scope="session")
def executor():
    with LocalExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE) as local_executor:
        yield local_executor


@pytest.fixture
def load_delivery(engine, executor, photo_directory, tmp_path):
    """Return a function that runs the pipeline on `tmp_path / name`, first writing `rows` there if given."""

    def write_and_run_delivery(name, rows=None, executor=executor, progress=lambda *_: None, **options):
        directory = tmp_path / name
        if rows is not None:
            factories.write_delivery(directory, rows, photo_directory)
        return run_deliveries(engine, [directory], executor, InputOptions(), progress, **options)[0]

    return write_and_run_delivery


@pytest.fixture(scope="session")
def photo_bytes(photo_directory):
    return {file.stem: file.read_bytes() for file in photo_directory.iterdir()}
