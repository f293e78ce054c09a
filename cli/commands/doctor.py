"""The `maskmap doctor` command."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from core.errors import USER_ERRORS

app = typer.Typer()


class CheckName(StrEnum):
    DISK = "disk"
    DATABASE = "database"
    RETENTION = "retention"
    MODELS = "models"
    GPU = "gpu"
    WORKERS = "workers"
    LOCAL_WORKER = "local-worker"


@app.command("doctor")
def run_diagnostics(
    context: typer.Context,
    delivery: Annotated[Path | None, typer.Argument(help="A delivery to test, without loading it.")] = None,
    check_name: Annotated[CheckName | None, typer.Option("--only", help="Run only this check.")] = None,
) -> None:
    """Check the database, retention, models, GPU, workers and a delivery."""
    from cli.diagnostics import DEFAULT_CHECKS, OPTIONAL_CHECKS, check_delivery

    settings = dependencies.load_settings(context)
    checks = dict(DEFAULT_CHECKS)
    if check_name:
        checks = {check_name: (DEFAULT_CHECKS | OPTIONAL_CHECKS)[check_name]}
    if delivery:
        checks["delivery"] = partial(check_delivery, delivery)
    exit_code = 0
    for name, run_check in checks.items():
        try:
            print(f"ok    {name}: {run_check(settings)}", flush=True)
        except USER_ERRORS as error:
            print(f"FAIL  {name}: {error}", flush=True)
            exit_code = 1
    raise typer.Exit(exit_code)
