"""The views of imported attributes, series and earlier counts."""

from datetime import date, timedelta

import pandas as pd
import pytest

from analysis.presentation import formatters
from analysis.presentation.context import PresentationContext
from core.i18n.translator import get_translator
from db.repositories.imports import ImportKind, save_import
from tests.fixtures import factories
from tests.fixtures.factories import DAY
from tests.integration.dashboard.test_accountability_pages import create_render_function
from tests.integration.dashboard.test_page_rendering import build_counts

EARLIER_DAY = date(2020, 6, 1)


@pytest.fixture(scope="module")
def render(create_database):
    attributes = {"name": "renda_media", "region": ["Ribeira", "São Brás", "<b>Alto"], "value": [900, 1500.5, 7000]}
    weeks = {"first_day": [date(2020, 6, 1), date(2020, 7, 7)], "last_day": [date(2020, 6, 7), DAY], "value": [12, 30]}
    earlier_counts = {"name": "Pilot", "day": [EARLIER_DAY, DAY], "line": "0116", "mask": [25, 10], "judged": 100}
    with create_database() as engine:
        factories.load_test_city(engine)
        counts = build_counts(30, 70) + build_counts(180, 20, region="São Brás")
        factories.store_counts(engine, counts + build_counts(60, 40, day=DAY - timedelta(days=1)))
        with engine.begin() as connection:
            save_import(connection, ImportKind.REGIONS, "test", pd.DataFrame(attributes))
            save_import(connection, ImportKind.SERIES, "test", pd.DataFrame({"name": "<b>cases", **weeks}))
            save_import(connection, ImportKind.COUNTS, "test", pd.DataFrame(earlier_counts))
        yield create_render_function(engine)


def find_trace(figure, **properties):
    (trace,) = [trace for trace in figure["data"] if properties.items() <= trace.items()]
    return trace


def test_quintiles_have_their_values_counts_and_intervals(render):
    outputs = render("context", "period=1&colour=quintile", language_tag="pt-BR")
    dots = find_trace(outputs["quintiles"], mode="markers")
    assert [text.partition("<br>")[0] for text in dots["hovertext"]] == [
        "<b>Q1: 900</b>",
        "<b>Q3: 1.500</b>",
        "<b>Q5: 7.000</b>",
    ]
    assert "200 avaliados" in dots["hovertext"][1]
    assert dots["error_x"]["array"][0] > 0
    assert dots["x"][2] is None  # nobody boarded there
    assert outputs["attribute"]["styles"]["Ribeira"][2] == "Renda media: 900 (Q1)"


@pytest.mark.parametrize(("page_name", "card_name"), [("overview", "trend"), ("context", "context-trend")])
def test_series_and_earlier_system_share_the_date_axis_and_claim_no_cause(render, page_name, card_name):
    outputs = render(page_name)
    figure = outputs[card_name]
    bars = find_trace(figure, yaxis="y3")
    assert (bars["x"], bars["y"]) == (["2020-06-04 00:00:00", "2020-07-10 00:00:00"], [12, 30])
    assert "&lt;b&gt;cases" in bars["hovertext"][0]
    assert find_trace(figure, name="Earlier system: Pilot")["y"] == [0.25, 0.1]
    assert find_trace(figure, name="Whole city")["x"] == ["2020-07-12", "2020-07-13"]
    assert figure["layout"]["xaxis"]["range"] == ["2020-05-31 12:00", "2020-07-13 12:00"]
    assert "does not show a cause" in str(outputs[f"{card_name}-imports"])


def test_chosen_dates_bound_the_imported_data(render):
    figure = render("context", "period=2")["context-trend"]
    assert find_trace(figure, yaxis="y3")["y"] == [30]
    assert figure["layout"]["xaxis"]["range"][0] == "2020-07-11 12:00"


@pytest.mark.parametrize("param", ["attribute", "series"])
def test_unknown_imported_name_shows_a_notice(render, param):
    assert f"No {param} named “height”" in str(render("context", f"{param}=height")["_notice"])


@pytest.mark.parametrize(
    ("value", "expected"), [(0, "0"), (12, "12"), (0.7591, "0.759"), (-0.00421, "−0.00421"), (12345.6, "12,346")]
)
def test_imported_value_keeps_three_significant_digits(value, expected):
    assert formatters.format_imported_value(PresentationContext(None, {}, get_translator("en")), value) == expected
