"""Every released REST operation and table column still exists. New ones may be added; in CSV, at the end."""

import re
from pathlib import Path

import pytest

from tests.fixtures.commands import CommandRunner
from tests.fixtures.databases import get_database_url
from tests.golden import scenario


@pytest.fixture(scope="module")
def client(create_database, tmp_path_factory):
    with create_database() as engine:
        maskmap = CommandRunner(
            tmp_path_factory.mktemp("home"), database_url=get_database_url(engine), **scenario.SETTINGS
        )
        maskmap("restore", scenario.FIXTURE_DIRECTORY / "backup-0002.zip")
        with scenario.connect_as_admin(maskmap, "0002") as admin_client:
            yield admin_client


def assert_released_columns(name, rows, expected, *, is_csv):
    actual = scenario.describe_columns(rows)
    if is_csv:
        assert actual["columns"][: len(expected["columns"])] == expected["columns"], name
    assert set(actual["columns"]) >= set(expected["columns"]), name
    assert set(actual["populated"]) >= set(expected["populated"]), name


def test_openapi_schema_has_released_operations_and_parameters(client):
    actual_operations = scenario.describe_openapi(client.get("/api/openapi.json").json())
    for route, expected in scenario.load_fixture("openapi").items():
        actual = actual_operations[route]
        assert actual["id"] == expected["id"], route
        assert actual["required"].keys() >= expected["required"].keys(), route
        for name, is_required in actual["required"].items():
            assert not is_required or expected["required"][name], (route, name)


def test_rest_responses_populate_released_columns(client, photo_directory):
    tables = scenario.fetch_rest_tables(client, photo_directory)
    for path, expected in scenario.load_fixture("rest-columns").items():
        assert_released_columns(path, tables[path], expected, is_csv=path in scenario.CSV_ENDPOINTS)


def test_json_responses_have_only_the_fields_of_their_schema(client):
    schema = client.get("/api/openapi.json").json()
    for path in ("/runs", "/days", "/cameras", "/revisions", "/lines", "/regions", "/stops", "/campaigns"):
        array_schema = schema["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        row_schema = schema["components"]["schemas"][array_schema["items"]["$ref"].rpartition("/")[2]]
        for row in client.get(f"/api{path}").raise_for_status().json():
            assert row.keys() <= row_schema["properties"].keys(), path


def test_pandas_recipe_of_the_manual_gives_the_weekly_rates(client, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/exports.md").read_text()
    (recipe,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.setenv("TOKEN", client.headers["Authorization"].removeprefix("Bearer "))
    variables = {}
    exec(recipe.replace("http://127.0.0.1:8050", str(client.base_url).rstrip("/")), variables)
    expected_rows = client.get("/api/counts.json?by=week,line").json()
    actual_rates = variables["weekly"]["rate"].dropna()
    assert len(actual_rates)
    assert actual_rates.tolist() == pytest.approx([row["rate"] for row in expected_rows if row["rate"]], abs=1e-6)


def test_commands_populate_released_csv_columns(maskmap, photo_directory, tmp_path):
    tables = scenario.run_photo_commands(maskmap, tmp_path, photo_directory)
    for name, expected in scenario.load_fixture("command-columns").items():
        assert_released_columns(name, tables[name], expected, is_csv=True)
