"""The `maskmap serve` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from cli.options import PortOption
from cli.process import exit_on_sigterm

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from core.settings import Settings

MIN_RENDER_PROCESSES = 2
MAX_RENDER_PROCESSES = 4  # each has its own cache of query results

app = typer.Typer()


def run_dashboard(engine: Engine, settings: Settings, host: str, port: int) -> None:
    """Serve the dashboard until SIGINT or SIGTERM."""
    from etl.executors.process_pool import ProcessPool
    from inference.runtime.devices import get_cpu_count

    exit_on_sigterm(0)
    process_count = min(max(MIN_RENDER_PROCESSES, get_cpu_count()), MAX_RENDER_PROCESSES)
    with ProcessPool(process_count, "dashboard.page_renderer") as render_pool:
        # Imported after the pool has started, so that its fork server imports the libraries concurrently.
        from cli.server_wiring import serve_with_pool

        serve_with_pool(engine, settings, render_pool, host, port)


@app.command("serve")
def serve_dashboard(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: PortOption = 8050,
) -> None:
    """Serve the dashboard and REST."""
    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine:
        run_dashboard(engine, settings, host, port)
