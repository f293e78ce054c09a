"""The briefing as a PDF, a workbook, a page and a REST download."""

import io
import json
from urllib.parse import parse_qs

import openpyxl
import pypdf
import pytest
from fastapi.testclient import TestClient

from analysis.errors import SelectionError
from analysis.rate_repository import RateRepositoryProvider
from analysis.reports.briefing import build_briefing
from analysis.reports.report_service import create_report_context, write_report
from dashboard.api.app import create_api
from dashboard.page_renderer import PageRenderer, RenderRequest
from db.access.users import User
from tests.fixtures import factories
from tests.fixtures.reports import (
    MARKUP_OPERATOR,
    load_report_city,
    read_pdf_pages,
    read_sheet_tables,
    remove_whitespace,
)

TARGET = 0.8


@pytest.fixture(scope="module")
def provider(create_database):
    with create_database() as engine:
        load_report_city(engine, simulated=True)
        yield RateRepositoryProvider(engine, 10, TARGET)


def create_briefing(provider, query_string="", perturbed=False):
    return build_briefing(create_report_context(provider.get_current(perturbed=perturbed), parse_qs(query_string)))


def read_tables(provider, query_string="", perturbed=False):
    return read_sheet_tables(write_report(create_briefing(provider, query_string, perturbed), "xlsx"))


def list_texts(briefing):
    """Return the briefing's sentences, headings and cells."""
    texts = [briefing.title, briefing.summary, *briefing.warnings]
    for metric in briefing.metrics:
        texts += [metric.title, metric.value, *(note.text for note in metric.notes)]
    for section in briefing.sections.values():
        texts += [section.title, section.note]
        texts += [text for column in section.columns for text in (column.header, *column.texts)]
    return texts


def get_judged_counts(table, name_header):
    return [(row[name_header], row["Judged"]) for row in table]


def test_workbook_has_a_sheet_for_each_table_with_the_worst_row_first(provider):
    tables = read_tables(provider)
    assert list(tables) == [
        *("Briefing", "Map", "Over time", "Hour by hour"),
        *("Scorecard", "Regions", "Lines", "Stops", "Where to go"),
    ]
    assert tables["Briefing"][0]["Judged"] == 7 * 4200
    assert tables["Briefing"][0]["Change, in points"] == pytest.approx(0, abs=1e-6)
    assert get_judged_counts(tables["Lines"], "Line") == [
        ("=1+1 · Ribeira x <b>Alto", 14 * 500),
        ("<b>x · São Brás x <b>Alto", 14 * 700),
        ("0116 · Ribeira x São Brás", 14 * 3000),
    ]
    assert [row["Rate"] for row in tables["Lines"]] == pytest.approx([0.3, 0.6, 0.95], abs=0.04)  # after correction
    assert [(row["Operator"], row["Result"], row["Days significantly below"]) for row in tables["Scorecard"]] == [
        (MARKUP_OPERATOR, "Below the target", 14),
        ("Plataforma", "Above the target", 0),
    ]
    assert [(row["Stop"], row["No mask, a day"]) for row in tables["Where to go"]] == [
        ("São Brás stop", 380),
        ("<b>Alto stop", 350),
        ("Ribeira stop", 50),
    ]


def test_workbook_has_no_formula_and_marks_every_sheet_as_simulated(provider):
    workbook = openpyxl.load_workbook(io.BytesIO(write_report(create_briefing(provider), "xlsx")))
    for sheet in workbook:
        assert "f" not in {cell.data_type for row in sheet.iter_rows() for cell in row}
        assert sheet["A3"].value.startswith("Simulated data")


