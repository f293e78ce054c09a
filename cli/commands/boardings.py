"""The `maskmap boardings` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from core.errors import UsageError

app = typer.Typer()

MAX_LISTED_LINES = 10


@app.command("boardings")
def load_boardings(
    context: typer.Context,
    path: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A CSV with line, boardings and, optionally, day_type.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the boardings, so that lines are unweighted.")] = False,
) -> None:
    """Weight each line by its boardings, where only part of the fleet has cameras."""
    import pandas as pd

    from db.repositories.line_service import replace_boardings
    from etl.city.boardings import import_boardings

    if clear == (path is not None):
        raise UsageError("Give either FILE or --clear.")
    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.begin() as connection:
        if path is None:
            replace_boardings(connection, pd.DataFrame())
            print("Removed the boardings.")
            return
        result = import_boardings(connection, path)
    print(f"Loaded the boardings of {result.line_count} lines.")
    if unknown_lines := result.unknown_lines:
        examples = ", ".join(unknown_lines[:MAX_LISTED_LINES])
        print(f"Skipped {len(unknown_lines)} lines that the city does not have, such as {examples}.")
