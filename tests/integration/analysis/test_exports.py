import csv
import gc
import io
import json
import weakref
from datetime import date, datetime
from importlib.metadata import version

import openpyxl
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import SelectionError
from analysis.export import writers
from analysis.export.export_service import export_table
from analysis.query_params import ExportParams, parse_selection, to_query_params
from analysis.rate_repository import RateRepositoryProvider
from core.selection import Selection
from tests.fixtures import factories


@pytest.fixture
def rate_repository(engine):
    rows = [
        ("0116", "mask", 81),
        ("0116", "incorrect", 82),
        ("0116", "none", 100),
        ("0116", "no_face", 7),
        ("=1+1", "mask", 9),
    ]
    factories.store_counts(engine, pd.DataFrame(rows, columns=["line", "verdict", "n"]))
    return RateRepositoryProvider(engine, 10).get_current()


def export_bytes(repository, file_format="csv", table_name="counts", **values):
    params = ExportParams.model_validate({name: [value] for name, value in values.items()})
    return b"".join(export_table(repository, params, file_format, table_name))


def test_export_has_documented_columns_and_withholds_small_rows(rate_repository):
    header, shown, withheld = (
        row[:10] for row in csv.reader(export_bytes(rate_repository, by="line").decode().splitlines())
    )
    assert ",".join(header) == "line,events,judged,mask,incorrect,none,rate,rate_low,rate_high,status"
    assert shown[:6] == ["0116", "270", "263", "81", "82", "100"]
    assert [float(x) for x in shown[6:9]] == pytest.approx(
        [81 / 263, 0.2553, 0.3662], abs=1e-4
    )  # Newcombe 1998, table I
    assert withheld == ["'=1+1", "9", "", "", "", "", "", "", "", "too_few"]


@pytest.mark.parametrize(
    ("file_format", "read_table"), [("csv", pd.read_csv), ("json", pd.read_json), ("xlsx", pd.read_excel)]
)
def test_summed_rows_give_the_true_rate_when_some_are_withheld(engine, file_format, read_table):
    # Every hour has a rate of 80%. Hour 6 has 20 events; hours 7 to 10 have 5 each, and are withheld.
    rows = [(6, "mask", 16), (6, "none", 4)]
    rows += [(hour, verdict, count) for hour in range(7, 11) for verdict, count in (("mask", 4), ("none", 1))]
    factories.store_counts(engine, pd.DataFrame(rows, columns=["hour", "verdict", "n"]))
    table = read_table(
        io.BytesIO(export_bytes(RateRepositoryProvider(engine, 10).get_current(), file_format, by="day,hour,line"))
    )
    assert table[["events", "judged", "mask"]].sum().tolist() == [40, 20, 16]


def test_export_command_takes_format_from_suffix(rate_repository, create_runner, tmp_path):
    maskmap = create_runner(rate_repository.engine)
    assert "cannot write the format .pdf" in maskmap("export", "--out", tmp_path / "x.pdf", expect_failure=True)
    assert not (tmp_path / "x.pdf").exists()
    maskmap("export", "--out", tmp_path / "x.JSON")
    assert json.loads((tmp_path / "x.JSON").read_text())[0]["events"] == 279
    assert maskmap("export", "--out", "/dev/stdout").startswith("events,judged,")


def test_empty_selection_gives_one_withheld_row_or_only_a_header(rate_repository):
    assert export_bytes(rate_repository, hour="3").splitlines()[1].startswith(b"0,0,,,,,,,too_few")
    assert len(export_bytes(rate_repository, hour="3", by="day,line,hour").splitlines()) == 1
    assert json.loads(export_bytes(rate_repository, "json", hour="3", by="day")) == []


def test_pt_br_csv_has_bom_semicolons_and_decimal_commas(rate_repository):
    assert export_bytes(rate_repository, by="line", locale="pt-BR").startswith("\ufeffline;events;".encode())
    assert b"0116;270;263;81;82;100;0,307985;" in export_bytes(rate_repository, by="line", locale="pt_br")


def test_excel_keeps_names_as_text_and_days_as_dates(rate_repository):
    sheet = openpyxl.load_workbook(io.BytesIO(export_bytes(rate_repository, "xlsx", by="line,day"))).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [("0116", "s"), ("=1+1", "s")]
    assert (sheet["B2"].value, sheet["E2"].value, sheet["E3"].value) == (datetime(2020, 7, 13), 81, None)


