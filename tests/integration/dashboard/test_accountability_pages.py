"""The pages under filters by operator, group and district, and with a target."""

import json
from datetime import timedelta
from urllib.parse import parse_qs

import pytest

from dashboard.page_renderer import PageRenderer, RenderRequest
from dashboard.pages import PAGES
from db.access.users import User
from tests.fixtures import factories
from tests.fixtures.factories import DAY
from tests.integration.analysis.test_accountability import load_accountable_city
from tests.integration.dashboard.test_page_rendering import build_counts

TARGET = 0.75


@pytest.fixture(scope="module")
def city_engine(create_database):
    """Ônibus d'Água has 95% on three days. Plataforma has 30% on two of them, and 95% on the last."""
    counts = []
    for age in range(3):
        day = DAY - timedelta(days=age)
        counts += build_counts(950, 50, day=day)
        mask_count = 300 if age else 950
        counts += build_counts(mask_count, 1000 - mask_count, day=day, line="<b>x", region="<b>Alto", vehicle="2")
    with create_database() as engine:
        load_accountable_city(engine)
        factories.store_counts(engine, counts)
        yield engine


@pytest.fixture
def render(city_engine):
    return create_render_function(city_engine)


def create_render_function(engine):
    """Return a function that gives each output of a page as a JSON value."""

    def render_outputs(page_name, query_string="", role="analyst", language_tag="en", target=TARGET):
        renderer = PageRenderer(engine.url, 10, None, target)
        outputs = renderer(RenderRequest(page_name, parse_qs(query_string), language_tag, User("user", role)))
        return {key: json.loads(value) for key, value in outputs.items()}

    return render_outputs


def test_scorecard_names_the_operator_below_the_target_and_counts_its_days(render):
    outputs = render("scorecard")
    assert outputs["scorecard-summary"] == "Significantly below the target of 75% (1 of 2): Plataforma."
    assert [(row["name"], row["rank_text"], row["days_below_text"], row["href"]) for row in outputs["standings"]] == [
        ("Plataforma", "Below the target", "2 of 3", "/?operator=Plataforma"),
        ("Ônibus d'Água", "Above the target", "0 of 3", "/?operator=%C3%94nibus+d%27%C3%81gua"),
    ]


@pytest.mark.parametrize(
    ("grouping", "expected_name"), [("district", "Miolo"), ("line", "<b>x"), ("region", "<b>Alto"), ("vehicle", "2")]
)
def test_scorecard_takes_each_grouping_and_escapes_names(render, grouping, expected_name):
    outputs = render("scorecard", f"by={grouping}")
    assert outputs["standings"][0]["name"] == expected_name
    assert outputs["gaps"]["layout"]["annotations"][0]["text"].startswith(expected_name.replace("<b>", "&lt;b&gt;"))


@pytest.mark.parametrize(("page_name", "key"), [("scorecard", "scorecard-summary"), ("reports", "preview-note")])
def test_refused_vehicle_grouping_is_explained_beside_its_control(render, page_name, key):
    for query_string, role, expected in (("", "viewer", "Only analysts"), ("&hour=6", "analyst", "by day and line")):
        outputs = render(page_name, f"by=vehicle{query_string}", role)
        assert expected in str(outputs[key])
        assert outputs["_hidden"] is False


def test_target_is_drawn_and_stated_only_if_it_is_set(render):
    def list_target_lines(figure):
        return [trace["y"] for trace in figure["data"] if trace.get("name") == "Target 75%"]

    overview = render("overview", "operator=Plataforma")
    assert list_target_lines(overview["trend"]) == [[TARGET, TARGET]]
    assert "The target of 75% is not met." in overview["summary"]
    assert "arget" not in str(render("overview", target=None))
    assert "standings" not in render("scorecard", target=None)


@pytest.mark.parametrize(
    ("query_string", "expected_scope"),
    [("operator=plataforma", "Operator Plataforma"), ("group=BRT&district=miolo", "Group BRT · District Miolo")],
)
@pytest.mark.parametrize("page", [page for page in PAGES if page.uses_selection], ids=lambda page: page.name)
def test_every_page_applies_and_names_the_filter(render, page, query_string, expected_scope):
    outputs = render(page.name, query_string + "&focus=<b>x" * (page.name == "line"))
    assert outputs["_notice"] is None
    assert set(expected_scope.split(" · ")) <= set(outputs["_scope"][0].split(" · "))
    if page.name == "reports":
        assert [row["judged"] for row in outputs["preview"]] == ["3,000"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_page_ignores_a_parameter(render, page):
    assert "There is no parameter “distrito”" in str(render(page.name, "distrito=Miolo")["_notice"])
    if not page.uses_selection:
        assert render(page.name, "district=Miolo")["_scope"] == ["The filters do not apply to this page."]


def test_line_page_refuses_a_line_of_another_operator(render):
    assert "no line or region in common" in str(render("line", "focus=0116&operator=Plataforma")["_notice"])


def test_report_counts_a_line_in_each_of_its_groups(render):
    rows = render("reports", "by=group")["preview"]
    assert {row["group"]: row["judged"] for row in rows} == {"BRT": "6,000", "Night": "3,000"}
