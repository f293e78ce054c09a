"""Labelling an audit in the browser."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from db.queries import read_dataframe

KEYS_BY_VERDICT = {"mask": "1", "incorrect": "2", "none": "3", "no_face": "4"}


@pytest.fixture
def open_audit(synthetic_demo):
    """Return a function that opens an audit and returns its verdicts. The audit is closed after the test."""
    maskmap = synthetic_demo.maskmap

    def draw_sample(size):
        maskmap("--demo", "audit", maskmap.data_directory / "demo/delivery", "--size", size, "--seed", 1)
        query = "SELECT verdict FROM audit_items WHERE audit = (SELECT max(id) FROM audits) ORDER BY number"
        with synthetic_demo.engine.connect() as connection:
            return read_dataframe(connection, query)["verdict"].tolist()

    yield draw_sample
    with synthetic_demo.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE audits SET closes_at = now()")


def label_item(page, number, key):
    is_ready = """(number) => document.querySelector("#audit-panel")?.dataset.item === number
        && [...document.querySelectorAll("#audit-photos img")].every((image) => image.complete && image.naturalWidth)"""
    page.wait_for_function(is_ready, arg=str(number))
    page.keyboard.press(key)


def test_completed_audit_corrects_the_rate_and_closing_it_deletes_the_photos(
    open_page, synthetic_demo, open_audit, tmp_path
):
    url, maskmap, _ = synthetic_demo
    overview = open_page(url)
    tile = overview.locator("[data-figure=rate]")
    expect(tile).to_contain_text("Unaudited")
    raw_rate = float(re.search(r"It counted ([\d.]+)%", tile.inner_text())[1])
    verdicts = open_audit(120)

    page = open_page(f"{url}/audit")
    assert "verdict" not in page.request.get("/api/audit").text()
    for number, verdict in enumerate(verdicts):
        is_missed_mask = verdict == "none" and number % 2
        label_item(page, number, "1" if is_missed_mask else KEYS_BY_VERDICT[verdict])
    expect(page.locator("#audit-count")).to_contain_text("All labelled")
    expect(page.locator("#audit-result")).to_contain_text("This audit corrects the rates, from 120 usable labels")
    overview.reload()
    expect(tile).to_contain_text("Corrected by audit")
    assert float(re.search(r"([\d.]+)%", tile.locator(".value").inner_text())[1]) > raw_rate + 1

    maskmap("--demo", "audit", "--export", tmp_path / "sample")
    assert len(pd.read_csv(tmp_path / "sample/labels.csv")) == len(list(tmp_path.glob("sample/*.jpg"))) == 120
    close_button = page.get_by_role("button", name="Close the audit")
    close_button.click()  # Playwright dismisses the confirmation
    assert page.request.get("/api/audit").json()["id"] is not None
    page.once("dialog", lambda dialog: dialog.accept())
    close_button.click()
    expect(page.locator(".notice")).to_contain_text("No audit is open")
    assert list((maskmap.data_directory / "demo/audits").iterdir()) == []


def test_analysts_get_separate_items_and_undo_survives_a_reload(open_page, synthetic_demo, open_audit):
    open_audit(100)
    first_page = open_page(f"{synthetic_demo.url}/audit")
    expect(first_page.locator("#audit-panel")).to_have_attribute("data-item", "0")
    second_page = open_page(f"{synthetic_demo.url}/audit")
    label_item(second_page, 5, "3")
    expect(second_page.locator("#audit-count")).to_have_text("1 / 100")
    label_item(first_page, 0, "5")
    expect(first_page.locator("#audit-count")).to_have_text("2 / 100")

    first_page.reload()
    label_item(first_page, 1, "z")
    expect(first_page.locator("#audit-count")).to_have_text("1 / 100")
    expect(first_page.locator("#audit-panel")).to_have_attribute("data-item", "0")
    items = first_page.request.get("/api/audit").json()["items"]
    assert {item["number"]: item["label"] for item in items if item["label"]} == {5: "none"}

    synthetic_demo.maskmap("--demo", "audit", "--close")
    first_page.reload()
    expect(first_page.locator("#audit-result")).to_contain_text("gives no correction: it has 1 usable labels")


def test_label_is_refused_until_the_photo_loads_and_an_expired_session_reloads(open_page, synthetic_demo, open_audit):
    open_audit(100)
    page = open_page(f"{synthetic_demo.url}/methods")
    page.route("**/*.jpg?*", lambda route: route.abort())
    page.goto("/audit")
    expect(page.get_by_role("alert")).to_contain_text("A photo did not load")
    page.keyboard.press("1")
    expect(page.locator("#audit-panel")).to_have_attribute("data-item", "0")
    page.unroute("**/*.jpg?*")
    page.get_by_role("button", name="Try again").click()

    page.route(re.compile(r"/api/audit/\d+/0\?"), lambda route: route.fulfill(status=401))
    with page.expect_navigation():
        label_item(page, 0, "1")
    expect(page.locator("#audit-count")).to_have_text("0 / 100")
    expect(page.locator("html")).not_to_have_class(re.compile("offline"))
