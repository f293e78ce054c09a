"""Latency of the pages' queries and rendering, and throughput of the export, on a simulated database."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from operator import methodcaller

import numpy as np
import pandas as pd
import psutil

from analysis.city_metadata import CityMetadata
from analysis.name_resolution import narrow_selection
from analysis.query_params import DEFAULT_TEAM_COUNT
from analysis.rate_repository import RateRepository, RateRepositoryProvider
from analysis.team_allocation import allocate_teams
from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, run_server, start_process, summarize_latencies
from benchmarks.simulated_year import get_day_count, prepare_year_database
from core.selection import Selection
from dashboard.page_renderer import PageRenderer, RenderRequest
from dashboard.pages import PAGES
from db.access.users import User
from db.connection import open_database
from db.roles import resolve_dashboard_login

MIN_JUDGED_COUNT = 10  # the default of MASKMAP_MIN_JUDGED
TARGET_RATE = 0.85
CHUNK_BYTES = 2**20
EXPORT_START_DATES = {"week": "2020-06-24", "month": "2020-06-01"}

type Query = Callable[[RateRepository], object]


def _sample_filter(rng: np.random.Generator, choices: list, max_count: int) -> tuple:
    """Return up to `max_count` of `choices` with probability 1/3, and otherwise an empty filter."""
    values = rng.choice(choices, rng.integers(1, max_count + 1), replace=False).tolist()
    return tuple(values) if rng.random() < 1 / 3 else ()


def _sample_selection(rng: np.random.Generator, metadata: CityMetadata, stored_day_count: int) -> Selection:
    """Return a random selection. Half span at least six months, half end on the latest day, and half filter hours."""
    day_count = min(int(rng.choice([7, 30, 90, rng.integers(180, 366), rng.integers(180, 366), 366])), stored_day_count)
    offset_days = int(rng.integers(stored_day_count - day_count + 1))
    assert metadata.latest_day
    end_date = metadata.latest_day - timedelta(offset_days if rng.random() < 0.5 else 0)
    start_hour, end_hour = sorted(rng.integers(5, 24, 2).tolist()) if rng.random() < 0.5 else (0, 23)
    return Selection(
        start_date=end_date - timedelta(day_count - 1),
        end_date=end_date,
        hours=(start_hour, end_hour),
        weekdays=_sample_filter(rng, list(range(1, 8)), 6),
        lines=_sample_filter(rng, list(metadata.line_names), 10),
        regions=_sample_filter(rng, list(metadata.region_districts), 20),
    )


def _list_page_queries(selection: Selection, line_name: str) -> dict[str, Query]:
    """Return each query that the pages issue for `selection`."""
    day_count = len(selection.date_range)
    sparkline_period = "day" if day_count <= 14 else "week" if day_count <= 200 else "month"
    columns = ("day", "hour", "line", "region", "stop", "hexagon")
    return {
        "total": methodcaller("get_rates", selection),
        **{column: methodcaller("get_rates", selection, column) for column in columns},
        "sparklines": methodcaller("get_rates", selection, "line", sparkline_period),
        "line heatmap": methodcaller("get_rates", replace(selection, lines=(line_name,)), "weekday", "hour"),
        "team allocation": lambda repository: allocate_teams(repository, selection, DEFAULT_TEAM_COUNT),
    }


def _list_scope_queries(rng: np.random.Generator, metadata: CityMetadata, selection: Selection) -> dict[str, Query]:
    """Return the queries by vehicle, operator, group and district, and within a random one of the last three."""
    dates = selection.without_scope()
    queries: dict[str, Query] = {"by vehicle": methodcaller("get_rates", replace(dates, hours=(0, 23)), "vehicle")}
    scopes = {"operator": metadata.operator_lines, "group": metadata.group_lines, "district": metadata.district_regions}
    for kind, members in scopes.items():
        narrowed = narrow_selection(dates, metadata, **{f"{kind}s": [str(rng.choice(list(members)))]})
        queries[f"by {kind}"] = methodcaller("get_rates", dates, kind)
        queries[f"one {kind}"] = methodcaller("get_rates", narrowed, str(rng.choice(["day", "line", "region"])))
        queries[f"scorecard by {kind}"] = methodcaller("get_scorecard", dates, kind, TARGET_RATE)
    return queries


def benchmark_queries(context: BenchmarkContext) -> pd.DataFrame:
    """Time each query that a page issues, from SQL to intervals, uncached, over 100 random selections."""
    rng = np.random.default_rng(1)
    latencies = defaultdict(list)
    with open_database(prepare_year_database(context)) as engine:
        metadata = RateRepositoryProvider(engine, MIN_JUDGED_COUNT).get_current().city_metadata
        for _ in range(context.scale_count(100, minimum=20)):
            selection = _sample_selection(rng, metadata, get_day_count(context))
            line_name = str(rng.choice(list(metadata.line_names)))
            queries = _list_page_queries(selection, line_name) | _list_scope_queries(rng, metadata, selection)
            for name, run_query in queries.items():
                repository, start_time = RateRepository(engine, metadata, MIN_JUDGED_COUNT), time.perf_counter()
                run_query(repository)
                latencies[name].append(time.perf_counter() - start_time)
    single_samples = [sample for name, sample in latencies.items() if not name.startswith("scorecard")]
    latencies["all but scorecards"] = [seconds for sample in single_samples for seconds in sample]
    return summarize_latencies(latencies)


def benchmark_rendering(context: BenchmarkContext) -> pd.DataFrame:
    """Time the server's rendering of each page for all dates: first, repeated, and for a filter that is not cached."""
    rows = {}
    with open_database(prepare_year_database(context)) as engine:
        renderer = PageRenderer(resolve_dashboard_login(engine), MIN_JUDGED_COUNT, None, TARGET_RATE)
        line_names = RateRepositoryProvider(engine, MIN_JUDGED_COUNT).get_current().city_metadata.line_names
        for page in PAGES:
            params = {"period": ["all"]} | ({"focus": [next(iter(line_names))]} if page.path == "/line" else {})
            cases = {"first": params, "repeated": params, "filter": params | {"hour": ["7-18"]}}
            row = {}
            for name, query_params in cases.items():
                start_time, start_cpu_time = time.perf_counter(), time.process_time()
                outputs = renderer(RenderRequest(page.name, query_params, "en", User("", "analyst")))
                row[f"{name} ms"] = 1000 * (time.perf_counter() - start_time)
                row[f"{name}, Python ms"] = 1000 * (time.process_time() - start_cpu_time)
            rows[page.path] = row | {"kB": sum(map(len, outputs.values())) / 1000}
    return pd.DataFrame(rows).T.round().astype(int)


