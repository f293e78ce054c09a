"""Each card's downloads contain what the card draws."""

import io

import cv2
import geopandas as gpd
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.e2e.dashboard.conftest import wait_until_rendered


def download_table(page, card_name):
    url = page.locator(f"#{card_name}-heading a.data").get_attribute("href")
    return pd.read_csv(io.BytesIO(page.request.get(url).body()), dtype={"line": str, "name": str, "series": str})


def format_points(change):
    return f"{100 * change:+.1f} points".replace("-", "−")


def test_overview_tables_equal_their_downloads(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/?to=2020-04-27")  # just after the decree
    wait_until_rendered(page)
    changes = download_table(page, "changes")
    assert len(changes) > 0
    assert page.locator("#changes td:nth-child(2)").all_inner_texts() == list(
        map(format_points, changes["corrected_change"])
    )
    ranking = download_table(page, "worst-regions")
    assert page.locator("#worst-regions a").all_inner_texts() == ranking["region"].tolist()
    assert page.locator("#worst-regions td:last-child").all_inner_texts() == [
        f"{rate:.1%}" for rate in ranking["ranking_value"]
    ]
    assert ranking["ranking_value"].is_monotonic_increasing
    assert set(ranking["data"]) == {"simulated"}


def test_comparison_chart_download_has_every_drawn_series(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/lines?compare=0116&compare=1637")
    expect(page.locator("#compared .legendtext").first).to_be_visible()
    table = download_table(page, "compared")
    traces = page.evaluate("document.querySelector('#compared .js-plotly-plot').data.filter(({ line }) => line)")
    assert traces.pop()["name"] == "Target 85%"
    assert [trace["name"] for trace in traces] == list(table["series"].unique()) == ["0116", "1637", "Whole city"]
    for trace in traces:
        drawn_rates = {day: rate for day, rate in zip(trace["x"], trace["y"], strict=True) if rate is not None}
        downloaded_rates = table[table["series"] == trace["name"]].set_index("day")["corrected"].dropna().to_dict()
        assert drawn_rates == pytest.approx(downloaded_rates, abs=1e-5)


@pytest.mark.parametrize(
    "path", ["/map?show=both&focus=Pirajá", "/line?focus=1637", "/scorecard", "/context", "/campaigns", "/data"]
)
def test_every_data_link_works(open_page, salvador_demo, path):
    page = open_page(salvador_demo.url + path)
    wait_until_rendered(page)
    urls = [link.get_attribute("href") for link in page.locator("a.data").all()]
    assert urls
    for url in urls:
        response = page.request.get(url)
        assert response.ok, url
        assert "simulated" in response.text() or url in ("/api/runs", "/api/revisions")


@pytest.mark.parametrize(("card_name", "expected_bgr"), [("trend", (0xB2, 0x72, 0x00)), ("where", (0xF5, 0xF1, 0xED))])
def test_chart_and_map_download_as_images(open_page, salvador_demo, card_name, expected_bgr):
    page = open_page(salvador_demo.url)
    wait_until_rendered(page)
    card = page.locator(f"#{card_name}-card")
    expect(card.locator(".source")).to_contain_text("Source: maskmap, simulated data to 13 Jul 2020")
    with page.expect_download() as download:
        card.get_by_role("button", name="Image").click()
    image = cv2.imread(str(download.value.path()))
    assert image.shape[1] == pytest.approx(2 * card.bounding_box()["width"], abs=1)
    assert (image == expected_bgr).all(axis=2).sum() > 500


def test_parquet_and_geopackage_downloads_have_the_selected_rows(open_page, synthetic_demo, tmp_path):
    page = open_page(f"{synthetic_demo.url}/reports?by=district&district=Baía&district=Sul")
    for label, read_table in (("Parquet", pd.read_parquet), ("GeoPackage", gpd.read_file)):
        with page.expect_download() as download:
            page.get_by_text(f"Download {label}").click()
        path = tmp_path / download.value.suggested_filename
        download.value.save_as(path)
        assert sorted(read_table(path)["district"]) == ["Baía", "Sul"]


def test_geojson_download_reports_its_row_limit(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/reports?by=district")
    with page.expect_download() as download:
        page.get_by_text("Download GeoJSON").click()
    assert download.value.suggested_filename == "maskmap-simulated-counts.geojson"
    page.goto("/reports?by=day,hour,line")
    page.get_by_text("Download GeoJSON").click()
    expect(page.get_by_role("alert")).to_contain_text("at most 100,000 rows")
