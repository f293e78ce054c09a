"""The `maskmap status` command."""

from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr

app = typer.Typer()


@app.command("status")
def show_status(
    context: typer.Context,
    day_count: Annotated[int, typer.Option("--days", min=1, help="How many days and runs to show.")] = 14,
) -> None:
    """Show the runs, days, cameras and revisions. Exit with 1 if the latest job failed."""
    from analysis.job_status import fetch_latest_job_runs, get_failed_runs
    from analysis.rate_repository import RateRepositoryProvider
    from cli.status_report import print_status

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        print_status(connection, RateRepositoryProvider(engine, settings.min_judged_count).get_current(), day_count)
        failed_runs = get_failed_runs(fetch_latest_job_runs(connection))
    for path, cause in zip(failed_runs["folder"], failed_runs["error"].fillna("it was interrupted."), strict=True):
        print_stderr(f"maskmap: the latest run of {path} failed: {cause}")
    raise typer.Exit(1 if len(failed_runs) else 0)
