"""The `maskmap retract` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.options import UndoOption
from core.enums import AccessAction

app = typer.Typer()


@app.command("retract")
def retract_events(
    context: typer.Context,
    delivery_path: Annotated[Path, typer.Argument(metavar="DELIVERY")],
    undo: UndoOption = False,
    delivery_id: Annotated[int | None, typer.Option("--id", help="An earlier delivery that had this path.")] = None,
) -> None:
    """Remove a wrong delivery's events from the counts."""
    from etl.maintenance.retraction import retract_delivery

    settings = dependencies.load_settings(context)
    input_options = dependencies.build_input_options(settings)
    with dependencies.open_configured_database(settings, action=AccessAction.RETRACT) as engine:
        print(retract_delivery(engine, delivery_path, undo=undo, input_options=input_options, delivery_id=delivery_id))
