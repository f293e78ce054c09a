"""The `maskmap backup` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr
from cli.output import open_output
from core.enums import AccessAction

app = typer.Typer()


@app.command("backup")
def back_up_database(
    context: typer.Context,
    backup_path: Annotated[Path, typer.Argument(metavar="FILE", help="The zip to write.")],
    omit_events: Annotated[
        bool, typer.Option("--no-events", help="Omit the event rows. Every day is then restored as sealed.")
    ] = False,
) -> None:
    """Write all of maskmap's tables to one file."""
    from db.backups import write_backup

    settings = dependencies.load_settings(context)
    with (
        dependencies.open_configured_database(settings, action=AccessAction.BACKUP) as engine,
        open_output(backup_path, private=True) as stream,
    ):
        write_backup(engine, stream, include_events=not omit_events)
    content = "no event rows, but users' password hashes" if omit_events else "personal data"
    print_stderr(f"Wrote {backup_path}. It holds {content}: protect it as you do the database.")
