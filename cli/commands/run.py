"""The `maskmap run` command."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.options import (
    ClassifierOption,
    DetectorsOption,
    DeviceOption,
    ModelDirectoryOption,
    ProfileOption,
    QualityFilterOption,
)

app = typer.Typer()


@app.command("run")
def run_deliveries(
    context: typer.Context,
    delivery_paths: Annotated[
        list[Path], typer.Argument(metavar="DELIVERY...", help="Directories with a captures.csv.")
    ],
    profile: ProfileOption = None,
    detector: DetectorsOption = None,
    quality_filter: QualityFilterOption = None,
    classifier: ClassifierOption = None,
    model_directory: ModelDirectoryOption = None,
    device: DeviceOption = None,
    reclassify: Annotated[bool, typer.Option("--rejudge", help="Replace the verdicts of other models.")] = False,
    replaced_dates: Annotated[
        list[datetime] | None,
        typer.Option("--replace", formats=["%Y-%m-%d"], metavar="DAY", help="Replace all of this sealed day."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Replace a day even if it loses events, or load a retracted delivery as a new one."
        ),
    ] = False,
) -> None:
    """Classify the events of deliveries, and publish the counts."""
    settings = dependencies.load_settings(context)
    replaced_days = [value.date() for value in replaced_dates or ()]
    inference_profile = dependencies.build_profile(profile, detector, quality_filter, classifier)
    with (
        dependencies.alert_on_failure(settings),
        dependencies.create_executor(settings, model_directory, inference_profile, device) as executor,
        dependencies.open_configured_database(settings) as engine,
    ):
        from cli.job_reporter import JobReporter  # imported while the workers start

        reporter = JobReporter(engine, settings)
        reporter.job.process_paths(
            delivery_paths, executor, reclassify=reclassify, replaced_days=replaced_days, force=force
        )
    raise typer.Exit(int(reporter.has_failed))
