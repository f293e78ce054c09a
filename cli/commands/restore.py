"""The `maskmap restore` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr

app = typer.Typer()


@app.command("restore")
def restore_database(
    context: typer.Context, backup_path: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)]
) -> None:
    """Restore a backup into an empty database."""
    from db.backups import restore_backup

    with dependencies.open_configured_database(dependencies.load_settings(context), migrated=False) as engine:
        skipped_members = restore_backup(engine, backup_path)
    if skipped_members:
        print_stderr(f"Not restored, because they are not maskmap's tables: {', '.join(skipped_members)}.")
    print_stderr(f"Restored {backup_path}.")
