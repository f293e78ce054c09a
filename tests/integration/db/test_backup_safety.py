"""Backups beside other tables, on failing disks, and when corrupt."""

import io
import random
import resource
import threading
import zipfile

import pytest
from sqlalchemy import text

from cli.output import open_output
from db.backups import restore_backup, write_backup
from db.errors import CorruptBackupError, DatabaseError
from db.roles import resolve_dashboard_login
from etl.city.city_loader import load_city
from tests.fixtures.databases import dump_aggregates
from tests.fixtures.factories import build_captures
from tests.fixtures.polling import wait_until
from tests.fixtures.retention import seal_old_days

CREATE_PAYROLL = "CREATE TABLE payroll (id integer GENERATED ALWAYS AS IDENTITY); INSERT INTO payroll DEFAULT VALUES"


def execute_sql(engine, statement):
    with engine.begin() as connection:
        result = connection.execute(text(statement))
        return result.scalars().all() if result.returns_rows else None


@pytest.fixture
def backup_path(engine, tmp_path):
    with (tmp_path / "backup.zip").open("wb") as stream:
        write_backup(engine, stream)
    return tmp_path / "backup.zip"


@pytest.fixture
def target(create_database):
    with create_database() as engine:
        yield engine


def rewrite_members(path, replacements):
    """Replace or add the given members of a zip, and remove those given as None."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | replacements
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def test_backup_and_dashboard_role_exclude_other_tables(engine):
    execute_sql(engine, CREATE_PAYROLL)
    write_backup(engine, stream := io.BytesIO())
    assert {"lines.csv", "payroll.csv"} & set(zipfile.ZipFile(stream).namelist()) == {"lines.csv"}
    assert execute_sql(
        engine, f"SELECT has_table_privilege('{resolve_dashboard_login(engine).username}', 'payroll', 'SELECT')"
    ) == [False]


def test_restore_keeps_other_tables_and_names_the_members_that_it_skips(backup_path, target):
    execute_sql(target, CREATE_PAYROLL)
    rewrite_members(backup_path, {"payroll.csv": "id\n7\n"})
    assert restore_backup(target, backup_path) == ["payroll.csv"]
    assert execute_sql(target, "TABLE payroll") == [1]
    assert execute_sql(target, "INSERT INTO lines (name) VALUES ('fourth') RETURNING id") == [4]


def test_restore_refuses_to_drop_a_dependent_view(backup_path, target):
    execute_sql(target, "CREATE VIEW line_report AS SELECT name FROM lines")
    with pytest.raises(DatabaseError, match="view line_report depends on table lines"):
        restore_backup(target, backup_path)
    assert execute_sql(target, "TABLE line_report") == []


@pytest.mark.parametrize(
    ("replacements", "expected_cause"),
    [
        ({"maskmap.json": None}, "no maskmap.json"),
        ({"maskmap.json": "[]"}, "no maskmap.json"),
        ({"maskmap.json": '{"version": null}'}, "no maskmap.json"),
        ({"users.csv": None}, "users.csv is missing"),
        ({"events.csv": "key,day\n1,someday\n"}, "events.csv: .*someday"),
        ({"days.csv": ""}, "days.csv is missing or empty"),
        ({"models.csv": "id,name\nseven,x\n"}, "models.csv: invalid input"),
        ({"line_stops.csv": "line,stop,position\n99,99,0\n"}, "line_stops.csv: .* foreign key"),
    ],
)
def test_invalid_members_are_reported_as_corrupt(backup_path, target, replacements, expected_cause):
    rewrite_members(backup_path, replacements)
    with pytest.raises(CorruptBackupError, match=f"is corrupt.*{expected_cause}"):
        restore_backup(target, backup_path)
    assert execute_sql(target, "TABLE city") == []


def test_a_flipped_bit_is_reported_as_corrupt_unless_the_content_is_intact(engine, backup_path):
    original, generator, corrupt_count = backup_path.read_bytes(), random.Random(0), 0
    with zipfile.ZipFile(backup_path) as archive:
        expected_contents = [archive.read(member) for member in archive.infolist()]
    for _ in range(200):
        damaged = bytearray(original)
        damaged[generator.randrange(len(damaged))] ^= 1 << generator.randrange(8)
        backup_path.write_bytes(damaged)
        with pytest.raises(DatabaseError, match=r"is corrupt|in use") as raised:  # "in use" follows verification
            restore_backup(engine, backup_path)
        if isinstance(raised.value, CorruptBackupError):
            corrupt_count += 1
            continue
        with zipfile.ZipFile(backup_path) as archive:
            contents = [archive.read(member) for member in archive.infolist()]
        assert contents == expected_contents[: len(contents)]  # a missing member is reported when it is loaded
    assert corrupt_count > 50


def test_failed_backup_through_a_symbolic_link_keeps_the_previous_file(engine, create_runner, tmp_path):
    execute_sql(engine, "INSERT INTO sent_alerts SELECT md5(n::text) FROM generate_series(1, 20000) n")
    previous, link, maskmap = tmp_path / "disk/monday.zip", tmp_path / "latest.zip", create_runner(engine)
    previous.parent.mkdir()
    previous.write_bytes(b"previous")
    link.symlink_to(previous)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    maskmap.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    with maskmap.start_process("backup", link, preexec_fn=limit_file_size) as process:
        assert f"Cannot write {link}: File too large" in process.communicate()[1]
    assert (process.returncode, previous.read_bytes()) == (1, b"previous")
    assert list(previous.parent.iterdir()) == [previous]

    maskmap("backup", link)
    assert link.is_symlink()
    assert zipfile.ZipFile(previous).testzip() is None
    assert previous.stat().st_mode & 0o777 == 0o600


def test_concurrent_writers_to_one_path_each_publish_a_complete_file(tmp_path):
    path = tmp_path / "backup.zip"
    with open_output(path) as slow_stream:
        slow_stream.write(b"slow " * 10_000)
        with open_output(path) as fast_stream:
            fast_stream.write(b"fast")
        slow_stream.write(b"end")
        assert path.read_bytes() == b"fast"
    assert path.read_bytes() == b"slow " * 10_000 + b"end"
    assert list(tmp_path.iterdir()) == [path]


def test_backup_without_events_restores_counts_as_sealed_days(engine, load_delivery, create_runner, target, tmp_path):
    load_delivery("a", build_captures(["mask", "none"]))
    create_runner(engine)("backup", tmp_path / "counts.zip", "--no-events")
    restore_backup(target, tmp_path / "counts.zip")
    assert execute_sql(target, "SELECT key FROM events") == []
    load_city(target, None, None)  # aggregates every open day
    assert dump_aggregates(target) == dump_aggregates(engine)
    assert (execute_sql(target, "SELECT sealed FROM days"), execute_sql(engine, "SELECT sealed FROM days")) == (
        [True],
        [False],
    )


def test_purge_waits_for_a_running_backup(engine, load_delivery, target, tmp_path):
    load_delivery("a", build_captures(["mask", "none"]))
    purge = threading.Thread(target=seal_old_days, args=(engine, 0))

    class PurgingStream(io.BytesIO):
        def write(self, content):
            if b"access.csv" in bytes(content) and purge.ident is None:
                purge.start()
                wait_until(lambda: execute_sql(engine, "SELECT pid FROM pg_locks WHERE NOT granted"))
            return super().write(content)

    write_backup(engine, stream := PurgingStream())
    purge.join()
    (tmp_path / "backup.zip").write_bytes(stream.getvalue())
    restore_backup(target, tmp_path / "backup.zip")
    assert [execute_sql(database, "SELECT count(*) FROM events") for database in (engine, target)] == [[0], [2]]
