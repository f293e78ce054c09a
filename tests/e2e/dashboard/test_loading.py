"""What a page downloads, and in which order."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.e2e.dashboard.conftest import wait_until_rendered

TRANSFERS_SCRIPT = """["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type))
  .map(({ name, transferSize }) => [name, transferSize])"""


def test_overview_shows_its_map_before_plotly_and_within_its_byte_budget(salvador_demo, open_page):
    page = open_page("about:blank", allowed_origin=salvador_demo.url)
    page.route("**/plotly*.js", lambda route: None)  # never answered
    page.goto(salvador_demo.url, wait_until="commit")
    expect(page.locator("#where-map path.area").first).to_be_visible()
    expect(page.locator("#tiles .value").first).to_contain_text("%")

    page = open_page(salvador_demo.url)
    expect(page.locator("#trend .scatterlayer .trace").first).to_be_attached()
    sizes = dict(page.evaluate(TRANSFERS_SCRIPT))
    assert not any("ag_grid" in url for url in sizes)
    assert sum(size for url, size in sizes.items() if "plotly" not in url) < 1_000_000
    assert sum(sizes.values()) < 2_200_000


def test_navigation_loads_a_library_that_the_first_page_did_not_need(salvador_demo, open_page):
    page = open_page(f"{salvador_demo.url}/methods")
    wait_until_rendered(page)
    assert not any("plotly" in url or "ag_grid" in url for url, _ in page.evaluate(TRANSFERS_SCRIPT))
    page.locator(".tabs").get_by_role("link", name="Lines").click()
    expect(page.locator("#all-lines .ag-row").first).to_be_attached()
    expect(page.locator("#compared .scatterlayer .trace").first).to_be_attached()

    page.set_viewport_size({"width": 400, "height": 900})
    page.wait_for_function("document.querySelector('#compared .main-svg').clientWidth < 400")


@pytest.mark.parametrize(
    ("accepted_encodings", "expected_encoding"),
    [("gzip, br, zstd", "zstd"), ("gzip, deflate", "gzip"), ("zstd;q=0, gzip", "gzip"), ("identity", None)],
)
def test_scripts_are_compressed_and_cached(salvador_demo, accepted_encodings, expected_encoding):
    with httpx.Client(base_url=salvador_demo.url, headers={"Accept-Encoding": accepted_encodings}) as client:
        script_urls = re.findall(r'<script src="([^"]*(?:react-dom|maps\.js)[^"]*)"', client.get("/").text)
        assert len(script_urls) == 2
        for url in script_urls:
            headers = client.head(url).headers
            assert headers.get("content-encoding") == expected_encoding
            assert "immutable" in headers["cache-control"]


def test_unversioned_asset_is_revalidated(salvador_demo):
    url = f"{salvador_demo.url}/assets/icon.svg"
    headers = httpx.head(url).headers
    assert "no-cache" in headers["cache-control"]
    assert httpx.get(url, headers={"If-None-Match": headers["etag"]}).status_code == 304


@pytest.mark.parametrize("path", ["/assets/__init__.py", "/assets/absent.js", "/_dash-component-suites/dash/dash.py"])
def test_undeclared_file_is_not_served(salvador_demo, path):
    assert httpx.get(salvador_demo.url + path).status_code == 404
