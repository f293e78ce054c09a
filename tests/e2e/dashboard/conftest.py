"""Chromium, and demo servers that the `maskmap` executable starts."""

import shutil
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import Engine

from db.connection import open_database
from tests.fixtures.commands import CommandRunner

expect.set_options(timeout=60_000)


class DemoServer(NamedTuple):
    url: str
    maskmap: CommandRunner
    engine: Engine


@pytest.fixture(scope="package")
def browser():
    executables = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(filter(None, executables), None))


@pytest.fixture
def open_page(browser):
    """Return a function that opens a URL in a new profile. A script error or a cross-origin request fails the test."""
    contexts, errors = [], []

    def record_console_error(message):
        if message.type == "error" and "Failed to load" not in message.text:
            errors.append(message.text)

    def open_url(url, allowed_origin="data:", width=1400, **options):
        origin = f"http://{urlsplit(url).netloc}"
        allowed_prefixes = (origin, f"blob:{origin}", "data:", allowed_origin)
        defaults = {"base_url": origin, "locale": "en-GB", "viewport": {"width": width, "height": 900}}
        contexts.append(browser.new_context(**defaults | options))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", record_console_error)
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert errors == []


@contextmanager
def run_demo(data_directory, *options):
    maskmap = CommandRunner(data_directory)
    with maskmap.run_server("demo", *options) as url, open_database(data_directory / "demo") as engine:
        yield DemoServer(url, maskmap, engine)


@pytest.fixture(scope="package")
def salvador_demo(tmp_path_factory, shared_directory):
    city_directory = shared_directory / "cities/salvador"
    files = {"gtfs": "gtfs_rebuilt.zip", "regions": "bairros.geojson", "districts": "prefeituras.geojson"}
    options = [f"--{option}={city_directory / file_name}" for option, file_name in files.items()]
    with run_demo(tmp_path_factory.mktemp("salvador"), *options) as server:
        yield server


@pytest.fixture(scope="package")
def synthetic_demo(tmp_path_factory):
    with run_demo(tmp_path_factory.mktemp("synthetic")) as server:
        yield server


def wait_until_rendered(page):
    expect(page.locator(".tabs a").first).to_be_attached()
    page.wait_for_load_state("networkidle")
    expect(page.locator("[data-dash-is-loading]")).to_have_count(0)
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")  # draws the charts


def expand_filters(page):
    toggle = page.locator(".filter-toggle")
    if toggle.get_attribute("aria-expanded") == "false":
        toggle.click()


def select_options(page, label, *options):
    """Choose `options` in the select named `label`, searching for each if the select is searchable."""
    combobox = page.get_by_role("combobox", name=label, exact=True).first
    for option in options:
        if combobox.get_attribute("readonly") is None:
            combobox.fill(option)
        else:
            combobox.click()
        page.get_by_role("option", name=option).first.click()
    page.keyboard.press("Escape")
