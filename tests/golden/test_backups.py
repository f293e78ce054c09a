"""A backup written by each released format restores whole, and the restored database goes on working."""

from types import SimpleNamespace

import httpx
import pytest

from tests.fixtures.commands import CommandRunner
from tests.fixtures.databases import get_database_url
from tests.golden import scenario

# By the version of the format: 0001 was written by commit 28eb926, and 0002 by bf304db.
BACKUP_VERSIONS = ("0001", "0002")
# The releases corrected two classes from the audit alone. The estimate now has three, and the audit's 120 labels update
# a prior. That moves it by under 0.01 and its bounds by under 0.02, where the narrowest interval is 0.2 wide.
CORRECTED_TOLERANCE, BOUND_TOLERANCE = 0.015, 0.025


@pytest.fixture(scope="module", params=BACKUP_VERSIONS)
def restored(request, create_database, tmp_path_factory):
    backup_name = f"backup-{request.param}"
    with create_database() as engine:
        maskmap = CommandRunner(
            tmp_path_factory.mktemp("home"), database_url=get_database_url(engine), **scenario.SETTINGS
        )
        maskmap("restore", scenario.FIXTURE_DIRECTORY / f"{backup_name}.zip")
        yield SimpleNamespace(maskmap=maskmap, version=request.param, expected=scenario.load_fixture(backup_name))


def assert_released_table(csv_text, expected_lines):
    """Compare every released column, row by row. Further columns may follow them."""
    actual_rows, expected_rows = scenario.parse_csv(csv_text), scenario.parse_csv("\n".join(expected_lines))
    column_count = len(expected_rows[0])
    assert list(actual_rows[0])[:column_count] == list(expected_rows[0])
    for actual_row, expected_row in zip(actual_rows, expected_rows, strict=True):
        for name, expected in expected_row.items():
            if not name.startswith("corrected"):
                assert actual_row[name] == expected
            elif expected:
                tolerance = CORRECTED_TOLERANCE if name == "corrected" else BOUND_TOLERANCE
                assert float(actual_row[name]) == pytest.approx(float(expected), abs=tolerance)


def test_restored_database_serves_released_tables_audit_and_users(restored):
    with scenario.connect_as_admin(restored.maskmap, restored.version) as client:
        for grouping, expected_lines in restored.expected["exports"].items():
            assert_released_table(client.get("/api/counts.csv", params={"by": grouping}).text, expected_lines)

        days = [(day["day"], day["sealed"], day["excluded"]) for day in client.get("/api/days").json()]
        assert days == [("2020-07-13", True, 0), ("2020-07-14", False, 60), ("2020-07-15", False, 0)]

        with httpx.Client(base_url=client.base_url, timeout=60) as viewer:
            assert viewer.get("/api/counts.csv").status_code == 401
            assert viewer.post("/sign-in", data={"name": "viewer", "password": scenario.PASSWORD}).status_code == 303
            assert viewer.get("/api/counts.csv").status_code == 200
            assert viewer.get("/api/runs").status_code == 403


def test_restored_database_lists_released_policy(restored):
    assert restored.maskmap("policy", "list") == restored.expected["policies"]


def test_resent_events_match_stored_event_keys(restored, photo_directory, tmp_path):
    """A changed key would count the events twice; a lost exclusion or seal would change their day."""
    days = (scenario.SEALED_DAY, *scenario.OPEN_DAYS)
    restored.maskmap("run", *(scenario.write_delivery(tmp_path, day, photo_directory) for day in days))
    grouping = scenario.GROUPINGS[0]
    assert_released_table(restored.maskmap("export", "--by", grouping), restored.expected["exports"][grouping])
