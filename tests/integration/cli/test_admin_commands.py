"""`backup`, `restore`, `doctor` and `run`, as an operator uses them."""

import re
import shutil

from db.connection import list_application_tables
from tests.fixtures import factories

# Reports the telemetry switch at the moment of each import, in the command and in its workers.
IMPORT_HOOK = """
import os, sys
def report_import(event, arguments):
    if event == "import" and arguments[0] in ("onnxruntime", "tensorflow"):
        print("imported", arguments[0], os.environ.get("ORT_DISABLE_TELEMETRY"), file=sys.stderr)
sys.addaudithook(report_import)
"""


def dump_tables(engine):
    """Return the rows of each table that `restore` must reproduce exactly."""
    with engine.connect() as connection:
        tables = set(list_application_tables(connection)) - {"city", "access_log"}
        query = "SELECT row_to_json(each)::text FROM {} each"
        return {table: sorted(connection.exec_driver_sql(query.format(table)).scalars()) for table in tables}


def run_doctor(maskmap, *arguments):
    """Return the exit code of `maskmap doctor`, and its report for each check name."""
    with maskmap.start_process("doctor", *arguments) as doctor:
        reports = re.split(r"\n(?=\S)", doctor.communicate()[0])  # a check's further lines are indented
    return doctor.returncode, {report.split()[1].rstrip(":"): report for report in reports}


def test_restore_reproduces_every_table_and_refuses_a_database_in_use(
    engine, load_delivery, create_database, create_runner, tmp_path
):
    load_delivery("a", factories.build_captures(["mask", "none", "missing"], line=["0116", "", 'a "new",\nline']))
    source = create_runner(engine)
    backup_path = tmp_path / "backup.zip"
    source("user", "add", "it", stdin_text="correct horse battery")
    source("policy", "add", "Decree", "--from", "2020-07-01", "--line", "116")
    source("backup", backup_path)
    assert backup_path.stat().st_mode & 0o077 == 0
    assert "in use" in source("restore", backup_path, expect_failure=True)
    with create_database() as restored_engine:
        target = create_runner(restored_engine)
        truncated_path = tmp_path / "truncated.zip"
        truncated_path.write_bytes(backup_path.read_bytes()[:-200])
        assert "Nothing was restored" in target("restore", truncated_path, expect_failure=True)
        target("restore", backup_path)
        assert dump_tables(restored_engine) == dump_tables(engine)
        assert "user add it" in target("access-log")
        target("policy", "add", "Another", "--from", "2020-07-02")  # fails if the id sequence was not advanced
        assert target("export", "--by", "line") == source("export", "--by", "line")


def test_doctor_passes_a_valid_delivery_and_fails_one_without_photos(engine, create_runner, photo_directory, tmp_path):
    maskmap = create_runner(engine)
    delivery = factories.write_delivery(tmp_path / "a", factories.build_captures(["mask", "none"]), photo_directory)
    _, lines = run_doctor(maskmap, delivery)
    del lines["disk"]  # depends on the machine
    assert list(lines) == ["database", "retention", "models", "gpu", "workers", "delivery"]
    assert all(line.startswith("ok") for line in lines.values())
    shutil.rmtree(delivery / "photos")
    exit_code, lines = run_doctor(maskmap, delivery, "--only", "gpu")
    assert exit_code == 1
    assert lines["delivery"].startswith("FAIL  delivery: 2 events")
    assert "0% have a readable photo" in lines["delivery"]


def test_doctor_fails_on_overdue_event_rows(engine, load_delivery, create_runner):
    load_delivery("a", factories.build_captures(["mask"]))
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE days SET loaded_at = now() - interval '40 days'")
    exit_code, lines = run_doctor(create_runner(engine), "--only", "retention")
    assert exit_code == 1
    assert "overdue for deletion: event rows (1)" in lines["retention"]


def test_run_continues_after_an_invalid_delivery_and_writes_rejects(engine, create_runner, photo_directory, tmp_path):
    maskmap = create_runner(engine)
    captures = factories.build_captures(["mask"] * 3, vehicle=["1", "", "1"])
    delivery = factories.write_delivery(tmp_path / "valid", captures, photo_directory)
    assert str(tmp_path / "absent") in maskmap("run", tmp_path / "absent", delivery, expect_failure=True)
    assert maskmap("export").splitlines()[1].startswith("2,,")
    (rejects_path,) = maskmap.data_directory.glob("rejects/*")
    assert rejects_path.read_text() == "line,reason,file\n3,the vehicle is blank,captures.csv\n"


def test_judge_disables_telemetry_before_importing_onnxruntime_and_never_imports_tensorflow(
    maskmap, photo_directory, tmp_path
):
    delivery = factories.write_delivery(tmp_path / "a", factories.build_captures(["mask"]), photo_directory)
    (tmp_path / "sitecustomize.py").write_text(IMPORT_HOOK)
    maskmap.environment.pop("ORT_DISABLE_TELEMETRY", None)
    maskmap.environment["PYTHONPATH"] = f"{tmp_path}:{maskmap.environment.get('PYTHONPATH', '')}".rstrip(":")
    with maskmap.start_process("judge", delivery) as judge:
        stdout, stderr = judge.communicate()
    assert ",mask," in stdout
    assert {line for line in stderr.splitlines() if line.startswith("imported")} == {"imported onnxruntime 1"}
