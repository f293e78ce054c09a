"""Imports of attributes, series and earlier counts, from the file to the tables of pages and REST."""

from datetime import date
from types import SimpleNamespace

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from fastapi.testclient import TestClient

from analysis import external_data
from analysis.rate_repository import RateRepositoryProvider
from core.selection import Selection
from dashboard.api.app import create_api
from db.repositories import imports
from db.repositories.imports import ImportKind
from etl.city.city_loader import load_city
from etl.city.regions import read_regions_with_districts
from etl.errors import InputError
from etl.imports.earlier_counts import read_earlier_counts
from etl.imports.region_attributes import read_region_attributes
from etl.imports.series import read_series
from tests.fixtures import factories

READERS = {
    "regions": lambda connection, path: read_region_attributes(connection, path, None, None),
    "series": lambda _, path: read_series(path, None, None),
    "counts": lambda connection, path: read_earlier_counts(connection, path, "=pilot", None),
}


@pytest.fixture
def import_text(engine, tmp_path):
    def write_and_import(kind, content):
        (path := tmp_path / "table.csv").write_text(content)
        with engine.begin() as connection:
            return imports.save_import(connection, ImportKind(kind), path.name, READERS[kind](connection, path).rows)

    return write_and_import


def store_regional_counts(engine):
    rows = [
        ("Ribeira", "mask", 30), ("Ribeira", "none", 70),
        ("São Brás", "mask", 270), ("São Brás", "none", 30),
        ("<b>Alto", "mask", 40), ("<b>Alto", "none", 10),
    ]  # fmt: skip
    factories.store_counts(engine, pd.DataFrame(rows, columns=["region", "verdict", "n"]))


def test_command_imports_lists_and_undoes_attributes(engine, get_rate_repository, import_text, create_runner, tmp_path):
    import_text("regions", "region,renda_media\nRibeira,1\n")
    content = "Censo\nCódigo;Bairro;Renda média;Zona\n1;RIBEIRA;R$ 1.200,50;norte\n2;sao  bras;900;sul\n3;Barra;5;sul\n"
    (path := tmp_path / "census.csv").write_text(content, "cp1252")
    maskmap = create_runner(engine)
    report = maskmap("import", "regions", path)
    assert "renda_media: 2 of 3 regions" in report
    assert "match no region (1): 'Barra'" in report
    assert "no value in the file (1): '<b>Alto'" in report
    assert "census.csv: renda_media (2 values)" in maskmap("import", "list")
    assert external_data.get_region_quintiles(get_rate_repository(), "renda_media")["value"].tolist() == [1200.5, 900]

    maskmap("import", "undo", report.split()[-1])
    assert external_data.get_region_quintiles(get_rate_repository(), "renda_media")["value"].tolist() == [1]


def test_quintiles_pool_the_events_of_regions_with_equal_values(engine, get_rate_repository, import_text):
    store_regional_counts(engine)
    import_text("regions", "region,income\nRibeira,10\nSão Brás,10\n<b>Alto,20\n")
    table = external_data.estimate_quintiles(get_rate_repository(), Selection(), "income")
    assert table[["quintile", "region_count", "judged", "rate"]].to_numpy().tolist() == [
        [2, 2, 400, 0.75],
        [5, 1, 50, 0.8],
    ]
    assert (table["corrected_low"] < table["corrected_high"]).all()

    narrowed = external_data.estimate_quintiles(get_rate_repository(), Selection(regions=("Ribeira",)), "income")
    assert narrowed[["quintile", "rate"]].to_numpy().tolist() == [[2, 0.3]]


def test_numeric_columns_of_the_regions_file_are_attributes(engine, get_rate_repository, import_text, tmp_path):
    squares = [shapely.box(-38.53 + index / 100, -13, -38.52 + index / 100, -12.99) for index in range(10)]
    columns = {"nome": list("ABCDEFGHIJ"), "fid": range(10), "POPULAÇÃO": range(100, 0, -10), "zone": 1}
    gpd.GeoDataFrame(columns, geometry=squares, crs=4326).to_file(path := tmp_path / "regions.geojson")
    regions = read_regions_with_districts(path, None, None, None, None)
    load_city(engine, None, regions)
    assert external_data.list_attributes(get_rate_repository()) == ["populacao"]
    quintiles = external_data.get_region_quintiles(get_rate_repository(), "populacao")["quintile"]
    assert quintiles.tolist() == [5, 5, 4, 4, 3, 3, 2, 2, 1, 1]

    import_text("regions", "bairro,população\na,7\n")
    load_city(engine, None, regions)
    assert external_data.get_region_quintiles(get_rate_repository(), "populacao")["value"].tolist() == [7]


