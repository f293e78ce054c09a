"""The `maskmap schedule` command."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr
from cli.options import ProfileOption
from cli.process import exit_on_sigterm

app = typer.Typer()


@app.command("schedule")
def schedule_daily_job(
    context: typer.Context,
    inbox: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Where deliveries are uploaded.")],
    run_time: Annotated[
        datetime, typer.Option("--at", formats=["%H:%M"], metavar="HH:MM", help="In the city's time.")
    ] = "02:00",  # type: ignore[assignment]
    idle_minutes: Annotated[
        float, typer.Option("--quiet", min=0, help="Minutes without change after which an upload is finished.")
    ] = 30,
    run_once: Annotated[bool, typer.Option("--once", help="Run the inbox once, then exit.")] = False,
    profile: ProfileOption = None,
) -> None:
    """Run an inbox's finished deliveries and mail the reports that are due, now and every night."""
    from cli.job_reporter import JobReporter
    from etl.aggregation import require_city
    from etl.scheduling.scheduler import DailySchedule

    settings = dependencies.load_settings(context)
    create_executor = partial(dependencies.create_executor, settings, None, dependencies.build_profile(profile))
    with dependencies.alert_on_failure(settings), dependencies.open_configured_database(settings) as engine:
        with engine.connect() as connection:
            schedule = DailySchedule(run_time.time(), require_city(connection).timezone)
        reporter = JobReporter(engine, settings)
        process_inbox = partial(
            reporter.job.process_inbox, inbox, timedelta(minutes=idle_minutes), create_executor, schedule
        )
        if not run_once:
            print_stderr(f"Catching up on {inbox}, then running it daily at {run_time:%H:%M} in {schedule.timezone}.")
            exit_on_sigterm(0)
            schedule.run_forever(process_inbox)
        process_inbox()
    raise typer.Exit(int(reporter.has_failed))
