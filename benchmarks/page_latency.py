"""Bytes and latency of the dashboard in Chromium, with the whole of a simulated year selected."""

import json
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, run_server, summarize_latencies
from benchmarks.simulated_year import prepare_year_database

# For each page's URL, the elements of its lead content, and those that must also exist before it is complete.
PAGE_SELECTORS = {
    "/?period=all": ([".tiles > *", "#where-map path.area"], ["#trend .scatterlayer .trace", "#worst-lines td"]),
    "/map?period=all": (["#after-map path.area"], ["#ranking .ag-row"]),
    "/lines?period=all": (["#all-lines .sparkline"], ["#compared .scatterlayer .trace"]),
    "/line?focus=1637&period=all": (["#stops-map path.area"], ["#week .hm", "#line-trend .scatterlayer .trace"]),
    "/reports?by=line&period=all": (["#preview .ag-row"], []),
    "/teams?period=all": (["#pins-map .number"], []),
}
# Sets `viewPromises`. Each has the time at which all of its selectors matched, and the time of the next frame.
OBSERVE_VIEW_SCRIPT = """window.viewPromises = %s.map((selectors) => new Promise((resolve) => {
  new MutationObserver((_, observer) => {
    if (!selectors.every((selector) => document.querySelector(selector))) return;
    observer.disconnect();
    const matchTime = performance.now();
    requestAnimationFrame(() => resolve({ matchTime, frameTime: performance.now() }));
  }).observe(document, { childList: true, subtree: true });
}))"""
# Returns the kilobytes on the wire, headers included, of the requests that started before `endTime`.
COUNT_KILOBYTES_SCRIPT = """(endTime) => performance.getEntries()
  .filter(({ startTime }) => startTime < endTime)
  .reduce((total, { transferSize = 0 }) => total + transferSize / 1000, 0)"""
# Sets the hour filter, and returns the milliseconds until the page has rendered the new figures.
CHANGE_FILTER_SCRIPT = """async (hours) => {
  const subtitle = document.querySelector("main .title p");
  const previousText = subtitle.textContent;
  const url = new URL(location.href);
  url.searchParams.set("hour", hours);
  const startTime = performance.now();
  history.pushState({}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
  const waitForFrame = () => new Promise(requestAnimationFrame);
  const isLoading = () => document.querySelector("[data-dash-is-loading], .dash-graph--pending");
  while (subtitle.textContent === previousText || isLoading()) await waitForFrame();
  await waitForFrame();
  await waitForFrame();
  return performance.now() - startTime;
}"""
VIEW_TIMEOUT_MS = 120_000
WINDOW_START_UP_MS = 1500  # a new window keeps the cores busy for part of this, whatever page it then loads
RELEASE_HOME_NAME = "year"  # under --work, where the benchmarks of bf304db build their year
CONCURRENT_USER_COUNT = 20
PLACEHOLDER_HOURS = "1-2"


def _iterate_hour_ranges() -> Iterator[str]:
    """Yield distinct values of the `hour` filter, so that no request is served from the server's cache."""
    return (f"{start_hour}-{end_hour}" for start_hour in range(13) for end_hour in range(13, 23))


@contextmanager
def _launch_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        browser.new_page().set_content("<p>Start-up of the browser is not part of a first view.")
        yield browser


def _open_page(browser: Browser, client: httpx.Client) -> Page:
    """Return a blank page with an empty browser cache, and with the base URL and credential of `client`."""
    headers = {name: value for name, value in client.headers.items() if name == "authorization"}
    page = browser.new_page(
        base_url=str(client.base_url), extra_http_headers=headers, viewport={"width": 1400, "height": 1000}
    )
    page.wait_for_timeout(WINDOW_START_UP_MS)
    return page


def _measure_first_view(page: Page, url: str) -> dict[str, float]:
    """Navigate to `url`, and return the kilobytes and milliseconds until its lead content, and until all of it."""
    lead_selectors, other_selectors = PAGE_SELECTORS[url]
    page.set_default_timeout(VIEW_TIMEOUT_MS)
    page.add_init_script(OBSERVE_VIEW_SCRIPT % json.dumps([lead_selectors, lead_selectors + other_selectors]))
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(url, wait_until="commit")
    lead, complete = page.wait_for_function("Promise.all(viewPromises)").json_value()
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    page.wait_for_load_state("networkidle")
    return {
        "lead kB": page.evaluate(COUNT_KILOBYTES_SCRIPT, lead["matchTime"]),
        "all kB": page.evaluate(COUNT_KILOBYTES_SCRIPT, float("inf")),
        "lead ms": lead["frameTime"],
        "all ms": complete["frameTime"],
        "main thread ms": 1000 * metrics["TaskDuration"],  # CPU time
    }


