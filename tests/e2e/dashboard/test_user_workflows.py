"""Reading and exporting rates on the Salvador demo. Counts are checked by independent SQL, and estimates by REST."""

import io
import re

import pandas as pd
from playwright.sync_api import expect

from db.queries import read_dataframe
from tests.e2e.dashboard.conftest import expand_filters, select_options

LAST_MONTH_CONDITION = "day >= '2020-06-14'"


def query_stored_counts(engine, condition, grouping="1", first_hour=0, last_hour=23):
    """Return rate and judged from the finest aggregate table, which the pages seldom read."""
    mask, incorrect, none = (
        f"sum(tally[{last_hour + 1}][{index}] - coalesce(tally[{first_hour}][{index}], 0))" for index in (1, 2, 3)
    )
    judged = f"{mask} + {incorrect} + {none}"
    query = f"""SELECT {grouping} AS name, {mask}::float / nullif({judged}, 0) AS rate, {judged} AS judged
        FROM line_spot_counts JOIN lines l ON l.id = line LEFT JOIN regions r ON r.id = region
        WHERE {condition} GROUP BY 1 ORDER BY rate"""
    with engine.connect() as connection:
        return read_dataframe(connection, query).set_index("name")


def fetch_row(page, table, query_string):
    (row,) = page.request.get(f"/api/{table}.json?{query_string}").json()
    return row


def assert_rate_tile_matches(page, expected):
    tile = page.locator("[data-figure=rate]")
    expect(tile).to_contain_text(f"counted {expected.rate:.1%}")
    expect(tile).to_contain_text(re.compile(rf"95% interval \d.* {expected.judged:,.0f} judged"))


def test_overview_leads_with_the_corrected_rate_of_the_last_seven_days(open_page, salvador_demo):
    page = open_page(salvador_demo.url)
    assert_rate_tile_matches(page, query_stored_counts(salvador_demo.engine, "day >= '2020-07-07'").iloc[0])
    expected = fetch_row(page, "changes", "period=7")
    expect(page.locator("[data-figure=rate] .value")).to_contain_text(f"{expected['corrected']:.1%}")
    expect(page.locator("[data-figure=change]")).to_contain_text(
        f"{abs(100 * expected['corrected_change']):.1f} points"
    )
    expect(page.locator("#summary")).to_contain_text(
        f"From 7 July to 13 July, {100 * expected['corrected']:.0f} in every 100"
    )
    expected_labels = ["Mask decree", "Street campaign", "Weekly hospital admissions (simulated)"]
    expect(page.locator("#trend .annotation-text")).to_have_text(expected_labels)
    monthly_rate = fetch_row(page, "counts", "period=30")["corrected"]
    expect(page.locator("#where-legend .city-marker")).to_contain_text(f"City {monthly_rate:.1%}")


def test_overview_lists_the_five_lowest_regions_and_links_to_their_details(open_page, salvador_demo):
    page = open_page(salvador_demo.url)
    regions = query_stored_counts(salvador_demo.engine, LAST_MONTH_CONDITION, "r.name")
    rows = page.locator("#worst-regions tbody tr")
    expect(rows).to_have_count(5)
    assert set(rows.locator("a").all_inner_texts()) == set(regions.query("judged > 1000").head(5).index)
    page.locator('#where-map path[data-name="Pirajá"]').click()
    expect(page.locator("#focus-rate")).to_contain_text(f"{regions.judged['Pirajá']:,.0f} judged")
    expect(page.locator("#focus-lines tbody tr")).to_have_count(5)


