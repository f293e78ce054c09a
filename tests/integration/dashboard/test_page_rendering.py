"""The text and tables of the pages, rendered without a browser from counts that can be checked by hand."""

import json
import re
from datetime import timedelta
from itertools import product
from urllib.parse import parse_qs

import pytest

from core.date_range import DateRange
from core.i18n.translator import get_translator
from dashboard.figures import time_series_figures
from dashboard.page_context import PageContext
from dashboard.page_renderer import PageRenderer, RenderRequest
from dashboard.pages import PAGES, lines, reports
from db.access.users import User
from db.repositories import exclusion_requests, policies
from etl.maintenance.camera_exclusion import apply_exclusion_requests
from tests.fixtures import factories
from tests.fixtures.factories import DAY

WEEK_BEFORE = DAY - timedelta(days=7)


def build_counts(mask_count, none_count, **columns):
    return [{"verdict": "mask", "n": mask_count, **columns}, {"verdict": "none", "n": none_count, **columns}]


@pytest.fixture
def render(engine):
    """Return a function that gives each output of a page as JSON text."""
    renderer = PageRenderer(engine.url, 10, None)

    def render_outputs(page_name, query_string="", role="analyst", language_tag="en"):
        request = RenderRequest(page_name, parse_qs(query_string), language_tag, User("user", role))
        return {key: value.decode() for key, value in renderer(request).items()}

    return render_outputs


def test_summary_ignores_events_just_past_midnight(engine, render):
    next_day = DAY + timedelta(days=1)
    factories.store_counts(engine, [*build_counts(150, 50), {"verdict": "none", "n": 2, "day": next_day, "hour": 0}])
    assert render("overview", f"from={DAY}&to={next_day}")["summary"].startswith('"On 13 July, ')


@pytest.mark.parametrize(
    ("earlier_counts", "later_counts", "expected"),
    [
        ((10, 2), (7, 5), "too few to tell"),  # a fall of 25 points
        ((8000, 2000), (8010, 1990), "about the same"),
        ((8000, 2000), (7000, 3000), "points fewer than a week before"),
    ],
)
def test_summary_distinguishes_no_change_from_too_little_data(engine, render, earlier_counts, later_counts, expected):
    factories.store_counts(engine, build_counts(*earlier_counts, day=WEEK_BEFORE) + build_counts(*later_counts))
    assert expected in render("overview")["summary"]
    assert expected in render("briefing")["brief-summary"]


def test_first_day_of_data_gets_no_all_clear(engine, render):
    factories.store_counts(engine, build_counts(150, 50))
    overview = render("overview")
    assert "Nothing could be compared" in overview["changes"]
    for text in (
        overview["summary"],
        overview["tiles"],
        render("lines")["all-lines-heading"],
        render("map")["ranking-heading"],
    ):
        assert "The earlier period lies before the first day with data (13 Jul 2020)" in text


def test_line_that_stops_reporting_is_named_and_is_not_a_rise(engine, render):
    counts = []
    for age, vehicle in product(range(21), "12"):
        day = DAY - timedelta(days=age)
        counts += build_counts(850, 150, day=day, vehicle=vehicle)
        if age >= 7:
            counts += build_counts(350, 650, day=day, line="=1+1", vehicle=f"9{vehicle}")
    factories.store_counts(engine, counts)
    overview = render("overview")
    assert "about the same" in overview["summary"]
    assert (
        "cover 50.0% of the usual passengers. Lines that sent nothing on some days: =1+1 (from 7 Jul)"
        in overview["warnings"]
    )
    assert "points from a different mix" in overview["tiles"]


def test_line_page_ignores_another_line_in_the_filter(engine, render):
    factories.store_counts(engine, build_counts(30, 10, line="=1+1"))
    outputs = render("line", "focus=%3D1%2B1&line=0116")
    assert outputs["_notice"] == "null"
    assert "Line =1+1" in outputs["_scope"]
    assert "40 judged" in outputs["line-tiles"]


def test_lines_page_tolerates_a_publish_between_its_queries(engine, get_rate_repository):
    factories.store_counts(engine, build_counts(30, 10))
    context = PageContext(get_rate_repository(), {}, get_translator("en"), User("user", "analyst"))
    context.get_rates("line", "day")  # caches the sparklines before the second line has counts
    factories.store_counts(engine, build_counts(30, 10) + build_counts(5, 15, line="=1+1"))
    assert [row["name"] for row in lines.render_page(context)["all-lines"]] == ["=1+1", "0116"]


def test_comparison_chart_names_the_lines_that_it_omits(engine, render, monkeypatch):
    monkeypatch.setattr(lines, "MAX_COMPARED_LINES", 1)
    factories.store_counts(engine, build_counts(30, 10) + build_counts(5, 15, line="=1+1"))
    assert "Not drawn: =1+1." in render("lines", "line=0116&line=%3D1%2B1")["compared-heading"]


