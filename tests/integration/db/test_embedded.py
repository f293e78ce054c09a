"""The lifecycle of the embedded PostgreSQL server, and its recovery from failures."""

import os
import pwd
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from sqlalchemy import text

from db.connection import CONNECTION_ERRORS, open_database
from db.embedded import postgres_installer
from db.embedded.server import update_embedded_programs
from db.errors import DatabaseError
from db.extensions import update_postgis
from tests.fixtures.polling import wait_until

HOLD_SERVER_SCRIPT = """
import sys, pathlib
from db.connection import open_database
with open_database(pathlib.Path(sys.argv[1]), migrated=False):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A data directory whose path is too long for a socket. Each test leaves its server stopped."""
    return tmp_path_factory.mktemp("embedded") / ("a long path, with spaces " * 5)


def start_client_process(data_directory):
    command = [sys.executable, "-c", HOLD_SERVER_SCRIPT, data_directory]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def get_postmaster_pid(data_directory):
    """Return the PID in postmaster.pid, or None if the server is stopped."""
    with suppress(FileNotFoundError, IndexError):
        return int((data_directory / "postgres/postmaster.pid").read_text().split()[0])


def fetch_scalar(engine, query):
    with suppress(*CONNECTION_ERRORS), engine.connect() as connection:
        return connection.scalar(text(query))


def test_commands_share_one_server_that_stops_when_the_last_is_killed(data_directory):
    with start_client_process(data_directory) as first, start_client_process(data_directory) as second:
        assert first.stdout.readline()
        assert second.stdout.readline()
        first.communicate()
        assert get_postmaster_pid(data_directory)
        second.kill()
    wait_until(lambda: not get_postmaster_pid(data_directory))


def test_server_is_unprivileged_and_private(data_directory):
    nobody = pwd.getpwnam("nobody")
    expected_ids = (nobody.pw_uid, nobody.pw_gid) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    with open_database(data_directory, migrated=False) as engine:
        postmaster = psutil.Process(get_postmaster_pid(data_directory))
        assert set(postmaster.uids()) == {expected_ids[0]}
        assert set(postmaster.gids()) == {expected_ids[1]}
        assert fetch_scalar(engine, "SHOW listen_addresses") == ""
        assert (data_directory / "postgres/.s.PGSQL.5432").is_socket()
    assert not get_postmaster_pid(data_directory)
    for path in (data_directory, data_directory / "postgres", data_directory / "password"):
        assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("failure", ["sigterm", "deleted_socket"])
def test_server_is_restarted_while_a_client_stays_connected(data_directory, failure):
    log_path = data_directory / "postgres/server.log"
    with open_database(data_directory, migrated=False) as engine:
        connection = engine.connect()
        old_pid = get_postmaster_pid(data_directory)
        old_log = log_path.read_text()
        if failure == "sigterm":
            os.kill(old_pid, signal.SIGTERM)
        else:
            (data_directory / "postgres/.s.PGSQL.5432").unlink()
        wait_until(lambda: get_postmaster_pid(data_directory) not in (old_pid, None))
        wait_until(lambda: fetch_scalar(engine, "SELECT true"))
        connection.invalidate()
    assert old_log
    assert log_path.read_text().startswith(old_log)


def test_reused_pid_neither_blocks_start_up_nor_is_signalled(data_directory):
    pid_path = data_directory / "postgres/postmaster.pid"
    with open_database(data_directory, migrated=False):
        _, *other_lines = pid_path.read_text().splitlines(keepends=True)
        server_uid = pid_path.stat().st_uid
    with subprocess.Popen(["sleep", "600"], user=server_uid) as unrelated_process:
        try:
            pid_path.write_text("".join([f"{unrelated_process.pid}\n", *other_lines]))
            with open_database(data_directory, migrated=False) as engine:
                assert fetch_scalar(engine, "SELECT true")
            assert unrelated_process.poll() is None
        finally:
            unrelated_process.kill()


def test_programs_match_the_major_version_of_the_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(postgres_installer, "_get_cache_directory", lambda: tmp_path)
    (tmp_path / "postgresql-17").mkdir()
    (tmp_path / "postgresql-17/.complete").touch()
    (tmp_path / "PG_VERSION").write_text("17\n")
    assert postgres_installer.install_postgres(tmp_path) == tmp_path / "postgresql-17/bin"


def test_programs_are_not_updated_while_the_server_is_in_use(data_directory):
    with open_database(data_directory, migrated=False), pytest.raises(DatabaseError, match="Stop it first"):
        update_embedded_programs(data_directory)


def test_outdated_postgis_extension_is_updated(empty_engine):
    version_query = text("SELECT extversion FROM pg_extension WHERE extname = 'postgis'")
    with empty_engine.begin() as connection:
        newest_version = connection.scalar(version_query)
        connection.execute(text("UPDATE pg_extension SET extversion = '3.5.0' WHERE extname = 'postgis'"))
        update_postgis(connection)
        assert connection.scalar(version_query) == newest_version


@pytest.mark.parametrize(
    ("url_template", "expected_message"),
    [("sqlite:///a.db", "MASKMAP_DATABASE_URL"), ("postgresql://u:hunter2@/db?host={}", "Cannot use the database")],
)
def test_invalid_url_is_reported_without_its_password(tmp_path, url_template, expected_message):
    url = url_template.format(tmp_path)
    with pytest.raises(DatabaseError, match=expected_message) as raised, open_database(tmp_path, url):
        pass
    assert "hunter2" not in str(raised.value)


def test_database_from_a_newer_release_is_refused(tmp_path, empty_engine):
    with empty_engine.begin() as connection:
        connection.execute(text("UPDATE maskmap_version SET version_num = '9999'"))
    with pytest.raises(DatabaseError, match="newer"), open_database(tmp_path, empty_engine.url.render_as_string(False)):
        pass
