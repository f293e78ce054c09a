"""The `maskmap erase` command."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr
from core.errors import UsageError

app = typer.Typer()

TIME_FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]


@app.command("erase")
def erase_delivery_events(
    context: typer.Context,
    delivery_path: Annotated[Path, typer.Argument(metavar="DELIVERY", help="A directory with a captures.csv.")],
    event_ids: Annotated[
        list[str] | None, typer.Option("--event", metavar="ID", help="A value of the event column. May be repeated.")
    ] = None,
    vehicle: Annotated[str | None, typer.Option("--vehicle", help="Only this vehicle's events.")] = None,
    start_time: Annotated[
        datetime | None, typer.Option("--from", formats=TIME_FORMATS, metavar="TIME", help="In the city's time.")
    ] = None,
    end_time: Annotated[
        datetime | None,
        typer.Option("--to", formats=TIME_FORMATS, metavar="TIME", help="Included. By default, --from."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the matching events. Erase nothing.")] = False,
) -> None:
    """Erase events from the rows, the counts and the audits, permanently."""
    from etl.maintenance.erasure import EventFilter, erase_events, find_events

    if not event_ids and not (vehicle and start_time):
        raise UsageError("Select the events with --event, or with both --vehicle and --from.")
    if start_time and end_time and end_time < start_time:
        raise UsageError(f"--to ({end_time}) must not be earlier than --from ({start_time}).")
    event_filter = EventFilter(event_ids or (), vehicle, start_time, end_time or start_time)
    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine:
        matches = find_events(engine, delivery_path, dependencies.build_input_options(settings), event_filter)
        photos = matches.events["photos"].str.join(" ")
        print(matches.events[["event", "time", "vehicle"]].assign(photos=photos).to_string(index=False))
        if not dry_run:
            print_stderr(str(erase_events(engine, matches, settings.audit_photo_directory)))
