"""Planning teams, recording campaigns and excluding cameras in the browser."""

import re
from datetime import date

import pandas as pd
from playwright.sync_api import expect

from db.repositories.policies import Policy, fetch_policies
from tests.e2e.dashboard.conftest import select_options, wait_until_rendered


def test_team_plan_matches_its_map_and_download(open_page, synthetic_demo):
    page = open_page(f"{synthetic_demo.url}/teams")
    expect(page.locator("#pins-map .number")).to_have_count(10)
    with page.expect_download() as download:
        page.locator("a.data").click()
    plan = pd.read_csv(download.value.path())
    expect(page.locator("#plan tbody td:nth-child(2)")).to_contain_text(plan["stop"].tolist())
    expect(page.locator("#pins-heading")).to_contain_text(f"10 teams reach {plan['reach'].sum():,.0f} passengers")
    page.locator(".toolbar").get_by_text("3", exact=True).click()
    expect(page.locator("#plan tbody tr")).to_have_count(3)


def test_campaign_effect_is_drawn_against_its_counterfactual(open_page, synthetic_demo):
    page = open_page(f"{synthetic_demo.url}/campaigns")
    expect(page.locator("#effect-heading")).to_contain_text("Street campaign")
    expect(page.locator("#finding")).to_contain_text(re.compile(r"Mask wearing rose: \+1\d\.\d points"))
    expect(page.locator("#effect-method")).to_contain_text("places that it did not reach")
    expect(page.locator("#effect")).to_contain_text("Expected without it")


def test_campaign_is_validated_saved_edited_and_removed(open_page, synthetic_demo):
    def list_new_policies():
        with synthetic_demo.engine.connect() as connection:
            return [policy for policy in fetch_policies(connection) if policy.first_day >= date(2020, 7, 12)]

    def save_and_expect_error(message):
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("alert")).to_contain_text(message)

    def fill_name_and_first_day():
        page.get_by_label("Name").fill("Leaflets")
        page.get_by_label("First day").fill("2020-07-13")

    page = open_page(f"{synthetic_demo.url}/campaigns")
    wait_until_rendered(page)
    save_and_expect_error("Give a first day")
    fill_name_and_first_day()
    page.get_by_role("combobox", name="Lines").fill("0110")
    page.locator("h1").click()
    save_and_expect_error("“0110” was typed but not chosen")
    select_options(page, "Lines", "0110")
    page.get_by_label("Last day").press_sequentially("1111")  # no year
    save_and_expect_error("The date in “Last day, if it ends” is incomplete")
    assert list_new_policies() == []

    page.get_by_label("Last day").fill("2020-07-20")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#effect-heading")).to_contain_text("13 Jul – 20 Jul 2020 · 0110")
    expect(page.locator("#finding")).to_contain_text("The data cannot tell yet")
    fill_name_and_first_day()
    save_and_expect_error("“Leaflets” is already recorded")

    page.get_by_role("button", name="Edit").click()
    expect(page.get_by_label("Last day")).to_have_value("2020-07-20")
    page.get_by_label("First day").fill("2020-07-12")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#effect-heading")).to_contain_text("12 Jul – 20 Jul 2020 · 0110")
    page.get_by_role("button", name="Remove").click()  # Playwright dismisses the confirmation
    assert list_new_policies() == [Policy("Leaflets", date(2020, 7, 12), date(2020, 7, 20), ("0110",))]

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#effect-heading")).to_contain_text("Street campaign")
    assert list_new_policies() == []


def test_failing_camera_is_excluded_and_restored_from_the_data_page(open_page, synthetic_demo):
    def count_latest_events():
        return page.request.get("/api/counts.json?period=1").json()[0]["events"]

    page = open_page(f"{synthetic_demo.url}/data")
    expect(page.locator("#data-warnings")).to_contain_text("Missing days: 21 Jun. Ask the operator")
    expect(page.locator("#cameras tbody tr")).to_have_count(1)
    vehicle = page.locator("#cameras td").first.inner_text()
    original_count = count_latest_events()

    page.get_by_role("button", name="Exclude…").click()
    expect(page.get_by_label("Vehicle")).to_have_value(vehicle)
    page.get_by_role("button", name="Exclude from the rates").click()
    expect(page.locator("#exclusions")).to_contain_text(vehicle)
    expect(page.locator("#revisions")).to_contain_text("Camera excluded")
    assert count_latest_events() < original_count

    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#exclusions")).to_have_text("No camera is excluded.")
    assert count_latest_events() == original_count
