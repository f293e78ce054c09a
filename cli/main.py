"""The entry point: register the commands, and print user errors without a traceback."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from cli.commands import (
    access_log,
    alert_check,
    audit,
    backup,
    boardings,
    city,
    dashboard_login,
    demo,
    detect,
    doctor,
    erase,
    evaluate,
    exclude,
    export,
    import_data,
    judge,
    policy,
    publish,
    purge,
    report,
    restore,
    retract,
    run,
    schedule,
    scorecard,
    serve,
    status,
    subscription,
    train,
    upgrade_database,
    user,
    worker,
)
from cli.process import configure_logging, exit_on_sigterm
from core.errors import USER_ERRORS

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command_module in (
    demo,
    serve,
    city,
    boardings,
    import_data,
    policy,
    run,
    judge,
    schedule,
    worker,
    export,
    scorecard,
    report,
    subscription,
    publish,
    detect,
    status,
    doctor,
    alert_check,
    retract,
    exclude,
    erase,
    purge,
    audit,
    user,
    access_log,
    dashboard_login,
    backup,
    restore,
    upgrade_database,
    train,
    evaluate,
):
    app.add_typer(command_module.app)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"maskmap {version('maskmap')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    is_demo: Annotated[bool, typer.Option("--demo", help="Work on the demo's simulated data.")] = False,
    show_version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Mask wearing on a city's buses: from turnstile photos to a heatmap."""


def main() -> None:
    # Together, these two garbage collector settings save about a fifth of the CPU time of a short command.
    gc.set_threshold(100_000)  # fewer collections during imports
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads busy-wait, in each process of a pool too
    configure_logging()
    exit_on_sigterm(128 + signal.SIGTERM)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name may not be valid UTF-8
    try:
        app(prog_name="maskmap")
    except USER_ERRORS as error:
        sys.exit(f"maskmap: {error}")
    finally:
        gc.freeze()  # no collection at interpreter exit