def _measure_page(browser: Browser, url: str, command: Sequence[object], home: Path, round_count: int) -> pd.Series:
    """Start a server, view `url` at once, and then return the medians of `round_count` further first views."""
    hour_ranges = _iterate_hour_ranges()
    start_time = time.perf_counter()
    with run_server(home, command) as (client, _):
        start_ms = 1000 * (time.perf_counter() - start_time)
        with _open_page(browser, client) as page:
            after_start_ms = _measure_first_view(page, url)["all ms"]
        samples = []
        for _ in range(round_count):
            with _open_page(browser, client) as page:
                sample = _measure_first_view(page, url)
                samples.append(sample | {"filter ms": page.evaluate(CHANGE_FILTER_SCRIPT, next(hour_ranges))})
    medians = pd.DataFrame(samples).median()
    return pd.concat([medians, pd.Series({"after start ms": after_start_ms, "server start ms": start_ms})])


def benchmark_pages(context: BenchmarkContext) -> pd.DataFrame:
    """Measure each page's first view with an empty browser cache, also just after a start, and a filter change."""
    servers: dict[str, tuple[Sequence[object], Path]] = {"current": (MASKMAP_COMMAND, prepare_year_database(context))}
    if context.release_executable:
        release_home = context.work_directory / RELEASE_HOME_NAME
        if not release_home.is_dir():
            sys.exit(f"--release requires {release_home}. Build it with the release's `queries` benchmark and --work.")
        # The release must import its own packages, not those of this checkout.
        release_command = ["env", "-u", "PYTHONPATH", "PYTHONSAFEPATH=1", context.release_executable]
        servers["release"] = (release_command, release_home)
    rows = {}
    with _launch_browser() as browser:
        for url in PAGE_SELECTORS:
            for name, (command, home) in servers.items():
                rows[url.partition("?")[0], name] = _measure_page(browser, url, command, home, context.round_count)
    return pd.DataFrame(rows).T.round().astype(int)


def _record_callback_request(page: Page, url: str) -> str:
    """Return the JSON body that the page at `url` posts when its hour filter is set to `PLACEHOLDER_HOURS`."""
    _measure_first_view(page, url)
    with page.expect_request(lambda request: f"hour={PLACEHOLDER_HOURS}" in (request.post_data or "")) as request_info:
        page.evaluate(CHANGE_FILTER_SCRIPT, PLACEHOLDER_HOURS)
    return json.dumps(request_info.value.post_data_json)


def benchmark_concurrency(context: BenchmarkContext) -> pd.DataFrame:
    """Time the server's responses to 20 users who each change a filter, simultaneously or within two seconds."""
    hour_ranges, rng = _iterate_hour_ranges(), np.random.default_rng(0)
    with (
        run_server(prepare_year_database(context)) as (client, _),
        _launch_browser() as browser,
        ThreadPoolExecutor(CONCURRENT_USER_COUNT) as pool,
    ):
        templates = [_record_callback_request(_open_page(browser, client), url) for url in PAGE_SELECTORS]
        user_templates = list(islice(cycle(templates), CONCURRENT_USER_COUNT))
        browser.close()

        def time_request(template: str, hours: str, scheduled_time: float) -> float:
            """Return the seconds from `scheduled_time` to the response, which includes any wait for a core."""
            time.sleep(max(0, scheduled_time - time.perf_counter()))
            body = template.replace(f"hour={PLACEHOLDER_HOURS}", f"hour={hours}")
            headers = {"content-type": "application/json"}
            client.post("/_dash-update-component", content=body, headers=headers).raise_for_status()
            return time.perf_counter() - scheduled_time

        latencies: dict[str, list[float]] = {}
        for name, window_seconds in (("simultaneous", 0), ("within two seconds", 2)):
            latencies[name] = []
            for _ in range(context.round_count):
                scheduled_times = time.perf_counter() + 0.2 + rng.uniform(0, window_seconds, CONCURRENT_USER_COUNT)
                latencies[name] += pool.map(time_request, user_templates, hour_ranges, scheduled_times)
    return summarize_latencies(latencies)
