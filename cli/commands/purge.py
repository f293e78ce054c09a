"""The `maskmap purge` command."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from core.errors import UsageError

if TYPE_CHECKING:
    from db.retention.expiry import PersonalData

app = typer.Typer()


@app.command("purge")
def purge_personal_data(
    context: typer.Context,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the personal data that is held, and its age. Delete nothing.")
    ] = False,
    show_log: Annotated[
        bool, typer.Option("--log", help="Print the record of deletions as CSV. Delete nothing.")
    ] = False,
) -> None:
    """Delete the personal data that has expired."""
    from db.retention.deletions import fetch_deletions
    from etl.maintenance.retention import list_personal_data, purge_expired_data

    if dry_run and show_log:
        raise UsageError("Give either --dry-run or --log, not both.")
    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine:
        if show_log:
            with engine.connect() as connection:
                print(fetch_deletions(connection).to_csv(index=False, date_format="%FT%T%z"), end="")
        elif dry_run:
            with engine.connect() as connection:
                print(_format_entries(list_personal_data(connection, settings)) or "No personal data is held.")
        else:
            table = _format_entries(purge_expired_data(engine, settings))
            print(f"Deleted:\n{table}" if table else "Nothing has expired.")


def _format_entries(entries: list[PersonalData]) -> str:
    """Format `entries` as a table, or as an empty string if there are none."""
    import pandas as pd

    now = datetime.now(UTC)
    rows = [
        {
            "data": entry.kind.value,
            "of": entry.subject,
            "items": "" if entry.item_count is None else f"{entry.item_count:,}",
            "age in days": max(0, (now - entry.held_since).days),
            "expires": f"{entry.expires_at.astimezone(UTC):%F %R} UTC" if entry.expires_at else "never",
            "expired": "yes" if entry.has_expired(now) else "no",
        }
        for entry in entries
    ]
    return pd.DataFrame(rows).to_string(index=False) if rows else ""