@pytest.mark.parametrize(
    ("query_string", "expected_judged_count", "expected_subject"),
    [
        ("district=miolo", 14 * 500, "Miolo"),
        ("operator=plataforma", 14 * 3000, "Plataforma"),
        ("line=116&region=ribeira", 14 * 1000, "Ribeira"),
        ("weekday=mon&hour=6", 2 * 4200, "Whole city"),
        ("from=2020-07-02&to=2020-07-04", 3 * 4200, "Whole city"),
        ("period=1", 4200, "Whole city"),
    ],
)
def test_every_table_obeys_the_selection(provider, query_string, expected_judged_count, expected_subject):
    briefing = create_briefing(provider, query_string)
    assert briefing.title.endswith(expected_subject)
    for name in briefing.sections.keys() - {"trend"}:
        assert briefing.sections[name].rows["judged"].sum() == expected_judged_count, name


@pytest.mark.parametrize("language", ["en", "pt-BR"])
def test_pdf_and_page_contain_the_same_text_verbatim(provider, language):
    briefing = create_briefing(provider, f"lang={language}")
    content = write_report(briefing, "pdf")
    pages = read_pdf_pages(content)
    renderer = PageRenderer(provider.engine.url, 10, None, TARGET)
    page_json = b"".join(renderer(RenderRequest("briefing", {}, language, User("user", "analyst"))).values()).decode()
    for text in list_texts(briefing):
        assert remove_whitespace(text) in "".join(pages)
        assert json.dumps(text, ensure_ascii=False)[1:-1] in page_json
    assert MARKUP_OPERATOR in list_texts(briefing)
    assert all(remove_whitespace(briefing.simulation_notice) in page for page in pages)
    catalog = pypdf.PdfReader(io.BytesIO(content)).root_object
    assert catalog["/Lang"] == language
    assert "/StructTreeRoot" in catalog


def test_rest_gives_each_role_its_own_counts(provider, tmp_path):
    api = create_api(provider, None, tmp_path)

    def download_report(role, url, **headers):
        async def serve_as_user(scope, receive, send):
            await api(scope | {"user": User("user", role)}, receive, send)

        return TestClient(serve_as_user).get(url, headers=headers)

    exact_tables = read_sheet_tables(download_report("analyst", "/report.xlsx?teams=2").content)
    viewer_tables = read_sheet_tables(download_report("viewer", "/report.xlsx?teams=2").content)
    assert exact_tables == read_tables(provider, "teams=2")
    assert viewer_tables == read_tables(provider, "teams=2", perturbed=True) != exact_tables
    assert len(exact_tables["Where to go"]) == 2

    response = download_report("viewer", "/report.pdf", **{"Accept-Language": "pt-BR,pt;q=0.9"})
    assert response.headers["Content-Type"] == "application/pdf"
    assert "maskmap-simulated-report-2020-07-13.pdf" in response.headers["Content-Disposition"]
    assert "Dadossimulados" in read_pdf_pages(response.content)[0]
    assert download_report("viewer", "/report.pdf?distrito=Orla").status_code == 400


@pytest.mark.parametrize("query_string", ["lang=fr", "lang=english", "teams=0", "by=line", "region=Atlantis"])
def test_invalid_parameter_is_named(provider, query_string):
    name, value = query_string.split("=")
    with pytest.raises(SelectionError, match=f"{name}|{value}"):
        create_briefing(provider, query_string)


def test_report_says_when_it_has_no_data_or_too_little(engine):
    provider = RateRepositoryProvider(engine, 10, TARGET)

    def read_text(query_string=""):
        briefing = create_briefing(provider, query_string, perturbed=True)
        assert all(row["Judged"] is None for table in read_tables(provider, query_string).values() for row in table)
        return "".join(read_pdf_pages(write_report(briefing, "pdf")))

    assert "Therearenofiguresyet" in read_text()
    factories.store_counts(engine, [{"verdict": "mask", "n": 2}])
    assert "Nopassengersinthisselection" in read_text("hour=20")
    assert "Nopassengersinthisselection" in read_text("from=2021-01-01")
    pdf_text = "".join(read_pdf_pages(write_report(create_briefing(provider, "line=0116"), "pdf")))
    assert "toofewpassengerswerejudged" in pdf_text
    assert all(row["Judged"] is None for table in read_tables(provider).values() for row in table)
