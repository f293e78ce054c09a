"""Navigation, escaping, and the pages' behaviour after an error."""

import socket

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from db.connection import create_database_engine
from tests.e2e.dashboard.conftest import expand_filters, select_options, wait_until_rendered
from tests.fixtures import factories
from tests.fixtures.commands import SERVER_URL_PATTERN
from tests.fixtures.polling import wait_until


def disconnect_database(engine):
    database = engine.url.database
    with create_database_engine(engine.url.set(database="postgres")).begin() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        connection.connection.commit()
        connection.exec_driver_sql(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{database}'"
        )


def list_render_processes(server):
    """Return the children of the server's forkserver."""
    return [worker for child in psutil.Process(server.pid).children() for worker in child.children()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("/?from=yesterday", "“yesterday” is not a date"),
        ("/map?level=street&lang=pt-BR", "“street” não é uma opção"),
        ("/lines?line=<i>9", "This city has no “<i>9”"),
        ("/line", "The link names no line"),
        ("/nowhere", "There is no such page"),
        ("/?hour=2-3", "No passengers in this selection"),
        ("/?from=2031-01-01", "No passengers in this selection"),
    ],
)
def test_invalid_url_or_empty_selection_shows_a_notice(open_page, synthetic_demo, path, expected_message):
    expect(open_page(synthetic_demo.url + path).locator(".notice")).to_contain_text(expected_message)


def test_map_and_lines_are_usable_by_keyboard(open_page, synthetic_demo):
    page = open_page(f"{synthetic_demo.url}/map")
    wait_until_rendered(page)
    page.get_by_role("combobox", name="Look closer at").press_sequentially("baia")
    expect(page.get_by_role("option")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#focus-trend-heading h2")).to_have_text("Baía")
    page.get_by_role("link", name="Lines", exact=True).press("Enter")
    expect(page.locator("#all-lines .sparkline").first).to_be_visible()
    page.get_by_role("columnheader", name="Line", exact=True).press("Enter")  # sorts by name
    expect(page.locator("#all-lines [row-index='0'] a")).to_have_text("0110")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#line-name")).to_contain_text("0110")


def test_empty_and_unreachable_databases_show_notices(open_page, empty_engine, create_runner):
    maskmap = create_runner(empty_engine)
    with maskmap.run_server("serve") as url:
        page = open_page(f"{url}/?token={maskmap.token}")
        expect(page.locator(".notice")).to_contain_text("maskmap city --gtfs")
        factories.load_test_city(empty_engine)
        page.reload()
        expect(page.locator(".notice")).to_contain_text("maskmap run DELIVERY")
        factories.store_counts(empty_engine, [{"verdict": "mask", "n": 20}])
        page.reload()
        expect(page.locator("[data-figure=rate]")).to_contain_text("It counted 100.0%")
        disconnect_database(empty_engine)
        expand_filters(page)
        select_options(page, "Period", "Last 7 days")
        expect(page.locator(".notice")).to_contain_text("The database is not answering")
        assert page.request.get("/api/health").status == 503


def test_render_processes_are_replaced_if_killed_and_exit_with_the_server(open_page, engine, create_runner):
    factories.store_counts(engine, [{"verdict": "mask", "n": 20}])
    with create_runner(engine).start_process("serve", "--port", 0) as server:
        try:
            match = next(filter(None, map(SERVER_URL_PATTERN.search, server.stderr)))
            page = open_page(f"{match['base_url']}/?token={match['token']}")
            expect(page.locator("[data-figure=rate]")).to_contain_text("It counted 100.0%")
            killed_processes = list_render_processes(server)
            assert killed_processes
            for process in killed_processes:
                process.kill()
            factories.store_counts(engine, [{"verdict": "mask", "n": 10}, {"verdict": "none", "n": 30}])
            page.reload()
            expect(page.locator("[data-figure=rate]")).to_contain_text("It counted 25.0%")
            replacements = [process for process in list_render_processes(server) if is_alive(process)]
        finally:
            server.kill()
    assert replacements
    assert set(replacements).isdisjoint(killed_processes)
    wait_until(lambda: not any(map(is_alive, replacements)), timeout_seconds=20)


def test_names_are_escaped_and_maps_work_without_their_tile_server(open_page, engine, create_runner):
    rows = [("<b>x", "<b>Alto", "none", 30), ("=1+1", "Ribeira", "mask", 9)]
    factories.store_counts(engine, pd.DataFrame(rows, columns=["line", "region", "verdict", "n"]))
    maskmap = create_runner(engine)
    maskmap("policy", "add", "<b>Decree", "--from", "2020-07-13")
    with socket.socket() as closed_socket:  # bound but not listening, so it refuses connections
        closed_socket.bind(("127.0.0.1", 0))
        tile_origin = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        maskmap.update_settings(
            tiles=tile_origin + "/{z}/{x}/{y}.png", tiles_credit="<b>Streets", tiles_licence=f"{tile_origin}/licence"
        )
        with maskmap.run_server("serve") as url:
            page = open_page(f"{url}/?token={maskmap.token}", allowed_origin=tile_origin)
            expect(page.locator(f'img[src^="{tile_origin}"]').first).to_be_attached()
            expected_tooltips = {"Ribeira": "only 9 judged", "São Brás": "No passengers", "<b>Alto": "<b>Alto0.0%"}
            for region, expected_text in expected_tooltips.items():
                page.locator(f'path[data-name="{region}"]').hover()
                expect(page.locator(".leaflet-tooltip").last).to_contain_text(expected_text)
            expect(page.get_by_role("link", name="<b>Streets")).to_have_attribute("href", f"{tile_origin}/licence")
            expect(page.locator("#trend")).to_contain_text("<b>Decree")
            expect(page.locator("#worst-lines tr").last).to_contain_text("Too few")
            page.get_by_role("link", name="Lines", exact=True).click()
            expect(page.locator("#compared .legendtext").first).to_have_text("<b>x")
            assert "'=1+1" in page.request.get(page.locator("#compared-heading a").get_attribute("href")).text()
            page.get_by_role("link", name="<b>x", exact=True).click()
            expect(page.locator("#line-name")).to_contain_text("<b>x")