def test_comparison_chart_gives_each_of_many_lines_its_own_style(engine, get_rate_repository):
    factories.store_counts(engine, build_counts(30, 10))
    context = PageContext(get_rate_repository(), {}, get_translator("en"), User("user", "analyst"))
    series = dict.fromkeys(map(str, range(24)), context.rate_repository.get_trend(context.selection))
    traces = time_series_figures.build_rate_trend(context, series, context.selection)["data"]
    assert len({(trace["line"]["color"], trace["line"]["dash"]) for trace in traces if trace["name"] in series}) == 24


def test_exclusion_outcome_is_translated(engine, render, load_delivery):
    def apply_request(vehicle, *, undo=False):
        with engine.begin() as connection:
            date_range = DateRange(WEEK_BEFORE, DAY)
            exclusion_requests.add_request(connection, vehicle, date_range, "", undo=undo, requested_by="user")
        apply_exclusion_requests(engine)
        return json.loads(render("data", language_tag="pt-BR")["exclusion-status"])

    factories.store_counts(engine, build_counts(30, 10, day=WEEK_BEFORE, vehicle="7"))
    load_delivery("delivery", factories.build_captures(["mask", "none"], vehicle=["7", "8"]))
    period = "6 de jul. – 13 de jul. de 2020"
    assert apply_request("7") == (
        f"O último pedido, de excluir o veículo 7 ({period}), foi aplicado. "
        "Definitivos e, por isso, sem alteração: 6 de jul."
    )
    assert apply_request("7", undo=True) == f"O último pedido, de voltar a contar o veículo 7 ({period}), foi aplicado."
    assert apply_request("9").endswith("nenhum dia provisório tem eventos deste veículo.")


def test_preview_is_sorted_before_it_is_truncated_and_shows_cautions(engine, render, monkeypatch):
    monkeypatch.setattr(reports, "PREVIEW_ROW_COUNT", 2)
    factories.store_counts(engine, [row for hour in range(6, 12) for row in build_counts(hour, 10, hour=hour)])
    rows = json.loads(render("reports", "by=hour&sort=judged&order=desc")["preview"])
    assert [(row["hour"], row["judged"]) for row in rows] == [("11:00–11:59", "21"), ("10:00–10:59", "20")]
    assert rows[0]["corrected"].endswith("*")
    assert rows[0]["caution"] == "Too uncertain to act on"


def test_team_plan_explains_a_shortfall(engine, render):
    factories.store_counts(engine, build_counts(30, 10))
    heading = render("teams")["pins-heading"]
    assert "One team reaches 10 passengers" in heading
    assert "You asked for 10 teams, but" in heading


def test_policy_name_is_not_translated(engine, render):
    factories.store_counts(engine, build_counts(30, 10))
    with engine.begin() as connection:
        policies.save_policy(connection, policies.Policy("Reset", DAY))
    assert '"Reset"' in render("campaigns", language_tag="pt-BR")["policy-list"]
    assert '"Reset"' in render("overview", language_tag="pt-BR")["trend"]


def test_link_to_a_removed_campaign_is_explained(engine, render):
    factories.store_counts(engine, build_counts(150, 50))
    assert "renamed or removed" in render("campaigns", "focus=removed")["policy-list"]
    assert "renamed or removed" not in render("campaigns")["policy-list"]


def test_viewer_sees_no_count_of_a_withheld_row(engine, render):
    factories.store_counts(engine, build_counts(300, 100) + build_counts(2, 1, region="São Brás"))
    assert "Withheld: only 3 judged" in render("overview")["where"]
    assert "Withheld: only" not in render("overview", role="viewer")["where"]
    rows = json.loads(render("reports", "by=region", role="viewer")["preview"])
    assert [(row["events"], row["judged"]) for row in rows if row["corrected"] == "Too few"] in ([], [("", "")])


def test_data_page_makes_no_claim_before_the_first_run(render):
    outputs = render("data")
    assert "No day is missing" not in outputs["days-heading"]
    assert "Nothing has been counted yet" in outputs["cameras"]


@pytest.mark.parametrize("role", ["viewer", "analyst"])
def test_every_page_renders_when_all_rates_are_withheld(engine, render, role):
    factories.store_counts(engine, build_counts(1, 1))
    query_strings = {"line": "focus=0116", "map": "focus=Ribeira&show=change&level=hexagon", "reports": "by=stop"}
    for page in PAGES:
        outputs = render(page.name, query_strings.get(page.name, ""), role)
        assert outputs["_notice"] == "null" or "No passengers" in outputs["_notice"]
        assert not re.search(r"\bnan\b", "".join(outputs.values()))
