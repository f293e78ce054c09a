"""The REST application in process: file formats, lists, parameter checks and the OpenAPI schema."""

import io
from datetime import date

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
from fastapi.testclient import TestClient
from pydantic import TypeAdapter

from analysis.export import writers
from analysis.rate_repository import RateRepositoryProvider
from dashboard.api.app import create_api
from dashboard.api.table_models import ChangeRow, CountRow, ScorecardRow, TeamRow
from db.access.users import User
from db.repositories import policies
from etl.city.city_loader import load_city
from tests.fixtures import factories
from tests.integration.analysis.test_accountability import load_accountable_city

ALL_GROUPINGS = "day,week,month,weekday,hour,line,region,district,stop,hexagon,operator,group"


@pytest.fixture(scope="module")
def provider(create_database):
    rows = [
        {"day": day, "line": line, "region": region, "vehicle": "=B", "verdict": verdict, "n": count}
        for day in (date(2020, 7, 13), date(2020, 7, 14), date(2020, 7, 16))
        for line, region, mask_count in (("0116", "Ribeira", 30), ("<b>x", "<b>Alto", 2), ("", "", 20))
        for verdict, count in (("mask", mask_count), ("none", 5))
    ]
    with create_database() as engine:
        load_accountable_city(engine)
        factories.store_counts(engine, rows)
        with engine.begin() as connection:
            policies.save_policy(connection, policies.Policy("Blitz", date(2020, 7, 14), lines=("0116",)))
        yield RateRepositoryProvider(engine, 10, target=0.9)


def create_client(provider, role):
    api = create_api(provider, None, None)

    async def authenticate_request(scope, receive, send):
        await api({**scope, "user": User("tester", role)}, receive, send)

    return TestClient(authenticate_request)


@pytest.fixture(scope="module")
def client(provider):
    return create_client(provider, "analyst")


def download_file(client, path):
    return io.BytesIO(client.get(path).raise_for_status().content)


def download_geopackage(client, query, directory):
    path = directory / "counts.gpkg"
    path.write_bytes(download_file(client, f"/counts.gpkg?{query}").getvalue())
    return path


@pytest.mark.parametrize("query", [f"by={ALL_GROUPINGS}", "by=vehicle,day", "by=", "by=line,stop&from=2021-01-01"])
def test_parquet_has_the_rows_and_the_provenance_of_json(client, query):
    table = pd.read_parquet(download_file(client, f"/counts.parquet?{query}"))
    actual_rows = [row | table.attrs for row in writers.to_records(table)]
    for row in actual_rows:
        row |= {name: row[name].isoformat() for name in ("day", "week") if name in row}
    assert actual_rows == client.get(f"/counts.json?{query}").json()
    assert list(table.columns) == list(pd.read_csv(download_file(client, f"/counts.csv?{query}")).columns)


@pytest.mark.parametrize(
    ("by", "geometry_type"),
    [
        ("region", "MultiPolygon"),
        ("day,district", "MultiPolygon"),
        ("line", "MultiLineString"),
        ("stop", "Point"),
        ("hexagon", "Polygon"),
    ],
)
def test_geopackage_has_the_features_of_geojson(client, tmp_path, by, geometry_type):
    path = download_geopackage(client, f"by={by}", tmp_path)
    info, actual = pyogrio.read_info(path), gpd.read_file(path)
    expected = gpd.read_file(download_file(client, f"/counts.geojson?by={by}"))
    assert (info["geometry_type"], info["crs"]) == (geometry_type, "EPSG:4326")
    assert info["layer_metadata"]["selection"] == f"from=2020-07-13&to=2020-07-16&by={by}"
    assert actual["events"].tolist() == expected["events"].tolist()
    assert actual.geometry.isna().tolist() == (actual[by.split(",")[-1]] == "").tolist()
    assert actual.geometry.dropna().geom_equals(expected.geometry.dropna()).all()


@pytest.mark.parametrize(
    ("query", "row_count"), [("by=operator", 3), ("by=stop&from=2021-01-01", 0), ("by=line&from=2021-01-01", 0)]
)
def test_geopackage_without_geometries_is_readable(client, tmp_path, query, row_count):
    assert len(gpd.read_file(download_geopackage(client, query, tmp_path))) == row_count


def test_csv_escapes_every_column_of_user_text(client):
    table = pd.read_csv(download_file(client, "/counts.csv?by=vehicle"))
    assert table["vehicle"].tolist() == ["'=B"]


