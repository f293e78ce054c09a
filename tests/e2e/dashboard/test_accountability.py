"""The navigation menus, the scorecard and the imported data of the demo, in the browser."""

import re

from playwright.sync_api import expect

from tests.e2e.dashboard.conftest import expand_filters, select_options, wait_until_rendered


def test_operator_below_the_target_is_followed_to_its_lines(open_page, synthetic_demo):
    page = open_page(f"{synthetic_demo.url}/scorecard")
    expect(page.locator("#scorecard-summary")).to_contain_text("of 3): Viação Norte (simulated)")  # the worst first
    expect(page.locator("#gaps")).to_contain_text("Target 85%")
    page.get_by_role("link", name="Viação Norte (simulated)").click()
    expect(page.locator("#overview-scope")).to_contain_text("Operator Viação Norte (simulated)")
    page.get_by_role("link", name="Scorecard").click()
    wait_until_rendered(page)
    page.get_by_role("radiogroup", name="Compare").get_by_text("Line", exact=True).click()
    expect(page.locator("#scorecard-summary")).to_contain_text("of 16)")  # a third of the 48 lines
    expand_filters(page)
    select_options(page, "Districts", "Baía")
    expect(page.locator("#scorecard-scope")).to_contain_text("District Baía")


def test_menu_opens_the_context_page_and_closes(open_page, synthetic_demo):
    page = open_page(f"{synthetic_demo.url}/methods", width=360)
    menu, link = page.locator("summary", has_text="Analysts"), page.get_by_role("link", name="Context")
    menu.press("Enter")
    expect(link).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")
    expect(link).to_be_hidden()
    menu.click()
    link.click()
    expect(page.locator("#quintiles .annotation-text")).to_contain_text(["Q1", "Q2", "Q3", "Q4", "Q5"])
    expect(link).to_be_hidden()
    expect(page.locator("#context-trend")).to_contain_text("Weekly hospital admissions (simulated)")
    expect(page.locator("#context-trend")).to_contain_text("Earlier system: Pilot (simulated)")
    for url in page.locator("#context-trend-imports a").evaluate_all("links => links.map(link => link.href)"):
        assert re.search(r"\(simulated\),2020-", page.request.get(url).text())