def benchmark_export(context: BenchmarkContext) -> pd.DataFrame:
    """Measure the export of a week and of a month by day, line, region and hour, by the command and by REST."""
    home = prepare_year_database(context)
    rows = {}
    for period, start_date in EXPORT_START_DATES.items():
        parameters = {"by": "day,line,region,hour", "from": start_date, "to": "2020-06-30"}
        options = [f"--{name}={value}" for name, value in parameters.items()]
        start_time = time.perf_counter()
        with start_process(*MASKMAP_COMMAND, "export", *options, home=home) as process:
            assert process.stdout
            chunks = iter(partial(process.stdout.read, CHUNK_BYTES), b"")
            rows["command", period] = _measure_stream(chunks, process.pid, start_time)
        with run_server(home) as (client, server_pid):
            start_time = time.perf_counter()
            with client.stream("GET", "/api/counts.csv", params=parameters) as response:
                chunks = response.raise_for_status().iter_bytes(CHUNK_BYTES)
                rows["REST", period] = _measure_stream(chunks, server_pid, start_time)
    return pd.DataFrame(rows).T.round()


def _measure_stream(csv_chunks: Iterator[bytes], producer_pid: int, start_time: float) -> dict[str, float]:
    """Consume `csv_chunks`, and return the row count, the rows per second and the producer's peak resident memory."""
    producer = psutil.Process(producer_pid)
    line_count = peak_bytes = 0
    for chunk in csv_chunks:
        line_count += chunk.count(b"\n")
        peak_bytes = max(peak_bytes, producer.memory_info().rss)
    row_count = line_count - 1  # excludes the header
    return {"rows": row_count, "rows/s": row_count / (time.perf_counter() - start_time), "MB": peak_bytes / 1e6}
