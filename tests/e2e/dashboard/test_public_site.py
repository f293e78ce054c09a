"""The public site: from the command to Chromium at 360 px."""

import csv
import re
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import frictionless
import numpy as np
import pandas as pd
import pytest
import shapely
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from analysis.public_site.edition import Edition, LineRates, compute_percents
from analysis.public_site.maps import SiteMaps
from analysis.public_site.open_data import build_data_files
from analysis.public_site.pages import get_line_file_name, render_pages
from analysis.public_site.site_directory import update_site
from analysis.statistics.confusion_prior import load_confusion_prior
from analysis.statistics.error_models import ErrorModel
from cli.job_reporter import JobReporter
from core.date_range import DateRange
from core.settings import Settings
from tests.fixtures import factories
from tests.fixtures.commands import CommandRunner
from tests.fixtures.databases import get_database_url

SUNDAY = factories.DAY - timedelta(1)
MAX_PAGE_BYTES = 100_000


@contextmanager
def serve_directory(directory):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def site_directory(create_database, tmp_path_factory):
    """Line 0116 has 80% on weekdays at 06:00 and 30% on Sundays at 10:00. Line `<b>x` is too small to publish."""
    cells = [
        (SUNDAY - timedelta(27), "0116", 6, 8000, 2000),
        (SUNDAY, "0116", 10, 3000, 7000),
        (SUNDAY, "0116", 23, 7, 0),
        (SUNDAY, "=1+1", 10, 5000, 0),
        (SUNDAY, "<b>x", 10, 90, 9),
        (SUNDAY - timedelta(28), "0116", 7, 0, 9000),  # before the period
        (factories.DAY, "0116", 8, 0, 9000),  # after it
    ]
    rows = [
        (day, line, hour, verdict, count)
        for day, line, hour, *counts in cells
        for verdict, count in zip(("mask", "none"), counts, strict=True)
        if count
    ]
    directory = tmp_path_factory.mktemp("public") / "site"
    with create_database() as engine:
        factories.load_test_city(engine)
        reporter = JobReporter(engine, Settings(MASKMAP_PUBLISH=directory, MASKMAP_HOME=directory.with_name("home")))
        reporter.report_job_success(factories.DAY)
        assert not directory.exists()
        factories.store_counts(engine, pd.DataFrame(rows, columns=["day", "line", "hour", "verdict", "n"]))
        reporter.report_job_success(factories.DAY)
        maskmap = CommandRunner(directory.with_name("home"), database_url=get_database_url(engine))
        assert re.search(r"2020-06-15 to 2020-07-12 .* 2 of 3 lines .* written: 0", maskmap("publish", directory))
    return directory


def test_open_data_is_a_valid_package_of_rounded_rates(site_directory):
    assert frictionless.validate(site_directory / "datapackage.json").flatten(["message"]) == []
    with (site_directory / "data/hours.csv").open() as file:
        rates = {(row["line"], row["day_type"], row["hour"]): float(row["rate"]) for row in csv.DictReader(file)}
    assert rates == {
        ("0116", "weekday", "6"): 0.8,
        ("0116", "sunday", "10"): 0.3,
        ("'=1+1", "sunday", "10"): 0.95,
    }


def test_rider_finds_a_line_without_javascript(site_directory, open_page):
    with serve_directory(site_directory.parent) as url:
        page = open_page(f"{url}/site/", width=360, java_script_enabled=False)
        page.get_by_role("link", name="0116").click()
        expect(page.get_by_role("row", name="06:00").get_by_role("cell").first).to_have_text("80%")
        page.get_by_role("link", name="Português").click()
        expect(page.get_by_role("row", name="10:00").get_by_role("cell").last).to_have_text("30%")
        page.get_by_role("link", name="Minha linha").click()
        page.get_by_role("link", name="<b>x").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("<b>x São Brás x <b>Alto")
        expect(page.get_by_role("heading", name="Dados insuficientes")).to_be_visible()


def test_pages_are_accessible_and_fit_a_phone(site_directory, open_page):
    names = ["index.html", "en/ranking.html", "pt/map.html", "pt/about.html", "pt/line-0116.html"]
    options = {"rules": {"target-size": {"enabled": True}}}
    with serve_directory(site_directory) as url:
        page = open_page(url, width=360)
        for name in [*names, f"en/{get_line_file_name('<b>x')}"]:
            page.goto(name)
            assert Axe().run(page, options=options).response["violations"] == [], name
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, name


def test_city_with_no_publishable_rate_and_no_route_has_a_site(tmp_path):
    error_models = [ErrorModel.from_prior(load_confusion_prior(""), np.zeros(3))]
    percents = compute_percents(np.ones((1, 24, 3, 1, 3), int), error_models, 1000, bytes(32))
    line = LineRates("1", "", *(level[0] for level in percents))
    edition = Edition(DateRange(SUNDAY, SUNDAY), [line], 1000, is_simulated=False)
    regions, no_geometries = factories.build_regions()["geometry"], pd.Series(dtype=object)
    site_maps = SiteMaps(regions.union_all(), regions, no_geometries, no_geometries, regions.total_bounds)
    update_site(tmp_path, render_pages(edition, site_maps, "en") | build_data_files(edition))
    assert "Not enough data" in (tmp_path / "en/line-1.html").read_text()
    assert frictionless.validate(tmp_path / "datapackage.json").flatten(["message"]) == []


def test_large_simulated_city_has_small_marked_pages_and_one_search(tmp_path, open_page):
    rng = np.random.default_rng(1)
    line = LineRates("", "Estação Pirajá x Terminal da França " * 3, 80, [80] * 3, [[80] * 3] * 24)
    lines = [replace(line, name=f"{number}A") for number in range(420)]
    walks = rng.normal(0, 0.001, (8, 4000, 2)).cumsum(axis=1) + np.array([-38.5, -13])
    routes = pd.Series(shapely.linestrings(walks), [each.name for each in lines[:8]])
    regions = factories.build_regions().set_index("name")["geometry"]
    site_maps = SiteMaps(regions.union_all(), regions, regions, routes, shapely.total_bounds(routes.to_numpy()))
    edition = Edition(DateRange.ending_on(SUNDAY, 28), lines, 100, is_simulated=True)
    files = render_pages(edition, site_maps, "pt-BR")

    static_size = len(files.pop("site.css")) + len(files["search.js"])
    assert max(map(len, files.values())) + static_size < MAX_PAGE_BYTES
    assert all(re.search(b"Simulated data|Dados simulados", files[name]) for name in files if name.endswith(".html"))
    assert all(b"simulated" in content for content in build_data_files(edition).values())

    update_site(tmp_path, {name: content for name, content in files.items() if "line-" not in name})
    with serve_directory(tmp_path) as url:
        page = open_page(url, width=360)
        page.get_by_label("Número da linha ou destino").fill("419a ESTACAO")
        expect(page.locator("#lines a:visible")).to_have_attribute("href", f"{url}/pt/line-419a.html")
