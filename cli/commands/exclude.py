"""The `maskmap exclude` command."""

from datetime import datetime
from typing import Annotated

import typer

from cli import dependencies
from cli.options import UndoOption
from core.date_range import DateRange
from core.enums import AccessAction
from core.errors import UsageError

app = typer.Typer()


@app.command("exclude")
def exclude_vehicle(
    context: typer.Context,
    vehicle: str,
    start_time: Annotated[datetime, typer.Option("--from", formats=["%Y-%m-%d"], metavar="DAY")],
    end_time: Annotated[
        datetime | None, typer.Option("--to", formats=["%Y-%m-%d"], metavar="DAY", help="By default, one day.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Shown on the Data page.")] = "",
    undo: UndoOption = False,
) -> None:
    """Exclude a faulty camera from the counts."""
    from etl.maintenance.camera_exclusion import exclude_camera

    date_range = DateRange(start_time.date(), (end_time or start_time).date())
    if not date_range:
        raise UsageError(f"--to ({date_range.end}) must not be earlier than --from ({date_range.start}).")
    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings, action=AccessAction.EXCLUDE) as engine:
        print(exclude_camera(engine, vehicle, date_range, reason, undo=undo))
