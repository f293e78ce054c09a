"""The `maskmap access-log` command."""

import csv
import sys
from datetime import UTC, timedelta
from typing import Annotated

import typer

from cli import dependencies
from core.enums import AccessAction

FORMULA_PREFIXES = ("=", "+", "-", "@")

app = typer.Typer()


def _escape_formula(field: str) -> str:
    """Prefix `field` with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{field}" if field.startswith(FORMULA_PREFIXES) else field


@app.command("access-log")
def show_access_log(
    context: typer.Context,
    day_count: Annotated[int, typer.Option("--days", min=1, max=3650, help="Show this many days.")] = 30,
    actor: Annotated[str | None, typer.Option("--user", help="Show only this user or account.")] = None,
    action: Annotated[AccessAction | None, typer.Option(help="Show only this action.", case_sensitive=False)] = None,
) -> None:
    """Write the access log as CSV, oldest entry first."""
    from db.access.access_log import fetch_entries

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        entries = fetch_entries(connection, timedelta(days=day_count), actor, action)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["time", "user", "source", "action", "detail"])
    for logged_at, *fields in entries:
        timestamp = logged_at.astimezone(UTC).isoformat(timespec="seconds")
        writer.writerow([timestamp, *map(_escape_formula, fields)])