def test_lists_describe_the_city(client):
    assert client.get("/lines").json()[0] == {
        "line": "0116",
        "long_name": "Ribeira x São Brás",
        "operator": "Ônibus d'Água",
        "groups": ["BRT", "Night"],
        "route_ids": ["r1"],
    }
    assert {row["region"]: row["district"] for row in client.get("/regions").json()}["<b>Alto"] == "Miolo"
    assert client.get("/campaigns").json() == [
        {"name": "Blitz", "first_day": "2020-07-14", "last_day": None, "lines": ["0116"], "regions": []}
    ]


def test_stop_and_region_ids_survive_a_reload_with_other_names_and_boundaries(engine):
    factories.store_counts(engine, [{"verdict": "mask", "n": 30}])
    client = create_client(RateRepositoryProvider(engine, 1), "analyst")
    (before,) = client.get("/counts.json?by=region,stop").json()
    network, regions = factories.build_transit_network(), factories.build_regions()
    network.stops["name"] += " 2"
    regions.loc[2, "name"] = "A new region"
    load_city(engine, network, regions[::-1])

    (after,) = client.get("/counts.json?by=region,stop").json()
    assert (after["stop"], after["stop_id"], after["region_id"]) == ("Ribeira stop 2", "Ribeira", before["region_id"])
    listed_regions = {row["region"]: row for row in client.get("/regions").json()}
    assert listed_regions["Ribeira"]["region_id"] == after["region_id"]
    assert [name for name, row in listed_regions.items() if not row["is_current"]] == ["<b>Alto"]
    assert {row["stop_id"]: row["stop"] for row in client.get("/stops").json()}["Ribeira"] == "Ribeira stop 2"


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("/counts.csv?operater=x", "no parameter “operater”"),
        ("/counts.csv?group=Nigth", "Did you mean Night?"),
        ("/counts.csv?target=0.9", "no parameter “target”"),
        ("/counts.csv?before_from=2020-07-01", "no parameter “before_from”"),
        ("/trend.csv?by=line", "no parameter “by”"),
        ("/changes.csv?by=vehicle&period=1", "like for like"),
        ("/scorecard.csv?by=operator,day", "one grouping"),
        ("/scorecard.csv?target=90", "between 0 and 1"),
        ("/lines?operator=Plataforma", "no parameter “operator”"),
        ("/revisions?limt=1", "no parameter “limt”"),
    ],
)
def test_invalid_parameter_is_an_error(client, path, expected_message):
    response = client.get(path)
    assert response.status_code == 400
    assert expected_message in response.json()["detail"]


def test_viewer_is_refused_vehicles_but_gets_the_scorecard(provider):
    viewer = create_client(provider, "viewer")
    for path in ("/counts.csv?by=day,vehicle", "/scorecard.json?by=vehicle"):
        assert viewer.get(path).status_code == 403
    rows = viewer.get("/scorecard.json").json()
    assert {row["operator"] for row in rows} == {"Plataforma", "Ônibus d'Água"}
    assert rows[0]["selection"] == "from=2020-07-13&to=2020-07-16&by=operator&target=0.9"


@pytest.mark.parametrize(
    ("path", "row_model"),
    [
        (f"/counts.json?by={ALL_GROUPINGS}", CountRow),
        ("/counts.json?by=vehicle", CountRow),
        ("/trend.json", CountRow),
        ("/changes.json?by=group&from=2020-07-14&to=2020-07-14", ChangeRow),
        ("/teams.json?district=Orla", TeamRow),
        ("/scorecard.json?by=region&target=0,5", ScorecardRow),
    ],
)
def test_table_rows_match_their_openapi_model(client, path, row_model):
    content = client.get(path).raise_for_status().content
    assert TypeAdapter(list[row_model]).validate_json(content, strict=True, extra="forbid")


def test_days_between_deliveries_have_null_counts(client):
    assert [row["events"] for row in client.get("/days").json()] == [67, 67, None, 67]


def test_every_operation_describes_its_response(client):
    schema = client.get("/openapi.json").json()
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            status, response = min(operation["responses"].items())
            assert "content" in response or status in ("204", "303"), path
            for media_type, content in response.get("content", {}).items():
                item_schema = content["schema"].get("items", content["schema"])
                assert item_schema.keys() & {"$ref", "properties", "format"}, (path, media_type)