def test_map_compares_the_weeks_before_and_after_the_decree(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/map")
    page.get_by_text("Side by side").click()
    page.get_by_role("link", name="Mask decree").click()
    expect(page.locator("#before-map .map-title")).to_have_text("9 Apr – 22 Apr 2020")
    expect(page.locator("#after-map .map-title")).to_have_text("23 Apr – 6 May 2020")
    before, after = (page.locator(f'#{name}-map path[data-name="Pirajá"]') for name in ("before", "after"))
    assert before.get_attribute("fill") != after.get_attribute("fill")
    unzoomed_path = after.get_attribute("d")
    page.locator("#before-map").get_by_label("Zoom in").click()
    expect(after).not_to_have_attribute("d", unzoomed_path)

    page.locator(".toolbar").get_by_text("Change", exact=True).click()
    expect(page.locator("#areas-legend")).to_contain_text("Change, in points")
    after.hover()
    rows = page.request.get("/api/changes.json?from=2020-04-23&to=2020-05-06&by=region").json()
    (expected_change,) = (row["corrected_change"] for row in rows if row["region"] == "Pirajá")
    expect(page.locator("#after-map .leaflet-tooltip")).to_contain_text(f"+{100 * expected_change:.1f} points")
    fills = pd.Series(
        page.locator("#after-map path.area").evaluate_all("paths => paths.map((path) => path.getAttribute('fill'))")
    )
    assert fills.value_counts(normalize=True).max() < 0.8


def test_line_page_shows_the_morning_peak_and_ranks_its_stops(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/lines")
    expect(page.locator("#all-lines .sparkline").first).to_be_visible()
    page.get_by_label("Search lines").fill("1637")
    page.get_by_role("link", name="1637", exact=True).click()
    expect(page.locator("#line-name")).to_contain_text("1637")
    expand_filters(page)
    for hour in range(1, 7):
        page.get_by_role("slider", name="First hour").press("ArrowRight")
        page.wait_for_url(f"**hour={hour}-23")
    for hour in range(22, 7, -1):
        page.get_by_role("slider", name="Last hour").press("ArrowLeft")
        page.wait_for_url(f"**hour=6-{hour}")
    condition = f"{LAST_MONTH_CONDITION} AND l.name = '1637'"
    assert_rate_tile_matches(
        page, query_stored_counts(salvador_demo.engine, condition, first_hour=6, last_hour=8).iloc[0]
    )
    expect(page.locator("#week .ytick text")).to_have_text(["8h", "7h", "6h"])
    stop_names = page.locator("#worst-stops td:first-child").all_inner_texts()
    assert len(set(stop_names)) == len(stop_names) > 20
    expect(page.locator("#stops-map path.area")).to_have_count(len(stop_names))


def test_reports_download_equals_the_export_command(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/reports?lang=pt-BR")
    lines = ["0116", "0310", "1231", "1637", "1638"]
    page.get_by_role("button", name="Datas").click()
    page.get_by_role("button", name="Mês anterior").click()
    for day in ("1 junho 2020", "30 junho 2020"):
        page.get_by_role("button", name=day, exact=True).click()
    select_options(page, "Linhas", *lines)
    page.locator(".chips").get_by_text("Linha").click()
    expect(page.locator("#preview-note")).to_contain_text("Linhas da tabela: 5.")
    expected = query_stored_counts(salvador_demo.engine, "day BETWEEN '2020-06-01' AND '2020-06-30'", "l.name").loc[
        lines
    ]
    expect(page.locator("#preview")).to_contain_text(f"{expected.rate['1637']:.1%}".replace(".", ","))
    with page.expect_download() as download:
        page.get_by_text("Baixar CSV").click()
    text = download.value.path().read_text("utf-8")
    table = pd.read_csv(io.StringIO(text), sep=";", decimal=",", dtype={"line": str})
    assert table["line"].tolist() == lines
    assert table["judged"].tolist() == expected["judged"].tolist()
    options = ["--by", "line", "--from", "2020-06-01", "--to", "2020-06-30", "--locale", "pt-BR"]
    assert salvador_demo.maskmap("--demo", "export", *options, *(f"--line={line}" for line in lines)) == text


def test_url_restores_the_view_and_filtering_preserves_the_zoom(open_page, salvador_demo):
    page = open_page(salvador_demo.url)
    region = page.locator('#where-map path[data-name="Cabula"]')
    unzoomed_path = region.get_attribute("d")
    page.get_by_label("Zoom in").click()
    expect(region).not_to_have_attribute("d", unzoomed_path)
    zoomed_path = region.get_attribute("d")
    expand_filters(page)
    select_options(page, "Period", "Last 7 days")
    select_options(page, "Weekdays", "Fri")
    select_options(page, "Regions", "Cabula")
    expected = query_stored_counts(salvador_demo.engine, "day = '2020-07-10' AND r.name = 'Cabula'").iloc[0]
    assert_rate_tile_matches(page, expected)
    assert region.get_attribute("d") == zoomed_path

    reopened_page = open_page(page.url)
    assert_rate_tile_matches(reopened_page, expected)
    expect(reopened_page.get_by_role("combobox", name="Period")).to_have_value("Last 7 days")
    reopened_page.get_by_role("link", name="Lines", exact=True).click()
    expect(reopened_page.locator("#lines-scope")).to_contain_text("7 Jul – 13 Jul 2020 · Fri · Cabula")
    page.go_back()
    assert_rate_tile_matches(page, query_stored_counts(salvador_demo.engine, "day = '2020-07-10'").iloc[0])
    expect(page.locator(".filters")).not_to_contain_text("Cabula")