@pytest.mark.parametrize("by", ["line", "region", "district", "hexagon", "stop"])
def test_geojson_geometry_contains_the_boarding_location(rate_repository, by):
    for feature in json.loads(export_bytes(rate_repository, "geojson", by=by))["features"]:
        assert shapely.geometry.shape(feature["geometry"]).distance(shapely.Point(-38.525, -12.995)) < 1e-6


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1), st.sampled_from(["en", "de"])
)
def test_csv_round_trips_any_name_and_escapes_formulas(names, locale):
    text = b"".join(writers.serialize_csv([pd.DataFrame({"line": names, "events": 1})], locale)).decode("utf-8-sig")
    cells = [row[0] for row in csv.reader(io.StringIO(text, newline=""), delimiter=";" if locale == "de" else ",")][1:]
    assert cells == ["'" * name.startswith(tuple("=+-@\t\r")) + name for name in names]


def test_selection_accepts_spelling_variants_and_round_trips(rate_repository):
    query_params = {
        "period": ["7"],
        "hour": ["6h - 9h"],
        "weekday": ["Mon,sunday"],
        "line": ["116"],
        "region": ["sao bras"],
    }
    selection = parse_selection(query_params, rate_repository.city_metadata)
    assert selection == Selection(date(2020, 7, 7), date(2020, 7, 13), (6, 9), (1, 7), ("0116",), ("São Brás",))
    assert parse_selection(to_query_params(selection), rate_repository.city_metadata) == selection


@pytest.mark.parametrize(
    ("query_params", "expected_message"),
    [
        ({"from": "01/02/2020"}, "year first"),
        ({"from": "2020-07-02", "to": "2020-07-01"}, "is after"),
        ({"hour": "6-24"}, "0 to 23"),
        ({"weekday": "0"}, "Monday"),
        ({"region": "Ribera"}, "Did you mean Ribeira"),
        ({"line": "'; DROP TABLE lines"}, "has no"),
        ({"by": "colour"}, "Choose from day"),
        ({"locale": "klingon"}, "not a locale"),
        ({"lines": "0116"}, "no parameter “lines”"),
        ({"teams": "0"}, "between 1 and 100"),
    ],
)
def test_invalid_parameter_error_names_the_cause(rate_repository, query_params, expected_message):
    with pytest.raises(SelectionError, match=expected_message):
        export_bytes(rate_repository, **query_params)


def test_json_excel_and_geojson_carry_provenance(rate_repository):
    expected = {
        "selection": "from=2020-07-13&to=2020-07-13&hour=6-8&by=line",
        "revision": rate_repository.city_metadata.city.revision,
        "model": "model",
        "version": version("maskmap"),
    }
    files = {name: export_bytes(rate_repository, name, by="line", hour="6-8") for name in ("json", "xlsx", "geojson")}
    assert json.loads(files["json"])[0].items() >= expected.items()
    assert dict(openpyxl.load_workbook(io.BytesIO(files["xlsx"]))["about"].values) == expected
    assert json.loads(files["geojson"])["about"] == expected


@pytest.mark.parametrize("table_name", ["counts", "changes", "trend"])
def test_perturbed_export_has_no_counts_in_withheld_rows(rate_repository, table_name):
    repository = RateRepositoryProvider(rate_repository.engine, 30).get_current(perturbed=True)
    (row,) = json.loads(export_bytes(repository, "json", table_name, line="=1+1", period="1"))
    assert (row["status"], row["events"], row["judged"], row["corrected"]) == ("too_few", None, None, None)


def test_superseded_repository_is_freed_without_garbage_collection(rate_repository):
    provider = RateRepositoryProvider(rate_repository.engine, 10)
    gc.disable()
    try:
        provider.get_current().get_changes(Selection(), Selection(), "region")
        provider.get_current().get_trend(Selection())
        references = [weakref.ref(provider.get_current()), weakref.ref(provider.get_current().city_metadata)]
        factories.store_counts(rate_repository.engine, {"verdict": ["mask"]})
        provider.get_current()
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