def test_later_series_supersedes_only_its_own_dates(engine, get_rate_repository, import_text):
    import_text("series", "week,cases\n2020-06-29,1\n2020-07-06,2\n2020-07-13,3\n")
    import_id = import_text("series", "week,cases\n2020-07-13,30\n2020-07-20,40\n")
    selection = Selection(date(2020, 7, 12))
    assert external_data.get_series(get_rate_repository(), selection)["value"].tolist() == [2, 30, 40]
    with engine.begin() as connection:
        imports.delete_import(connection, import_id)
    assert external_data.get_series(get_rate_repository(), selection)["value"].tolist() == [2, 3]


def test_earlier_counts_are_never_pooled(engine, get_rate_repository, import_text):
    store_regional_counts(engine)
    rows = "12/07/2020;116;1.000;1.000\n13/07/2020;116;10;30\n13/07/2020;<B>X;50;10\n13/07/2020;999;5;5\n"
    import_text("counts", f"Data;Linha;Com máscara;Sem máscara\n{rows}")
    repository = get_rate_repository()
    assert repository.get_rates(Selection())[["judged", "mask"]].to_numpy().tolist() == [[450, 340]]
    assert external_data.get_earlier_rates(repository, Selection())["rate"].tolist() == [0.5, 0.6]
    windows = external_data.get_earlier_rates(repository, Selection(factories.DAY, lines=("0116",)), 7)
    assert windows[["day", "judged", "mask"]].to_numpy().tolist() == [["2020-07-13", 2040, 1010]]
    assert external_data.get_earlier_rates(repository, Selection(hours=(6, 9))).empty


def test_invalid_files_store_nothing(engine, import_text):
    cases = [
        ("counts", "day,line,mask\n2020-07-13,116,1", "either judged or none"),
        ("counts", "day,line,mask,judged\n2020-07-13,116,6,5", "mask is greater than judged"),
        ("counts", "day,line,mask,judged\n2020-07-13,116,0.5,5", "whole number"),
        ("counts", "day,line,mask,none\n2020-07-13,116,1,", "is missing"),
        ("counts", "day,line,mask,judged\n2020-07-13,116,1,5\n2020-07-13,0116,2,5", "row 3: its line and day are"),
        ("counts", "day,line,mask,judged\n2020-07-13,999,1,5", "no count for any line"),
        ("counts", "day,line,mask,judged\n", "no count for any line"),
        ("regions", "region,income\nBarra,1", "names no region"),
        ("regions", "region,income\n", "names no region"),
        ("regions", "region,zone\nRibeira,north", "no column of numbers"),
        ("regions", "region,income\nRibeira,1\nribeira,2", "row 3: its region is repeated"),
    ]
    for kind, content, expected_message in cases:
        with pytest.raises(InputError, match=expected_message):
            import_text(kind, content)
    with engine.connect() as connection:
        assert imports.fetch_imports(connection).empty


def test_rest_serves_each_table_and_perturbs_it_for_viewers(engine, import_text, tmp_path):
    store_regional_counts(engine)
    import_text("regions", "region,income\nRibeira,10\n<b>Alto,20\n")
    import_text("series", "week,=cases\n2020-07-13,3\n")
    import_text("counts", "day,line,mask,judged\n2020-07-13,116,10,20\n2020-07-13,<b>x,0,1\n")
    api = create_api(RateRepositoryProvider(engine, 10), None, tmp_path)

    def create_client(is_analyst):
        async def serve_as_user(scope, receive, send):
            await api(scope | {"user": SimpleNamespace(has_role=lambda _: is_analyst)}, receive, send)

        return TestClient(serve_as_user)

    analyst, viewer = create_client(True), create_client(False)
    assert [record["names"] for record in analyst.get("/imports").json()] == [["income"], ["=cases"], ["=pilot"]]
    assert [row["rate"] for row in analyst.get("/quintiles.json?attribute=income").json()] == [0.3, 0.8]
    assert viewer.get("/quintiles.csv?attribute=income&region=sao bras").text.count("\n") == 1
    assert analyst.get("/series.csv").text.splitlines()[1] == "'=cases,2020-07-13,2020-07-19,3"
    assert analyst.get("/earlier-counts.csv").text.splitlines()[1].startswith("'=pilot,2020-07-13,21,10,")
    import_text("counts", "day,line,mask,judged\n" + "".join(f"2020-06-{n},116,0,{n + 40}\n" for n in range(1, 31)))
    noisy_rows = viewer.get("/earlier-counts.json?to=2020-06-30").json()
    assert 0 < max(row["mask"] for row in noisy_rows) <= 8
    assert viewer.get("/earlier-counts.json?to=2020-06-01").json() == noisy_rows[:1]
    assert viewer.get("/earlier-counts.csv?hour=6").text == "system,day,judged,mask,rate\n"
    for url in ("/quintiles.json?attribute=age", "/series.json?series=deaths", "/series.json?lien=116"):
        assert analyst.get(url).status_code == 400
