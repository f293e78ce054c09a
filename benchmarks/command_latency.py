"""The duration of each command and endpoint that only reads, on the simulated database."""

import tempfile

import pandas as pd

from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, run_server, time_command
from benchmarks.simulated_year import prepare_year_database

COMMAND_LINES = (  # DIRECTORY stands for a temporary directory
    "--help",
    "status",
    "export --by line --out DIRECTORY/lines.csv",
    "export --by day,line --out DIRECTORY/days.parquet",
    "export --by stop --out DIRECTORY/stops.gpkg",
    "scorecard --target 0.85",
    "report --out DIRECTORY/report.pdf",
    "report --out DIRECTORY/report.xlsx",
    "publish DIRECTORY/site",
)
ENDPOINT_URLS = (
    "/healthz",
    "/metrics",
    "/api/days",
    "/api/lines",
    "/api/counts.json?by=line",
    "/api/counts.geojson?by=region",
    "/api/changes.json?by=region&period=30",
    "/api/trend.json",
    "/api/scorecard.json?target=0.85",
    "/api/regions",
    "/api/stops",
    "/api/campaigns",
    "/api/teams.json",
    "/api/report.pdf",
)


def benchmark_commands(context: BenchmarkContext) -> pd.Series:
    """Time one call of each reading command and endpoint, in seconds, while `maskmap serve` runs."""
    home, seconds = prepare_year_database(context), {}
    with run_server(home) as (client, _), tempfile.TemporaryDirectory() as directory:
        for command_line in COMMAND_LINES:
            arguments = [argument.replace("DIRECTORY", directory) for argument in command_line.split()]
            seconds[command_line] = time_command(*MASKMAP_COMMAND, *arguments, home=home)
        for url in ENDPOINT_URLS:
            seconds[url] = client.get(url).raise_for_status().elapsed.total_seconds()
    return pd.Series(seconds).round(2)
