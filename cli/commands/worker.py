"""The `maskmap worker` command."""

from typing import Annotated

import typer

from cli import dependencies
from cli.options import DeviceOption, ModelDirectoryOption
from cli.process import exit_on_sigterm
from core.errors import UsageError

app = typer.Typer()


@app.command("worker")
def start_worker(
    context: typer.Context,
    process_count: Annotated[
        int | None, typer.Option("--processes", min=1, help="By default, one for each core.")
    ] = None,
    model_directory: ModelDirectoryOption = None,
    device: DeviceOption = None,
) -> None:
    """Run inference for other machines, through the broker."""
    from etl.executors.celery_worker import run_worker

    exit_on_sigterm(0)
    settings = dependencies.load_settings(context)
    if settings.broker_url is None:
        raise UsageError("A worker requires MASKMAP_BROKER_URL. Without a broker, `run` uses local processes.")
    broker_url = settings.broker_url.get_secret_value()
    run_worker(broker_url, model_directory or settings.model_directory, str(device or settings.device), process_count)
