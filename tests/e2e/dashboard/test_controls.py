"""The controls display exactly the state in the URL."""

import re

from playwright.sync_api import expect

from tests.e2e.dashboard.conftest import expand_filters, wait_until_rendered


def test_incomplete_date_range_is_reverted_and_a_complete_one_can_be_cleared(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/map?show=change&before_from=2020-06-01&before_to=2020-06-10")
    picker = page.get_by_role("button", name="Compare with")
    expect(picker).to_have_text("01/06/2020 – 10/06/2020")
    picker.click()
    page.get_by_role("button", name="15 June 2020", exact=True).click()
    page.locator("h1").click()
    expect(picker).to_have_text("01/06/2020 – 10/06/2020")
    assert "before_from=2020-06-01" in page.url

    page.locator("#baseline").get_by_label("Clear").click()
    page.wait_for_url("**/map?show=change")
    expect(page.locator("#areas-heading")).to_contain_text("against 15 May – 13 Jun 2020")


def test_region_select_lists_every_region_and_drops_typed_text_on_navigation(open_page, salvador_demo):
    page = open_page(salvador_demo.url)
    wait_until_rendered(page)
    expect(page.locator("#filters")).to_be_hidden()
    expand_filters(page)
    select = page.get_by_role("combobox", name="Regions")
    select.click()
    expect(page.get_by_role("option", name="Vitória", exact=True)).to_be_attached()
    select.press("p")
    page.get_by_role("link", name="Lines", exact=True).click()
    expect(page.locator("#all-lines .ag-row").first).to_be_visible()
    expand_filters(page)
    expect(select).to_have_value("")


def test_line_search_ignores_accents(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/lines")
    wait_until_rendered(page)
    routes = page.locator("#all-lines .ag-cell[col-id=route]")
    for text in ("PIRAJA", "itapuã", "itapua"):
        page.get_by_label("Search lines").fill(text)
        expect(routes.first).to_contain_text(re.compile(text[:-1], re.IGNORECASE))
        expect(routes.filter(has_not_text=text[:-1])).to_have_count(0)


def test_paused_frame_is_in_the_url_and_titles_the_map(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/map?level=district&play=hour&routes=on")
    expect(page.locator("#after-map path.area")).to_have_count(10)
    expect(page.locator("#after-map .leaflet-routes-pane path")).to_have_count(389)
    title = page.locator("#after-map .map-title")
    expect(title).to_contain_text("05:00–05:59")
    page.get_by_role("button", name="Play").click()
    expect(title).to_contain_text("07:00–07:59")
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("slider", name="Moment shown").press("Home")
    expect(title).to_contain_text("05:00–05:59")
    page.get_by_role("slider", name="Moment shown").press("ArrowRight")
    page.wait_for_url("**frame=6")

    reopened_page = open_page(page.url)
    expect(reopened_page.locator("#after-map .map-title")).to_contain_text("06:00–06:59")
    expect(reopened_page.get_by_role("slider", name="Moment shown")).to_have_attribute("aria-valuenow", "1")


def test_clicking_a_hexagon_opens_its_region(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/map?level=hexagon")
    hexagon = page.locator("#after-map path.area").nth(500)
    hexagon.hover()
    region = page.locator(".leaflet-tooltip strong").last.inner_text().removeprefix("A hexagon in ")
    hexagon.click()
    expect(page.locator("#focus-trend-heading h2")).to_have_text(region)


def test_sorting_the_preview_sorts_the_whole_table(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/reports?by=line")
    wait_until_rendered(page)
    rows = page.request.get("/api/counts.json?by=line&period=30").json()
    header = page.get_by_role("columnheader", name="Line", exact=True)
    header.click()
    page.wait_for_url("**order=asc")
    wait_until_rendered(page)
    header.click()
    assert len(rows) > 200
    expect(page.locator("#preview [row-index='0'] [col-id=line]")).to_have_text(max(row["line"] for row in rows))
